"""Detection of numbers that are codes, such as a bureau's -9 or 99999999, from values alone."""

import re
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

type _Values = NDArray[np.float64]
type _Counts = NDArray[np.intp]

_MAX_NEGATIVE_CODE_COUNT = 4
_MIN_CODE_ROWS = 3
# 96 to 99, 996 to 999, and so on, or nines on both sides of the decimal point.
_NINES = re.compile(r"9+[6-9]|9{2,}\.9+")


def detect_special_codes(values: _Values, known_codes: Collection[float] = ()) -> tuple[float, ...]:
    """Return the sorted codes among `values`.

    `known_codes`, found in other columns of the same file, need not be repeated in this one.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    counts = np.where(np.isin(distinct, list(known_codes)), counts + _MIN_CODE_ROWS, counts)
    high_codes = _find_outlying_codes(distinct, counts)
    end = len(distinct) - len(high_codes)
    distinct, counts = distinct[:end], counts[:end]
    low_codes = _find_negative_codes(distinct, counts) or [
        -code for code in _find_outlying_codes(-distinct[::-1], counts[::-1])
    ]
    return tuple(sorted(low_codes + high_codes))


def _is_nines(value: float) -> bool:
    return bool(_NINES.fullmatch(f"{value:.15g}"))


def _find_negative_codes(distinct: _Values, counts: _Counts) -> list[float]:
    """Return the few repeated negative integers of an otherwise non-negative column."""
    count = int(distinct.searchsorted(0))
    if not 0 < count <= _MAX_NEGATIVE_CODE_COUNT or len(distinct) - count < 2:
        return []
    codes: list[float] = distinct[:count].tolist()
    if not all(code in range(-9, 0) or _is_nines(-code) for code in codes):
        return []
    # A scale such as -2 to 2 continues through zero.
    is_scale = codes == list(range(-count, 0)) and distinct[-1] < 3 * count
    return [] if is_scale or counts[:count].max() < _MIN_CODE_ROWS else codes


def _find_outlying_codes(distinct: _Values, counts: _Counts) -> list[float]:
    """Return the greatest values of `distinct`, if they are codes beyond a gap."""
    start = len(distinct)
    while start > 2 and _is_nines(distinct[start - 1]):
        start -= 1
    for index in range(start, len(distinct)):
        if _is_beyond_gap(distinct, counts, index):
            return list(distinct[index:].tolist())
    # Any frequent value that is far beyond a continuous range, such as 365243 days.
    if (
        len(distinct) > 50
        and counts[-1] >= max(10, 0.01 * counts.sum())
        and distinct[-1] > 10 * np.abs(distinct[:-1]).max()
    ):
        return [float(distinct[-1])]
    return []


def _is_beyond_gap(distinct: _Values, counts: _Counts, index: int) -> bool:
    code, ordinary, code_rows = distinct[index], distinct[:index], counts[index:].sum()
    # A term of 96 months among 12, 24 and 36 is an ordinary value.
    if code == 96 and not (ordinary % 6).any():
        return False
    if code_rows < _MIN_CODE_ROWS:
        return bool(code >= 99_996 and code > 10 * ordinary[-1])
    is_spike = code > 100 and code_rows >= 10 * counts[:index][-5:].mean()
    return bool(code > (1.1 if is_spike else 2) * ordinary[-1])
