"""Queries on API keys."""

from dataclasses import asdict, dataclass
from datetime import datetime

from sqlalchemy import Connection, insert, select, update

from loandesk.schemas.common import Role
from loandesk.store.chain_queue import enqueue_rows
from loandesk.store.ids import get_utc_now
from loandesk.store.installation import increment_revision
from loandesk.store.rows import fetch_all
from loandesk.store.schema import keys


@dataclass(frozen=True, slots=True)
class KeyRow:
    id: str
    name: str
    role: Role
    hash: bytes
    family: str
    from_environment: bool
    created_at: datetime
    revoked_at: datetime | None = None
    models: list[str] | None = None
    expires_at: datetime | None = None
    rate_limit: float | None = None
    subject: str | None = None
    last_used_at: datetime | None = None


def list_keys(connection: Connection) -> list[KeyRow]:
    """Return all keys, including revoked ones, oldest first."""
    return fetch_all(connection, select(keys).order_by(keys.c.id), KeyRow)


def insert_key(connection: Connection, key: KeyRow) -> None:
    connection.execute(insert(keys).values(asdict(key)))
    enqueue_rows(connection, keys, [key.id])
    increment_revision(connection)


def update_last_use(connection: Connection, key_id: str, used_at: datetime) -> None:
    """Set `last_used_at` of `key_id` to `used_at`, unless a replica has stored a later time."""
    is_later = keys.c.last_used_at.is_(None) | (keys.c.last_used_at < used_at)
    statement = update(keys).where(keys.c.id == key_id, is_later)
    connection.execute(statement.values(last_used_at=used_at))


def revoke_key(connection: Connection, key_id: str) -> None:
    connection.execute(update(keys).where(keys.c.id == key_id).values(revoked_at=get_utc_now()))
    increment_revision(connection)
