"""Encoding of applicants' values as a feature matrix."""

import math
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from loandesk.columnar import DictionaryColumn, IndexArray, convert_to_array, map_column, take_rows
from loandesk.inputs.columns import POOLED_CATEGORY, UNSEEN_CATEGORY, Column, Matrix, Row
from loandesk.inputs.derived import DerivedInputs
from loandesk.inputs.expressions.expression import FieldColumns
from loandesk.inputs.normalization import normalize_key
from loandesk.schemas.common import Value


def extract_columns(rows: Sequence[Row], names: Sequence[str]) -> Iterable[Sequence[Value]]:
    """Return the values of `rows` as one sequence per item of `names`.

    Reads row by row and transposes, because column-wise access to wide rows misses the CPU cache.
    """
    if len(names) == 1:
        return [[row[names[0]] for row in rows]]
    return zip(*map(itemgetter(*names), rows), strict=True)


def extract_fields(rows: Sequence[Row], names: Iterable[str]) -> FieldColumns:
    """Return the values of `rows` by item of `names`. An absent field counts as missing."""
    return {name: [row.get(name) for row in rows] for name in names}


def take_fields(fields: FieldColumns, indices: IndexArray) -> FieldColumns:
    """Return the rows of `fields` at `indices`."""
    return {
        name: column.take(indices) if isinstance(column, np.ndarray) else take_rows(column, indices)
        for name, column in fields.items()
    }


class FeatureEncoder:
    def __init__(self, features: Sequence[Column], columns: Sequence[Column] = ()) -> None:
        """`columns`, all those of the version, are required if any of `features` is derived."""
        self._names = [column.name for column in features]
        self.derived_inputs = DerivedInputs(columns, self._names)
        self._raw_names = [name for name in self._names if name not in self.derived_inputs.names]
        self._other_source_names = [
            column.name for column in self.derived_inputs.sources if column.name not in self._names
        ]
        self._codes = {
            column.name: _CategoryCodes(column) for column in features if column.type != "number"
        }

    def encode(self, rows: Sequence[Row]) -> Matrix:
        """Return `rows` as a matrix of shape (len(rows), feature count).

        Derived features are always computed from the raw fields of `rows`.
        """
        if not (rows and self._names):
            return np.empty((len(rows), len(self._names)))
        names = self._raw_names
        fields = dict(zip(names, extract_columns(rows, names), strict=True)) if names else {}
        if self._other_source_names:
            return self.encode_fields(
                {**fields, **extract_fields(rows, self._other_source_names)}, len(rows)
            )
        return self.encode_fields(fields, len(rows))

    def encode_fields(self, fields: FieldColumns, row_count: int) -> Matrix:
        """Like `encode`, for the `row_count` rows of `fields`."""
        columns: dict[str, Any] = {**fields}
        columns |= self.derived_inputs.evaluate_fields(fields, row_count)
        for name, codes in self._codes.items():
            if type(column := columns[name]) is DictionaryColumn:
                columns[name] = convert_to_array(map_column(codes.__getitem__, column))
            else:
                columns[name] = list(map(codes.__getitem__, column))
        # NumPy converts None to NaN.
        return np.array(list(map(columns.__getitem__, self._names)), np.float64).T


class _CategoryCodes(dict[Value, float]):
    def __init__(self, column: Column) -> None:
        super().__init__(
            (text, float(code))
            for code, text in enumerate(column.categories)
            if code not in column.masked_keys
        )
        self[None] = math.nan
        self._codes_by_key = {key: float(code) for code, key in enumerate(column.category_keys)}
        self._default_code = self[POOLED_CATEGORY] if column.pooled else UNSEEN_CATEGORY

    def __missing__(self, value: Value) -> float:
        # An applicant recorded by another version may use a different spelling of the category.
        return self._codes_by_key.get(normalize_key(str(value)), self._default_code)
