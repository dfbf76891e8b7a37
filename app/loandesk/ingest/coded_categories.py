"""Detection of categories that a file encodes as integers."""

import numpy as np
from numpy.typing import NDArray

from loandesk.inputs.columns import Column
from loandesk.inputs.name_semantics import is_nominal_name, is_ordered_name
from loandesk.inputs.trends import evaluate_trend
from loandesk.messages import Message

_MAX_NAMED_CATEGORY_COUNT = 64
_MAX_UNNAMED_CATEGORY_COUNT = 15
_MAX_UNNAMED_CODE = 20
_MIN_ROWS_PER_CATEGORY = 10
_MAX_P_VALUE = 0.001
# In a large dataset, a negligible departure from a trend is significant too.
_MIN_UNEXPLAINED_FRACTION = 0.2


def find_category_reason(
    column: Column, values: NDArray[np.float64], good: NDArray[np.bool_]
) -> Message | None:
    """Return why the numeric `column` holds categories, or None if it holds quantities."""
    if not (column.range and column.range.whole) or column.unit or is_ordered_name(column.name):
        return None
    is_ordinary = column.find_ordinary(values)
    distinct, groups, counts = np.unique(
        values[is_ordinary], return_inverse=True, return_counts=True
    )
    is_flag = set(distinct) <= {0, 1}
    if is_flag or distinct[0] < 0 or len(groups) < _MIN_ROWS_PER_CATEGORY * len(distinct):
        return None
    if is_nominal_name(column.name) and len(distinct) <= _MAX_NAMED_CATEGORY_COUNT:
        return Message("category_detected_by_name")
    if not 3 <= len(distinct) <= _MAX_UNNAMED_CATEGORY_COUNT or distinct[-1] > _MAX_UNNAMED_CODE:
        return None
    if _is_count_distribution(distinct, counts):
        return None
    tests = (evaluate_trend(groups, good[is_ordinary], increasing=flag) for flag in (True, False))
    rejects_trend = all(
        test.p_value < _MAX_P_VALUE and test.unexplained_fraction > _MIN_UNEXPLAINED_FRACTION
        for test in tests
    )
    return Message("category_detected_by_outcomes") if rejects_trend else None


def _is_count_distribution(distinct: NDArray[np.float64], counts: NDArray[np.intp]) -> bool:
    """Return True if the frequencies start at zero and decay after their mode, as counts do."""
    tail = counts[counts.argmax() :]
    is_decaying = (np.diff(tail) <= 2 * np.sqrt(tail[:-1])).all() and tail[-1] < 0.1 * tail[0]
    return bool(distinct[0] == 0 and len(tail) >= 3 and is_decaying)
