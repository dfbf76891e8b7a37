"""Bulk insert of decisions through each database's driver, bypassing SQLAlchemy.

SQLAlchemy's executemany costs more per row than scoring does, and its transaction more than an
fsync. sqlite3's executemany releases the GIL at every row, and then waits for it behind a busy
event loop.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any

from sqlalchemy import JSON, Connection, LargeBinary, select
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError

from loandesk.messages import Message
from loandesk.problems import StillRunning
from loandesk.store import metadata_index
from loandesk.store.chain_queue import enqueue_decisions
from loandesk.store.decision_columns import DecisionColumns
from loandesk.store.repeats import Repeats, find_repeats_in_postgresql, find_repeats_in_sqlite
from loandesk.store.schema import decisions

JSON_COLUMNS = {column.name for column in decisions.c if isinstance(column.type, JSON)}
# SQLite caches one prepared statement per row count, so only a few counts are used.
_STATEMENT_ROW_COUNTS = (500, 64, 32, 16, 8, 4, 2, 1)
_BINARY_COLUMNS = {column.name for column in decisions.c if isinstance(column.type, LargeBinary)}
_format_sqlite_timestamp = decisions.c.created_at.type.dialect_impl(
    sqlite.dialect()
).bind_processor(sqlite.dialect())


class IdempotencyKeysUsed(Exception):
    """The insert was rolled back, because `request_hashes` are already stored."""

    def __init__(self, request_hashes: set[bytes]) -> None:
        self.request_hashes = request_hashes


def insert_into_sqlite(
    driver: sqlite3.Connection, groups: Sequence[DecisionColumns], request_hashes: Sequence[bytes]
) -> Repeats:
    """Insert the rows of `groups` that are not repeats, and return the repeats."""
    try:
        repeats = find_repeats_in_sqlite(driver, groups)
        new_groups = [group.exclude_ids(repeats) for group in groups]
        inserts = [insert for group in new_groups for insert in _build_inserts(group)]
        with driver:
            driver.execute("BEGIN IMMEDIATE")
            hash_batches = (request_hashes[part] for part in _split_rows(len(request_hashes)))
            if used_hashes := {
                key
                for keys in hash_batches
                for [key] in driver.execute(_build_hash_query(len(keys)), keys)
            }:
                raise IdempotencyKeysUsed(used_hashes)
            for statement, values in inserts:
                driver.execute(statement, values)
            enqueue_decisions(driver, "?", chain(*(group.per_row["id"] for group in new_groups)))
    except sqlite3.Error as error:
        if "decisions.request_hash" in str(error):
            raise _build_request_conflict() from None
        raise DBAPIError.instance("INSERT", None, error, sqlite3.Error) from error
    return repeats


def _build_request_conflict() -> StillRunning:
    """Return the error for a row that a concurrent request with the same hash stored first."""
    return StillRunning(Message("idempotency_key_in_progress"))


def _build_inserts(group: DecisionColumns) -> Iterator[tuple[str, list[Any]]]:
    assert _format_sqlite_timestamp
    shared = {**group.shared, "created_at": _format_sqlite_timestamp(group.shared["created_at"])}
    # sqlite3 binds a bytearray at once, but looks for an adapter for every bytes.
    columns = (
        [value and bytearray(value) for value in values] if name in _BINARY_COLUMNS else values
        for name, values in group.per_row.items()
    )
    names, rows = (*shared, *group.per_row), list(zip(*columns, strict=True))
    for part in _split_rows(len(rows)):
        statement = _build_insert_statement(names, len(shared), part.stop - part.start)
        yield statement, [*shared.values(), *chain.from_iterable(rows[part])]
    if entries := metadata_index.serialize_entries(group):
        yield metadata_index.SQLITE_INSERT, [entries]


@lru_cache(maxsize=128)
def _split_rows(count: int) -> list[slice]:
    """Return slices that cover `count` rows, each with a length in `_STATEMENT_ROW_COUNTS`."""
    parts, start = [], 0
    for length in _STATEMENT_ROW_COUNTS:
        while start + length <= count:
            parts.append(slice(start, start := start + length))
    return parts


def _build_placeholders(count: int) -> str:
    return ",".join("?" * count)


@cache
def _build_hash_query(hash_count: int) -> str:
    placeholders = _build_placeholders(hash_count)
    return f"SELECT request_hash FROM decisions WHERE request_hash IN ({placeholders})"


@cache
def _build_insert_statement(names: tuple[str, ...], shared_count: int, row_count: int) -> str:
    values = ",".join([f"({_build_placeholders(len(names) - shared_count)})"] * row_count)
    return (
        f"INSERT INTO decisions ({','.join(names)}) "
        f"SELECT {_build_placeholders(shared_count)}, * FROM (VALUES {values})"
    )


def insert_into_postgresql(
    connection: Connection, groups: Sequence[DecisionColumns], request_hashes: Sequence[bytes]
) -> Repeats:
    """COPY the rows of `groups` that are not repeats, and return the repeats.

    Without an open transaction on `connection`, the rows are silently lost.
    """
    if request_hashes:
        key = decisions.c.request_hash
        if used_hashes := set(
            connection.scalars(select(key).where(key.in_(request_hashes)).distinct())
        ):
            raise IdempotencyKeysUsed(used_hashes)
    names = decisions.c.keys()
    get_request_hash = itemgetter(names.index("request_hash"))
    driver_error = connection.dialect.loaded_dbapi.Error
    driver: Any = connection.connection.driver_connection
    statement = f"COPY decisions ({','.join(names)}) FROM STDIN"
    try:
        repeats = find_repeats_in_postgresql(driver, groups)
        new_groups = [group.exclude_ids(repeats) for group in groups]
        rows = [row for group in new_groups for row in group.to_rows(names)]
        # Sorted by request hash, so that two replicas with the same two keys cannot deadlock.
        rows.sort(key=lambda row: get_request_hash(row) or b"")
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row(row)
        for group in new_groups:
            if entries := metadata_index.serialize_entries(group):
                driver.execute(metadata_index.POSTGRESQL_INSERT, [entries])
        enqueue_decisions(driver, "%s", map(itemgetter(names.index("id")), rows))
    except driver_error as error:
        if error.diag.constraint_name == "decisions_by_request":
            raise _build_request_conflict() from None
        if driver.broken:
            connection.invalidate()
        raise DBAPIError.instance("COPY", None, error, driver_error) from error
    return repeats
