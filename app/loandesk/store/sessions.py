"""Queries on console sessions."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Connection, delete, insert, select

from loandesk.store.ids import get_utc_now
from loandesk.store.schema import console_sessions


def insert_session(
    connection: Connection, token_hash: bytes, key_id: str, expires_at: datetime
) -> None:
    row = {"token_hash": token_hash, "key_id": key_id, "expires_at": expires_at}
    connection.execute(insert(console_sessions).values(row))


def find_key_id(connection: Connection, token_hash: bytes) -> str | None:
    """Return the key id of the session with `token_hash`, or None if it has ended."""
    query = select(console_sessions.c.key_id).filter_by(token_hash=token_hash)
    key_id: str | None = connection.scalar(
        query.where(console_sessions.c.expires_at > get_utc_now())
    )
    return key_id


def delete_session(connection: Connection, token_hash: bytes) -> None:
    connection.execute(delete(console_sessions).filter_by(token_hash=token_hash))


def delete_sessions_of_keys(connection: Connection, key_ids: Collection[str]) -> int:
    """Delete the sessions of `key_ids`, and return their count."""
    statement = delete(console_sessions).where(console_sessions.c.key_id.in_(key_ids))
    return connection.execute(statement).rowcount


def delete_all_sessions(connection: Connection) -> None:
    connection.execute(delete(console_sessions))


def delete_expired_sessions(connection: Connection) -> None:
    is_expired = console_sessions.c.expires_at <= get_utc_now()
    connection.execute(delete(console_sessions).where(is_expired))
