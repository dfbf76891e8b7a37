"""Conversion of query results to frozen dataclasses."""

from typing import Any

from sqlalchemy import Connection, Select


def fetch_all[T](
    connection: Connection, query: Select[*tuple[Any, ...]], row_class: type[T]
) -> list[T]:
    """Return each row of `query` as a `row_class`, whose fields are the selected columns."""
    return [row_class(**row) for row in connection.execute(query).mappings()]


def fetch_first[T](
    connection: Connection, query: Select[*tuple[Any, ...]], row_class: type[T]
) -> T | None:
    """Return the first row of `query` as a `row_class`, or None if there is no row."""
    return next(iter(fetch_all(connection, query.limit(1), row_class)), None)
