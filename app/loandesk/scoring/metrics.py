"""AUC and its confidence interval, for scored loans that have an outcome."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loandesk.scoring.scorer import Vector

# The half-width of a 95% confidence interval, in standard errors.
Z_95 = NormalDist().inv_cdf(0.975)
# Bounds the temporary arrays, so that a report on a million loans fits in the server's memory.
_BLOCK_SIZE = 50_000


class ScoredLoans(NamedTuple):
    """The predicted probabilities of the good loans and of the bad loans, both sorted ascending."""

    good: Vector
    bad: Vector

    @classmethod
    def from_outcomes(cls, probabilities: Vector, good: NDArray[np.bool_]) -> ScoredLoans:
        return cls.from_unsorted(probabilities[good], probabilities[~good])

    @classmethod
    def from_unsorted(cls, good: Vector, bad: Vector) -> ScoredLoans:
        """Sort `good` and `bad` in place, and return them as one instance."""
        good.sort()
        bad.sort()
        return cls(good, bad)

    def select_range(self, low: float, high: float) -> ScoredLoans:
        """Return the loans whose probability is in the half-open interval [`low`, `high`)."""
        return ScoredLoans(*(scores[slice(*scores.searchsorted([low, high]))] for scores in self))


def compute_auc(loans: ScoredLoans) -> float:
    """Return the probability that a good loan outscores a bad one. Both classes must be present."""
    return _summarize_placements([loans])[0]


def compute_auc_with_interval(folds: Sequence[ScoredLoans]) -> tuple[float, tuple[float, float]]:
    """Return the AUC and its 95% confidence interval, comparing loans only within a fold.

    The variance is that of DeLong et al. (1988): the sum over both classes of the variance of
    the placement values divided by the class size.
    """
    auc, good_variance = _summarize_placements(folds)
    _, bad_variance = _summarize_placements([(bad, good) for good, bad in folds])
    minority_count = min(sum(map(len, class_scores)) for class_scores in zip(*folds, strict=True))
    return auc, compute_auc_interval(auc, good_variance + bad_variance, minority_count)


def compute_auc_interval(auc: float, variance: float, minority_count: float) -> tuple[float, float]:
    """Return the 95% interval of `auc`. It is symmetric in log-odds, so it lies within [0, 1]."""
    if auc in (0, 1):
        # The sample variance is 0, so apply the rule of three to the minority class.
        margin = 3 / minority_count
        return max(auc - margin, 0), min(auc + margin, 1)
    odds_ratio = math.exp(Z_95 * math.sqrt(variance) / (auc * (1 - auc)))
    return auc / (auc + (1 - auc) * odds_ratio), auc / (auc + (1 - auc) / odds_ratio)


def compute_placements(scores: Vector, sorted_reference: Vector) -> Vector:
    """Return, per score, the fraction of `sorted_reference` below it. A tie counts as one half."""
    return (
        sorted_reference.searchsorted(scores, "left")
        + sorted_reference.searchsorted(scores, "right")
    ) / (2 * len(sorted_reference))


def _summarize_placements(pairs: Sequence[tuple[Vector, Vector]]) -> tuple[float, float]:
    """Return the mean placement over `pairs` of (scores, sorted reference), and its variance."""
    count, total, sum_of_squares = 0, 0.0, 0.0
    for scores, sorted_reference in pairs:
        count += len(scores)
        for start in range(0, len(scores), _BLOCK_SIZE):
            placements = compute_placements(scores[start : start + _BLOCK_SIZE], sorted_reference)
            total += float(placements.sum())
            sum_of_squares += float((placements**2).sum())
    mean = total / count
    return mean, max(sum_of_squares / count - mean**2, 0) / max(count - 1, 1)
