"""Hypothesis tests for a change in calibration.

No model is exactly calibrated, so a large enough sample rejects any of them. A finding therefore
requires the bad rate to differ in the same direction from both the predictions (Jeffreys test) and
the rows that validation held out (Mantel-Haenszel test, stratified by score bin).
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import scipy

from loandesk.messages import Message
from loandesk.monitoring.baseline import Baseline, HeldOutCounts, compute_outcome_variance
from loandesk.monitoring.significance import MIN_SAMPLE_SIZE, HypothesisTest, select_significant
from loandesk.schemas.monitoring import Calibration, CalibrationBand, Finding, build_finding

# A bad rate differs materially if it reaches both this ratio and this absolute difference.
_MIN_RATE_RATIO = 1.25
_MIN_RATE_DIFFERENCE = 0.01
# The difference between two overfitted fits within a band, as a multiple of their calibration
# error. Chosen by simulation.
_REFIT_ERROR_FACTOR = 2.5


class _MantelHaenszelTerm(NamedTuple):
    # Observed minus expected bad loans, if the held-out rows have the same bad rate.
    excess_bad: float
    variance: float


def run_calibration_tests(
    baseline: Baseline, overall: Calibration, bands: Mapping[int, CalibrationBand]
) -> list[HypothesisTest]:
    """Return a test of `overall` and of each of `bands`, omitting those with too few loans."""
    if not baseline.held_out or not bands:
        return []
    terms = [_compute_term(band, baseline.held_out, index) for index, band in bands.items()]
    overall_term = _MantelHaenszelTerm(*map(sum, zip(*terms, strict=True)))
    tests = [_run_combined_test(overall, overall_term, None)]
    for band, term in zip(bands.values(), terms, strict=True):
        tests.append(_run_combined_test(band, term, band["label"]))
    return [test for test in tests if test]


def build_miscalibration_notes(baseline: Baseline, overall: Calibration) -> list[Finding]:
    """Return a note if `overall` differs significantly from the predictions alone.

    Such an error may date from training, so it is no evidence of a change.
    """
    test = _run_jeffreys_test(overall, None)
    if test is None or not select_significant([test]):
        return []
    cause = (
        Message("miscalibration_in_validation")
        if baseline.held_out
        else Message("miscalibration_not_validated")
    )
    return [build_finding(Message("miscalibrated", finding=test.message, cause=cause))]


def _compute_term(
    band: CalibrationBand, held_out: HeldOutCounts, bin_index: int
) -> _MantelHaenszelTerm:
    """Return the term of the 2×2 table of `band` against the bin `bin_index` of `held_out`."""
    if not held_out.loans[bin_index]:
        return _MantelHaenszelTerm(0, 0)
    loan_count = band["loans"] + held_out.loans[bin_index]
    bad_count = band["bad"] + held_out.bad[bin_index]
    weight = band["loans"] * held_out.loans[bin_index] / loan_count
    sampling_variance = (
        weight * bad_count * (loan_count - bad_count) / (loan_count * (loan_count - 1))
    )
    # Validation's fits scored the held-out rows. Overfitting makes them differ from the final fit.
    refit_variance = (
        (_REFIT_ERROR_FACTOR * weight) ** 2
        * held_out.misfit
        * compute_outcome_variance(bad_count / loan_count)
    )
    excess_bad = band["bad"] - band["loans"] * bad_count / loan_count
    return _MantelHaenszelTerm(excess_bad, sampling_variance + refit_variance)


def _run_jeffreys_test(calibration: Calibration, band_label: str | None) -> HypothesisTest | None:
    """Return the two-sided test of `calibration`, or None if it has too few loans."""
    actual, predicted = calibration["bad_rate"], calibration["predicted_bad_rate"]
    loan_count, p_value = calibration["loans"], calibration["p_value"]
    if loan_count < MIN_SAMPLE_SIZE or actual is None or predicted is None or p_value is None:
        return None
    band = None if band_label is None else Message("calibration_band", label=band_label)
    message = (
        Message("risk_understated", actual=actual, predicted=predicted, loans=loan_count, band=band)
        if actual > predicted
        else Message(
            "risk_overstated", actual=actual, predicted=predicted, loans=loan_count, band=band
        )
    )
    lower, higher = sorted((actual, predicted))
    is_material = higher >= max(lower * _MIN_RATE_RATIO, lower + _MIN_RATE_DIFFERENCE)
    return HypothesisTest(2 * min(p_value, 1 - p_value), is_material, message)


def _run_combined_test(
    calibration: Calibration, term: _MantelHaenszelTerm, band_label: str | None
) -> HypothesisTest | None:
    """Return the Jeffreys test of `calibration`, with the greater of its and `term`'s p-value."""
    test = _run_jeffreys_test(calibration, band_label)
    if test is None or not term.variance:
        return None
    is_understated = test.message.code == "risk_understated"
    # With a continuity correction of 0.5.
    deviation = (term.excess_bad if is_understated else -term.excess_bad) - 0.5
    p_value = 2 * float(scipy.special.ndtr(-deviation / math.sqrt(term.variance)))
    return test._replace(p_value=max(test.p_value, p_value))
