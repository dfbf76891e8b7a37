"""The `Scorer` protocol, which every kind of fitted model implements, and its result types."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from loandesk.inputs.columns import Matrix
from loandesk.schemas.decisions import SplitOperator

type Vector = NDArray[np.float64]

# Every probability is rounded to this many decimals, so that every route returns the same value.
PROBABILITY_DECIMALS = 12
MAX_REASONS = 4
# From this many rows on, repeatedly selecting the maximum is faster than sorting.
_MIN_ROWS_FOR_SELECTION = 100


@dataclass(frozen=True)
class Branch:
    """One weighted branch of a tree node that has no edge for the applicant's value."""

    operator: SplitOperator
    operand: float | str | None
    weight: float
    # The applicant's probability if only this branch were followed.
    probability: float


@dataclass(frozen=True)
class Step:
    """One step from the baseline to the final probability. Features are matrix column indices."""

    feature: int
    probability: float
    # Additive model: the term's contribution, and the second feature of an interaction.
    log_odds: float | None = None
    paired_feature: int | None = None
    # Tree: the condition that the applicant satisfied, and the training weight of its branch.
    operator: SplitOperator | None = None
    operand: float | str | None = None
    cases: float | None = None
    # Tree: set if the node has no edge for the value. Such a step is the last of its path.
    branches: tuple[Branch, ...] = ()


@dataclass(frozen=True)
class AdverseFeatures:
    """Principal reasons, most adverse first. Both arrays have shape (rows, MAX_REASONS)."""

    # Distinct feature indices, padded with -1. Changing any one of them alone could raise the
    # score. All -1 only if no single change could.
    features: NDArray[np.intp]
    # +1 if the value is too low (increasing it raises this applicant's score), -1 if too high,
    # and 0 only for a category, a missing value or a special code.
    directions: NDArray[np.intp]


def rank_features(scores: Matrix) -> tuple[NDArray[np.intp], Matrix]:
    """Return per row the indices and values of the MAX_REASONS largest `scores`, largest first.

    Of equal scores, the first feature's ranks first.
    """
    rows = np.arange(len(scores))
    if len(scores) < _MIN_ROWS_FOR_SELECTION:
        ranking = (-scores).argsort(axis=1, kind="stable")[:, :MAX_REASONS]
        return ranking, scores[rows[:, None], ranking]
    remaining, offsets = scores.copy(), rows * scores.shape[1]
    ranking = np.empty((min(MAX_REASONS, scores.shape[1]), len(scores)), np.intp)
    largest = np.empty(ranking.shape)
    for features, values in zip(ranking, largest, strict=True):
        cells = remaining.argmax(axis=1, out=features) + offsets
        remaining.take(cells, out=values)
        remaining.put(cells, -np.inf)
    return ranking.T, largest.T


class Scorer(Protocol):
    """A fitted model's predictions. A row's results are bit-identical in any batch."""

    @property
    def baseline(self) -> float:
        """The probability of the good outcome before any feature is known."""

    def predict_probabilities(self, values: Matrix) -> Vector:
        """Return each row's probability of the good outcome, rounded to PROBABILITY_DECIMALS."""

    def trace_path(self, row: Vector) -> list[Step]:
        """Return the steps of `row`. The last step's probability equals the prediction exactly."""

    def find_adverse_features(self, values: Matrix, threshold: float) -> AdverseFeatures:
        """Return the principal reasons of the rows of `values`, which score below `threshold`."""

    def compute_upper_bounds(self, row: Vector) -> Vector:
        """Return, per feature, an upper bound on the probability if only that feature changes."""

    def get_breakpoints(self, feature: int) -> Vector:
        """Return sorted values of the numeric `feature` between which the probability is monotonic.

        The probability is left-continuous: a breakpoint scores with the values below it.
        """
