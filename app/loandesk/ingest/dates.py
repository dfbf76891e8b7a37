"""Date parsing. The order of day and month is inferred from the column or declared."""

import re
from collections.abc import Collection
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from loandesk.ingest.table import RawTable
from loandesk.inputs.column_names import normalize_words
from loandesk.inputs.columns import DateOrder
from loandesk.inputs.normalization import MISSING_VALUE_KEYS, normalize_key
from loandesk.messages import Message
from loandesk.problems import InvalidInput

# Oracle separates the time fields with periods.
_TIME = (
    r"(?i)([T ,:]+\d{1,2}:\d\d(:\d\d([.,]\d+)?)?| \d\d\.\d\d\.\d\d\.\d+)"
    r"\s?([ap]m|sa|ch)?\s?(z|utc|gmt|[+-]\d\d:?\d*)?$"
)
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_MONTHS = {name[:end]: number for number, name in enumerate(_MONTH_NAMES, 1) for end in (3, 4, 9)}
_IGNORED_WORDS = re.compile(
    r"\b(ngay|thang|thg|nam|st|nd|rd|th|of|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?)\b"
)
_DATE_CHARACTERS = re.compile(r"[\w\s,./-]{4,40}")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)?")
_COMPACT_YEAR_LAST = re.compile(r"(\d\d?)(\d\d)((?:19|20)\d\d)")
_EXCEL_SERIAL = re.compile(r"([2-5]\d{4})(\.\d+)?")
_DAY_AND_MONTH = re.compile(r"\d\d?[- ][A-Za-z]{3}")
_EXCEL_EPOCH = date(1899, 12, 30)
_SAMPLE_SIZE = 200


def _build_date(year: str, month: int | str, day: str) -> date | None:
    if len(year) not in (2, 4) or len(day) > 2 or len(str(month)) > 2:
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    try:
        parsed = date(century + int(year), int(month), int(day))
    except ValueError:
        return None
    return parsed if parsed.year >= 1800 else None


def parse_date(text: str, order: DateOrder) -> date | None:
    """Return the date in `text`, or None. A month without a day gives its first day.

    `order` applies only if the format of `text` is ambiguous.
    """
    key = normalize_key(text)
    compact = _COMPACT.fullmatch(key)
    if compact and (parsed := _build_date(compact[1], compact[2], compact[3] or "1")):
        return parsed
    if len(key) > 6 and (compact := _COMPACT_YEAR_LAST.fullmatch(key)):
        return _parse_numeric_date(list(compact.groups()), order)
    if serial := _EXCEL_SERIAL.fullmatch(key):
        return _EXCEL_EPOCH + timedelta(int(serial[1]))
    if not _DATE_CHARACTERS.fullmatch(text):
        return None
    parts = _IGNORED_WORDS.sub("", normalize_words(text)).split()
    numbers = [part for part in parts if part.isdigit()]
    words = [part for part in parts if not part.isdigit()]
    if not words:
        # "Ngày 1 tháng 2" labels the day and the month.
        return _parse_numeric_date(numbers, "dmy" if "thang" in normalize_words(text) else order)
    if len(words) > 1 or words[0] not in _MONTHS or len(numbers) not in (1, 2):
        return None
    if len(numbers) == 1:
        # 15-Dec could be a day of any year, or a month of 2015.
        is_year = len(numbers[0]) == 4 or parts[0] in words
        return _build_date(numbers[0], _MONTHS[words[0]], "1") if is_year else None
    year_first = len(numbers[0]) == 4 or (order == "ymd" and len(numbers[1]) < 4)
    day, year = reversed(numbers) if year_first else numbers
    return _build_date(year, _MONTHS[words[0]], day)


def _parse_numeric_date(numbers: list[str], order: DateOrder) -> date | None:
    if len(numbers) == 2:
        month, year = sorted(numbers, key=len)
        return _build_date(year, month, "1") if len(year) == 4 else None
    if len(numbers) != 3:
        return None
    parts = dict(zip("ymd" if len(numbers[0]) == 4 else order, numbers, strict=True))
    return _build_date(parts["y"], parts["m"], parts["d"])


def _strip_time(cells: pl.Series) -> pl.Series:
    return cells.str.replace(_TIME, "")


def _is_date_like(text: str) -> bool:
    # Excel turns Dec-05 into 5-Dec, which lacks only a year.
    with_year = f"{text} 2000" if _DAY_AND_MONTH.fullmatch(text) else text
    return bool(parse_date(with_year, "dmy") or parse_date(with_year, "mdy"))


def are_mostly_dates(texts: pl.Series) -> bool:
    """Return True if at least 90% of a systematic sample of the distinct `texts` are dates."""
    sample = _strip_time(texts.sort().gather_every(len(texts) // _SAMPLE_SIZE + 1))
    is_date = [
        _is_date_like(text) for text in sample if normalize_key(text) not in MISSING_VALUE_KEYS
    ]
    return bool(is_date) and sum(is_date) >= 0.9 * len(is_date)


class ParsedDateColumn(NamedTuple):
    # Of dtype Date, with null for a cell that is not a date.
    dates: pl.Series
    # None if the cells do not depend on the order.
    order: DateOrder | None


def parse_date_cells(
    table: RawTable, name: str, order: DateOrder | None, default_order: DateOrder | None = None
) -> ParsedDateColumn:
    """Parse column `name` in `order`, or else in the order that fits the most distinct cells.

    If several fit and give different dates, use `default_order`, or else raise `InvalidInput`.
    """
    cells = _strip_time(table.columns[name])
    texts = cells.unique().to_list()
    orders: tuple[DateOrder | None, ...] = (order,) if order else (default_order, "dmy", "mdy")
    candidates = {each: [parse_date(text, each) for text in texts] for each in orders if each}
    best_order = min(candidates, key=lambda each: candidates[each].count(None))
    best = candidates[best_order]
    for candidate in candidates.values() if best_order != default_order else ():
        if candidate != best and candidate.count(None) == best.count(None):
            ambiguous = [
                text
                for text, day, other_day in zip(texts, best, candidate, strict=True)
                if day != other_day
            ]
            citation = table.cite_cells(name, cells.is_in(ambiguous).to_numpy())
            raise InvalidInput.for_field(name, Message("date_order_ambiguous", cells=citation))
    is_evident = order or any(candidate != best for candidate in candidates.values())
    dates = cells.replace_strict(texts, best, return_dtype=pl.Date).cast(pl.Date, strict=False)
    return ParsedDateColumn(dates, best_order if is_evident else None)


def check_date_cells(
    table: RawTable, name: str, dates: pl.Series, missing_keys: Collection[str] = ()
) -> None:
    """Raise `InvalidInput` for the nulls of `dates`, except cells with one of `missing_keys`."""
    texts = table.columns[name].filter(dates.is_null()).unique()
    if invalid := [text for text in texts if normalize_key(text) not in missing_keys]:
        citation = table.cite_cells(name, table.match_cells(name, invalid))
        raise InvalidInput.for_field(name, Message("date_cells_invalid", cells=citation))


def parse_date_column(
    table: RawTable, name: str, order: DateOrder | None
) -> NDArray[np.datetime64]:
    """Return the dates in column `name`, as `parse_date_cells` does. No cell may be missing."""
    dates = parse_date_cells(table, name, order).dates
    check_date_cells(table, name, dates)
    days: NDArray[np.datetime64] = dates.to_numpy(writable=True)
    return days
