"""Read an uploaded file into a `RawTable`. The format is detected from the content."""

import io
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import chardet
import numpy as np

from loandesk.ingest.compression import ZIP_SIGNATURE, open_decompressed
from loandesk.ingest.csv_reader import read_csv_blocks
from loandesk.ingest.json_reader import JSON_PREFIX_PATTERN, read_json_table
from loandesk.ingest.table import RawTable
from loandesk.ingest.table_builder import build_table
from loandesk.ingest.workbook import read_workbook_table
from loandesk.ingest.xls_reader import load_xls_sheets
from loandesk.ingest.xlsx_reader import load_xlsx_sheets
from loandesk.inputs.limits import Limits
from loandesk.inputs.normalization import UNCALCULATED_FORMULA, normalize_key
from loandesk.inputs.spec import FileOptions
from loandesk.messages import Message
from loandesk.problems import FieldError, InvalidInput
from loandesk.schemas.errors import build_warning

_SHEET_LOADERS_BY_SIGNATURE = {
    ZIP_SIGNATURE: load_xlsx_sheets,
    b"\xd0\xcf\x11\xe0": load_xls_sheets,
}
# Turkish and Baltic code pages need the `encoding` option: chardet confuses Vietnamese with them.
_DETECTABLE_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1255", "cp1256", "cp1258"),
    *("cp874", "cp932", "cp949", "gb18030", "big5"),
]
_ENCODING_BLOCK_BYTES = 2**18
_MAX_REPORTED_ROW_ERRORS = 20
# Reporting systems export HTML, MHTML and XML under the extension .xls.
_MARKUP_PREFIX_PATTERN = re.compile(
    r"\s*(<(!doctype|!--|\?xml|(html|head|meta|style|body|div|table|workbook)\b)|mime-version:)",
    re.IGNORECASE,
)
_NON_ASCII_PATTERN = re.compile(rb"[\x80-\xff]")
_NUL_PADDED_TEXT_PATTERN = re.compile(rb"(?=.*\0)[^\x01-\x08\x0e-\x19]*", re.DOTALL)


def read_table(
    path: Path, options: FileOptions, limits: Limits, expected_names: Collection[str] = ()
) -> RawTable:
    """Return the table in the file at `path`, or raise InvalidInput if any row is malformed.

    `expected_names` are column names that help to detect the sheet, delimiter and header.
    """
    table = read_rows(path, options, limits, expected_names)
    check_rows(table, table.names)
    # A batch is read once and in order, but a book by index. Each old column is freed in turn.
    for cells in table.columns.values():
        cells.rechunk(in_place=True)
    return table


def check_rows(table: RawTable, names: Iterable[str]) -> None:
    """Raise InvalidInput for a malformed row, or an uncalculated formula in the columns `names`."""
    if table.row_errors:
        messages = islice(table.row_errors.values(), _MAX_REPORTED_ROW_ERRORS)
        raise InvalidInput.from_errors([FieldError("data", message) for message in messages])
    for name in names:
        if len(indices := (table.columns[name] == UNCALCULATED_FORMULA).arg_true()):
            row_number = int(table.rows[indices[0]])
            raise InvalidInput.for_field(name, Message("formula_not_calculated", row=row_number))


def read_rows(
    path: Path, options: FileOptions, limits: Limits, expected_names: Collection[str]
) -> RawTable:
    """Return the table as `read_table` does, but leave malformed rows in its `row_errors`."""
    expected_keys = frozenset(map(normalize_key, expected_names))
    with open_decompressed(path, limits) as file:
        signature = file.read(4)
        file.seek(0)
        if load_sheets := _SHEET_LOADERS_BY_SIGNATURE.get(signature):
            sheets = load_sheets(file, options.sheet, limits)
            table = read_workbook_table(sheets, options.header, expected_keys, limits)
        else:
            table = _read_text_table(file, options, limits, expected_keys)
    if not len(table):
        raise InvalidInput.for_field("data", Message("no_data_rows"))
    return replace(table, decimal=options.decimal)


def _read_text_table(
    file: BinaryIO, options: FileOptions, limits: Limits, expected_keys: Collection[str]
) -> RawTable:
    """Decode `file` and parse it as JSON or CSV. Add a warning if its code page was guessed."""
    unsupported_format = InvalidInput.for_field("data", Message("unsupported_file_format"))
    encoding = options.encoding or _detect_encoding(_read_encoding_sample(file))
    if encoding is None:
        file.seek(0)
        if _NUL_PADDED_TEXT_PATTERN.fullmatch(file.read()):
            raise InvalidInput.for_field("data", Message("file_has_nul_padding"))
        raise unsupported_format
    file.seek(0)
    with io.TextIOWrapper(file, encoding=encoding) as stream:
        try:
            prefix = stream.read(4096)
            stream.seek(0)
            if _MARKUP_PREFIX_PATTERN.match(prefix):
                raise InvalidInput.for_field("data", Message("file_is_markup"))
            if JSON_PREFIX_PATTERN.match(prefix):
                table = read_json_table(stream, expected_keys, limits)
            else:
                blocks = read_csv_blocks(stream, options.header, expected_keys)
                table = build_table(blocks, options.header, expected_keys, limits)
        except UnicodeError:
            raise unsupported_format from None
    if options.encoding or encoding.lower().startswith(("ascii", "utf")):
        return table
    warning = build_warning(Message("encoding_guessed", encoding=encoding))
    return replace(table, warnings=(warning, *table.warnings))


def _read_encoding_sample(file: BinaryIO) -> bytes:
    """Return the content of `file`, or only its start if all of it is ASCII text."""
    is_ascii_text = True
    while is_ascii_text and (block := file.read(_ENCODING_BLOCK_BYTES)):
        codes = np.frombuffer(block, np.uint8)
        # The control characters other than whitespace are 0 to 8, 14 to 31, and 127.
        is_ascii_text = bool(codes.min() > 8 and codes.max() < 127 and (codes - 14).min() > 17)
    file.seek(0)
    return file.read(_ENCODING_BLOCK_BYTES if is_ascii_text else -1)


def _detect_encoding(content: bytes) -> str | None:
    # chardet scores only the start of its input, so that begins shortly before the first accent.
    # The offset is a multiple of 4, which keeps UTF-16 and UTF-32 aligned.
    match = None if content.isascii() else _NON_ASCII_PATTERN.search(content)
    offset = max(0, match.start() // 4 * 4 - 64) if match else 0
    return chardet.detect(
        content[offset:], include_encodings=_DETECTABLE_ENCODINGS, max_bytes=len(content) + 1
    )["encoding"]
