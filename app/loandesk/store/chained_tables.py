"""Which columns the hash chain covers, and the bytes of a row that it hashes.

Those bytes are a stored format. They name each column and omit nulls, so a new nullable column
leaves the digests of existing rows valid.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from operator import add
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Float,
    Select,
    Table,
    Text,
    and_,
    cast,
    func,
    select,
    tuple_,
)

from loandesk.store import schema
from loandesk.store.chain_queue import KEY_SEPARATOR
from loandesk.store.decisions import ERASABLE_COLUMNS
from loandesk.store.stored_values import (
    build_constant,
    build_membership_test,
    cast_to_stored_text,
    count_bytes,
    fetch_columns,
)


@dataclass(frozen=True)
class ChainedTable:
    """Every column of `table` must be in its primary key or in exactly one of the groups."""

    table: Table
    # Never changed after the insert.
    immutable: tuple[str, ...]
    # Set to null or to an empty list by erasure.
    erasable: tuple[str, ...] = ()
    # Replaced by erasure, because they are derived from personal data.
    replaceable: tuple[str, ...] = ()
    # Not covered, because they change in normal use.
    exempt: tuple[str, ...] = ()
    # Bounds the memory that one query needs.
    max_segment_rows: int = 1000


CHAINED_TABLES = {
    chained.table.name: chained
    for chained in (
        ChainedTable(
            schema.decisions,
            (
                *("created_at", "caller_key", "model", "version", "policy", "language"),
                *("decision", "probability", "threshold", "points", "reasons", "warnings"),
                *("explanation_revision", "grade", "class_probabilities", "predicted_class"),
            ),
            erasable=ERASABLE_COLUMNS,
            replaceable=("seal",),
        ),
        ChainedTable(
            schema.reviews,
            ("created_at", "reviewer_key", "decision"),
            erasable=("reasons", "note", "amount"),
        ),
        ChainedTable(schema.outcomes, ("created_at", "reporter_key", "outcome", "model")),
        ChainedTable(schema.events, ("created_at", "actor_key", "kind", "model", "details")),
        ChainedTable(schema.policies, ("created_at", "author_key", "terms")),
        ChainedTable(
            schema.versions,
            ("created_at", "author_key", "book", "report", "fitted", "summary"),
            max_segment_rows=1,
        ),
        ChainedTable(
            schema.keys,
            (
                *("name", "role", "hash", "family", "from_environment", "created_at"),
                *("models", "expires_at", "rate_limit", "subject"),
            ),
            # `revoked_at` is checked against the key's events instead.
            exempt=("revoked_at", "last_used_at"),
        ),
    )
}


class RowContents(NamedTuple):
    """Parallel lists with one item per row, in unspecified order."""

    row_keys: list[str]
    immutable: list[bytes]
    # The erasable and the replaceable columns.
    personal: list[bytes]


def get_row_contents(
    connection: Connection, chained: ChainedTable, row_keys: Collection[str]
) -> RowContents:
    """Return the contents of those rows with `row_keys` that exist."""
    query, float_names = _build_contents_query(connection.dialect.name, chained)
    found_keys, immutable, personal, *float_columns = fetch_columns(
        connection, query.where(_has_row_key(connection, chained, row_keys))
    )
    # The databases share no exact text form of a float, so floats are formatted here.
    for name, texts in zip(float_names, float_columns, strict=True):
        fields = {text: text and f"{name}={(float(text) + 0.0).hex()};" for text in set(texts)}
        target = immutable if name in chained.immutable else personal
        target[:] = map(add, target, map((fields | {None: ""}).__getitem__, texts), strict=True)
    return RowContents(found_keys, [*map(str.encode, immutable)], [*map(str.encode, personal)])


def list_unerased_keys(
    connection: Connection, chained: ChainedTable, row_keys: Collection[str]
) -> list[str]:
    """Return those of `row_keys` whose rows have a value in an erasable column."""
    columns = (cast(chained.table.c[name], Text) for name in chained.erasable)
    is_erased = and_(True, *(func.coalesce(column, "[]") == "[]" for column in columns))
    query = select(_build_row_key(chained.table)).where(
        _has_row_key(connection, chained, row_keys), ~is_erased
    )
    return fetch_columns(connection, query)[0]


def list_keys_of_decisions(
    connection: Connection, chained: ChainedTable, decision_ids: Collection[str]
) -> list[str]:
    """Return the keys of the rows whose primary key begins with one of `decision_ids`."""
    id_column = chained.table.primary_key.columns[0]
    condition = build_membership_test(connection.dialect.name, id_column, decision_ids)
    query = select(_build_row_key(chained.table)).where(condition)
    return fetch_columns(connection, query)[0]


def list_row_keys(
    connection: Connection, chained: ChainedTable, cursor: Sequence[Any], limit: int
) -> tuple[list[str], Sequence[Any]]:
    """Return at most `limit` keys after the primary key `cursor`, and the next cursor."""
    primary_key = list(chained.table.primary_key)
    query = select(_build_row_key(chained.table), *primary_key).order_by(*primary_key)
    if cursor:
        query = query.where(tuple_(*primary_key) > tuple(cursor))
    rows = connection.execute(query.limit(limit)).all()
    return [row[0] for row in rows], rows[-1][1:] if rows else cursor


def _has_row_key(
    connection: Connection, chained: ChainedTable, row_keys: Collection[str]
) -> ColumnElement[bool]:
    dialect_name = connection.dialect.name
    first_column, *other_columns = chained.table.primary_key
    if not other_columns:
        return build_membership_test(dialect_name, first_column, row_keys)
    # The first test uses the index.
    prefixes = {key.rpartition(KEY_SEPARATOR)[0] for key in row_keys}
    return build_membership_test(dialect_name, first_column, prefixes) & build_membership_test(
        dialect_name, _build_row_key(chained.table), row_keys
    )


def _build_row_key(table: Table) -> ColumnElement[str]:
    parts: list[ColumnElement[str]] = [cast(column, Text) for column in table.primary_key]
    row_key = reduce(lambda left, right: left + build_constant(KEY_SEPARATOR) + right, parts)
    return row_key.label("row_key")


@cache
def _build_contents_query(
    dialect_name: str, chained: ChainedTable
) -> tuple[Select[*tuple[Any, ...]], list[str]]:
    """Return a query of the key, the two texts and each float, and the names of the floats."""
    columns = chained.table.c
    groups = sorted(chained.immutable), sorted({*chained.erasable, *chained.replaceable})
    float_names = [n for group in groups for n in group if isinstance(columns[n].type, Float)]

    def encode_field(name: str) -> ColumnElement[str]:
        text = cast_to_stored_text(dialect_name, columns[name])
        length = cast(count_bytes(dialect_name, text), Text)
        field = build_constant(f"{name}:") + length + build_constant(":") + text
        return func.coalesce(field, build_constant(""))

    texts = [
        reduce(add, [encode_field(n) for n in group if n not in float_names], build_constant(""))
        for group in groups
    ]
    floats = [cast_to_stored_text(dialect_name, columns[name]) for name in float_names]
    labeled = (value.label(f"value_{index}") for index, value in enumerate([*texts, *floats]))
    return select(_build_row_key(chained.table), *labeled), float_names
