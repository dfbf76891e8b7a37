"""Population stability index (PSI) and homogeneity tests against the training distribution."""

from collections.abc import Sequence

import numpy as np
import scipy  # Loads `scipy.special` lazily, which keeps it out of server start-up.

from loandesk.inputs.columns import Column, Matrix
from loandesk.messages import Message
from loandesk.monitoring.baseline import SCORE_COLUMN, Baseline
from loandesk.monitoring.bins import Bins, Counts
from loandesk.monitoring.significance import MIN_SAMPLE_SIZE, HypothesisTest
from loandesk.schemas.monitoring import BinShare, FeatureDrift

_MIN_MATERIAL_PSI = 0.1
_MIN_EXPECTED_COUNT = 5
# Below this absolute Cliff's delta, a shift is a change of shape and has no direction.
_MIN_DIRECTED_DELTA = 0.1


def compute_psi(expected: Counts, actual: Counts) -> float:
    """Return Σ (a - e)·ln(a / e) over the shares of `actual` and `expected`, of shape (bins,).

    A bin that is empty in only one sample gets a count of 0.5 there.
    """
    is_used = (expected + actual) > 0
    expected_shares, actual_shares = (
        np.maximum(counts[is_used], 0.5) / counts.sum() for counts in (expected, actual)
    )
    log_ratios = np.log(actual_shares / expected_shares)
    return float(((actual_shares - expected_shares) * log_ratios).sum())


def compute_p_value(expected: Counts, actual: Counts) -> float:
    """Return the p-value of a χ² homogeneity test of `expected` and `actual`, of shape (bins,).

    It is a two-sample test, because the training data is a sample too. Pearson's statistic is
    inflated by an overfull bin and the G statistic by an empty one, so the smaller is used.
    """
    table = _merge_sparse_bins(np.array([expected, actual], np.float64).T)
    if len(table) < 2:
        return 1.0
    null_counts = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    pearson_statistic = ((table - null_counts) ** 2 / null_counts).sum()
    g_statistic = 2 * scipy.special.kl_div(table, null_counts).sum()
    return float(scipy.special.chdtrc(len(table) - 1, max(min(pearson_statistic, g_statistic), 0)))


def _merge_sparse_bins(table: Matrix) -> Matrix:
    """Merge adjacent rows of `table`, of shape (bins, 2), until each expected count is sufficient.

    Merging the smallest bins instead would concentrate random shortfalls in one bin.
    """
    sample_sizes = table.sum(axis=0)
    min_bin_total = _MIN_EXPECTED_COUNT * sample_sizes.sum() / sample_sizes.min()
    starts, running_total = [0], 0.0
    for index, bin_total in enumerate(table.sum(axis=1).tolist()):
        running_total += bin_total
        if running_total >= min_bin_total:
            starts.append(index + 1)
            running_total = 0
    # Any remaining rows are merged into the last bin.
    return np.add.reduceat(table, starts[:-1] or [0])


def measure_input_drift(
    column: Column, bins: Bins, actual: Counts, period: Message | None = None
) -> tuple[FeatureDrift, HypothesisTest | None]:
    """Return the drift of the counts `actual` from `bins`, and its test if there are enough."""
    drift = _measure_drift(column, bins, actual)
    if drift["psi"] is None or drift["p_value"] is None:
        return drift, None
    shift = _describe_shift(bins, actual, drift["bins"])
    message = Message(
        "input_drift", feature=column.name, psi=drift["psi"], shift=shift, period=period
    )
    is_material = drift["psi"] >= _MIN_MATERIAL_PSI
    return drift, HypothesisTest(drift["p_value"], is_material, message, column.name)


def measure_score_drift(
    baseline: Baseline, actual: Counts, period: Message | None = None
) -> tuple[FeatureDrift, HypothesisTest | None]:
    """Return the drift of the score counts `actual`, and its test if there are enough.

    In-sample scores are more extreme than out-of-sample ones, which alone would look like drift.
    So `actual` must differ from the held-out rows of `baseline` as well as from its training rows.
    """
    drift = _measure_drift(SCORE_COLUMN, baseline.score, actual)
    if drift["psi"] is None or drift["p_value"] is None:
        return drift, None
    held_out = np.array(baseline.held_out.loans if baseline.held_out else baseline.score.counts)
    drift["p_value"] = p_value = max(drift["p_value"], compute_p_value(held_out, actual))
    shift = _describe_shift(baseline.score, actual, drift["bins"])
    message = Message("score_drift", psi=drift["psi"], shift=shift, period=period)
    is_material = min(drift["psi"], compute_psi(held_out, actual)) >= _MIN_MATERIAL_PSI
    return drift, HypothesisTest(p_value, is_material, message)


def _measure_drift(column: Column, bins: Bins, actual: Counts) -> FeatureDrift:
    expected = np.array(bins.counts)
    training_row_count, decision_count = sum(bins.counts), int(actual.sum())
    shares: list[BinShare] = [
        {
            "label": label,
            "expected": expected_count / max(training_row_count, 1),
            "actual": actual_count / max(decision_count, 1),
            "decisions": actual_count,
        }
        for label, expected_count, actual_count in zip(
            bins.format_labels(column), bins.counts, actual.tolist(), strict=True
        )
        if expected_count or actual_count
    ]
    is_testable = decision_count >= MIN_SAMPLE_SIZE and training_row_count > 0
    return {
        "feature": column.name,
        "psi": compute_psi(expected, actual) if is_testable else None,
        "p_value": compute_p_value(expected, actual) if is_testable else None,
        "shifted": False,
        "bins": shares,
    }


def _describe_shift(bins: Bins, actual: Counts, shares: Sequence[BinShare]) -> Message:
    """Return the direction, if any, in which `actual` has moved, and the bin that moved most."""
    largest = _describe_largest_shift(shares)
    # Blanks, special codes and categories have no order.
    intervals = slice(1 + len(bins.levels), None)
    delta = _compute_cliffs_delta(np.array(bins.counts)[intervals], actual[intervals])
    if delta >= _MIN_DIRECTED_DELTA:
        return Message("values_shifted_up", largest=largest)
    if delta <= -_MIN_DIRECTED_DELTA:
        return Message("values_shifted_down", largest=largest)
    return largest


def _compute_cliffs_delta(expected: Counts, actual: Counts) -> float:
    """Return P(a > e) - P(a < e) for values from the ordered bins of `actual` and `expected`."""
    counts_below = expected.cumsum() - expected
    counts_above = expected.sum() - expected.cumsum()
    pair_count = float(expected.sum() * actual.sum())
    return float(actual @ (counts_below - counts_above)) / max(pair_count, 1)


def _describe_largest_shift(shares: Sequence[BinShare]) -> Message:
    largest = max(shares, key=lambda share: abs(share["actual"] - share["expected"]))
    return Message(
        "largest_bin_shift",
        label=largest["label"],
        actual=largest["actual"],
        expected=largest["expected"],
    )
