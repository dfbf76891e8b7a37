"""Knot selection. It depends only on ranks and gap ratios, so it is invariant to the unit."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from loandesk.scoring.additive.lookup import FloatArray, IndexArray

# The minimum frequency of an undeclared special code.
_MIN_CODE_ROWS = 8
_MAX_BOUNDARY_CODES = 3
_MAX_INTERIOR_CODES = 3
# The ratio of a code's gap to the following gaps. It is irrational, so integer gaps never tie.
_MIN_GAP_RATIO = np.e
# A spike is a value with at least this multiple of its neighbors' frequency.
_MIN_SPIKE_RATIO = 5
# The minimum difference between an interior spike and the values on both sides. The log-odds bound
# is needed because in a large dataset even round amounts differ significantly.
_MIN_Z_SCORE = 3.5
_MIN_LOG_ODDS_DIFFERENCE = 0.8


@dataclass(frozen=True)
class Knots:
    values: FloatArray
    # True for a probable undeclared special code, such as −9 or 98, which is exempt from smoothing.
    is_code: NDArray[np.bool_]
    # The count of the training numbers at or below each knot.
    cumulative_counts: IndexArray


def select_knots(numbers: FloatArray, good: NDArray[np.bool_], quantile_count: int) -> Knots:
    """Return knots at about `quantile_count` quantiles, and at and next to each undeclared code."""
    if not len(numbers):
        return Knots(np.zeros(1), np.zeros(1, bool), np.zeros(1, np.intp))
    values, counts = np.unique(numbers, return_counts=True)
    is_code = np.zeros(len(values), bool)
    is_code[: _count_leading_codes(values, counts)] = True
    is_code[len(values) - _count_leading_codes(-values[::-1], counts[::-1]) :] = True
    is_code[_find_interior_codes(values, counts, numbers, good)] = True
    if is_code.sum() > len(values) - 2:
        is_code[:] = False

    is_knot = is_code.copy()
    is_knot[1:] |= is_code[:-1]
    is_knot[:-1] |= is_code[1:]
    regular_indices = np.flatnonzero(~is_code)
    is_knot[regular_indices[find_quantile_indices(counts[regular_indices], quantile_count)]] = True
    return Knots(values[is_knot], is_code[is_knot], counts.cumsum()[is_knot])


def cap_counts(counts: FloatArray, quantile_count: int) -> FloatArray:
    """Return `counts` clipped so that none exceeds 1 / `quantile_count` of the clipped total.

    This keeps the quantiles from coinciding at a dominant value, such as 0.
    """
    largest = np.sort(counts)[::-1][: quantile_count - 1]
    remaining_totals = counts.sum() - np.concatenate(([0], largest.cumsum()))
    return counts.clip(
        max=float((remaining_totals / (quantile_count - np.arange(len(remaining_totals)))).min())
    )


def find_quantile_indices(counts: IndexArray, quantile_count: int) -> IndexArray:
    """Return the indices of `quantile_count` evenly spaced quantiles of sorted values' `counts`."""
    if len(counts) <= quantile_count:
        return np.arange(len(counts))
    cumulative_counts = cap_counts(counts.astype(float), quantile_count).cumsum()
    # The boundary knots are inset, so that an outlier cannot lengthen the outer segments.
    margin = min(0.15 / quantile_count, 0.01)
    targets: FloatArray = np.linspace(margin, 1 - margin, quantile_count) * cumulative_counts[-1]
    return np.searchsorted(cumulative_counts, targets)


def _count_leading_codes(values: FloatArray, counts: IndexArray) -> int:
    """Return how many leading `values` are codes: followed by a wide gap, or a frequency spike."""
    gaps = np.diff(values[: _MAX_BOUNDARY_CODES + 6])
    for code_count in range(min(_MAX_BOUNDARY_CODES, len(gaps) - 2), 0, -1):
        median_gap = np.median(gaps[code_count : code_count + 5])
        if (
            counts[:code_count].max() >= _MIN_CODE_ROWS
            and gaps[code_count - 1] > _MIN_GAP_RATIO * median_gap
        ):
            return code_count
    is_spike = len(counts) > 3 and counts[0] >= max(
        _MIN_SPIKE_RATIO * counts[1:4].max(), counts.sum() / 100
    )
    return int(is_spike and counts[0] >= _MIN_CODE_ROWS)


def _find_interior_codes(
    values: FloatArray, counts: IndexArray, numbers: FloatArray, good: NDArray[np.bool_]
) -> list[int]:
    """Return the indices of isolated spikes whose good rate is above, or below, both sides'."""
    spikes = _find_isolated_spikes(counts)
    good_rate = good.mean()
    if not len(spikes) or good_rate in (0, 1):
        return []

    cumulative_rows = np.concatenate(([0], counts.cumsum()))
    # Bad rows are usually the fewer to sort.
    cumulative_good = cumulative_rows.copy()
    cumulative_good[1:] -= np.sort(numbers.compress(~good)).searchsorted(values, side="right")
    spike_rates = (cumulative_good[spikes + 1] - cumulative_good[spikes]) / counts[spikes]
    window_rows = max(len(numbers) // 20, 50)
    left_starts = np.searchsorted(cumulative_rows, cumulative_rows[spikes] - window_rows).clip(
        max=spikes - 1
    )
    right_stops = np.searchsorted(cumulative_rows, cumulative_rows[spikes + 1] + window_rows).clip(
        max=len(values)
    )
    z_scores = []
    for start, stop in ((left_starts, spikes), (spikes + 1, right_stops)):
        window_counts = cumulative_rows[stop] - cumulative_rows[start]
        standard_error = np.sqrt(
            good_rate * (1 - good_rate) * (1 / counts[spikes] + 1 / window_counts)
        )
        difference = spike_rates - (cumulative_good[stop] - cumulative_good[start]) / window_counts
        is_large = np.abs(difference) > _MIN_LOG_ODDS_DIFFERENCE * good_rate * (1 - good_rate)
        z_scores.append(is_large * difference / standard_error)
    min_z_scores = np.abs(z_scores).min(axis=0) * (z_scores[0] * z_scores[1] > 0)
    top_indices = np.argsort(-min_z_scores, kind="stable")[:_MAX_INTERIOR_CODES]
    return [int(spikes[index]) for index in top_indices if min_z_scores[index] > _MIN_Z_SCORE]


def _find_isolated_spikes(counts: IndexArray) -> IndexArray:
    """Return the indices of interior frequency spikes that far exceed all but a few other spikes.

    Loan and payment amounts are often round, so one of many similar spikes is not a code.
    """
    if len(counts) < 5:
        return np.empty(0, np.intp)
    spikes = np.flatnonzero(counts[2:-2] >= _MIN_SPIKE_RATIO) + 2
    local_medians = np.sort(sliding_window_view(counts, 5)[spikes - 2])[:, 2]
    spikes = spikes[counts[spikes] >= _MIN_SPIKE_RATIO * local_medians]
    smaller_spike_counts = np.sort(counts[spikes])[:-_MAX_INTERIOR_CODES]
    min_count = max(
        _MIN_CODE_ROWS,
        int(counts.sum()) / 1000,
        _MIN_SPIKE_RATIO * int(smaller_spike_counts.max(initial=0)),
    )
    isolated: IndexArray = spikes[counts[spikes] >= min_count]
    return isolated
