"""CSV export with protection against spreadsheet formula injection.

Rows are formatted by column: a repeated cell once, and an array of numbers in one call.
"""

import codecs
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from types import NoneType
from typing import Any

import numpy as np
import orjson

from loandesk.columnar import ConstantColumn, DictionaryColumn, convert_to_array, map_column

type CsvCell = str | float | None

_ROWS_PER_CHUNK = 500
_FORMULA = r'[\s"]{0,50}[-=+@＝＋－＠]'
_UNSAFE_PREFIX = re.compile(rf"\s|{_FORMULA}")
# In locales where Excel splits on semicolons, a new cell starts after each semicolon.
_UNSAFE_SEPARATOR = re.compile(rf"[;\t\r\n](?={_FORMULA})")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
# Cells of these characters need no quotes, and no escaping unless they start with a hyphen.
_PLAIN_CHARACTERS = bytes(c for c in range(128) if chr(c).isalnum() or chr(c) in "_-./:")
# orjson writes a float as `repr` does, except for one that needs an exponent.
_MIN_FIXED_POINT, _MAX_FIXED_POINT = 1e-4, 1e15


class CsvRows:
    """The CSV lines of equally long `columns`, with formulas escaped."""

    def __init__(self, columns: Sequence[Sequence[CsvCell]]) -> None:
        row_count = len(columns[0])
        parts: list[Sequence[str]] = []
        # The text since the last column that is not constant.
        constant_text = ""
        for index, column in enumerate(map(_format_column, columns), 1):
            if type(column) is ConstantColumn:
                constant_text += column.value
            else:
                _append_parts(parts, constant_text, column)
                constant_text = ""
            constant_text += "," if index < len(columns) else "\r\n"
        _append_parts(parts, constant_text, ConstantColumn("", row_count))
        self._width = len(parts)
        self._texts = [p.value if type(p) is ConstantColumn else "" for p in parts] * row_count
        for index, part in enumerate(parts):
            if type(part) is DictionaryColumn:
                part = convert_to_array(part, object).tolist()
            if type(part) is not ConstantColumn:
                self._texts[index :: self._width] = part

    def encode(self, start: int = 0, stop: int | None = None) -> bytes:
        """Return the lines from index `start` to below `stop`, in UTF-8."""
        texts = self._texts
        if start or stop is not None:
            texts = texts[start * self._width : stop and stop * self._width]
        return "".join(texts).encode(errors="replace")


def encode_csv_header(names: Sequence[str]) -> bytes:
    """Return the start of a file whose columns are `names`."""
    # Without the byte order mark, Excel decodes the file with the system code page.
    return codecs.BOM_UTF8 + CsvRows([[name] for name in names]).encode()


def write_csv_chunks(header: Sequence[str], rows: Iterable[Sequence[CsvCell]]) -> Iterator[bytes]:
    """Yield `header` and `rows` as chunks of UTF-8 CSV, with formulas escaped."""
    prefix = encode_csv_header(header)
    for chunk in batched(rows, _ROWS_PER_CHUNK, strict=False):
        yield prefix + CsvRows(list(zip(*chunk, strict=True))).encode()
        prefix = b""
    if prefix:
        yield prefix


def unescape_formula(cell: str) -> str:
    """Return `cell` without the leading apostrophe that formula escaping adds."""
    return cell[1:] if cell == _escape_formula(cell[1:]) else cell


def _escape_formula(text: str) -> str:
    if _UNSAFE_PREFIX.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
        text = f"'{text}"
    if ";" not in text and text.isprintable():
        return text
    return _UNSAFE_SEPARATOR.sub(lambda match: f"{match[0]}'", text)


def _format_cell(cell: CsvCell) -> str:
    if not isinstance(cell, str):
        return "" if cell is None else str(cell)
    text = _escape_formula(cell)
    if "," in text or '"' in text or "\n" in text or "\r" in text:
        return '"' + text.replace('"', '""') + '"'
    return text


def _format_column(cells: Sequence[Any]) -> Sequence[str]:
    """Return `_format_cell` of each of `cells`."""
    if type(cells) is ConstantColumn or type(cells) is DictionaryColumn:
        return map_column(_format_cell, cells)
    if type(cells) is array:
        return _format_numbers(np.asarray(cells))
    if _are_plain_texts(cells):
        return cells
    types = set(map(type, cells))
    if types == {float, NoneType}:
        numbers = _format_numbers(np.array([1.0 if cell is None else cell for cell in cells]))
        return ["" if cell is None else text for cell, text in zip(cells, numbers, strict=True)]
    if not types <= {str, NoneType}:
        return list(map(_format_cell, cells))
    texts = {cell: _format_cell(cell) for cell in set(cells)}
    if len(texts) == 1:
        return ConstantColumn(texts[cells[0]], len(cells))
    return list(map(texts.__getitem__, cells))


def _are_plain_texts(cells: Sequence[Any]) -> bool:
    """Return True only if all `cells` are strings that `_format_cell` leaves unchanged."""
    try:
        joined = "/".join(cells).encode()
    except TypeError, UnicodeEncodeError:
        return False
    has_leading_hyphen = joined.startswith(b"-") or b"/-" in joined
    return not (has_leading_hyphen or joined.translate(None, _PLAIN_CHARACTERS))


def _format_numbers(numbers: np.ndarray) -> Sequence[str]:
    if not len(numbers):
        return []
    if numbers.dtype.kind == "i":
        span = range(int(numbers.min()), int(numbers.max()) + 1)
        if span.stop - span.start < len(numbers) // 4:
            return DictionaryColumn(list(map(str, span)), numbers - span.start)
    texts = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode().split(",")
    if numbers.dtype.kind == "f":
        magnitudes = np.abs(numbers)
        is_fixed_point = (magnitudes >= _MIN_FIXED_POINT) & (magnitudes <= _MAX_FIXED_POINT)
        for index in np.flatnonzero(~is_fixed_point).tolist():
            texts[index] = _format_cell(float(numbers[index]))
    return texts


def _append_parts(parts: list[Sequence[str]], prefix: str, column: Sequence[str]) -> None:
    """Append `prefix` and `column` to `parts`, merging those that need no work per row for it."""
    match parts[-1] if parts else None, column:
        case DictionaryColumn() as last, DictionaryColumn() if last.codes is column.codes:
            pairs = zip(last.values, column.values, strict=True)
            parts[-1] = DictionaryColumn(list(map(prefix.join, pairs)), last.codes)
        case DictionaryColumn() as last, ConstantColumn():
            parts[-1] = DictionaryColumn([text + prefix for text in last.values], last.codes)
        case _, ConstantColumn():
            parts.append(ConstantColumn(prefix, len(column)))
        case _, DictionaryColumn():
            parts.append(DictionaryColumn([prefix + text for text in column.values], column.codes))
        case DictionaryColumn() as last, _:
            texts = [text + prefix for text in last.values]
            parts[-1:] = DictionaryColumn(texts, last.codes), column
        case _:
            parts += [ConstantColumn(prefix, len(column)), column] if prefix else [column]
