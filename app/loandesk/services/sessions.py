"""Console sessions. Each request reads its row, so an ended session ends on every replica."""

import hashlib
import secrets
from datetime import timedelta

from loandesk.schemas.admin import EndedSessions
from loandesk.services.access import get_visible_key
from loandesk.services.permissions import Principal
from loandesk.store import events, keys, sessions
from loandesk.store.database import Database, Transaction
from loandesk.store.ids import get_utc_now

SESSION_LIFETIME_SECONDS = 8 * 3600


class SessionService:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create_session(self, principal: Principal) -> str:
        """Store a new session of `principal`, and return its token. Only a hash is stored."""
        token = secrets.token_urlsafe(32)
        expires_at = get_utc_now() + timedelta(seconds=SESSION_LIFETIME_SECONDS)

        def insert_session(transaction: Transaction) -> None:
            sessions.delete_expired_sessions(transaction)
            sessions.insert_session(transaction, _hash_token(token), principal.id, expires_at)

        self._database.write(insert_session)
        return token

    def find_principal_id(self, token: str) -> str | None:
        """Return the principal id of the session with `token`, or None if it has ended."""
        with self._database.read() as transaction:
            return sessions.find_key_id(transaction, _hash_token(token))

    def end_session(self, token: str) -> None:
        token_hash = _hash_token(token)
        self._database.write(lambda transaction: sessions.delete_session(transaction, token_hash))

    def end_sessions(self, actor: Principal, key_id: str) -> EndedSessions:
        """End every session of the key or user `key_id`, and return their count."""

        def delete_sessions(transaction: Transaction) -> int:
            row = get_visible_key(transaction, actor, key_id)
            key_ids = [row.id]
            if row.subject:
                # A user has one row for each role and name that the provider has reported.
                key_ids = [k.id for k in keys.list_keys(transaction) if k.subject == row.subject]
            sessions.delete_expired_sessions(transaction)
            if count := sessions.delete_sessions_of_keys(transaction, key_ids):
                details = {"id": row.id, "name": row.name}
                events.append_event(transaction, "sessions_ended", actor.id, None, **details)
            return count

        return {"sessions": self._database.write(delete_sessions)}


def _hash_token(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
