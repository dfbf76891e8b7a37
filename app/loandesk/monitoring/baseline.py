"""`Baseline`: the training distribution that a model version stores for monitoring."""

import math
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from loandesk.base_models import StoredModel
from loandesk.inputs.columns import Column, TrainingDataset
from loandesk.monitoring.bins import Bins, Counts
from loandesk.scoring.scorecard.model import NumericTerm, ScorecardModel
from loandesk.scoring.scorer import Vector

SCORE_COLUMN = Column(name="probability", role="left_out", type="number")

_MAX_INTERVALS = 10
MAX_GROUP_INTERVALS = 5
_CARD_SCORE_EDGES = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99)
# A leaf can predict a bad rate of exactly 0, which is not credible as a variance.
_MIN_OUTCOME_VARIANCE = 0.005


def compute_outcome_variance(bad_rate: float) -> float:
    """Return the Bernoulli variance of `bad_rate`, with a lower bound."""
    return max(bad_rate * (1 - bad_rate), _MIN_OUTCOME_VARIANCE)


class HeldOutCounts(StoredModel):
    """Validation rows by score bin. Unlike the training rows, they are not biased by the fit."""

    loans: tuple[int, ...]
    bad: tuple[int, ...]
    # The mean squared error of the bins' predicted bad rates in excess of sampling error, divided
    # by the outcome variance. 0 for a well-calibrated model.
    misfit: float

    @classmethod
    def from_predictions(
        cls, score_bins: Bins, probabilities: Vector, loan_counts: Counts, bad_counts: Counts
    ) -> Self:
        """Aggregate `loan_counts` and `bad_counts`, one per item of `probabilities`, by bin."""
        bin_indices = score_bins.assign_bins(probabilities)
        bin_sizes, observed_bad, expected_bad = (
            np.bincount(bin_indices, weights, len(score_bins)).tolist()
            for weights in (loan_counts, bad_counts, loan_counts * (1 - probabilities))
        )
        chi2_terms = [
            (observed - expected) ** 2 / (size * compute_outcome_variance(expected / size))
            for size, observed, expected in zip(bin_sizes, observed_bad, expected_bad, strict=True)
            if size
        ]
        # For a calibrated model the sum is χ² (Hosmer-Lemeshow), and rarely exceeds its mean by
        # two standard deviations.
        excess_chi2 = sum(chi2_terms) - len(chi2_terms) - 2 * math.sqrt(2 * len(chi2_terms))
        return cls(
            loans=tuple(map(round, bin_sizes)),
            bad=tuple(map(round, observed_bad)),
            misfit=max(excess_chi2, 0) / sum(bin_sizes),
        )


class Baseline(StoredModel):
    inputs: tuple[Bins, ...]
    groups: tuple[Bins, ...]
    score: Bins
    held_out: HeldOutCounts | None

    @classmethod
    def from_dataset(
        cls,
        dataset: TrainingDataset,
        probabilities: Vector,
        monitored: Iterable[tuple[Column, Vector]],
        held_out: tuple[Vector, Counts, Counts] | None,
    ) -> Self:
        """Bin the features of `dataset`, its `probabilities` and the `monitored` columns.

        `held_out` is validation's (probabilities, loan counts, bad counts), if it was run.
        """
        weights = dataset.weights
        score_bins = Bins.from_column(SCORE_COLUMN, probabilities, _MAX_INTERVALS, weights)
        return cls(
            inputs=tuple(
                Bins.from_column(column, values, _MAX_INTERVALS, weights)
                for column, values in zip(dataset.features, dataset.values.T, strict=True)
            ),
            # Monitored columns cover only the rows of the book, which precede recorded loans.
            groups=tuple(
                Bins.from_column(
                    column,
                    values,
                    MAX_GROUP_INTERVALS,
                    None if weights is None else weights[: len(values)],
                )
                for column, values in monitored
            ),
            score=score_bins,
            held_out=held_out and HeldOutCounts.from_predictions(score_bins, *held_out),
        )

    @classmethod
    def from_card(cls, card: ScorecardModel, features: Sequence[Column]) -> Self:
        """Return the bins of a `card` that has no training data. All their counts are 0."""
        inputs = tuple(
            Bins.from_edges(column, term.edges if isinstance(term, NumericTerm) else ())
            for term, column in zip(card.terms, features, strict=True)
        )
        score_bins = Bins.from_edges(SCORE_COLUMN, _CARD_SCORE_EDGES)
        return cls(inputs=inputs, groups=(), score=score_bins, held_out=None)

    @property
    def column_bins(self) -> tuple[Bins, ...]:
        """The bins of the inputs, followed by those of the monitored columns."""
        return self.inputs + self.groups
