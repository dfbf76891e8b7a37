"""Test statistics for the direction of each numeric feature. Positive means increasing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, ndtri
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from loandesk.inputs.columns import Column, TrainingDataset
from loandesk.learning.bin_indices import count_edges_below
from loandesk.learning.parallel import map_in_threads, transpose_values
from loandesk.scoring.scorer import Vector

_MAX_CLASS_ROWS = 25_000
_MAX_SAMPLE_CELLS = 4_000_000
_CUT_QUANTILES = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98)
_MIN_CUT_ROWS = 30
# On standardized columns. It keeps the fit finite under separation and collinearity.
_RIDGE_PENALTY = 5.0
_PRIOR_ROWS = 20
_MAX_NEWTON_STEPS = 12


@dataclass(frozen=True)
class DirectionEvidence:
    """Z statistics, each standard normal if the feature is unrelated to the outcome."""

    # Of the rank correlation between the ordinary values and the outcome.
    univariate: float
    # Of the coefficient in a logistic regression on all features.
    multivariate: float
    # The most extreme of several two-group contrasts, given the other features.
    threshold: float


@dataclass(frozen=True)
class _EncodedFeature:
    # The rows with an ordinary number, and the mid-ranks of those numbers.
    rows: NDArray[np.intp]
    ranks: Vector
    # Standardized columns for all rows: of the ranks, and of the levels' smoothed log-odds.
    normal_scores: Vector
    level_scores: Vector | None


def sample_rows(dataset: TrainingDataset) -> NDArray[np.intp]:
    """Return the sorted indices of all rows, or of a seeded sample of each class."""
    max_rows = min(_MAX_CLASS_ROWS, _MAX_SAMPLE_CELLS // len(dataset.features) // 2)
    rng = np.random.default_rng(0)
    classes = np.flatnonzero(dataset.good), np.flatnonzero(~dataset.good)
    return np.sort(np.concatenate([rng.permutation(rows)[:max_rows] for rows in classes]))


def compute_ranks(column: Column, values: Vector) -> Vector:
    """Return the mid-ranks of the ordinary `values` in (0, 1), and NaN for the other values."""
    rows = np.flatnonzero(column.find_ordinary(values))
    ranks = np.full(len(values), np.nan)
    ranks[rows] = _rank_numbers(values[rows])
    return ranks


def standardize_values(values: Vector) -> Vector:
    """Return `values` with mean 0 and variance 1, and 0 for NaN or for a constant."""
    rows, scores = np.flatnonzero(~np.isnan(values)), np.zeros(len(values))
    scores[rows] = _standardize_numbers(values[rows])
    return scores


def compute_evidence(dataset: TrainingDataset) -> dict[int, DirectionEvidence]:
    """Return the evidence for each numeric feature of `dataset`, by feature index."""
    features, rows = dataset.features, sample_rows(dataset)
    indices = [index for index, column in enumerate(features) if column.type == "number"]
    values, good = transpose_values(dataset.values[rows]), dataset.good[rows].astype(np.float64)
    if not indices or good.all() or not good.any():
        return dict.fromkeys(indices, DirectionEvidence(0.0, 0.0, 0.0))
    encoded = map_in_threads(
        lambda index: _encode_feature(features[index], values[index], good),
        range(len(features)),
        len(rows),
    )
    # Single precision halves the time of the fit, and the ridge penalty keeps it well conditioned.
    design = np.array(
        [
            *(encoded[index].normal_scores for index in indices),
            *(item.level_scores for item in encoded if item.level_scores is not None),
            np.ones(len(good)),
        ],
        np.float32,
    )
    with threadpool_limits(1):
        coefficients, z_scores = _fit_ridge_logistic(design, good)
        log_odds = coefficients.astype(np.float32) @ design

    def compute_statistics(position: int) -> DirectionEvidence:
        feature = encoded[indices[position]]
        outcomes = good[feature.rows]
        offsets = (log_odds - design[position] * coefficients[position])[feature.rows]
        return DirectionEvidence(
            _compute_rank_statistic(feature.ranks, outcomes),
            float(z_scores[position]),
            _compute_threshold_statistic(feature.ranks, outcomes, offsets),
        )

    statistics = map_in_threads(compute_statistics, range(len(indices)), len(rows))
    return dict(zip(indices, statistics, strict=True))


def _rank_numbers(numbers: Vector) -> Vector:
    _, groups, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    ranks: Vector = ((counts.cumsum() - counts / 2) / max(1, len(groups)))[groups]
    return ranks


def _standardize_numbers(numbers: Vector) -> Vector:
    if not len(numbers) or numbers.min() == numbers.max():
        return np.zeros(len(numbers))
    deviations = numbers - numbers.mean()
    scores: Vector = deviations / np.sqrt(np.square(deviations).mean())
    return scores


def _encode_feature(column: Column, values: Vector, good: Vector) -> _EncodedFeature:
    is_ordinary = column.find_ordinary(values) & (column.type == "number")
    rows, level_rows = np.flatnonzero(is_ordinary), np.flatnonzero(~is_ordinary)
    ranks, normal_scores = _rank_numbers(values[rows]), np.zeros(len(values))
    normal_scores[rows] = _standardize_numbers(ndtri(ranks))
    if not len(level_rows):
        return _EncodedFeature(rows, ranks, normal_scores, None)
    # Group 0 has the ordinary numbers, and each level has one of the others.
    groups, levels = np.zeros(len(values), np.intp), values[level_rows]
    groups[level_rows] = 1 + np.unique(levels).searchsorted(levels)
    counts, good_counts = np.bincount(groups), np.bincount(groups, good)
    rates = (good_counts + _PRIOR_ROWS * good.mean()) / (counts + _PRIOR_ROWS)
    return _EncodedFeature(rows, ranks, normal_scores, _standardize_numbers(logit(rates)[groups]))


def _fit_ridge_logistic(design: NDArray[np.float32], good: Vector) -> tuple[Vector, Vector]:
    """Return the coefficients and z statistics of `design` (columns, rows), intercept last."""
    penalties = np.append(np.full(len(design) - 1, _RIDGE_PENALTY), 1e-6)
    coefficients = np.zeros(len(design))
    coefficients[-1] = logit(good.mean())
    for _ in range(_MAX_NEWTON_STEPS):
        probabilities = expit(coefficients.astype(np.float32) @ design, dtype=np.float64)
        scaled = design * np.sqrt(probabilities * (1 - probabilities), dtype=np.float32)
        hessian = scaled @ scaled.T + np.diag(penalties)
        gradient = design @ (good - probabilities).astype(np.float32)
        step = np.linalg.solve(hessian, gradient - penalties * coefficients)
        coefficients += step / max(1.0, np.abs(step).max())
        if np.abs(step).max() < 1e-3:
            break
    inverse = np.linalg.inv(hessian)
    # The diagonal of H⁻¹·(H − diag(penalties))·H⁻¹.
    variances = np.diagonal(inverse) - inverse**2 @ penalties
    return coefficients, coefficients / np.sqrt(np.maximum(variances, 1e-12))


def _compute_rank_statistic(ranks: Vector, good: Vector) -> float:
    products = _standardize_numbers(ranks) * _standardize_numbers(good)
    return float(products.sum() / np.sqrt(max(1, len(ranks))))


def _compute_threshold_statistic(ranks: Vector, good: Vector, offsets: Vector) -> float:
    groups, probabilities = count_edges_below(ranks, _CUT_QUANTILES), expit(offsets)
    counts, residuals, variances = (
        np.bincount(groups, weights, minlength=1).cumsum()
        for weights in (None, good - probabilities, probabilities * (1 - probabilities))
    )
    # The normal approximation needs rows of both classes on each side of the cut.
    is_valid = np.minimum(counts, counts[-1] - counts) >= _MIN_CUT_ROWS
    is_valid &= np.minimum(variances, variances[-1] - variances) >= 3
    if not is_valid.any():
        return 0.0
    fractions = variances[is_valid] / variances[-1]
    contrasts = fractions * residuals[-1] - residuals[is_valid]
    z_scores = contrasts / np.sqrt(variances[-1] * fractions * (1 - fractions))
    return float(z_scores[np.abs(z_scores).argmax()])
