"""Assemble the statistics of a monitoring report from a `Rollup`."""

from collections.abc import Mapping

from loandesk.inputs.columns import Column
from loandesk.messages import Message
from loandesk.monitoring.aggregation import Rollup
from loandesk.monitoring.calibration import measure_bands, measure_performance
from loandesk.monitoring.calibration_tests import build_miscalibration_notes, run_calibration_tests
from loandesk.monitoring.drift import measure_input_drift, measure_score_drift
from loandesk.monitoring.groups import compute_group_rates
from loandesk.monitoring.rates import compute_decision_rates
from loandesk.monitoring.recent import run_recent_tests
from loandesk.monitoring.significance import MIN_SAMPLE_SIZE, RECENT_ERROR_RATE, select_significant
from loandesk.schemas.monitoring import (
    CalibrationReport,
    DecisionVolumes,
    Finding,
    MonitoringStatistics,
    build_finding,
)

_MAX_REPORTED_REASONS = 10


def compute_statistics(rollup: Rollup, columns: Mapping[str, Column]) -> MonitoringStatistics:
    """Finalize `rollup` and return its statistics. `columns` are the version's, by name."""
    baseline = rollup.baseline
    performance_by_month, loans = rollup.finalize_outcomes()
    bands = measure_bands(baseline, loans)
    calibration: CalibrationReport = {**measure_performance(loans), "bands": list(bands.values())}
    calibration_tests = run_calibration_tests(baseline, calibration, bands)
    drift_results = [measure_score_drift(baseline, rollup.score_counts)] + [
        measure_input_drift(columns[bins.name], bins, counts)
        for bins, counts in zip(baseline.inputs, rollup.input_counts, strict=True)
    ]
    recent = run_recent_tests(rollup, columns)
    all_drift_results = drift_results + recent.drift_tests
    period_tests = [test for _, test in drift_results if test]
    recent_tests = [test for _, test in recent.drift_tests if test] + recent.blank_tests
    significant = select_significant(calibration_tests + period_tests)
    significant += select_significant(recent_tests, RECENT_ERROR_RATE)
    drift_tests = period_tests + recent_tests
    # One finding for each input: of the whole period, else the recent one, else its blanks.
    first_tests = {test.feature: test for test in reversed(drift_tests) if test in significant}
    reported = [t for t in significant if t in calibration_tests or t is first_tests[t.feature]]
    for drift, test in all_drift_results:
        drift["shifted"] = test in significant
    score_drift, *input_drifts = (drift for drift, _ in drift_results)

    volumes = _compute_volumes(rollup)
    notes = _build_sample_size_notes(rollup, volumes, calibration)
    if not any(test in significant for test in calibration_tests):
        notes += build_miscalibration_notes(baseline, calibration)
    unapproved_count = volumes["refer"] + volumes["decline"]
    reason_counts = sorted(rollup.reason_counts.items(), key=lambda item: (-item[1], item[0]))
    return {
        "findings": [build_finding(test.message, test.feature) for test in reported],
        "notes": notes,
        "volumes": volumes,
        "reasons": [
            {"code": code, "decisions": count, "share": count / unapproved_count}
            for code, count in reason_counts[:_MAX_REPORTED_REASONS]
        ],
        "drift": {
            "score": score_drift,
            "inputs": sorted(input_drifts, key=lambda drift: -(drift["psi"] or 0)),
        },
        "recent_drift": recent.drift,
        "calibration": calibration,
        "months": [
            {"month": month, **compute_decision_rates(counts), **performance_by_month[month]}
            for month, counts in rollup.monthly_decision_counts.items()
        ],
        "groups": [
            compute_group_rates(columns[bins.name], bins, counts)
            for bins, counts in zip(baseline.groups, rollup.group_counts, strict=True)
        ],
    }


def _compute_volumes(rollup: Rollup) -> DecisionVolumes:
    total = int(rollup.decision_counts.sum())
    return {
        **compute_decision_rates(rollup.decision_counts),
        "reviewed": rollup.review_count,
        "overridden": rollup.override_count,
        "override_rate": rollup.override_count / total if total else None,
        "final_approval_rate": rollup.final_approval_count / total if total else None,
        "erased": rollup.erased_count,
    }


def _build_sample_size_notes(
    rollup: Rollup, volumes: DecisionVolumes, calibration: CalibrationReport
) -> list[Finding]:
    """Return a note for each of decisions, training rows and outcomes that is too few to test."""
    messages = []
    erased_count = volumes["erased"]
    if (decision_count := volumes["decisions"] - erased_count) < MIN_SAMPLE_SIZE:
        erased = Message("erased_decisions_excluded", count=erased_count) if erased_count else None
        messages.append(
            Message(
                "too_few_decisions", count=decision_count, min_count=MIN_SAMPLE_SIZE, erased=erased
            )
        )
    if not (row_count := sum(rollup.baseline.score.counts)):
        messages.append(Message("drift_without_baseline"))
    elif row_count < MIN_SAMPLE_SIZE:
        messages.append(Message("too_few_training_rows", row_count=row_count))
    if calibration["loans"] < MIN_SAMPLE_SIZE or calibration["auc"] is None:
        messages.append(
            Message("too_few_outcomes", loans=calibration["loans"], bad=calibration["bad"])
        )
    return [build_finding(message) for message in messages]
