"""Bulk reads of values exactly as they are stored, in one text form on both databases.

Seals and the hash chain cover these forms, so they are a stored format. Each column is fetched as
one JSON array, because fetching row by row releases the GIL for every row.
"""

from collections.abc import Collection, Sequence
from typing import Any

import orjson
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Float,
    Integer,
    LargeBinary,
    Select,
    Text,
    any_,
    case,
    cast,
    func,
    literal_column,
    select,
)

from loandesk.store.schema import UtcDateTime


def build_constant(text: str) -> ColumnElement[str]:
    """Return `text`, which must contain no quote, as an SQL literal."""
    return literal_column(f"'{text}'", Text)


def cast_to_stored_text(dialect_name: str, column: ColumnElement[Any]) -> ColumnElement[str]:
    """Return the text form of `column`. That of a float varies, but parses to the exact value."""
    is_sqlite = dialect_name == "sqlite"
    text: ColumnElement[Any] = column
    if isinstance(column.type, Float):
        if is_sqlite:
            text = case((column.is_not(None), func.printf("%!.17e", column)))
        else:
            # A plain cast would depend on extra_float_digits; to_char cannot format NaN.
            digits = func.to_char(column, build_constant("9.9999999999999999EEEE"))
            text = case((column - column == 0, digits), else_=cast(column, Text))
    elif isinstance(column.type, LargeBinary):
        if is_sqlite:
            text = case((column.is_not(None), func.lower(func.hex(column))))
        else:
            text = func.encode(column, build_constant("hex"))
    elif isinstance(column.type, Boolean):
        text = cast(column, Integer)
    elif isinstance(column.type, UtcDateTime) and not is_sqlite:
        utc_timestamp = func.timezone(build_constant("UTC"), column)
        text = func.to_char(utc_timestamp, build_constant("YYYY-MM-DD HH24:MI:SS.US"))
    return cast(text, Text)


def count_bytes(dialect_name: str, text: ColumnElement[str]) -> ColumnElement[int]:
    if dialect_name == "sqlite":
        return func.length(cast(text, LargeBinary))
    return func.octet_length(text)


def build_range_test[T](column: ColumnElement[T], first: T, last: T) -> ColumnElement[bool]:
    """Return the condition `first` <= `column` <= `last`."""
    # An id's parameter is rendered with COLLATE, which PostgreSQL rejects inside BETWEEN.
    return (column >= first) & (column <= last)


def build_membership_test(
    dialect_name: str, column: ColumnElement[Any], values: Collection[str]
) -> ColumnElement[bool]:
    """Return `column IN values`, with all `values` in one parameter. Integers are given as text."""
    document = orjson.dumps(list(values)).decode()
    if dialect_name == "sqlite":
        elements = func.json_each(document).table_valued("value")
    else:
        array = cast(document, Text).op("::")(literal_column("json"))
        elements = func.json_array_elements_text(array).table_valued("value")
    value_type = BigInteger() if isinstance(column.type, Integer) else Text()
    members = select(cast(elements.c.value, value_type))
    if dialect_name == "postgresql" and isinstance(column, Column):
        # An array is always looked up in the column's index, while a join could scan the table.
        return column == any_(func.array(members.scalar_subquery()))
    return column.in_(members)


def fetch_columns(connection: Connection, query: Select[*tuple[Any, ...]]) -> Sequence[list[Any]]:
    """Return each text or integer column of `query` as a list, in one unspecified row order."""
    columns = query.subquery().c
    if connection.dialect.name == "sqlite":
        # As bytes, because an edited row can hold invalid UTF-8.
        arrays = select(*(cast(func.json_group_array(c), LargeBinary) for c in columns))
        return [_parse_array(array) for array in connection.execute(arrays).one()]
    texts = select(*(cast(func.json_agg(column), Text) for column in columns))
    return [orjson.loads(text or "[]") for text in connection.execute(texts).one()]


def _parse_array(document: bytes) -> Any:
    try:
        return orjson.loads(document)
    except orjson.JSONDecodeError:
        return orjson.loads(document.decode(errors="replace"))
