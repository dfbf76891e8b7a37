"""Build a `RawTable` from the row blocks of a delimited file or a sheet."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from loandesk.ingest.footers import FOOTER_SEARCH_ROWS, count_footer_rows
from loandesk.ingest.headers import (
    HEADER_SEARCH_ROWS,
    compute_mode,
    count_matching_names,
    find_header,
    has_number,
    is_header_separator,
    is_unnamed,
    merge_two_row_header,
    parse_column_names,
)
from loandesk.ingest.label_rows import remove_label_rows
from loandesk.ingest.row_blocks import RawRow, RowBlock
from loandesk.ingest.subtotals import remove_totals
from loandesk.ingest.table import RawTable
from loandesk.inputs.limits import Limits
from loandesk.inputs.normalization import normalize_key
from loandesk.messages import Message, truncate
from loandesk.problems import InvalidInput

_MAX_ROW_ERRORS = 10_000


@dataclass(frozen=True)
class _Layout:
    header: list[str]
    # The number of the last row above the data.
    header_end_row: int
    # The header's width without trailing empty cells.
    named_width: int
    # A valid row has the header's width or this one, which differs only by trailing empty cells.
    alternate_width: int
    # See `RawTable.label_rows`.
    label_rows: tuple[int, ...]


def build_table(
    blocks: Iterable[RowBlock],
    header: list[str] | None,
    expected_keys: Collection[str],
    limits: Limits,
) -> RawTable:
    """Return the data rows of `blocks`, without titles, totals, footer and empty unnamed columns.

    If `header` is None, detect it with the help of the normalized names in `expected_keys`.
    """
    leading_rows, blocks = peek_rows(iter(blocks), limits)
    layout = _detect_layout(leading_rows, header, expected_keys)
    names = parse_column_names(layout.header)
    column_chunks: list[list[pl.Series]] = [[] for _ in names]
    row_number_chunks = []
    trailing_rows: list[RawRow] = []
    row_errors: dict[int, Message] = {}
    row_count = 0
    for block in blocks:
        block = _select_data_rows(block, layout)
        row_count += len(block)
        limits.check_shape(row_count - FOOTER_SEARCH_ROWS, len(names))
        row_errors |= _find_width_errors(block, layout)
        if len(row_errors) > _MAX_ROW_ERRORS:
            raise InvalidInput.for_field("data", next(iter(row_errors.values())))
        for index, chunks in enumerate(column_chunks):
            chunks.append(block.get_column(index))
        row_number_chunks.append(block.row_numbers)
        trailing_rows += map(block.get_row, range(len(block))[-FOOTER_SEARCH_ROWS:])
        del trailing_rows[:-FOOTER_SEARCH_ROWS]

    columns = {}
    for name, chunks in zip(names, column_chunks, strict=True):
        columns[name] = pl.concat(chunks, rechunk=False)
        chunks.clear()
    table = RawTable(
        columns, np.concatenate(row_number_chunks), row_errors, label_rows=layout.label_rows
    )
    table = remove_totals(table, count_footer_rows(trailing_rows, layout.named_width))
    table = remove_label_rows(table)
    limits.check_shape(len(table), len(names))
    used_columns = {
        name: cells
        for name, cells in table.columns.items()
        if not (is_unnamed(name) and (cells == "").all())
    }
    return replace(table, columns=used_columns)


def peek_rows(
    blocks: Iterator[RowBlock], limits: Limits
) -> tuple[list[RawRow], Iterator[RowBlock]]:
    """Return the first HEADER_SEARCH_ROWS rows of `blocks`, and an iterator over all blocks."""
    rows: list[RawRow] = []
    consumed_blocks = []
    for block in filter(len, blocks):
        consumed_blocks.append(block)
        remaining_count = HEADER_SEARCH_ROWS - len(rows)
        limits.check_shape(0, int(block.widths[:remaining_count].max()))
        rows += map(block.get_row, range(len(block))[:remaining_count])
        if len(rows) == HEADER_SEARCH_ROWS:
            break
    return rows, chain(consumed_blocks, blocks)


def _detect_layout(
    rows: Sequence[RawRow], explicit_header: list[str] | None, expected_keys: Collection[str]
) -> _Layout:
    if not rows:
        raise InvalidInput.for_field("data", Message("empty_file"))
    label_rows: tuple[int, ...] = ()
    if explicit_header is not None:
        header, header_end_row = explicit_header, _find_header_end_row(rows, explicit_header)
    elif header_row := find_header(rows, expected_keys):
        header_end_row, header = merge_two_row_header(rows, header_row)
        label_rows = tuple(
            row.number
            for row in rows
            if header_row.number < row.number <= header_end_row and has_number(row)
        )
    else:
        first_cell = truncate(rows[0].nonempty_cells[0])
        message = Message("header_not_found", row=rows[0].number, first_cell=first_cell)
        raise InvalidInput.for_field("header", message)
    data_rows = [row for row in rows if row.number > header_end_row]
    if data_rows and is_header_separator(data_rows[0]):
        header_end_row = data_rows.pop(0).number
    named_width = max((number for number, name in enumerate(header, 1) if name), default=0)
    data_width = compute_mode([len(row.cells) for row in data_rows])
    # Rows may be wider than the header only if every line ends with a delimiter.
    has_trailing_delimiter = all(not row.cells[-1] for row in data_rows)
    is_padded = data_width > named_width and (has_trailing_delimiter or data_width <= len(header))
    alternate_width = data_width if is_padded else named_width
    return _Layout(header, header_end_row, named_width, alternate_width, label_rows)


def _find_header_end_row(rows: Sequence[RawRow], explicit_header: list[str]) -> int:
    """Return the number of the last row above the data, for the caller's `explicit_header`."""
    header_keys = [normalize_key(name) for name in explicit_header]
    distinct_keys = set(header_keys)
    for row in rows:
        if count_matching_names(row.cells, distinct_keys) == len(distinct_keys):
            if [normalize_key(cell) for cell in row.nonempty_cells] != header_keys:
                raise InvalidInput.for_field("header", Message("header_mismatch", row=row.number))
            return row.number
    # A row with a single cell is a title, unless the table is narrow.
    data_rows = (row for row in rows if len(row.nonempty_cells) > 1 or len(explicit_header) <= 2)
    return next(data_rows, rows[0]).number - 1


def _select_data_rows(block: RowBlock, layout: _Layout) -> RowBlock:
    """Return the rows of `block` that are below the header and do not repeat it."""
    block = block.filter_rows(block.row_numbers > layout.header_end_row)
    # Paginated reports and concatenated files repeat the header.
    is_repeated_header = np.full(len(block), len(layout.header) > 1)
    for index, name in enumerate(layout.header):
        if not is_repeated_header.any():
            return block
        is_repeated_header &= (block.get_column(index) == name).to_numpy()
    return block.filter_rows(~is_repeated_header)


def _find_width_errors(block: RowBlock, layout: _Layout) -> dict[int, Message]:
    """Return an error, by row number, for each row of `block` whose width violates `layout`."""
    width = len(layout.header)
    is_invalid = ~np.isin(block.widths, [width, layout.alternate_width])
    if (block.widths > width).any():
        is_invalid |= block.count_nonempty_cells(width) > 0
    invalid_rows = block.filter_rows(is_invalid)
    return {
        row_number: Message("row_too_wide", row=row_number, cell_count=count, column_count=width)
        if count > width
        else Message("row_too_short", row=row_number, cell_count=count, column_count=width)
        for row_number, count in zip(
            invalid_rows.row_numbers.tolist(), invalid_rows.widths.tolist(), strict=True
        )
    }
