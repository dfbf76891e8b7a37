"""`DerivedInputs`: the columns that are computed from an applicant's raw fields."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from loandesk.inputs.columns import Column, Row
from loandesk.inputs.expressions.expression import Expression, FieldColumns, compile_expression
from loandesk.inputs.expressions.operations import ValueArray
from loandesk.schemas.common import Value


class DerivedInputs:
    """Evaluates the derived columns among `names`, and the derived columns that those read.

    `columns` are all the columns of a version, in which a derived one follows its sources.
    """

    def __init__(self, columns: Sequence[Column], names: Iterable[str]) -> None:
        required_names = set(names)
        source_names: set[str] = set()
        self._expressions: dict[str, Expression] = {}
        for column in reversed(columns):
            if column.expression and column.name in required_names:
                expression = compile_expression(column.expression, columns)
                self._expressions = {column.name: expression, **self._expressions}
                required_names.update(expression.field_types)
                source_names.update(column.sources)
        # The raw fields that the expressions read.
        self.sources = [column for column in columns if column.name in source_names]

    def __bool__(self) -> bool:
        return bool(self._expressions)

    @property
    def names(self) -> list[str]:
        return list(self._expressions)

    def evaluate_fields(self, sources: FieldColumns, row_count: int) -> dict[str, ValueArray]:
        """Return each derived column by name, as `Expression.evaluate` does."""
        fields, derived = dict(sources), {}
        for name, expression in self._expressions.items():
            fields[name] = derived[name] = expression.evaluate(fields, row_count)
        return derived

    def extend_rows(self, rows: Sequence[Row]) -> Sequence[Row]:
        """Return `rows` with the derived values, which replace any that they already have.

        An absent source counts as missing.
        """
        if not self._expressions:
            return rows
        sources = {column.name: [row.get(column.name) for row in rows] for column in self.sources}
        derived = self.evaluate_fields(sources, len(rows))
        return [
            {**row, **dict(zip(derived, values, strict=True))}
            for row, *values in zip(rows, *map(convert_to_values, derived.values()), strict=True)
        ]

    def list_raw_columns(self, columns: Iterable[Column]) -> list[Column]:
        """Return those of `columns` that are not derived, followed by the other `sources`."""
        raw_columns = (column for column in (*columns, *self.sources) if not column.expression)
        return list({column.name: column for column in raw_columns}.values())


def convert_to_values(array: ValueArray) -> list[Value]:
    """Return `array`, of floats or of texts, with None for each missing value."""
    values: list[Any] = array.tolist()
    if array.dtype != object:
        for index in np.flatnonzero(np.isnan(array)).tolist():
            values[index] = None
    return values
