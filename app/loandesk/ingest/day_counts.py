"""Detection of dates that are written as a count of days or seconds since an epoch."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from loandesk.ingest.table import RawTable
from loandesk.inputs.column_names import is_date_name, is_event_name, is_quantity_name

# Days since 1960 (SAS, Stata), 1970 (Unix, R) or 1900 (Excel), for dates from about 1980.
_DAY_RANGE = (3_500, 60_000)
# Ranges too narrow for amounts: Excel days from 2000, ordinal and Julian days, and Unix seconds.
_DISTINCTIVE_RANGES = ((36_526, 48_000), (723_000, 745_000), (2_444_000, 2_466_000), (1e9, 2e9))
_MIN_MATCHING_SHARE = 0.98
_MIN_DISTINCT_COUNT = 20
_SAMPLE_SIZE = 2000


def has_day_counts(table: RawTable, name: str) -> bool:
    """Return True if the numbers in column `name` of `table` are dates."""
    if is_quantity_name(name) or not len(numbers := _sample_numbers(table.columns[name])):
        return False
    if _is_named_day_count(name, numbers):
        return True
    distinct = np.unique(numbers)
    if len(distinct) < _MIN_DISTINCT_COUNT or (distinct % 1).any():
        return False
    if np.mean(distinct % 10 == 0) > 0.3:
        return False
    if any(_are_within(numbers, *bounds) for bounds in _DISTINCTIVE_RANGES):
        return True
    if not _are_within(numbers, *_DAY_RANGE):
        return False
    # A column with any name, such as a maturity, is a date if it lies near a named one: from 10
    # years before its earliest to 30 years after its latest.
    return any(
        _is_named_day_count(other_name, dates := _sample_numbers(cells))
        and _are_within(numbers, dates.min() - 3_650, dates.max() + 11_000)
        for other_name, cells in table.columns.items()
        if not is_quantity_name(other_name)
    )


def _is_named_day_count(name: str, numbers: NDArray[np.float64]) -> bool:
    if is_date_name(name):
        return _are_within(np.abs(numbers), _DAY_RANGE[0], np.inf)
    return (
        is_event_name(name)
        and _are_within(numbers, *_DAY_RANGE)
        and bool(np.mean(numbers % 10 == 0) < 0.5)
    )


def _sample_numbers(cells: pl.Series) -> NDArray[np.float64]:
    """Return a systematic sample of the non-zero numbers in `cells`; empty if most are text."""
    sample = cells.gather_every(len(cells) // _SAMPLE_SIZE + 1)
    sample = sample.filter(sample.str.contains(r"\d"))
    numbers: NDArray[np.float64] = sample.cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    is_numeric = len(numbers) > len(sample) / 2
    return numbers[np.isfinite(numbers) & (numbers != 0) & is_numeric]


def _are_within(numbers: NDArray[np.float64], low: float, high: float) -> bool:
    matching_count = ((low <= numbers) & (numbers <= high)).sum()
    return bool(matching_count > _MIN_MATCHING_SHARE * len(numbers))
