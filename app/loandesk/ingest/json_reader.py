"""JSON files: an array of objects, or JSON Lines. Parsed incrementally to bound memory.

The standard library's decoder is used because streaming parsers reject NaN, which Python's own
encoder writes for a missing value.
"""

import json
import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, TextIO

import numpy as np
import polars as pl

from loandesk.ingest.table import RawTable
from loandesk.inputs.converters import UNSTORABLE_CHARACTERS
from loandesk.inputs.limits import Limits
from loandesk.inputs.normalization import ARRAY_PLACEHOLDER, clean_text, format_cell, normalize_key
from loandesk.messages import Message, MessageError, truncate
from loandesk.problems import InvalidInput

JSON_PREFIX_PATTERN = re.compile(r'\s*(\[\s*[{\[\]]|\{\s*["}])')

_CHARACTERS_PER_READ = 2**18
_MAX_RECORD_LENGTH = 2**24
_ROWS_PER_BLOCK = 2000
_SEPARATOR_PATTERN = re.compile(r"[\s,]*")
_MAX_NESTING_DEPTH = 20
# Decodes an object as a tuple of (key, value) pairs, so that duplicate keys can be detected.
_DECODER = json.JSONDecoder(object_pairs_hook=tuple)


def read_json_table(stream: TextIO, expected_keys: Collection[str], limits: Limits) -> RawTable:
    """Return a table with one row per object in `stream`. An absent key gives an empty cell.

    The keys of a nested object become dotted column names, such as "applicant.income".
    """
    records = _unwrap_envelope(_decode_values(stream))
    converter = _RecordConverter(expected_keys, limits)
    column_chunks: dict[str, list[pl.Series]] = {}
    row_errors: dict[int, Message] = {}
    row_count = 0
    while block := list(islice(records, _ROWS_PER_BLOCK)):
        texts = converter.convert_uniform_records(block)
        if texts is None:
            rows = []
            for row_number, record in enumerate(block, row_count + 1):
                try:
                    rows.append(converter.convert_record(record, row_number))
                except MessageError as error:
                    rows.append({})
                    row_errors[row_number] = error.message
            limits.check_shape(row_count + len(block), len(converter.column_names))
            texts = {name: [row.get(name, "") for row in rows] for name in converter.column_names}
        limits.check_shape(row_count + len(block), len(converter.column_names))
        for name in converter.column_names:
            if name not in column_chunks:
                column_chunks[name] = [pl.repeat("", row_count, dtype=pl.String, eager=True)]
            cells = pl.Series(texts.get(name) or [""] * len(block), dtype=pl.String)
            column_chunks[name].append(cells.str.strip_chars())
        row_count += len(block)
    columns = {name: pl.concat(chunks, rechunk=True) for name, chunks in column_chunks.items()}
    # A null in place of a nested object is not a column of its own.
    parent_names = {
        name[:index] for name in columns for index, letter in enumerate(name) if letter == "."
    }
    columns = {
        name: cells
        for name, cells in columns.items()
        if name not in parent_names or (cells != "").any()
    }
    return RawTable(columns, np.arange(1, row_count + 1), row_errors)


class _RecordConverter:
    """Converts decoded objects to cells. A column is named by the first spelling of its key."""

    def __init__(self, expected_keys: Collection[str], limits: Limits) -> None:
        self._expected_keys = expected_keys
        self._limits = limits
        self._names_by_json_key: dict[str, str] = {}
        self._names_by_normalized_key: dict[str, str] = {}

    @property
    def column_names(self) -> Collection[str]:
        return self._names_by_normalized_key.values()

    def convert_uniform_records(self, records: list[Any]) -> dict[str, list[str]] | None:
        """Return the cells of `records` by column, if all are flat and have the same known keys."""
        if set(map(type, records)) != {tuple} or len(set(map(len, records))) > 1:
            return None
        columns = {}
        for pairs in zip(*records, strict=True):
            keys, values = zip(*pairs, strict=True)
            name, types = self._names_by_json_key.get(keys[0]), set(map(type, values))
            if not name or name in columns or len(set(keys)) > 1 or types & {tuple, list}:
                return None
            columns[name] = list(map(str if types <= {int, str} else format_cell, values))
            if str in types and UNSTORABLE_CHARACTERS.search("".join(columns[name])):
                return None
        return columns

    def convert_record(self, record: object, row_number: int) -> dict[str, str]:
        """Return the cells of `record` by column name, or raise MessageError if it is invalid."""
        if not isinstance(record, tuple):
            raise MessageError(Message("row_not_json_object", row=row_number))
        cells: dict[str, str] = {}
        for key, value in self._flatten_record(record, row_number):
            name = self._names_by_json_key.get(key) or self._register_key(key, row_number)
            if name in cells:
                raise MessageError(Message("row_duplicate_key", row=row_number, key=truncate(key)))
            if isinstance(value, str):
                cells[name] = _require_storable(value, row_number)
            elif not isinstance(value, tuple | list):
                cells[name] = format_cell(value)
            elif normalize_key(key) in self._expected_keys:
                raise MessageError(Message("row_nested_value", row=row_number, key=truncate(key)))
            else:
                cells[name] = ARRAY_PLACEHOLDER
        return cells

    def _flatten_record(
        self,
        pairs: tuple[tuple[str, object], ...],
        row_number: int,
        prefix: str = "",
        depth: int = 0,
    ) -> Iterator[tuple[str, object]]:
        """Yield the (dotted key, value) of each leaf in `pairs`, and of each expected key."""
        for key, value in pairs:
            name = prefix + key
            if not isinstance(value, tuple) or normalize_key(name) in self._expected_keys:
                yield name, value
            elif depth < _MAX_NESTING_DEPTH:
                yield from self._flatten_record(value, row_number, f"{name}.", depth + 1)
            else:
                raise MessageError(Message("row_nested_value", row=row_number, key=truncate(name)))

    def _register_key(self, key: str, row_number: int) -> str:
        """Return the column name of the new JSON `key`, and add the column if it is new too."""
        names = self._names_by_normalized_key
        name = clean_text(_require_storable(key, row_number)) or f"(column {len(names) + 1})"
        self._names_by_json_key[key] = names.setdefault(normalize_key(key), name)
        self._limits.check_shape(0, len(names))
        return self._names_by_json_key[key]


def _require_storable(text: str, row_number: int) -> str:
    """Return `text`, or raise MessageError if it holds a NUL or a lone surrogate."""
    if UNSTORABLE_CHARACTERS.search(text):
        raise MessageError(Message("row_invalid_character", row=row_number, value=truncate(text)))
    return text


def _unwrap_envelope(values: Iterator[object]) -> Iterator[object]:
    """Yield `values`, or the records inside them if they are one object such as {"data": […]}."""
    first_values = list(islice(values, 2))
    if len(first_values) == 1 and isinstance(first_values[0], tuple):
        object_arrays = [
            value
            for _, value in first_values[0]
            if isinstance(value, list) and value and isinstance(value[0], tuple)
        ]
        if len(object_arrays) == 1:
            first_values = object_arrays[0]
    yield from first_values
    yield from values


def _decode_values(stream: TextIO) -> Iterator[object]:
    """Yield the items of the top-level array in `stream`, or else its top-level values."""
    buffer = stream.read(_CHARACTERS_PER_READ).lstrip()
    in_array = buffer.startswith("[")
    offset, value_count = int(in_array), 0
    while True:
        if separator := _SEPARATOR_PATTERN.match(buffer, offset):
            offset = separator.end()
        if in_array and buffer.startswith("]", offset):
            in_array, offset = False, offset + 1
            continue
        try:
            value, offset = _DECODER.raw_decode(buffer, offset)
        except ValueError, RecursionError:
            remainder = buffer[offset:]
            chunk = stream.read(max(_CHARACTERS_PER_READ, len(remainder)))
            if not (chunk or remainder or in_array):
                return
            if not chunk or len(remainder) > _MAX_RECORD_LENGTH:
                message = Message("row_invalid_json", row=value_count + 1)
                raise InvalidInput.for_field("data", message) from None
            buffer, offset = remainder + chunk, 0
        else:
            value_count += 1
            yield value
