"""Queries on the outbox, which holds the messages of the change feed and of webhooks."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Final

from sqlalchemy import Connection, delete, exists, func, insert, select

from loandesk.schemas.webhooks import WebhookEvent
from loandesk.store.ids import generate_id, get_utc_now
from loandesk.store.rows import fetch_all
from loandesk.store.schema import outbox, webhook_deliveries
from loandesk.store.webhook_deliveries import insert_deliveries
from loandesk.store.webhooks import list_webhooks

FEED_EVENT: Final = "decision.reviewed"


@dataclass(frozen=True, slots=True)
class MessageRow:
    position: int
    id: str
    created_at: datetime
    event: WebhookEvent
    model: str
    caller_key: str | None
    data: dict[str, Any]


def publish_message(
    connection: Connection,
    event: WebhookEvent,
    model: str,
    data: Mapping[str, object],
    caller_key: str | None = None,
) -> None:
    """Append a message, and queue a delivery for each webhook that subscribes to it.

    `data` is never erased, so it must hold nothing about an applicant and no user's free text.
    """
    webhook_ids = [row.id for row in list_webhooks(connection) if row.is_subscribed(event, model)]
    if not webhook_ids and event != FEED_EVENT:
        return
    # Writes are serialized, so positions are in commit order, which a sequence does not ensure.
    next_position = select(func.coalesce(func.max(outbox.c.position), 0) + 1).scalar_subquery()
    statement = insert(outbox).values(
        position=next_position,
        id=generate_id(),
        created_at=get_utc_now(),
        event=event,
        model=model,
        caller_key=caller_key,
        data={"model": model, **data},
    )
    position = connection.execute(statement.returning(outbox.c.position)).scalar_one()
    insert_deliveries(connection, webhook_ids, position)


def find_position(connection: Connection, message_id: str) -> int | None:
    position: int | None = connection.scalar(select(outbox.c.position).filter_by(id=message_id))
    return position


def list_feed_messages(
    connection: Connection,
    after_position: int,
    limit: int,
    *,
    caller_keys: Collection[str] | None,
    models: Collection[str] | None,
) -> list[MessageRow]:
    """Return the first `limit` messages after `after_position`. A filter of None matches all."""
    query = select(outbox).where(outbox.c.position > after_position, outbox.c.event == FEED_EVENT)
    if caller_keys is not None:
        query = query.where(outbox.c.caller_key.in_(caller_keys))
    if models is not None:
        query = query.where(outbox.c.model.in_(models))
    return fetch_all(connection, query.order_by(outbox.c.position).limit(limit), MessageRow)


def delete_unreferenced_messages(connection: Connection) -> None:
    """Delete the messages that are not in the feed and have no delivery."""
    has_delivery = exists().where(webhook_deliveries.c.position == outbox.c.position)
    connection.execute(delete(outbox).where(outbox.c.event != FEED_EVENT, ~has_delivery))
