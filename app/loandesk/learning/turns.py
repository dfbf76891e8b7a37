"""Estimation of the accuracy that a monotonic constraint costs where the outcomes turn."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit

from loandesk.inputs.columns import Column, TrainingDataset
from loandesk.inputs.trends import evaluate_trend
from loandesk.learning.evidence import compute_ranks, sample_rows
from loandesk.messages import Message, truncate
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.errors import build_warning
from loandesk.scoring.metrics import ScoredLoans, compute_auc
from loandesk.scoring.scorer import Scorer, Vector

_BIN_QUANTILES = (0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97)
_MAX_P_VALUE = 0.001
_MIN_AUC_GAIN = 0.002
_FOLD_COUNT = 5
# The precision of a bin's zero-mean prior, in log-odds.
_PRIOR_PRECISION = 4.0


def find_turn_warnings(dataset: TrainingDataset, scorer: Scorer) -> list[ApiWarning]:
    """Return a warning per constrained feature whose unconstrained curve would raise the AUC."""
    indices = [index for index, column in enumerate(dataset.features) if _is_constrained(column)]
    if not indices:
        return []
    rows = sample_rows(dataset)
    values, good = dataset.values[rows], dataset.good[rows]
    log_odds = logit(scorer.predict_probabilities(values).clip(1e-6, 1 - 1e-6))
    # Sampling by class, or weighting, shifts the intercept.
    log_odds += logit(good.mean()) - logit(expit(log_odds).mean())
    warnings = []
    for index in indices:
        column = dataset.features[index]
        ranks = compute_ranks(column, values[:, index])
        is_ordinary = ~np.isnan(ranks)
        groups = np.where(is_ordinary, np.searchsorted(_BIN_QUANTILES, ranks), -1)
        if not is_ordinary.any() or not _has_turn(groups[is_ordinary], good[is_ordinary]):
            continue
        gain = _estimate_auc_gain(
            groups, good, log_odds, increasing=column.monotonic != "decreasing"
        )
        if gain >= _MIN_AUC_GAIN:
            message = Message("turn_adds_accuracy", name=truncate(column.name), gain=gain)
            warnings.append(build_warning(message, column.name))
    return warnings


def _is_constrained(column: Column) -> bool:
    is_flat = any(reason["code"] == "direction_unknown" for reason in column.setting_reasons)
    return is_flat or column.monotonic is not None


def _has_turn(groups: NDArray[np.intp], good: NDArray[np.bool_]) -> bool:
    tests = (evaluate_trend(groups, good, increasing=flag) for flag in (True, False))
    return all(test.p_value < _MAX_P_VALUE for test in tests)


def _estimate_auc_gain(
    groups: NDArray[np.intp], good: NDArray[np.bool_], log_odds: Vector, *, increasing: bool
) -> float:
    """Return the cross-validated AUC of free offsets per group, less that of monotonic ones.

    The comparison cancels any underfitting that the constraint did not cause.
    """
    probabilities, bin_count = expit(log_odds), len(_BIN_QUANTILES) + 1
    folds = np.random.default_rng(0).permutation(len(good)) % _FOLD_COUNT
    free_scores, monotonic_scores = log_odds.copy(), log_odds.copy()
    for fold in range(_FOLD_COUNT):
        is_training, is_held_out = (folds != fold) & (groups >= 0), (folds == fold) & (groups >= 0)
        residuals, variances = (
            np.bincount(groups[is_training], weights[is_training], bin_count)
            for weights in (good - probabilities, probabilities * (1 - probabilities))
        )
        precisions = variances + _PRIOR_PRECISION
        offsets = residuals / precisions
        free_scores[is_held_out] += offsets[groups[is_held_out]]
        offsets = isotonic_regression(offsets, weights=precisions, increasing=increasing).x
        monotonic_scores[is_held_out] += offsets[groups[is_held_out]]
    free_auc, monotonic_auc, baseline_auc = (
        compute_auc(ScoredLoans.from_outcomes(scores, good))
        for scores in (free_scores, monotonic_scores, log_odds)
    )
    return float(free_auc - max(monotonic_auc, baseline_auc))
