"""Routes for the change feed and for webhooks."""

from typing import Annotated

from fastapi import Body, Query

from loandesk.api.authorization import create_router, require_permission
from loandesk.api.dependencies import CallerDep, ServicesDep
from loandesk.schemas.changes import ChangeFeed
from loandesk.schemas.common import Page
from loandesk.schemas.webhooks import CreatedWebhook, Delivery, DeliveryState, Webhook
from loandesk.services.outbox.webhooks import WebhookRequest
from loandesk.services.permissions import Permission
from loandesk.web.parameters import NumberCursor, PageLimit

_WEBHOOK_EXAMPLE = {"url": "https://backoffice.example/loandesk", "events": ["decision.reviewed"]}

router = create_router("Changes and webhooks")


@router.get("/changes", openapi_extra=require_permission(Permission.READ_DECISIONS))
def list_changes(
    services: ServicesDep,
    caller: CallerDep,
    cursor: Annotated[
        str | None, Query(description="The `next` of the previous response. Omit it to start.")
    ] = None,
    limit: PageLimit = 100,
) -> ChangeFeed:
    """Return the reviews of the decisions that the key may read, in commit order, with no gap."""
    return services.changes.list_changes(caller, cursor, limit)


@router.get("/admin/webhooks", openapi_extra=require_permission(Permission.MANAGE_WEBHOOKS))
def list_webhooks(services: ServicesDep, caller: CallerDep) -> Page[Webhook]:
    return services.webhooks.list_webhooks(caller)


@router.post(
    "/admin/webhooks", status_code=201, openapi_extra=require_permission(Permission.MANAGE_WEBHOOKS)
)
def create_webhook(
    services: ServicesDep,
    caller: CallerDep,
    body: Annotated[WebhookRequest, Body(examples=[_WEBHOOK_EXAMPLE])],
) -> CreatedWebhook:
    """Create a webhook. No other response has its `secret`."""
    return services.webhooks.create_webhook(caller, body)


@router.delete(
    "/admin/webhooks/{id}",
    status_code=204,
    openapi_extra=require_permission(Permission.MANAGE_WEBHOOKS),
)
def delete_webhook(services: ServicesDep, caller: CallerDep, id: str) -> None:
    """Delete a webhook and its deliveries, including the pending ones."""
    services.webhooks.delete_webhook(caller, id)


@router.get(
    "/admin/webhooks/{id}/deliveries", openapi_extra=require_permission(Permission.MANAGE_WEBHOOKS)
)
def list_deliveries(
    services: ServicesDep,
    caller: CallerDep,
    id: str,
    state: DeliveryState | None = None,
    cursor: NumberCursor = None,
    limit: PageLimit = 100,
) -> Page[Delivery]:
    """Return a webhook's deliveries, newest first."""
    return services.webhooks.list_deliveries(caller, id, state, cursor, limit)


@router.post(
    "/admin/webhooks/{id}/deliveries/{delivery_id}/resend",
    status_code=202,
    openapi_extra=require_permission(Permission.MANAGE_WEBHOOKS),
)
def resend_delivery(
    services: ServicesDep, caller: CallerDep, id: str, delivery_id: str
) -> Delivery:
    """Queue a delivery again with the same `webhook-id`, and retry it for another day."""
    return services.webhooks.resend_delivery(caller, id, delivery_id)
