"""Queries on webhooks."""

from dataclasses import asdict, dataclass
from datetime import datetime

from sqlalchemy import Connection, delete, insert, select

from loandesk.schemas.webhooks import WebhookEvent
from loandesk.store.rows import fetch_all, fetch_first
from loandesk.store.schema import webhook_deliveries, webhooks


@dataclass(frozen=True, slots=True)
class WebhookRow:
    id: str
    created_at: datetime
    author_key: str
    url: str
    events: list[WebhookEvent]
    models: list[str] | None

    def is_subscribed(self, event: WebhookEvent, model: str) -> bool:
        return event in self.events and (self.models is None or model in self.models)


def insert_webhook(connection: Connection, row: WebhookRow) -> None:
    connection.execute(insert(webhooks).values(asdict(row)))


def find_webhook(connection: Connection, webhook_id: str) -> WebhookRow | None:
    return fetch_first(connection, select(webhooks).filter_by(id=webhook_id), WebhookRow)


def list_webhooks(connection: Connection) -> list[WebhookRow]:
    """Return all webhooks, oldest first."""
    return fetch_all(connection, select(webhooks).order_by(webhooks.c.created_at), WebhookRow)


def delete_webhook(connection: Connection, webhook_id: str) -> None:
    """Delete `webhook_id` and its deliveries."""
    connection.execute(delete(webhook_deliveries).filter_by(webhook_id=webhook_id))
    connection.execute(delete(webhooks).filter_by(id=webhook_id))
