"""Arithmetic on sampling weights."""

import numpy as np
from numpy.typing import NDArray

type Weights = NDArray[np.float64]


def scale_to_effective_size(weights: Weights) -> Weights:
    """Return `weights` scaled to sum to Kish's effective sample size, (Σw)² / Σw².

    Counts of the scaled weights have the population's shares and the sample's precision, which
    is what a significance test needs.
    """
    scaled: Weights = weights * (weights.sum() / (weights @ weights))
    return scaled


def sum_weights_from(
    thresholds: NDArray[np.float64], scores: NDArray[np.float64], weights: Weights
) -> Weights:
    """Return, per item of `thresholds`, the sum of `weights` whose score is at or above it."""
    order = scores.argsort(kind="stable")
    totals: Weights = np.append(weights[order][::-1].cumsum()[::-1], 0)
    return totals[scores[order].searchsorted(thresholds)]
