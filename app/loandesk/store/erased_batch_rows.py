"""Tombstones of erased batch rows, which keep a resumed batch from recording those rows again."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, exists, insert, select

from loandesk.store.ids import get_id_prefix, get_utc_now
from loandesk.store.repeats import REPEAT_WINDOW
from loandesk.store.schema import decisions, erased_batch_rows

# The `payload_hash` of a batch without an idempotency key, whose `request_hash` is random.
NO_PAYLOAD_HASH = b""


def insert_tombstones(connection: Connection, decision_ids: Collection[str]) -> None:
    """Insert a tombstone for each of `decision_ids` that is in a batch of several applicants.

    Any other request gets none, because its hash would identify the one applicant.
    """
    sibling = decisions.alias()
    has_other_applicant = exists().where(
        sibling.c.request_hash == decisions.c.request_hash,
        sibling.c.id != decisions.c.id,
        (sibling.c.reference_hash == decisions.c.reference_hash).is_not(True),
    )
    has_tombstone = exists().where(erased_batch_rows.c.request_hash == decisions.c.request_hash)
    is_recent = decisions.c.id + "" >= get_id_prefix(get_utc_now() - REPEAT_WINDOW)
    query = select(*decisions.c["request_hash", "request_row"]).where(
        decisions.c.id.in_(decision_ids),
        decisions.c.request_row > 0,
        (decisions.c.payload_hash != NO_PAYLOAD_HASH) | is_recent,
        has_tombstone | has_other_applicant,
    )
    if tombstones := [dict(row) for row in connection.execute(query).mappings()]:
        connection.execute(insert(erased_batch_rows), tombstones)


def has_tombstones(connection: Connection, request_hash: bytes) -> bool:
    query = select(exists().where(erased_batch_rows.c.request_hash == request_hash))
    return bool(connection.scalar(query))


def list_row_numbers(
    connection: Connection, request_hash: bytes, first_row: int, last_row: int
) -> Sequence[int]:
    """Return the erased row numbers of `request_hash` from `first_row` to `last_row`."""
    row_number = erased_batch_rows.c.request_row
    query = select(row_number).filter_by(request_hash=request_hash)
    return connection.scalars(query.where(row_number.between(first_row, last_row))).all()
