"""Excel .xlsx workbooks.

Calamine reads the values. It does not expose number formats, and it allocates a sheet's whole
bounding box at once, so each sheet's XML is scanned first for its formats and its extent.
"""

import copy
import sys
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from loandesk.ingest.footers import is_total_label
from loandesk.ingest.workbook import (
    PERCENT_FORMAT,
    MergedRange,
    Sheet,
    SheetRows,
    filter_sheet_names,
    format_workbook_cell,
    parse_number_format,
)
from loandesk.ingest.workbook_limits import SheetScanner, check_density, measure_long_strings
from loandesk.inputs.limits import Limits
from loandesk.inputs.normalization import UNCALCULATED_FORMULA
from loandesk.messages import Message
from loandesk.problems import InvalidInput, TooLarge

_BUILT_IN_FORMATS = {"9": PERCENT_FORMAT, "10": PERCENT_FORMAT}
_MAX_METADATA_BYTES = 2**25
_CORRUPTION_ERRORS = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    expat.ExpatError,
    ElementTree.ParseError,
    EOFError,
    LookupError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)


def load_xlsx_sheets(file: IO[bytes], sheet_name: str | None, limits: Limits) -> list[Sheet]:
    """Return the worksheets of `file` that match `sheet_name`, or all if it is None."""
    try:
        with zipfile.ZipFile(file) as archive:
            _check_decompressed_size(archive, limits)
            scanners = _scan_sheets(archive, sheet_name, limits)
            is_stale = _requests_recalculation(archive)
        file.seek(0)
        with CalamineWorkbook.from_filelike(file) as workbook:
            return [
                _load_sheet(
                    workbook, metadata.name, metadata.visible, scanners[metadata.name], is_stale
                )
                for metadata in workbook.sheets_metadata
                if metadata.name in scanners and metadata.typ == SheetTypeEnum.WorkSheet
            ]
    except _CORRUPTION_ERRORS:
        raise InvalidInput.for_field("data", Message("corrupt_xlsx")) from None


def _check_decompressed_size(archive: zipfile.ZipFile, limits: Limits) -> None:
    limits.check_bytes(sum(member.file_size for member in archive.infolist()))
    total_bytes = 0
    for member in map(copy.copy, archive.infolist()):
        # Excel uses no other method, and zipfile decompresses the others without a size bound.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile
        # The declared size may be false, and zipfile would stop reading there.
        member.file_size = sys.maxsize
        with archive.open(member) as stream:
            while chunk := stream.read(2**20):
                total_bytes += len(chunk)
                limits.check_bytes(total_bytes)


def _scan_sheets(
    archive: zipfile.ZipFile, sheet_name: str | None, limits: Limits
) -> dict[str, SheetScanner]:
    """Scan the sheets that match `sheet_name`, and return their scanners by sheet name."""
    sheet_paths, number_formats = _read_sheet_paths(archive), _read_number_formats(archive)
    string_lengths: dict[int, int] = {}
    for path in archive.namelist():
        if path.lower() == "xl/sharedstrings.xml":
            with archive.open(path) as stream:
                string_lengths = measure_long_strings(stream)
    scanners = {}
    for name in filter_sheet_names(list(sheet_paths), sheet_name):
        scanners[name] = SheetScanner(number_formats, string_lengths, limits)
        with archive.open(sheet_paths[name]) as stream:
            scanners[name].scan_xml(stream)
    check_density(scanners)
    return scanners


def _parse_metadata(archive: zipfile.ZipFile, path: str) -> ElementTree.Element:
    if archive.getinfo(path).file_size > _MAX_METADATA_BYTES:
        raise TooLarge(Message("workbook_metadata_too_large", max_bytes=_MAX_METADATA_BYTES))
    return ElementTree.fromstring(archive.read(path))


def _read_sheet_paths(archive: zipfile.ZipFile) -> dict[str, str]:
    """Return the path in `archive` of each sheet, by sheet name."""
    relationships = _parse_metadata(archive, "xl/_rels/workbook.xml.rels")
    targets = {element.attrib["Id"]: element.attrib["Target"] for element in relationships}
    return {
        sheet.attrib["name"]: "xl/" + targets[value].removeprefix("/").removeprefix("xl/")
        for sheet in _parse_metadata(archive, "xl/workbook.xml").iterfind("{*}sheets/{*}sheet")
        for attribute, value in sheet.attrib.items()
        if attribute.endswith("}id") and value
    }


def _requests_recalculation(archive: zipfile.ZipFile) -> bool:
    """Return whether the writer of `archive` left its formulas to be calculated on opening."""
    settings = _parse_metadata(archive, "xl/workbook.xml").find("{*}calcPr")
    return settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")


def _read_number_formats(archive: zipfile.ZipFile) -> dict[str, str]:
    """Return the percent and zero-padding formats of `archive`, by the style index of a cell."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = _parse_metadata(archive, "xl/styles.xml")
    format_codes = _BUILT_IN_FORMATS | {
        element.attrib["numFmtId"]: element.get("formatCode", "")
        for element in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    return {
        str(style_index): number_format
        for style_index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if (number_format := parse_number_format(format_codes.get(style.get("numFmtId", ""), "")))
    }


def _load_sheet(
    workbook: CalamineWorkbook,
    name: str,
    visibility: SheetVisibleEnum,
    scanner: SheetScanner,
    is_stale: bool,
) -> Sheet:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    # Calamine's indices are 0-based, and its rows omit the leading empty columns.
    column_offset = sheet.start[1] if sheet.start else 0
    return Sheet(
        name=name,
        is_visible=visibility == SheetVisibleEnum.Visible,
        cell_count=scanner.nonempty_count if sheet.end else 0,
        iterate_rows=partial(_iterate_rows, sheet, scanner, column_offset, is_stale),
        merged_ranges=[
            MergedRange(top + 1, bottom + 1, left - column_offset)
            for (top, left), (bottom, _) in sheet.merged_cell_ranges
        ],
        hidden_rows=scanner.hidden_rows,
    )


def _find_uncalculated_cells(
    sheet: CalamineSheet, scanner: SheetScanner, column_offset: int, is_stale: bool
) -> dict[int, list[int]]:
    """Return the column indices of the formulas that have no real result, by row number.

    If `is_stale`, a column whose results are all 0 holds the writer's placeholders.
    """
    indices_by_row: dict[int, list[int]] = defaultdict(list)
    if not scanner.formula_rows:
        return indices_by_row
    columns = {
        number - 1 - column_offset: set(row_numbers)
        for number, row_numbers in scanner.formula_rows.items()
        if number > column_offset
    }
    zero_rows: dict[int, list[int]] = {index: [] for index in columns} if is_stale else {}
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for row_number, values in enumerate(rows, 1):
        for index, row_numbers in columns.items():
            if row_number not in row_numbers:
                continue
            if index >= len(values) or values[index] == "":
                indices_by_row[row_number].append(index)
            elif values[index] != 0:
                zero_rows.pop(index, None)
            elif index in zero_rows:
                zero_rows[index].append(row_number)
    for index, placeholder_rows in zero_rows.items():
        for row_number in placeholder_rows:
            indices_by_row[row_number].append(index)
    return indices_by_row


def _iterate_rows(
    sheet: CalamineSheet, scanner: SheetScanner, column_offset: int, is_stale: bool
) -> SheetRows:
    uncalculated_cells = _find_uncalculated_cells(sheet, scanner, column_offset, is_stale)
    formatted_columns = [
        (column_number - 1 - column_offset, number_format, set(row_numbers))
        for (column_number, number_format), row_numbers in scanner.formatted_rows.items()
    ]
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for row_number, values in enumerate(rows, 1):
        cells = [
            value.value if isinstance(value, CellError) else format_workbook_cell(value, None)
            for value in values
        ]
        for index, number_format, row_numbers in formatted_columns:
            is_formatted = row_number in row_numbers and 0 <= index < len(values)
            if is_formatted and type(values[index]) in (int, float):
                cells[index] = format_workbook_cell(values[index], number_format)
        # A total is skipped whatever its formulas give.
        if (indices := uncalculated_cells.get(row_number)) and not is_total_label(
            next(filter(None, cells), "")
        ):
            for index in indices:
                # A slice, because a column without any value may be outside the sheet's range.
                cells[index : index + 1] = [UNCALCULATED_FORMULA]
        yield row_number, cells
