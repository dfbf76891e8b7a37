"""A likelihood ratio test of whether the good rates of ordered groups are monotonic."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression
from scipy.special import chdtrc, xlogy


@dataclass(frozen=True)
class TrendTest:
    # Of the null hypothesis that the rates are monotonic. Conservative.
    p_value: float
    # The fraction of the deviance between groups that a monotonic trend does not explain.
    unexplained_fraction: float


def evaluate_trend(
    groups: NDArray[np.intp], good: NDArray[np.bool_], *, increasing: bool
) -> TrendTest:
    """Test the rates of `good` by the ordered indices `groups` against a monotonic trend."""
    row_counts, good_counts = np.bincount(groups), np.bincount(groups, good)
    row_counts, good_counts = row_counts[row_counts > 0], good_counts[row_counts > 0]
    rates = good_counts / row_counts

    def compute_log_likelihood(fitted: NDArray[np.float64]) -> float:
        bad_counts = row_counts - good_counts
        return float((xlogy(good_counts, fitted) + xlogy(bad_counts, 1 - fitted)).sum())

    monotonic_rates = isotonic_regression(rates, weights=row_counts, increasing=increasing).x
    saturated = compute_log_likelihood(rates)
    deviance = max(0.0, 2 * (saturated - compute_log_likelihood(monotonic_rates.clip(0, 1))))
    null_deviance = 2 * (saturated - compute_log_likelihood(np.full(len(rates), good.mean())))
    p_value = float(chdtrc(max(1, len(rates) - 2), deviance))
    return TrendTest(p_value, deviance / max(null_deviance, 1e-9))
