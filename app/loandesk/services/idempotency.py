"""Idempotency keys. A decision stores its key in its own row; jobs and API keys use a table."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

from loandesk.inputs.fingerprints import canonicalize_payload, serialize_payload
from loandesk.messages import Message
from loandesk.problems import Conflict, InvalidInput, StillRunning
from loandesk.services.permissions import Principal
from loandesk.store import batch_secrets, decisions, erased_batch_rows, idempotent_requests
from loandesk.store.batch_secrets import BatchSecret
from loandesk.store.database import Transaction
from loandesk.store.decisions import DecisionRow
from loandesk.store.idempotent_requests import RequestRow
from loandesk.store.ids import get_utc_now
from loandesk.store.repeats import REPEAT_WINDOW

IDEMPOTENCY_HEADER = "Idempotency-Key"
MAX_IDEMPOTENCY_KEY_LENGTH = 255
_HASH_BYTES = 16

# A structured-field string (RFC 9651 section 3.3.3), extended to non-ASCII characters.
_QUOTED_KEY = re.compile(r'"((?:[^"\\]|\\["\\])*)"')
_ESCAPE = re.compile(r"\\(.)")


class IdempotentAttempt(NamedTuple):
    """The hashes that identify one request with an idempotency key."""

    # The hashes to store: of the unquoted key, and of the canonical payload.
    request_hash: bytes
    payload_hash: bytes
    # Decisions stored before schema 0002 hashed the key and the payload as sent, so lookups need
    # the hashes of both spellings of the key (the sent one first) and of the unnormalized payload.
    lookup_hashes: tuple[bytes, ...]
    legacy_payload_hash: bytes

    @classmethod
    def from_hashes(cls, request_hash: bytes, payload_hash: bytes) -> Self:
        return cls(request_hash, payload_hash, (request_hash,), payload_hash)

    def find_decision(self, transaction: Transaction) -> DecisionRow | None:
        """Return the first decision stored under this key, or None if the key is unused.

        Raise `InvalidInput` if the payload differs, and `Conflict` if the key is of a batch whose
        recorded rows have all been erased.
        """
        for request_hash in self.lookup_hashes:
            if row := decisions.find_first_in_request(transaction, request_hash):
                if row.payload_hash not in (self.payload_hash, self.legacy_payload_hash):
                    raise build_reuse_error()
                return row
            if erased_batch_rows.has_tombstones(transaction, request_hash):
                raise build_erased_error()
        return None

    def add_batch_salt(self, transaction: Transaction) -> Self:
        """Return a copy whose payload hashes have the salt of this key's batch, which may be new.

        Raise `Conflict` if an erasure has deleted the salt.
        """
        rows = (decisions.find_first_in_request(transaction, key) for key in self.lookup_hashes)
        first_row = next(filter(None, rows), None)
        if first_row and not first_row.request_row:
            raise build_reuse_error()
        request_hash = (first_row and first_row.request_hash) or self.request_hash
        salt = batch_secrets.find_salt(transaction, request_hash)
        if salt is None:
            if first_row or erased_batch_rows.has_tombstones(transaction, request_hash):
                raise build_erased_error()
            salt = os.urandom(_HASH_BYTES)
            secret = BatchSecret(request_hash, get_utc_now(), is_temporary=False, salt=salt)
            batch_secrets.insert_secret(transaction, secret)
        payload_hash, legacy_payload_hash = (
            hashlib.blake2b(value, key=salt, digest_size=_HASH_BYTES).digest()
            for value in (self.payload_hash, self.legacy_payload_hash)
        )
        return self._replace(payload_hash=payload_hash, legacy_payload_hash=legacy_payload_hash)

    def copy_with_hashes(self, row: DecisionRow) -> Self:
        """Return a copy with the hashes of `row`, so that a resumed batch has one key."""
        assert row.request_hash
        assert row.payload_hash
        return self._replace(request_hash=row.request_hash, payload_hash=row.payload_hash)

    def find_resource_id(self, transaction: Transaction) -> str | None:
        """Return the id of the job or API key created under this key, or None if it is unused.

        Raise `InvalidInput` if the payload differs.
        """
        row = idempotent_requests.find_request(transaction, self.request_hash)
        if row and row.payload_hash != self.payload_hash:
            raise build_reuse_error()
        return row.resource_id if row else None

    def store_resource_id(self, transaction: Transaction, resource_id: str) -> None:
        """Associate this key with `resource_id`, in the `transaction` that creates it."""
        row = RequestRow(self.request_hash, self.payload_hash, resource_id)
        idempotent_requests.insert_request(transaction, row)


class IdempotencyGuard:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._in_flight: dict[bytes, IdempotentAttempt] = {}

    def build_attempt(
        self, caller: Principal, key: str, payload: object, legacy_payload: object = None
    ) -> IdempotentAttempt:
        """Return the hashes of `key` and `payload`, scoped to the key family of `caller`.

        `legacy_payload` is what was hashed before schema 0002, if that differs from `payload`.
        """
        unquoted, quoted = _parse_key(key)
        unquoted_hash = self._compute_hash(f"{caller.family[0]} {unquoted}".encode())
        quoted_hash = self._compute_hash(f"{caller.family[0]} {quoted}".encode())
        return IdempotentAttempt(
            unquoted_hash,
            self._compute_hash(canonicalize_payload(payload)),
            (quoted_hash, unquoted_hash) if key == quoted else (unquoted_hash, quoted_hash),
            self._compute_hash(serialize_payload(legacy_payload or payload)),
        )

    @contextmanager
    def lock_attempt(
        self, caller: Principal, key: str, payload: object, legacy_payload: object = None
    ) -> Iterator[IdempotentAttempt]:
        """Yield `build_attempt`'s result, and reject concurrent uses of `key` in this process."""
        attempt = self.build_attempt(caller, key, payload, legacy_payload)
        first_attempt = self._in_flight.setdefault(attempt.request_hash, attempt)
        if first_attempt is not attempt:
            if first_attempt.payload_hash != attempt.payload_hash:
                raise build_reuse_error()
            raise StillRunning(Message("idempotency_key_in_progress"))
        try:
            yield attempt
        finally:
            del self._in_flight[attempt.request_hash]

    def resolve_content_attempt(
        self, transaction: Transaction, caller: Principal, content: object
    ) -> tuple[IdempotentAttempt, bool]:
        """Return the hashes of a batch without a key, and whether it repeats a recent batch."""
        now = get_utc_now()
        content_hash = self._compute_hash(serialize_payload([caller.family[0], content]))
        secret = batch_secrets.find_by_content(transaction, content_hash, now - REPEAT_WINDOW)
        is_repeat = secret is not None
        if secret is None:
            request_hash = os.urandom(_HASH_BYTES)
            secret = BatchSecret(request_hash, now, is_temporary=True, content_hash=content_hash)
            batch_secrets.insert_secret(transaction, secret)
        payload_hash = erased_batch_rows.NO_PAYLOAD_HASH
        return IdempotentAttempt.from_hashes(secret.request_hash, payload_hash), is_repeat

    def _compute_hash(self, data: bytes) -> bytes:
        hasher = hashlib.blake2b(data, key=self._secret, digest_size=_HASH_BYTES, person=b"retry")
        return hasher.digest()


def build_erased_error() -> Conflict:
    return Conflict(Message("idempotent_decision_erased"))


def build_reuse_error() -> InvalidInput:
    return InvalidInput.for_field(IDEMPOTENCY_HEADER, Message("idempotency_key_reused"))


def _parse_key(key: str) -> tuple[str, str]:
    """Return the unquoted and the quoted spelling of the header value `key`."""
    if match := _QUOTED_KEY.fullmatch(key):
        unquoted, quoted = _ESCAPE.sub(r"\1", match[1]), key
    else:
        unquoted, quoted = key, '"' + key.replace("\\", "\\\\").replace('"', '\\"') + '"'
    if not 0 < len(unquoted) <= MAX_IDEMPOTENCY_KEY_LENGTH:
        message = Message("idempotency_key_length", max_length=MAX_IDEMPOTENCY_KEY_LENGTH)
        raise InvalidInput.for_field(IDEMPOTENCY_HEADER, message)
    return unquoted, quoted
