"""Logic shared by .xlsx and .xls: sheet selection, merged cells and number formats."""

import datetime
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from loandesk.ingest.footers import is_total_label
from loandesk.ingest.headers import count_matching_names, find_header
from loandesk.ingest.row_blocks import group_into_blocks
from loandesk.ingest.table import RawTable
from loandesk.ingest.table_builder import build_table, peek_rows
from loandesk.inputs.limits import Limits
from loandesk.inputs.normalization import TYPED_NUMBER_PREFIX, format_cell, normalize_key
from loandesk.messages import Message, summarize_values, truncate
from loandesk.problems import InvalidInput
from loandesk.schemas.errors import build_warning

# (1-based row number, cells) pairs. All rows have the same width.
type SheetRows = Iterator[tuple[int, list[str]]]

PERCENT_FORMAT = "%"

# Excel keeps 15 significant digits, and replaces the rest by zeros.
_MIN_ROUNDED_NUMBER = 10**15
_FORMAT_LITERAL_PATTERN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')


class MergedRange(NamedTuple):
    # 1-based and inclusive.
    first_row: int
    last_row: int
    # The index of the range's first column in a row's cells.
    column_index: int


@dataclass(frozen=True)
class Sheet:
    name: str
    is_visible: bool
    cell_count: int
    iterate_rows: Callable[[], SheetRows]
    merged_ranges: Sequence[MergedRange]
    # 1-based row numbers.
    hidden_rows: Collection[int]


def parse_number_format(format_code: str) -> str | None:
    """Return PERCENT_FORMAT or the zero-padding of `format_code`, or None if it is neither.

    Only these two kinds of Excel number format change the meaning of a cell.
    """
    section = _FORMAT_LITERAL_PATTERN.sub("", format_code).partition(";")[0]
    if PERCENT_FORMAT in section:
        return PERCENT_FORMAT
    return section if re.fullmatch("0{2,40}", section) else None


def format_workbook_cell(value: object, number_format: str | None) -> str:
    """Return `value` as Excel would write it to a CSV file, but without rounding."""
    if (type(value) is int or type(value) is float) and abs(value) >= _MIN_ROUNDED_NUMBER:
        return f"{TYPED_NUMBER_PREFIX}{value:.16E}"
    if number_format and (type(value) is int or type(value) is float):
        if number_format == PERCENT_FORMAT:
            return format_cell(float(f"{value * 100:.15g}")) + PERCENT_FORMAT
        return format_cell(value).zfill(len(number_format))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return format_cell(value).replace("\0", "")


def filter_sheet_names(names: Sequence[str], sheet_name: str | None) -> list[str]:
    """Return the `names` that match `sheet_name`, or all of them if it is None."""
    if sheet_name is None:
        return list(names)
    if matches := [name for name in names if normalize_key(name) == normalize_key(sheet_name)]:
        return matches
    message = Message("sheet_not_found", sheet=truncate(sheet_name), names=summarize_values(names))
    raise InvalidInput.for_field("sheet", message)


def read_workbook_table(
    sheets: Sequence[Sheet],
    header: list[str] | None,
    expected_keys: Collection[str],
    limits: Limits,
) -> RawTable:
    """Return the table on the best of `sheets`, with a warning if there was a choice."""
    candidates = [sheet for sheet in sheets if sheet.cell_count]
    if not candidates:
        raise InvalidInput.for_field("data", Message("empty_workbook"))
    has_choice = len(candidates) > 1
    sheet = _select_sheet(candidates, expected_keys, limits) if has_choice else candidates[0]
    ambiguous_rows: set[int] = set()
    rows = _fill_merged_cells(sheet.iterate_rows(), sheet.merged_ranges, limits, ambiguous_rows)
    table = build_table(group_into_blocks(rows), header, expected_keys, limits)
    if ambiguous_rows:
        merge_errors = {
            row_number: Message("row_mostly_merged", row=row_number)
            for row_number in sorted(ambiguous_rows.intersection(table.rows.tolist()))
        }
        table = replace(table, row_errors={**table.row_errors, **merge_errors})
    if hidden_rows := sorted(set(sheet.hidden_rows).intersection(map(int, table.rows))):
        message = Message("hidden_rows_read", row_count=len(hidden_rows), first_row=hidden_rows[0])
        table = replace(table, warnings=(*table.warnings, build_warning(message)))
    if not has_choice:
        return table
    warning = build_warning(Message("sheet_chosen", sheet=truncate(sheet.name)))
    return replace(table, warnings=(warning, *table.warnings))


def _fill_merged_cells(
    rows: SheetRows, merged_ranges: Iterable[MergedRange], limits: Limits, ambiguous_rows: set[int]
) -> SheetRows:
    """Yield `rows` with the value of each vertically merged range copied into all its rows.

    Add to `ambiguous_rows` the number of each row in which most non-empty cells are such copies.
    """
    ranges_by_first_row: dict[int, list[MergedRange]] = defaultdict(list)
    for merged in merged_ranges:
        if merged.last_row > merged.first_row:
            ranges_by_first_row[merged.first_row].append(merged)
    active_ranges: list[tuple[MergedRange, str]] = []
    copied_length = 0
    for row_number, cells in rows:
        active_ranges = [
            (merged, text)
            for merged, text in active_ranges
            if text and merged.last_row >= row_number
        ]
        original_cells = [cell for cell in cells if cell] if active_ranges else []
        if original_cells and not is_total_label(original_cells[0]):
            for merged, text in active_ranges:
                cells[merged.column_index] = text
                copied_length += len(text)
            limits.check_bytes(copied_length)
            if len(active_ranges) > len(original_cells):
                ambiguous_rows.add(row_number)
        active_ranges += [
            (merged, cells[merged.column_index])
            for merged in ranges_by_first_row.get(row_number, ())
            if 0 <= merged.column_index < len(cells)
        ]
        yield row_number, cells


def _select_sheet(sheets: Sequence[Sheet], expected_keys: Collection[str], limits: Limits) -> Sheet:
    """Return the best of `sheets` by matches of `expected_keys`, then visibility, then size.

    Raise InvalidInput if another sheet ties on the first two and has a similar header.
    """
    header_keys: dict[str, set[str]] = {}
    for sheet in sheets:
        leading_rows = peek_rows(group_into_blocks(sheet.iterate_rows()), limits)[0]
        header = find_header(leading_rows, expected_keys)
        header_keys[sheet.name] = set(map(normalize_key, header.nonempty_cells if header else ()))

    def score_sheet(sheet: Sheet) -> tuple[int, bool]:
        return count_matching_names(list(header_keys[sheet.name]), expected_keys), sheet.is_visible

    best_sheet = max(sheets, key=lambda sheet: (score_sheet(sheet), sheet.cell_count))
    best_keys = header_keys[best_sheet.name]
    similar_names = [
        sheet.name
        for sheet in sheets
        if score_sheet(sheet) == score_sheet(best_sheet)
        and 2 * len(header_keys[sheet.name] & best_keys) > len(best_keys)
    ]
    if len(similar_names) > 1:
        message = Message("ambiguous_sheet", names=summarize_values(similar_names))
        raise InvalidInput.for_field("sheet", message)
    return best_sheet
