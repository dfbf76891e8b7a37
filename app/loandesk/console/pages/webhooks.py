"""Webhooks and their deliveries."""

from typing import Annotated

from fastapi import Response
from pydantic import BaseModel

from loandesk.console.context import PageContext
from loandesk.console.forms import validate_fields
from loandesk.console.routing import ResourceId, create_page_router, require_permission
from loandesk.messages import Message
from loandesk.problems import Conflict, InvalidInput, Problem
from loandesk.schemas.errors import serialize_problem
from loandesk.schemas.webhooks import DeliveryState, Webhook
from loandesk.services.outbox.webhooks import WebhookRequest
from loandesk.services.permissions import Permission
from loandesk.web.parameters import NumberCursor

router = create_page_router()

_DELIVERY_PAGE_SIZE = 50
_WebhookPage = Annotated[PageContext, require_permission(Permission.MANAGE_WEBHOOKS)]


class _DeliveryQuery(BaseModel):
    state: DeliveryState | None = None
    cursor: NumberCursor = None


class _ResendForm(BaseModel):
    delivery: str


@router.get("/webhooks")
def list_webhooks(page: _WebhookPage) -> Response:
    return page.render_template(
        "webhooks.html",
        webhooks=_list_webhooks(page),
        allowed_hosts=page.services.settings.webhook_hosts,
        models=page.services.models.list_models(page.caller)["items"],
    )


@router.post("/webhooks")
def create_webhook(page: _WebhookPage) -> Response:
    try:
        webhook = page.services.webhooks.create_webhook(page.caller, _parse_request(page))
    except Problem as problem:
        # The response replaces the list, so it must have the list too.
        details = serialize_problem(problem, page.language, "console")
        return _render_list(page, details["status"], problem=details)
    return _render_list(page, 200, created_webhook=webhook)


@router.get("/webhooks/{id}")
def list_deliveries(page: _WebhookPage, id: ResourceId) -> Response:
    webhooks, query = page.services.webhooks, page.parse_fields(_DeliveryQuery)
    return page.render_template(
        "webhook.html",
        webhook=webhooks.get_webhook(page.caller, id),
        deliveries=webhooks.list_deliveries(
            page.caller, id, query.state, query.cursor, _DELIVERY_PAGE_SIZE
        ),
    )


@router.post("/webhooks/{id}/resend")
def resend_delivery(page: _WebhookPage, id: ResourceId) -> Response:
    delivery_id = page.parse_fields(_ResendForm).delivery
    page.services.webhooks.resend_delivery(page.caller, id, delivery_id)
    return page.redirect_to(f"/console/webhooks/{id}?flash=delivery_queued")


@router.post("/webhooks/{id}/delete")
def delete_webhook(page: _WebhookPage, id: ResourceId) -> Response:
    page.services.webhooks.delete_webhook(page.caller, id)
    return page.redirect_to("/console/webhooks?flash=webhook_deleted")


def _parse_request(page: PageContext) -> WebhookRequest:
    """Return the form as a request. Raise `Conflict` if an equal webhook exists."""
    if not (events := page.get_field_values("events")):
        raise InvalidInput(Message("webhook_events_not_chosen"))
    fields = {
        "url": page.fields.get("url", "").strip(),
        "events": events,
        "models": page.get_field_values("models") or None,
    }
    request = validate_fields(WebhookRequest, fields)
    # A form that is sent again, after a lost response, must not double every delivery.
    terms = request.url, set(request.events), set(request.models or page.caller.models or ())
    for webhook in _list_webhooks(page):
        if terms == (webhook["url"], set(webhook["events"]), set(webhook["models"] or ())):
            raise Conflict(Message("webhook_exists"))
    return request


def _render_list(page: PageContext, status: int, **variables: object) -> Response:
    webhooks = _list_webhooks(page)
    return page.render_template("fragments/webhooks.html", status, webhooks=webhooks, **variables)


def _list_webhooks(page: PageContext) -> list[Webhook]:
    return page.services.webhooks.list_webhooks(page.caller)["items"]
