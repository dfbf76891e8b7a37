"""Discrimination and calibration metrics. Arrays have shape (n,), and both classes must occur."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from loandesk.inputs.weights import sum_weights_from
from loandesk.schemas.validation import CalibrationPoint, RocPoint
from loandesk.scoring.metrics import compute_auc_interval
from loandesk.scoring.scorer import PROBABILITY_DECIMALS, Vector

type Outcomes = NDArray[np.bool_]

_MAX_ROC_POINTS = 101
_CALIBRATION_BIN_COUNT = 10


def compute_weighted_placements(scores: Vector, reference: Vector, weights: Vector) -> Vector:
    """Return, per score, the share of `weights` whose `reference` is lower. A tie counts half."""
    order = reference.argsort()
    reference, cumulative = reference[order], np.append(0, weights[order].cumsum())
    placements: Vector = (
        cumulative[reference.searchsorted(scores, "left")]
        + cumulative[reference.searchsorted(scores, "right")]
    ) / (2 * cumulative[-1])
    return placements


def compute_concordances(scores: Vector, good: Outcomes, weights: Vector) -> Vector:
    """Return, per row, the weighted share of the other class that it is ranked correctly with."""
    concordances = np.empty(len(good))
    concordances[good] = compute_weighted_placements(scores[good], scores[~good], weights[~good])
    concordances[~good] = compute_weighted_placements(-scores[~good], -scores[good], weights[good])
    return concordances


def estimate_auc(
    concordances: Vector, good: Outcomes, weights: Vector, groups: NDArray[np.intp]
) -> tuple[float, tuple[float, float]]:
    """Return the weighted AUC and its 95% confidence interval.

    The variance is DeLong's, with each row's influence weighted and summed within `groups`
    (Obuchowski, 1997), so that neither large weights nor repeated rows narrow the interval.
    """
    influences, effective_sizes = np.empty(len(good)), []
    for mask in (good, ~good):
        shares, row_count = weights[mask] / weights[mask].sum(), int(mask.sum())
        deviations = concordances[mask] - shares @ concordances[mask]
        influences[mask] = shares * deviations * np.sqrt(row_count / max(row_count - 1, 1))
        effective_sizes.append(1 / float((np.bincount(groups[mask], shares) ** 2).sum()))
    auc = float(np.average(concordances[good], weights=weights[good]))
    variance = float((np.bincount(groups, influences) ** 2).sum())
    return auc, compute_auc_interval(auc, variance, max(round(min(effective_sizes)), 1))


def compute_roc_and_ks(
    scores: Vector, good: Outcomes, weights: Vector
) -> tuple[list[RocPoint], float]:
    """Return evenly spaced ROC points, and the Kolmogorov–Smirnov statistic of the full curve."""
    thresholds = np.append(np.unique(scores), np.inf)[::-1]
    bad_approved, good_approved = (
        sum_weights_from(thresholds, scores[mask], weights[mask]) for mask in (~good, good)
    )
    bad_approved, good_approved = bad_approved / bad_approved[-1], good_approved / good_approved[-1]
    path_lengths = bad_approved + good_approved
    indices = np.unique(path_lengths.searchsorted(np.linspace(0, 2, _MAX_ROC_POINTS)))
    points = [
        RocPoint(bad_approved=float(bad_approved[i]), good_approved=float(good_approved[i]))
        for i in indices
    ]
    return points, float(np.abs(good_approved - bad_approved).max())


def compute_brier_score(probabilities: Vector, good: Outcomes, weights: Vector) -> float:
    return float(np.average((probabilities - good) ** 2, weights=weights))


def compute_log_loss(probabilities: Vector, good: Outcomes, weights: Vector) -> float:
    likelihoods = _clip_probabilities(np.where(good, probabilities, 1 - probabilities))
    return float(np.average(-np.log(likelihoods), weights=weights))


def compute_calibration_curve(
    probabilities: Vector, good: Outcomes, weights: Vector
) -> list[CalibrationPoint]:
    """Return the mean prediction and good rate per quantile bin. Ties share a bin."""
    edges = np.quantile(
        probabilities,
        np.arange(1, _CALIBRATION_BIN_COUNT) / _CALIBRATION_BIN_COUNT,
        method="inverted_cdf",
        weights=weights,
    )
    bin_indices = edges.searchsorted(probabilities)
    return [
        CalibrationPoint(
            predicted=float(np.average(probabilities[in_bin], weights=weights[in_bin])),
            observed=float(np.average(good[in_bin], weights=weights[in_bin])),
            rows=int(in_bin.sum()),
        )
        for in_bin in (bin_indices == index for index in np.unique(bin_indices))
    ]


def compute_calibration_slope(
    probabilities: Vector, good: Outcomes, weights: Vector
) -> float | None:
    """Return b of P(good) = sigmoid(a + b·logit(probability)), fitted by Newton's method.

    Return None if `probabilities` separate the classes or the iteration does not converge.
    """
    log_odds = logit(_clip_probabilities(probabilities))
    if (
        log_odds[good].min() >= log_odds[~good].max()
        or log_odds[good].max() <= log_odds[~good].min()
    ):
        return None
    design = np.stack([np.ones(len(log_odds)), (log_odds - log_odds.mean()) / log_odds.std()])
    coefficients = np.array([logit(np.average(good, weights=weights)), 0.0])
    for _ in range(100):
        predictions = expit(coefficients @ design)
        hessian = (design * weights * predictions * (1 - predictions)) @ design.T
        step = np.linalg.lstsq(hessian, design @ (weights * (good - predictions)))[0]
        # The step is clipped, because full steps overshoot when one class is rare.
        coefficients += step / max(1.0, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            return float(coefficients[1] / log_odds.std())
    return None


def _clip_probabilities(probabilities: Vector) -> Vector:
    return probabilities.clip(10.0**-PROBABILITY_DECIMALS, 1 - 10.0**-PROBABILITY_DECIMALS)
