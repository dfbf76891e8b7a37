"""Bulk reads of decisions by column, as stored text that is parsed only where it is needed."""

from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any

import numpy as np
import orjson
from sqlalchemy import JSON, Connection, Float, Integer, Select, select

from loandesk.columnar import ConstantColumn, DictionaryColumn
from loandesk.store.schema import UtcDateTime, decisions
from loandesk.store.stored_values import build_membership_test, cast_to_stored_text, fetch_columns

# By column name, parallel lists with None for null.
type DecisionTexts = dict[str, list[Any]]

_PARSERS: dict[type, Callable[[str], Any]] = {
    JSON: orjson.loads,
    Float: float,
    Integer: int,
    UtcDateTime: lambda text: datetime.fromisoformat(text).replace(tzinfo=UTC),
}


def get_decision_texts(
    connection: Connection, ids: Collection[str], names: Collection[str]
) -> DecisionTexts:
    """Return the columns `id` and `names` of the decisions with `ids`, oldest first."""
    dialect_name, names = connection.dialect.name, tuple(dict.fromkeys(("id", *names)))
    has_id = build_membership_test(dialect_name, decisions.c.id, ids)
    columns = fetch_columns(connection, _select_texts(dialect_name, names).where(has_id))
    if (found_ids := columns[0]) != sorted(found_ids):
        order = sorted(range(len(found_ids)), key=found_ids.__getitem__)
        columns = [list(map(column.__getitem__, order)) for column in columns]
    return dict(zip(names, columns, strict=True))


def parse_column(texts: DecisionTexts, name: str) -> Sequence[Any]:
    """Return the values of the column `name`. Rows with the same text may share one object.

    Raise `ValueError` if a text is not of the column's type.
    """
    column, column_type = texts[name], decisions.c[name].type
    parse = next((p for base, p in _PARSERS.items() if isinstance(column_type, base)), str)
    codes = dict.fromkeys(column, 0)
    values = [None if text is None else parse(text) for text in codes]
    if len(values) == 1:
        return ConstantColumn(values[0], len(column))
    if len(values) == len(column):
        return values
    codes.update(zip(codes, range(len(codes)), strict=True))
    return DictionaryColumn(values, np.fromiter(map(codes.__getitem__, column), np.intp))


@cache
def _select_texts(dialect_name: str, names: tuple[str, ...]) -> Select[*tuple[Any, ...]]:
    return select(*(cast_to_stored_text(dialect_name, decisions.c[n]).label(n) for n in names))
