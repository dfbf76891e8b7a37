"""Responses about API keys, audit events, erasure and legal holds."""

from datetime import datetime
from typing import Any, Literal, NotRequired, TypedDict

from loandesk.schemas.common import Role

type EventKind = Literal[
    "training_requested",
    "training_failed",
    "training_cancelled",
    "version_trained",
    "version_imported",
    "version_activated",
    "policy_proposed",
    "policy_activated",
    "model_retired",
    "key_created",
    "key_revoked",
    "sessions_ended",
    "export",
    "erasure",
    "retention",
    "hold_placed",
    "hold_released",
    "book_deleted",
    "webhook_created",
    "webhook_deleted",
]


class KeyLimits(TypedDict):
    """None means unlimited."""

    models: list[str] | None
    expires_at: datetime | None
    rate_limit: float | None


class ApiKey(KeyLimits):
    id: str
    name: str
    role: Role
    from_environment: bool
    created_at: datetime
    revoked_at: datetime | None
    # The ids of this key and of all keys related to it by rotation, oldest first.
    family: list[str]
    # Whether this is a user who signs in to the console by OpenID Connect, and has no token.
    single_sign_on: bool
    last_used_at: datetime | None


class EndedSessions(TypedDict):
    sessions: int


class CreatedApiKey(KeyLimits):
    id: str
    name: str
    role: Role
    key: str


class Event(TypedDict):
    id: int
    created_at: datetime
    kind: EventKind
    actor: str
    actor_key: str | None
    model: str | None
    details: dict[str, Any]


class ErasureSummary(TypedDict):
    decisions: int
    book_rows: int
    # Dry runs' results and row errors that background batches store. Absent if there is none.
    result_rows: NotRequired[int]


class ErasureMatch(TypedDict):
    """One caller's decisions under one model, or the rows of one book."""

    model: str
    caller: str | None
    caller_key: str | None
    book: str | None
    decisions: int
    book_rows: int


class ErasurePreview(ErasureSummary):
    matches: list[ErasureMatch]
    # Whether the matches may be different people.
    ambiguous: bool
    # A hold that prevents the erasure.
    hold_id: str | None


class Hold(TypedDict):
    id: str
    created_at: datetime
    author: str
    decision_id: str | None
    reference: str | None
    note: str | None
    # How much the hold covers now.
    decisions: int
    book_rows: int
