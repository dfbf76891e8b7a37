"""Detection of target leakage: features that were recorded after loan origination."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from loandesk.inputs.column_names import is_post_origination_name
from loandesk.inputs.columns import Column
from loandesk.messages import Message, truncate
from loandesk.problems import FieldError
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.errors import build_warning

_ERROR_AUC = 0.98
_WARNING_AUC = 0.85
_MIN_ROWS_FOR_AUC = 200
# A pure group is a leak only if independence would put this many opposite outcomes in it.
_MIN_EXPECTED_COUNT = 20
_MAX_BINS = 256
_MIN_ROWS_PER_BIN = 20


def detect_leakage(
    column: Column, values: NDArray[np.float64], good: NDArray[np.bool_]
) -> FieldError | ApiWarning | None:
    """Return an error if `values` leak the target `good`, a warning if they may, else None.

    `values` and `good` have shape (rows,).
    """
    good_values, bad_values = np.sort(values[good]), np.sort(values[~good])
    name, remedy = column.name, Message("leakage_remedy")
    if column.type == "number" and _has_class_weights(good_values, bad_values):
        remedy = Message("leakage_weight_remedy", remedy=remedy)
    for condition, good_count, bad_count in _count_group_outcomes(column, good_values, bad_values):
        for outcome, count, opposite_count, total in (
            (Message("leakage_outcome_good"), good_count, bad_count, len(good_values)),
            (Message("leakage_outcome_bad"), bad_count, good_count, len(bad_values)),
        ):
            expected_count = count * (len(values) - total) / len(values)
            if not opposite_count and 3 * count >= total and expected_count >= _MIN_EXPECTED_COUNT:
                message = Message(
                    "leakage_pure_group",
                    row_count=count,
                    condition=condition,
                    outcome=outcome,
                    remedy=remedy,
                )
                return FieldError(name, message)
    auc = (
        _estimate_auc(column, good_values, bad_values) if len(values) >= _MIN_ROWS_FOR_AUC else 0.5
    )
    if auc >= _ERROR_AUC:
        return FieldError(name, Message("leakage_high_auc", auc=auc, remedy=remedy))
    if auc >= _WARNING_AUC:
        message = Message("possible_leak", name=truncate(name), auc=auc, remedy=remedy)
        return build_warning(message, name)
    if is_post_origination_name(name):
        return build_warning(Message("suspicious_name", name=truncate(name), remedy=remedy), name)
    return None


def _has_class_weights(good_values: NDArray[np.float64], bad_values: NDArray[np.float64]) -> bool:
    """Return True if each class's sorted values are one positive number, as after oversampling."""
    return all(0 < values[0] == values[-1] for values in (good_values, bad_values))


def _count_per_bin(
    sorted_values: NDArray[np.float64], edges: NDArray[np.float64]
) -> NDArray[np.int64]:
    """Return the count in each [edges[i], edges[i + 1]), then the count of NaN, sorted last."""
    return np.diff(
        np.searchsorted(sorted_values, np.append(edges, np.nan)), append=len(sorted_values)
    )


def _count_group_outcomes(
    column: Column, good_values: NDArray[np.float64], bad_values: NDArray[np.float64]
) -> Iterator[tuple[Message, int, int]]:
    """Yield (condition, good count, bad count) for each candidate group of rows."""
    if column.type == "number":
        edges = np.array([-np.inf, 0.0, np.nextafter(0, 1)])
    else:
        edges = np.arange(len(column.categories), dtype=np.float64)
    counts = np.column_stack(
        [_count_per_bin(good_values, edges), _count_per_bin(bad_values, edges)]
    )
    groups = [
        (Message("leakage_condition_missing"), counts[-1]),
        (Message("leakage_condition_present"), counts[:-1].sum(axis=0)),
    ]
    if column.type == "number":
        groups += [
            (Message("leakage_condition_zero"), counts[1]),
            (Message("leakage_condition_nonzero"), counts[0] + counts[2]),
        ]
    else:
        for code in np.flatnonzero(counts[:-1].sum(axis=1) >= _MIN_EXPECTED_COUNT):
            category = truncate(column.categories[code])
            groups.append((Message("leakage_condition_category", category=category), counts[code]))
    for condition, (good_count, bad_count) in groups:
        yield condition, int(good_count), int(bad_count)


def _estimate_auc(
    column: Column, good_values: NDArray[np.float64], bad_values: NDArray[np.float64]
) -> float:
    """Return the out-of-sample AUC of `column` alone, from its sorted values by outcome."""
    if column.type == "category":
        edges = np.arange(len(column.categories), dtype=np.float64)
        return _compute_leave_pair_out_auc(
            _count_per_bin(good_values, edges), _count_per_bin(bad_values, edges)
        )
    present_good, present_bad = (
        good_values[~np.isnan(good_values)],
        bad_values[~np.isnan(bad_values)],
    )
    present = np.sort(np.concatenate([present_good, present_bad]))
    edges = np.unique(present[:: max(_MIN_ROWS_PER_BIN, len(present) // _MAX_BINS)])
    # A frequent value, such as zero, gets a separate bin.
    frequent_values = edges[
        np.searchsorted(present, edges, "right") - np.searchsorted(present, edges) > 10
    ]
    edges = np.union1d(edges, np.nextafter(frequent_values, np.finfo(np.float64).max))
    binned_auc = _compute_leave_pair_out_auc(
        _count_per_bin(good_values, edges), _count_per_bin(bad_values, edges)
    )
    # The AUC of the raw values (Mann-Whitney U) has no fitted parameters and no binning loss.
    good_below_count = np.searchsorted(present_good, present_bad).sum()
    good_above_count = (
        len(present_good) - np.searchsorted(present_good, present_bad, "right")
    ).sum()
    return max(
        binned_auc,
        0.5
        + abs(int(good_above_count) - int(good_below_count))
        / (2 * len(good_values) * len(bad_values)),
    )


def _compute_leave_pair_out_auc(
    good_counts: NDArray[np.int64], bad_counts: NDArray[np.int64]
) -> float:
    """Return the leave-pair-out AUC (Airola et al., 2011) of the smoothed good rate per bin.

    `good_counts` and `bad_counts` have shape (bins,). The closed form needs no folds and is
    independent of row order.
    """
    prior = good_counts.sum() / (good_counts.sum() + bad_counts.sum())
    sizes = np.maximum(good_counts + bad_counts, 1)
    # The score of a held-out good row, and of a held-out bad row, in each bin.
    good_scores, bad_scores = (good_counts - 1 + prior) / sizes, (good_counts + prior) / sizes
    order = np.argsort(bad_scores)
    sorted_scores, cumulative_bad = bad_scores[order], np.append(0, np.cumsum(bad_counts[order]))
    concordant = cumulative_bad[np.searchsorted(sorted_scores, good_scores - 1e-12)]
    concordant_or_tied = cumulative_bad[np.searchsorted(sorted_scores, good_scores + 1e-12)]
    # A pair within one bin is a tie.
    u_statistic = (good_counts * (concordant + concordant_or_tied + bad_counts)).sum() / 2
    return float(u_statistic / good_counts.sum() / bad_counts.sum())
