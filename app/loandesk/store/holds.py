"""Queries on legal holds, which exempt an applicant's data from erasure."""

from dataclasses import asdict, dataclass
from datetime import datetime

from sqlalchemy import Connection, insert, select, update

from loandesk.store.rows import fetch_all
from loandesk.store.schema import holds

_PERSONAL_COLUMNS = ("decision_id", "reference", "reference_hash", "note")


@dataclass(frozen=True, slots=True)
class HoldRow:
    id: str
    created_at: datetime
    author_key: str
    decision_id: str | None
    reference: str | None
    reference_hash: bytes | None
    note: str | None
    released: bool = False


def insert_hold(connection: Connection, hold: HoldRow) -> None:
    connection.execute(insert(holds).values(asdict(hold)))


def list_active_holds(connection: Connection) -> list[HoldRow]:
    """Return the holds that are not released, newest first."""
    query = select(holds).where(~holds.c.released).order_by(holds.c.id.desc())
    return fetch_all(connection, query, HoldRow)


def release_hold(connection: Connection, hold_id: str) -> bool:
    """Release `hold_id` and clear its personal data. Return False if it was not active."""
    # Updated in place: a delete makes SQLite move adjacent rows, which leaves copies of them.
    query = update(holds).where(holds.c.id == hold_id, ~holds.c.released)
    cleared = dict.fromkeys(_PERSONAL_COLUMNS)
    return connection.execute(query.values(released=True, **cleared)).rowcount == 1
