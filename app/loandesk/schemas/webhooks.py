"""Responses about webhooks and their deliveries."""

from datetime import datetime
from typing import Any, Literal, TypedDict

type WebhookEvent = Literal[
    "decision.reviewed",
    "job.finished",
    "version.activated",
    "policy.activated",
    "monitoring.finding",
]
type DeliveryState = Literal["pending", "delivered", "failed"]
type DeliveryError = Literal[
    "http_status", "timeout", "connection_failed", "tls_failed", "host_not_allowed"
]


class Webhook(TypedDict):
    id: str
    created_at: datetime
    author: str
    url: str
    events: list[WebhookEvent]
    # Null means every model.
    models: list[str] | None


class CreatedWebhook(Webhook):
    secret: str


class Delivery(TypedDict):
    # The `webhook-id` header, which is the same in every attempt.
    id: str
    type: WebhookEvent
    timestamp: datetime
    data: dict[str, Any]
    state: DeliveryState
    attempts: int
    next_attempt_at: datetime | None
    # The next three describe the last attempt that ended.
    last_attempt_at: datetime | None
    http_status: int | None
    error: DeliveryError | None
