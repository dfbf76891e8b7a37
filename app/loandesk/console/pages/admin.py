"""API keys and the audit log."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import Response

from loandesk.console.context import PageContext
from loandesk.console.forms import DateRange, validate_fields
from loandesk.console.routing import ResourceId, create_page_router, require_permission
from loandesk.problems import Problem
from loandesk.schemas.admin import EventKind
from loandesk.schemas.errors import serialize_problem
from loandesk.services.key_requests import KeyRequest
from loandesk.services.permissions import Permission
from loandesk.web.parameters import NumberCursor, UtcDateTime

router = create_page_router()

_EVENT_PAGE_SIZE = 50
_KeysPage = Annotated[PageContext, require_permission(Permission.MANAGE_KEYS)]


class _EventQuery(DateRange):
    kind: EventKind | None = None
    model: str | None = None
    cursor: NumberCursor = None
    # The time at which to look up the live state of every model.
    timestamp: UtcDateTime | None = None


@router.get("/keys")
def list_keys(page: Annotated[PageContext, require_permission(Permission.LIST_KEYS)]) -> Response:
    return _render_keys(page, "keys.html")


@router.post("/keys")
def create_key(page: _KeysPage) -> Response:
    fields: dict[str, object] = {
        name: page.fields.get(name) for name in ("name", "role", "expires_at", "replaces")
    }
    fields["models"] = page.get_field_values("models") or None
    try:
        request = validate_fields(KeyRequest, fields | page.parse_numbers(["rate_limit"]))
        created_key = page.services.access.create_key(page.caller, request)
    except Problem as problem:
        # The response replaces the list, so it must have the list too.
        details = serialize_problem(problem, page.language, "console")
        return _render_keys(page, "fragments/keys.html", details["status"], problem=details)
    return _render_keys(page, "fragments/keys.html", created_key=created_key)


@router.post("/keys/{id}/revoke")
def revoke_key(page: _KeysPage, id: ResourceId) -> Response:
    page.services.access.revoke_key(page.caller, id)
    return page.redirect_to("/console/keys?flash=revoked")


@router.post("/keys/{id}/end-sessions")
def end_sessions(page: _KeysPage, id: ResourceId) -> Response:
    page.services.sessions.end_sessions(page.caller, id)
    return page.redirect_to("/console/keys?flash=sessions_ended")


@router.get("/events")
def list_events(
    page: Annotated[PageContext, require_permission(Permission.READ_REPORTS)],
) -> Response:
    services, query = page.services, page.parse_fields(_EventQuery)
    model_names = [model["name"] for model in services.models.list_models(page.caller)["items"]]
    events = services.audit.list_events(
        page.caller,
        _EVENT_PAGE_SIZE,
        kind=query.kind,
        model=query.model,
        since=query.since,
        until=query.until,
        cursor=query.cursor,
    )
    live_states = []
    if query.timestamp:
        live_states = [
            services.models.get_live_state(name, query.timestamp) for name in model_names
        ]
    return page.render_template(
        "events.html", events=events, model_names=model_names, live_states=live_states
    )


def _render_keys(
    page: PageContext, template: str, status: int = 200, **variables: object
) -> Response:
    keys = page.services.access.list_keys(page.caller)["items"]
    return page.render_template(
        template,
        status,
        keys=sorted(keys, key=lambda key: bool(key["revoked_at"])),
        models=page.services.models.list_models(page.caller)["items"],
        now=datetime.now(UTC),
        **variables,
    )
