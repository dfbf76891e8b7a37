"""Queries on the deliveries of outbox messages to webhooks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, delete, exists, insert, select, update

from loandesk.schemas.webhooks import DeliveryError, DeliveryState, WebhookEvent
from loandesk.store.ids import get_utc_now
from loandesk.store.rows import fetch_all, fetch_first
from loandesk.store.schema import outbox, webhooks
from loandesk.store.schema import webhook_deliveries as deliveries
from loandesk.store.webhooks import WebhookRow

_DELIVERY_QUERY = select(deliveries, *outbox.c["id", "created_at", "event", "data"]).join_from(
    deliveries, outbox
)


@dataclass(frozen=True, slots=True)
class DeliveryRow:
    webhook_id: str
    position: int
    state: DeliveryState
    queued_at: datetime
    attempts: int
    next_attempt_at: datetime | None
    last_attempt_at: datetime | None
    http_status: int | None
    error: DeliveryError | None
    # The rest are the message's.
    id: str
    created_at: datetime
    event: WebhookEvent
    data: dict[str, Any]


def insert_deliveries(connection: Connection, webhook_ids: Sequence[str], position: int) -> None:
    if webhook_ids:
        statement = insert(deliveries).values(position=position, attempts=0, **_get_queued_values())
        connection.execute(statement, [{"webhook_id": webhook_id} for webhook_id in webhook_ids])


def find_delivery(connection: Connection, webhook_id: str, message_id: str) -> DeliveryRow | None:
    query = _DELIVERY_QUERY.where(deliveries.c.webhook_id == webhook_id, outbox.c.id == message_id)
    return fetch_first(connection, query, DeliveryRow)


def list_deliveries(
    connection: Connection,
    webhook_id: str,
    state: DeliveryState | None,
    before_position: int | None,
    limit: int,
) -> list[DeliveryRow]:
    """Return at most `limit` deliveries to `webhook_id`, newest first."""
    query = _DELIVERY_QUERY.where(deliveries.c.webhook_id == webhook_id)
    if state:
        query = query.where(deliveries.c.state == state)
    if before_position:
        query = query.where(deliveries.c.position < before_position)
    query = query.order_by(deliveries.c.position.desc()).limit(limit)
    return fetch_all(connection, query, DeliveryRow)


def list_due_webhooks(connection: Connection, now: datetime) -> list[WebhookRow]:
    """Return the webhooks that have a delivery to attempt at `now`."""
    is_due = exists().where(
        deliveries.c.webhook_id == webhooks.c.id, deliveries.c.next_attempt_at <= now
    )
    return fetch_all(connection, select(webhooks).where(is_due), WebhookRow)


def lease_deliveries(
    connection: Connection, webhook_id: str, lease_end: datetime, limit: int
) -> list[DeliveryRow]:
    """Begin an attempt of up to `limit` due deliveries, which are due again at `lease_end`."""
    is_own = deliveries.c.webhook_id == webhook_id
    query = _DELIVERY_QUERY.where(is_own, deliveries.c.next_attempt_at <= get_utc_now())
    query = query.order_by(deliveries.c.next_attempt_at).limit(limit)
    if rows := fetch_all(connection, query, DeliveryRow):
        connection.execute(
            update(deliveries)
            .where(is_own, deliveries.c.position.in_([row.position for row in rows]))
            .values(attempts=deliveries.c.attempts + 1, next_attempt_at=lease_end)
        )
    return [replace(row, attempts=row.attempts + 1, next_attempt_at=lease_end) for row in rows]


def update_leased_delivery(connection: Connection, leased: DeliveryRow, **values: object) -> None:
    """Set `values`, unless the delivery has since been resent or leased by another process."""
    statement = update(deliveries).filter_by(
        webhook_id=leased.webhook_id,
        position=leased.position,
        next_attempt_at=leased.next_attempt_at,
    )
    connection.execute(statement.values(values))


def requeue_delivery(connection: Connection, row: DeliveryRow) -> DeliveryRow:
    """Make `row` due now with a new retry period, and return it."""
    values = _get_queued_values()
    statement = update(deliveries).filter_by(webhook_id=row.webhook_id, position=row.position)
    connection.execute(statement.values(values))
    return replace(row, **values)


def delete_finished_deliveries(connection: Connection, attempted_before: datetime) -> int:
    """Delete delivered and failed rows older than `attempted_before`, and return their count."""
    statement = delete(deliveries).where(
        deliveries.c.state != "pending", deliveries.c.last_attempt_at < attempted_before
    )
    return connection.execute(statement).rowcount


def _get_queued_values() -> dict[str, Any]:
    now = get_utc_now()
    return {"state": "pending", "queued_at": now, "next_attempt_at": now}
