"""API keys. They are random, stored as keyed hashes, and authenticated from memory.

A single sign-on user is a key without a token, so that the record refers to both alike.
"""

import hashlib
import secrets
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from loandesk.inputs.normalization import normalize_key
from loandesk.messages import Message
from loandesk.problems import Conflict, InvalidInput, NotFound, Unauthenticated
from loandesk.schemas.admin import ApiKey, CreatedApiKey, KeyLimits
from loandesk.schemas.common import Page, Role, build_single_page
from loandesk.services.idempotency import IdempotencyGuard
from loandesk.services.key_requests import KeyRequest, apply_inherited_limits, check_key_limits
from loandesk.services.key_usage import KeyUsageTracker
from loandesk.services.permissions import Principal
from loandesk.services.rate_limits import RateLimiter
from loandesk.store import events, keys
from loandesk.store.database import Database, Transaction
from loandesk.store.ids import generate_id, get_utc_now
from loandesk.store.keys import KeyRow

# The actor's name where the service acted by itself.
SERVICE_NAME = "loandesk"
_ENVIRONMENT_KEY_NAME = "LOANDESK_ADMIN_KEY"
_ID_SUFFIX_LENGTH = 6


class AccessService:
    def __init__(
        self,
        database: Database,
        idempotency: IdempotencyGuard,
        secret: bytes,
        environment_token: str | None,
    ) -> None:
        self._database = database
        self._idempotency = idempotency
        self._secret = secret
        self._refresh_lock = threading.Lock()
        self._rate_limiter = RateLimiter()
        self.usage = KeyUsageTracker(database)
        # The row of LOANDESK_ADMIN_KEY only names it in the audit log. The key is valid only in
        # processes whose environment holds it.
        self._environment_hash = environment_token and self._hash_token(environment_token.encode())
        self.refresh_cache()

    def refresh_cache(self) -> None:
        """Reload all keys from the database."""
        with self._refresh_lock, self._database.read(urgent=True) as transaction:
            rows = keys.list_keys(transaction)
            families = _group_by_family(rows)
            self._rows_by_id = {row.id: row for row in rows}
            self._families = families
            self._display_names = _build_display_names(rows)
            self._principals_by_hash = {
                row.hash: Principal(
                    id=row.id,
                    name=row.name,
                    role=row.role,
                    family=families[row.family],
                    models=None if row.models is None else tuple(row.models),
                    expires_at=row.expires_at,
                    rate_limit=row.rate_limit,
                )
                for row in filter(self._is_active, rows)
            }
            self._principals_by_id = {p.id: p for p in self._principals_by_hash.values()}

    def authenticate(self, token: bytes) -> Principal:
        """Return the principal of the bearer `token`, or raise `Unauthenticated`."""
        principal = self._principals_by_hash.get(self._hash_token(token))
        if principal is None:
            raise Unauthenticated(Message("invalid_key"))
        if _has_expired(principal):
            raise Unauthenticated(Message("key_expired"))
        return principal

    def admit_request(self, principal: Principal) -> None:
        """Record a request of `principal`, or raise `RateLimited`. Call it on the event loop."""
        self.usage.record_use(principal.id)
        if principal.rate_limit:
            self._rate_limiter.consume_token(principal.id, principal.rate_limit)

    def find_principal(self, principal_id: str) -> Principal | None:
        """Return the principal with `principal_id`, or None if it is no longer valid."""
        principal = self._principals_by_id.get(principal_id)
        return None if principal is None or _has_expired(principal) else principal

    def check_active(self, principal: Principal) -> None:
        """Raise `Unauthenticated` if `principal` has been revoked since its request began."""
        if not self.find_principal(principal.id):
            raise Unauthenticated(Message("key_revoked_during_request"))

    def get_name(self, key_id: str | None) -> str:
        """Return the name of `key_id`, or the service's own name for None."""
        if key_id and key_id not in self._display_names:
            self.refresh_cache()
        return self._display_names[key_id] if key_id else SERVICE_NAME

    def list_keys(self, caller: Principal) -> Page[ApiKey]:
        """Return the keys and users within the scope of `caller`.

        Former values of LOANDESK_ADMIN_KEY, and former roles and names of users, are omitted.
        """
        self.refresh_cache()
        rows = self._rows_by_id.values()
        return build_single_page(
            [
                self._serialize_key(row)
                for row in rows
                if caller.covers_models(row.models)
                and (self._is_active(row) or not (row.from_environment or row.subject))
            ]
        )

    def create_key(
        self, actor: Principal, request: KeyRequest, idempotency_key: str | None = None
    ) -> CreatedApiKey:
        """Create the key that `request` describes, and return it with its only plaintext copy."""
        token = _generate_token()
        base_row = self._build_row(request.name, request.role, token.encode())
        payload: list[object] = ["key", request.name, request.role, request.replaces]
        payload += map(list, serialize_limits(_set_limits(base_row, request)).items())
        if not request.inherit_limits:
            payload.append(["inherit_limits", False])
        attempt = None
        if idempotency_key is not None:
            attempt = self._idempotency.build_attempt(actor, idempotency_key, payload)

        def insert_key(transaction: Transaction) -> KeyRow:
            if attempt and (existing_id := attempt.find_resource_id(transaction)):
                raise Conflict(Message("key_already_created", key_id=existing_id))
            replaced = _find_visible_key(transaction, actor, request.replaces)
            if request.replaces and (
                replaced is None or replaced.role != request.role or replaced.subject
            ):
                message = Message("replaced_key_invalid", role=request.role)
                raise InvalidInput.for_field("replaces", message)
            full_request = apply_inherited_limits(request, replaced)
            check_key_limits(transaction, actor, full_request)
            _check_name_available(transaction, request.name, replaced)
            row = _set_limits(base_row, full_request)
            _insert_key(transaction, actor.id, row, replaced)
            if attempt:
                attempt.store_resource_id(transaction, row.id)
            return row

        row = self._write_and_refresh(insert_key)
        return {"id": row.id, "name": row.name, "role": row.role, "key": token, **_get_limits(row)}

    def register_user(self, subject: str, name: str, role: Role) -> Principal:
        """Return the principal of the single sign-on user `subject`, storing it if necessary.

        Rows are immutable, so a new `name` or `role` replaces the user's row and ends its sessions.
        """

        def upsert_user(transaction: Transaction) -> str:
            rows = [row for row in keys.list_keys(transaction) if row.subject == subject]
            if current := next(filter(self._is_active, rows), None):
                if (current.name, current.role) == (name, role):
                    return current.id
                revoke_key_row(transaction, None, current)
            row = replace(self._build_row(name, role, _generate_token().encode()), subject=subject)
            # The user is the actor. A row that the service created would count as a bootstrap key.
            _insert_key(transaction, row.id, row, rows[-1] if rows else None)
            return row.id

        principal = self.find_principal(self._write_and_refresh(upsert_user))
        if principal is None:
            raise Unauthenticated(Message("session_ended"))
        return principal

    def revoke_key(self, actor: Principal, key_id: str) -> ApiKey:
        """Revoke `key_id` and return it. Revoking a revoked key changes nothing."""

        def mark_revoked(transaction: Transaction) -> None:
            row = get_visible_key(transaction, actor, key_id)
            if row.subject:
                raise Conflict(Message("sso_user_not_revocable"))
            if row.from_environment:
                raise Conflict(Message("environment_key_not_revocable"))
            if self._list_active_admins(transaction) == [row]:
                raise Conflict(Message("last_admin_key"))
            if not row.revoked_at:
                revoke_key_row(transaction, actor.id, row)

        self._write_and_refresh(mark_revoked)
        return self._serialize_key(self._rows_by_id[key_id])

    def ensure_admin_key(self, key_file: Path | None) -> bool:
        """Ensure that an admin key exists. Return True if a new one was written to `key_file`."""

        def insert_missing_keys(transaction: Transaction) -> bool:
            admin_hashes = [row.hash for row in self._list_active_admins(transaction)]
            if self._environment_hash and self._environment_hash not in admin_hashes:
                row = self._build_row(_ENVIRONMENT_KEY_NAME, "admin", b"")
                row = replace(row, hash=self._environment_hash, from_environment=True)
                _insert_key(transaction, None, row)
            if self._list_active_admins(transaction):
                return False
            if key_file is None:
                raise InvalidInput(Message("admin_key_missing"))
            # The file is written first: a key that exists only as a hash would lock everyone out.
            token = _generate_token()
            key_file.unlink(missing_ok=True)
            key_file.touch(mode=0o600, exist_ok=False)
            key_file.write_text(token)
            _insert_key(transaction, None, self._build_row("admin", "admin", token.encode()))
            return True

        return self._write_and_refresh(insert_missing_keys)

    def _hash_token(self, token: bytes) -> bytes:
        return hashlib.blake2b(token, key=self._secret, digest_size=32, person=b"key").digest()

    def _is_active(self, row: KeyRow) -> bool:
        return row.hash == self._environment_hash if row.from_environment else not row.revoked_at

    def _list_active_admins(self, transaction: Transaction) -> list[KeyRow]:
        """Return the admin keys that can always restore access: those with no limit."""
        return [
            row
            for row in filter(self._is_active, keys.list_keys(transaction))
            if row.role == "admin" and not row.subject and not serialize_limits(row)
        ]

    def _build_row(self, name: str, role: Role, token: bytes) -> KeyRow:
        key_id = generate_id()
        return KeyRow(
            id=key_id,
            name=name,
            role=role,
            hash=self._hash_token(token),
            family=key_id,
            from_environment=False,
            created_at=get_utc_now(),
        )

    def _serialize_key(self, row: KeyRow) -> ApiKey:
        return {
            "id": row.id,
            "name": row.name,
            "role": row.role,
            "from_environment": row.from_environment,
            "created_at": row.created_at,
            "revoked_at": row.revoked_at,
            "family": list(self._families[row.family]),
            "single_sign_on": row.subject is not None,
            "last_used_at": self.usage.get_last_use(row),
            **_get_limits(row),
        }

    def _write_and_refresh[T](self, operation: Callable[[Transaction], T]) -> T:
        result = self._database.write(operation)
        self.refresh_cache()
        return result


def revoke_key_row(transaction: Transaction, actor_key: str | None, row: KeyRow) -> None:
    keys.revoke_key(transaction, row.id)
    details = {"id": row.id, "name": row.name, "role": row.role}
    events.append_event(transaction, "key_revoked", actor_key, None, **details)


def get_visible_key(transaction: Transaction, caller: Principal, key_id: str) -> KeyRow:
    """Return the row of `key_id`, or raise `NotFound` if it is outside the scope of `caller`."""
    if row := _find_visible_key(transaction, caller, key_id):
        return row
    raise NotFound(Message("key_not_found"))


def serialize_limits(row: KeyRow) -> dict[str, object]:
    """Return the limits that are set in `row`, as its `key_created` event holds them."""
    limits = {**_get_limits(row), "expires_at": row.expires_at and row.expires_at.isoformat()}
    return {name: value for name, value in limits.items() if value is not None}


def _set_limits(row: KeyRow, request: KeyRequest) -> KeyRow:
    return replace(
        row,
        models=request.models and sorted(set(request.models)),
        expires_at=request.expires_at,
        rate_limit=request.rate_limit,
    )


def _get_limits(row: KeyRow) -> KeyLimits:
    return {"models": row.models, "expires_at": row.expires_at, "rate_limit": row.rate_limit}


def _has_expired(principal: Principal) -> bool:
    return principal.expires_at is not None and principal.expires_at <= get_utc_now()


def _group_by_family(rows: Iterable[KeyRow]) -> dict[str, tuple[str, ...]]:
    families: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for row in rows:
        families[row.family] += (row.id,)
    return families


def _build_display_names(rows: Sequence[KeyRow]) -> dict[str, str]:
    """Return the name of each key by id, with an id suffix where an older family has that name.

    The identity provider chooses users' names, and early releases did not require unique ones.
    """
    families_by_name = {normalize_key(SERVICE_NAME): ""}
    return {
        row.id: row.name
        if families_by_name.setdefault(normalize_key(row.name), row.family) == row.family
        else f"{row.name} ({row.id[-_ID_SUFFIX_LENGTH:]})"
        for row in rows
    }


def _check_name_available(transaction: Transaction, name: str, replaced: KeyRow | None) -> None:
    """Raise `Conflict` if `name` is reserved, or belongs to a key outside `replaced`'s family."""
    rows = keys.list_keys(transaction)
    own_names = {row.name for row in rows if replaced and row.family == replaced.family}
    taken_names = {SERVICE_NAME, _ENVIRONMENT_KEY_NAME, *(row.name for row in rows)} - own_names
    if normalize_key(name) in map(normalize_key, taken_names):
        raise Conflict(Message("key_name_taken", name=name))


def _find_visible_key(
    transaction: Transaction, caller: Principal, key_id: str | None
) -> KeyRow | None:
    rows = keys.list_keys(transaction)
    return next((r for r in rows if r.id == key_id and caller.covers_models(r.models)), None)


def _insert_key(
    transaction: Transaction, actor_key: str | None, row: KeyRow, replaced: KeyRow | None = None
) -> None:
    keys.insert_key(transaction, replace(row, family=replaced.family) if replaced else row)
    details = {"id": row.id, "name": row.name, "role": row.role, **serialize_limits(row)}
    replaced_id = replaced.id if replaced else None
    events.append_event(
        transaction, "key_created", actor_key, None, **details, replaces=replaced_id
    )


def _generate_token() -> str:
    return f"ld_{secrets.token_urlsafe(32)}"
