"""Sequences that hold a column of many rows without one Python object per row.

Any sequence is a column. The functions here are faster for these classes and for `array.array`.
"""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

type IndexArray = NDArray[np.intp]
type Mask = NDArray[np.bool_]


@dataclass(slots=True)
class ConstantColumn[T](Sequence[T]):
    value: T
    length: int

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[T]:
        return repeat(self.value, self.length)

    def __getitem__(self, index: int) -> T:  # type: ignore[override]
        return self.value


@dataclass(slots=True, eq=False)
class DictionaryColumn[T](Sequence[T]):
    """Row i has `values[codes[i]]`."""

    values: Sequence[T]
    codes: IndexArray

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[T]:
        return map(self.values.__getitem__, self.codes.tolist())

    def __getitem__(self, index: int) -> T:  # type: ignore[override]
        return self.values[int(self.codes[index])]


@dataclass(slots=True, eq=False)
class RecordColumns[T](Sequence[T]):
    """Dicts of `columns` and `shared`. A key in `optional_names` is absent where it is None."""

    columns: Mapping[str, Sequence[Any]]
    optional_names: Set[str]
    shared: Mapping[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __iter__(self) -> Iterator[T]:
        # Copying a dict with all keys and then assigning by column is the fastest construction.
        template = {**dict.fromkeys(self.columns), **self.shared}
        records: list[Any] = [template.copy() for _ in range(len(self))]
        for name, column in self.columns.items():
            for record, value in zip(records, column, strict=True):
                record[name] = value
        for name in self.optional_names & self.columns.keys():
            for record in records:
                if record[name] is None:
                    del record[name]
        return iter(records)

    def __getitem__(self, index: int) -> T:  # type: ignore[override]
        columns = {name: [column[index]] for name, column in self.columns.items()}
        return next(iter(RecordColumns[T](columns, self.optional_names, self.shared)))


def pack_numbers(numbers: NDArray[Any]) -> Sequence[Any]:
    """Return the 64-bit `numbers` as a sequence whose items are Python floats or ints."""
    return array("d" if numbers.dtype.kind == "f" else "q", numbers.tobytes())


def convert_to_array(column: Sequence[Any] | NDArray[Any], dtype: type = float) -> NDArray[Any]:
    """Return `column` as an array of `dtype`. As a float, None is NaN."""
    if type(column) is DictionaryColumn:
        column = np.array(column.values, dtype).take(column.codes)
    return np.asarray(column, dtype)


def encode_dictionary[T](items: Sequence[T]) -> DictionaryColumn[T]:
    """Return the hashable `items` with each distinct one stored once."""
    codes = {item: code for code, item in enumerate(dict.fromkeys(items))}
    item_codes = np.fromiter(map(codes.__getitem__, items), np.intp, len(items))
    return DictionaryColumn(list(codes), item_codes)


def pack_rows(matrix: NDArray[Any]) -> list[bytes]:
    """Return each row of the two-dimensional `matrix` as bytes, which are hashable."""
    rows: list[bytes] = np.ascontiguousarray(matrix).view(f"V{matrix[0].nbytes}")[:, 0].tolist()
    return rows


def extract_column(records: Sequence[Any], name: str) -> Sequence[Any]:
    """Return the item `name` of each dict in `records`, or None if it is absent or the dict is."""
    if isinstance(records, RecordColumns):
        return records.columns.get(name) or ConstantColumn(records.shared.get(name), len(records))
    if type(records) is list:
        return [record.get(name) if record else None for record in records]
    return map_column(lambda record: record.get(name) if record else None, records)


def map_column[T, U](function: Callable[[T], U], column: Sequence[T]) -> Sequence[U]:
    """Return `function` of each item of `column`. Items that it stores once take one call."""
    if type(column) is ConstantColumn:
        return ConstantColumn(function(column.value), column.length)
    if type(column) is DictionaryColumn and len(column.values) < len(column.codes):
        return DictionaryColumn(list(map(function, column.values)), column.codes)
    return list(map(function, column))


def take_rows[T](column: Sequence[T], indices: IndexArray) -> Sequence[T]:
    """Return the items of `column` at `indices`."""
    if type(column) is ConstantColumn:
        return ConstantColumn(column.value, len(indices))
    if type(column) is DictionaryColumn:
        used_codes, codes = np.unique(column.codes[indices], return_inverse=True)
        return DictionaryColumn(take_rows(column.values, used_codes), codes)
    if type(column) is array:
        return pack_numbers(np.asarray(column)[indices])
    return list(map(column.__getitem__, indices.tolist()))
