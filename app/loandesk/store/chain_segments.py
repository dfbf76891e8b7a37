"""Queries on the segments of the hash chain."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby

from sqlalchemy import Connection, insert, select, update

from loandesk.store.chain_queue import KEY_LIST_SEPARATOR
from loandesk.store.ids import ID_LENGTH
from loandesk.store.rows import fetch_all
from loandesk.store.schema import chain_segments as segments
from loandesk.store.stored_values import build_range_test

# The keys of a segment with salts share this prefix (17 seconds of decision ids), which bounds the
# index scan that finds a decision's salt.
_KEY_PREFIX_LENGTH = 9


@dataclass(frozen=True)
class ChainSegment:
    number: int
    table_name: str
    # Whether it records the state of its rows after an erasure, and not their insertion.
    is_erasure: bool
    hash: bytes
    row_keys: str
    digests: bytes
    # Empty if the table has no personal data.
    salts: bytes

    def list_row_keys(self) -> list[str]:
        return self.row_keys.split(KEY_LIST_SEPARATOR)


_SELECT_SEGMENTS = select(*segments.c[ChainSegment.__match_args__])


def group_by_prefix(row_keys: Collection[str]) -> list[list[str]]:
    """Return sorted groups of `row_keys` that may share a segment with salts."""
    groups = groupby(sorted(row_keys), lambda key: key[:_KEY_PREFIX_LENGTH])
    return [list(keys) for _, keys in groups]


def get_head(connection: Connection) -> tuple[int, bytes]:
    """Return the number and hash of the last segment, or 0 and no bytes if there is none."""
    query = select(segments.c.number, segments.c.hash).order_by(segments.c.number.desc())
    row = connection.execute(query.limit(1)).first()
    return (row.number, row.hash) if row else (0, b"")


def list_segments(connection: Connection, after_number: int, limit: int) -> list[ChainSegment]:
    query = _SELECT_SEGMENTS.where(segments.c.number > after_number).order_by(segments.c.number)
    return fetch_all(connection, query.limit(limit), ChainSegment)


def find_salted_segments(
    connection: Connection, table_name: str, row_keys: Collection[str]
) -> list[ChainSegment]:
    """Return the segments of `table_name` that may hold one of `row_keys`."""
    found = []
    for keys in group_by_prefix(row_keys):
        max_id = keys[0][:_KEY_PREFIX_LENGTH].ljust(ID_LENGTH, "f")
        query = _SELECT_SEGMENTS.where(
            segments.c.table_name == table_name,
            build_range_test(segments.c.last_id, keys[0][:ID_LENGTH], max_id),
            segments.c.first_id <= keys[-1][:ID_LENGTH],
        )
        found += fetch_all(connection, query, ChainSegment)
    return found


def insert_segments(connection: Connection, new_segments: Sequence[ChainSegment]) -> None:
    """Insert `new_segments`, whose `row_keys` must be sorted."""
    rows = []
    for segment in new_segments:
        first_key = segment.row_keys.partition(KEY_LIST_SEPARATOR)[0]
        last_key = segment.row_keys.rpartition(KEY_LIST_SEPARATOR)[2]
        first_id, last_id = (
            key[:ID_LENGTH] if segment.salts else None for key in (first_key, last_key)
        )
        rows.append({**vars(segment), "first_id": first_id, "last_id": last_id})
    if rows:
        connection.execute(insert(segments), rows)


def update_salts(connection: Connection, number: int, salts: bytes) -> None:
    connection.execute(update(segments).where(segments.c.number == number).values(salts=salts))
