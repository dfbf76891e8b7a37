"""Tests on the latest decisions of a report, where a long stable history would dilute a change."""

from collections.abc import Mapping
from datetime import UTC
from typing import NamedTuple

import numpy as np
import scipy  # Loads `scipy.special` lazily, which keeps it out of server start-up.
from numpy.typing import NDArray

from loandesk.inputs.columns import Column
from loandesk.messages import Message
from loandesk.monitoring.aggregation import Rollup
from loandesk.monitoring.binned_decisions import BinnedDecisions
from loandesk.monitoring.bins import Bins
from loandesk.monitoring.drift import measure_input_drift, measure_score_drift
from loandesk.monitoring.significance import MIN_SAMPLE_SIZE, HypothesisTest
from loandesk.schemas.monitoring import FeatureDrift, RecentDrift

# The recent period is this share of the decisions, up to `aggregation.MAX_RECENT_DECISIONS`.
_RECENT_SHARE = 0.25
_MIN_RECENT_DECISIONS = 100
_BLANK_WINDOW_SIZE = 200
_MIN_MATERIAL_BLANK_INCREASE = 0.1
_BLANK_BIN = 0


class RecentResult(NamedTuple):
    # None if there are too few decisions to split off a recent period.
    drift: RecentDrift | None
    # Each drift of `drift`, with its test.
    drift_tests: list[tuple[FeatureDrift, HypothesisTest | None]]
    blank_tests: list[HypothesisTest]


def run_recent_tests(rollup: Rollup, columns: Mapping[str, Column]) -> RecentResult:
    """Test the latest unerased decisions of `rollup` for drift, and for a surge of blanks."""
    baseline, latest = rollup.baseline, rollup.latest_decisions
    window = latest.select(slice(-_BLANK_WINDOW_SIZE, None))
    blank_tests = [
        _test_blank_surge(bins, bin_indices == _BLANK_BIN, _describe_period(window))
        for bins, bin_indices in zip(baseline.inputs, window.bin_indices.T, strict=False)
        if len(bin_indices) >= MIN_SAMPLE_SIZE and any(bins.counts)
    ]
    recent_count = int(_RECENT_SHARE * (rollup.decision_counts.sum() - rollup.erased_count))
    if recent_count < _MIN_RECENT_DECISIONS:
        return RecentResult(None, [], blank_tests)

    recent = latest.select(slice(-recent_count, None))
    period = _describe_period(recent)
    score_counts = baseline.score.count_values(recent.summaries["probability"])
    results = [measure_score_drift(baseline, score_counts, period)] + [
        measure_input_drift(
            columns[bins.name], bins, np.bincount(bin_indices, minlength=len(bins)), period
        )
        for bins, bin_indices in zip(baseline.inputs, recent.bin_indices.T, strict=False)
    ]
    score_drift, *input_drifts = (drift for drift, _ in results)
    drift: RecentDrift = {
        "since": recent.summaries["time"][0].item().replace(tzinfo=UTC),
        "decisions": len(recent.summaries),
        "score": score_drift,
        "inputs": sorted(input_drifts, key=lambda drift: -(drift["psi"] or 0)),
    }
    return RecentResult(drift, results, blank_tests)


def _describe_period(decisions: BinnedDecisions) -> Message:
    since = np.datetime_as_string(decisions.summaries["time"][0], "m").replace("T", " ")
    return Message("recent_period", count=len(decisions.summaries), since=since)


def _test_blank_surge(bins: Bins, is_blank: NDArray[np.bool_], period: Message) -> HypothesisTest:
    """Test whether `is_blank` has more blanks than the training rows of `bins`.

    Given the total of blanks in both samples, the count here is at most binomial in spread, so
    the one-sided binomial test is conservative.
    """
    training_count, training_blanks = sum(bins.counts), bins.counts[_BLANK_BIN]
    blank_count = int(is_blank.sum())
    sample_share = len(is_blank) / (len(is_blank) + training_count)
    p_value = scipy.special.bdtrc(blank_count - 1, blank_count + training_blanks, sample_share)
    actual, expected = blank_count / len(is_blank), training_blanks / training_count
    message = Message(
        "blank_drift", feature=bins.name, actual=actual, expected=expected, period=period
    )
    is_material = actual - expected >= _MIN_MATERIAL_BLANK_INCREASE
    return HypothesisTest(float(p_value) if blank_count else 1.0, is_material, message, bins.name)
