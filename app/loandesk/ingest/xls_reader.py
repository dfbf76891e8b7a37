"""Legacy Excel .xls workbooks, read by xlrd because it exposes each cell's number format."""

import io
from functools import partial
from typing import IO, Any

import xlrd  # type: ignore[import-untyped]

from loandesk.ingest.workbook import (
    MergedRange,
    Sheet,
    SheetRows,
    filter_sheet_names,
    format_workbook_cell,
    parse_number_format,
)
from loandesk.inputs.limits import Limits
from loandesk.messages import Message
from loandesk.problems import InvalidInput

# Keeps a date below the year 10000, which `datetime` cannot represent.
_MAX_DATE_SERIAL = 2_900_000


def load_xls_sheets(file: IO[bytes], sheet_name: str | None, limits: Limits) -> list[Sheet]:
    """Return the worksheets of `file` that match `sheet_name`, or all if it is None."""
    try:
        workbook = xlrd.open_workbook(
            file_contents=file.read(), formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )
        format_codes = {key: entry.format_str or "" for key, entry in workbook.format_map.items()}
        number_formats = {
            style.xf_index: parse_number_format(format_codes.get(style.format_key, ""))
            for style in workbook.xf_list
        }
    except Exception:  # xlrd raises arbitrary exception types for a corrupt file.
        raise InvalidInput.for_field("data", Message("corrupt_xls")) from None
    sheet_names = filter_sheet_names(workbook.sheet_names(), sheet_name)
    sheets = [workbook.sheet_by_name(name) for name in sheet_names]
    # Cells share their strings in the file, but each cell of a table holds a copy.
    rows = (sheet.row_values(index) for sheet in sheets for index in range(sheet.nrows))
    limits.check_bytes(sum(len(cell) for row in rows for cell in row if isinstance(cell, str)))
    return [
        Sheet(
            name=sheet.name,
            is_visible=not sheet.visibility,
            cell_count=sheet.nrows * sheet.ncols,
            iterate_rows=partial(_iterate_rows, sheet, number_formats, workbook.datemode),
            merged_ranges=[
                MergedRange(top + 1, bottom, left) for top, bottom, left, _ in sheet.merged_cells
            ],
            hidden_rows=[index + 1 for index, row in sheet.rowinfo_map.items() if row.hidden],
        )
        for sheet in sheets
    ]


def _iterate_rows(sheet: Any, number_formats: dict[int, str | None], date_mode: int) -> SheetRows:
    for index in range(sheet.nrows):
        cells = [
            format_workbook_cell(_convert_cell(cell, date_mode), number_formats.get(cell.xf_index))
            for cell in sheet.row(index)
        ]
        yield index + 1, cells + [""] * (sheet.ncols - len(cells))


def _convert_cell(cell: Any, date_mode: int) -> object:
    """Return the Python value of the xlrd `cell`. `date_mode` selects the 1900 or 1904 epoch."""
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return bool(cell.value)
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return xlrd.error_text_from_code.get(cell.value, "#ERROR!")
    if cell.ctype == xlrd.XL_CELL_DATE and 0 <= cell.value < _MAX_DATE_SERIAL:
        return xlrd.xldate_as_datetime(cell.value, date_mode)
    return cell.value
