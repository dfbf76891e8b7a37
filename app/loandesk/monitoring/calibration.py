"""Observed against predicted bad rates, and AUC."""

import math
from itertools import pairwise

import scipy

from loandesk.monitoring.baseline import SCORE_COLUMN, Baseline
from loandesk.schemas.monitoring import Calibration, CalibrationBand, Performance
from loandesk.scoring.metrics import ScoredLoans, compute_auc_with_interval

_MIN_LOANS_PER_OUTCOME = 5


def measure_calibration(loans: ScoredLoans) -> Calibration:
    """Return the observed and predicted bad rates of `loans`, and the Jeffreys test's p-value."""
    good_count, bad_count = map(len, loans)
    return compute_calibration(good_count, bad_count, float(loans.good.sum() + loans.bad.sum()))


def compute_calibration(good_count: int, bad_count: int, probability_sum: float) -> Calibration:
    """Return the calibration of loans whose probabilities of good add up to `probability_sum`."""
    loan_count = good_count + bad_count
    if not loan_count:
        return {"loans": 0, "bad": 0, "bad_rate": None, "predicted_bad_rate": None, "p_value": None}
    predicted_rate = 1 - probability_sum / loan_count
    return {
        "loans": loan_count,
        "bad": bad_count,
        "bad_rate": bad_count / loan_count,
        "predicted_bad_rate": predicted_rate,
        "p_value": float(scipy.special.betainc(bad_count + 0.5, good_count + 0.5, predicted_rate)),
    }


def measure_performance(loans: ScoredLoans) -> Performance:
    """Return the calibration of `loans`, and their AUC if both outcomes have enough loans."""
    if min(map(len, loans)) < _MIN_LOANS_PER_OUTCOME:
        return {**measure_calibration(loans), "auc": None, "auc_interval": None}
    auc, interval = compute_auc_with_interval([loans])
    return {**measure_calibration(loans), "auc": auc, "auc_interval": interval}


def measure_bands(baseline: Baseline, loans: ScoredLoans) -> dict[int, CalibrationBand]:
    """Return the calibration of `loans` in each non-empty score bin of `baseline`, by bin index."""
    labels = baseline.score.format_labels(SCORE_COLUMN)
    intervals = enumerate(pairwise([-math.inf, *baseline.score.edges, math.inf]), start=1)
    bands = {index: measure_calibration(loans.select_range(*bounds)) for index, bounds in intervals}
    return {
        index: {"label": labels[index], **band} for index, band in bands.items() if band["loans"]
    }
