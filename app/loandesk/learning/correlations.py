"""Correlations between features that have missing values."""

import numpy as np
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from loandesk.inputs.columns import Matrix
from loandesk.learning.evidence import standardize_values
from loandesk.scoring.scorer import Vector

_MIN_SHARED_ROWS = 30


def compute_pairwise_correlations(values: Matrix, weights: Vector | None = None) -> Matrix:
    """Return the correlations of `values` (features, rows), each over the rows without NaN.

    A pair with too few such rows has 0.
    """
    scores = np.array([standardize_values(feature_values) for feature_values in values])
    presence = (~np.isnan(values)).astype(np.float64)
    weighted_presence = presence if weights is None else presence * weights
    weighted_scores = scores * weighted_presence
    with threadpool_limits(1):
        counts = presence @ presence.T
        totals = np.maximum(counts if weights is None else weighted_presence @ presence.T, 1e-300)
        means = weighted_scores @ presence.T / totals
        variances = (weighted_scores * scores) @ presence.T / totals - means**2
        covariances = weighted_scores @ scores.T / totals - means * means.T
    correlations: Matrix = covariances / np.sqrt(np.maximum(variances * variances.T, 1e-12))
    return np.where(counts >= _MIN_SHARED_ROWS, correlations.clip(-1, 1), 0.0)
