"""Routes for API keys and the audit log."""

from typing import Annotated

from fastapi import Body

from loandesk.api.authorization import create_router, require_permission
from loandesk.api.dependencies import AuthorizedRequestDep, CallerDep, ServicesDep
from loandesk.api.openapi_fragments import IDEMPOTENCY_PARAMETER
from loandesk.schemas.admin import ApiKey, CreatedApiKey, EndedSessions, Event, EventKind
from loandesk.schemas.common import Page
from loandesk.schemas.models import LiveState
from loandesk.services.key_requests import KeyRequest
from loandesk.services.permissions import Permission
from loandesk.web.parameters import (
    ModelName,
    NumberCursor,
    PageLimit,
    PeriodEnd,
    PeriodStart,
    UtcDateTime,
)

router = create_router("Administration")


@router.get("/admin/keys", openapi_extra=require_permission(Permission.LIST_KEYS))
def list_keys(services: ServicesDep, caller: CallerDep) -> Page[ApiKey]:
    """Return the keys and the single sign-on users, without secrets."""
    return services.access.list_keys(caller)


@router.post(
    "/admin/keys",
    status_code=201,
    openapi_extra=require_permission(Permission.MANAGE_KEYS, parameters=[IDEMPOTENCY_PARAMETER]),
)
def create_key(
    services: ServicesDep,
    request: AuthorizedRequestDep,
    body: Annotated[KeyRequest, Body(examples=[{"name": "back-office", "role": "client"}])],
) -> CreatedApiKey:
    """Create a key and return it once. Only its hash is stored, so an idempotent retry is 409."""
    return services.access.create_key(request.caller, body, request.idempotency_key)


@router.delete("/admin/keys/{id}", openapi_extra=require_permission(Permission.MANAGE_KEYS))
def revoke_key(services: ServicesDep, caller: CallerDep, id: str) -> ApiKey:
    return services.access.revoke_key(caller, id)


@router.delete(
    "/admin/keys/{id}/sessions", openapi_extra=require_permission(Permission.MANAGE_KEYS)
)
def end_sessions(services: ServicesDep, caller: CallerDep, id: str) -> EndedSessions:
    """End every console session of a key or a single sign-on user, who can sign in again."""
    return services.sessions.end_sessions(caller, id)


@router.get("/admin/events", openapi_extra=require_permission(Permission.READ_REPORTS))
def list_events(
    services: ServicesDep,
    caller: CallerDep,
    kind: EventKind | None = None,
    model: str | None = None,
    since: PeriodStart = None,
    until: PeriodEnd = None,
    cursor: NumberCursor = None,
    limit: PageLimit = 100,
) -> Page[Event]:
    """Return the audit events that match every filter, newest first."""
    return services.audit.list_events(
        caller, limit, kind=kind, model=model, since=since, until=until, cursor=cursor
    )


@router.get("/admin/models/{name}/live", openapi_extra=require_permission(Permission.READ_REPORTS))
def get_live_state(
    services: ServicesDep, name: ModelName, at: UtcDateTime | None = None
) -> LiveState:
    """Return the version and policy in force at `at` (by default, now), and who activated them."""
    return services.models.get_live_state(name, at)
