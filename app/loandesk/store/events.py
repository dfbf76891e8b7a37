"""Queries on the append-only audit log."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, func, insert, select

from loandesk.schemas.admin import EventKind
from loandesk.store.chain_queue import enqueue_rows, format_row_key
from loandesk.store.ids import get_utc_now
from loandesk.store.rows import fetch_all
from loandesk.store.schema import events


@dataclass(frozen=True, slots=True)
class EventRow:
    id: int
    created_at: datetime
    actor_key: str | None
    kind: EventKind
    model: str | None
    details: dict[str, Any]


def append_event(
    connection: Connection,
    kind: EventKind,
    actor_key: str | None,
    model: str | None = None,
    **details: object,
) -> None:
    """Append an event of `kind`. An `actor_key` of None means the service itself."""
    # Writes are serialized, so no sequence is needed, and a gap in the ids means a deleted event.
    next_id = select(func.coalesce(func.max(events.c.id), 0) + 1).scalar_subquery()
    statement = insert(events).values(
        id=next_id,
        created_at=get_utc_now(),
        kind=kind,
        actor_key=actor_key,
        model=model,
        details=details,
    )
    event_id = connection.execute(statement.returning(events.c.id)).scalar_one()
    enqueue_rows(connection, events, [format_row_key(event_id)])


def list_events(
    connection: Connection,
    limit: int | None,
    *,
    kinds: Sequence[EventKind] = (),
    model: str | None = None,
    models: Sequence[str] | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    before_id: int | None = None,
) -> list[EventRow]:
    """Return at most `limit` events that match every given filter, newest first."""
    query = select(events).order_by(events.c.id.desc()).limit(limit)
    if kinds:
        query = query.where(events.c.kind.in_(kinds))
    if model is not None:
        query = query.where(events.c.model == model)
    if models is not None:
        query = query.where(events.c.model.in_(models))
    if since:
        query = query.where(events.c.created_at >= since)
    if until:
        query = query.where(events.c.created_at < until)
    if before_id is not None:
        query = query.where(events.c.id < before_id)
    return fetch_all(connection, query, EventRow)
