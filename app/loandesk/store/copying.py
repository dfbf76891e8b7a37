"""Copying and counting all tables of a database."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

from sqlalchemy import JSON, Connection, Table, exists, func, inspect, select, table, text
from sqlalchemy.exc import DBAPIError

from loandesk.messages import Message
from loandesk.problems import Conflict
from loandesk.store.schema import UtcDateTime, metadata
from loandesk.store.stored_values import cast_to_stored_text

_ROWS_PER_READ = 200
# Room for the indexes whose order is not that of the rows.
_CACHE_KIB = 64_000
_SELECT_FOREIGN_KEYS = text(
    "SELECT CAST(conrelid AS regclass), quote_ident(conname), pg_get_constraintdef(oid) "
    "FROM pg_constraint WHERE contype = 'f' AND conrelid = ANY(CAST(:names AS regclass[]))"
)


def is_empty(connection: Connection) -> bool:
    """Return whether every table of the migrated database of `connection` is empty."""
    return not any(
        connection.scalar(select(exists(source.select()))) for source in metadata.sorted_tables
    )


def count_rows(connection: Connection) -> dict[str, int]:
    """Return the row count of each data table, at any schema revision."""
    return {
        name: connection.execute(select(func.count()).select_from(table(name))).scalar_one()
        for name in inspect(connection).get_table_names()
        if name != "alembic_version"
    }


def copy_tables(source: Connection, target: Connection) -> None:
    """Insert every row of `source` into the empty `target`. One of them must be SQLite.

    Seals and the hash chain cover JSON text, so it is copied without being parsed.
    """
    if target.dialect.name == "postgresql":
        _copy_into_postgresql(source, target)
        return
    target.exec_driver_sql(f"PRAGMA cache_size=-{_CACHE_KIB}")
    if source.dialect.name == "sqlite":
        target.exec_driver_sql("ATTACH DATABASE ? AS source", (source.engine.url.database,))
    for definition in metadata.sorted_tables:
        names = _format_column_names(target, definition)
        insert_clause = f"INSERT INTO main.{definition.name} ({names})"
        if source.dialect.name == "sqlite":
            target.exec_driver_sql(f"{insert_clause} SELECT {names} FROM source.{definition.name}")
        else:
            placeholders = ",".join("?" * len(definition.c))
            for rows in _read_rows(source, definition):
                target.exec_driver_sql(f"{insert_clause} VALUES ({placeholders})", rows)


def _copy_into_postgresql(source: Connection, target: Connection) -> None:
    driver: Any = target.connection.driver_connection
    driver_error = target.dialect.loaded_dbapi.Error
    target.exec_driver_sql("SET LOCAL timezone = 'UTC'")
    # One validation of a whole table is far faster than a trigger for each row.
    foreign_keys = target.execute(_SELECT_FOREIGN_KEYS, {"names": list(metadata.tables)}).all()
    for table_name, name, _ in foreign_keys:
        target.exec_driver_sql(f"ALTER TABLE {table_name} DROP CONSTRAINT {name}")
    for definition in metadata.sorted_tables:
        names = _format_column_names(target, definition)
        statement = f"COPY {definition.name} ({names}) FROM STDIN"
        try:
            with driver.cursor() as cursor, cursor.copy(statement) as copy:
                for row in chain.from_iterable(_read_rows(source, definition)):
                    copy.write_row(row)
        except driver_error as error:
            raise DBAPIError.instance("COPY", None, error, driver_error) from error
        if (id_column := definition.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(definition.name, id_column.name)
            target.execute(select(func.setval(sequence, func.max(id_column))))
        target.exec_driver_sql(f"ANALYZE {definition.name}")
    for table_name, name, clause in foreign_keys:
        target.exec_driver_sql(f"ALTER TABLE {table_name} ADD CONSTRAINT {name} {clause}")


def _format_column_names(connection: Connection, definition: Table) -> str:
    return ",".join(map(connection.dialect.identifier_preparer.format_column, definition.c))


def _read_rows(connection: Connection, definition: Table) -> Iterator[list[tuple[Any, ...]]]:
    """Yield the rows of `definition` in slices, with JSON and timestamps as SQLite's text."""
    columns = (
        cast_to_stored_text(connection.dialect.name, column).label(column.name)
        if isinstance(column.type, JSON | UtcDateTime)
        else column
        for column in definition.c
    )
    query = select(*columns).order_by(*definition.primary_key)
    result = connection.execute(query.execution_options(yield_per=_ROWS_PER_READ))
    return (list(map(tuple, rows)) for rows in result.partitions())


def copy_file(source: Path, target: Path) -> None:
    """Write a snapshot of the SQLite file `source`, without its free pages, to `target`."""
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        target.touch(mode=0o600)
        with closing(sqlite3.connect(source)) as connection:
            connection.execute("PRAGMA secure_delete=ON")
            connection.execute("VACUUM INTO ?", [str(target)])
        with target.open("rb+") as file:
            os.fsync(file.fileno())
    except (OSError, sqlite3.Error) as error:
        message = Message(
            "database_copy_failed",
            source=str(source),
            directory=str(target.parent),
            cause=str(error),
        )
        raise Conflict(message) from None
