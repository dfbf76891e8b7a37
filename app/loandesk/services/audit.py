"""Reading the audit log."""

from datetime import datetime

from loandesk.schemas.admin import Event, EventKind
from loandesk.schemas.common import Page, build_page
from loandesk.services.access import AccessService
from loandesk.services.permissions import Principal
from loandesk.store import events
from loandesk.store.database import Database
from loandesk.store.events import EventRow


class AuditService:
    def __init__(self, database: Database, access: AccessService) -> None:
        self._database = database
        self._access = access

    def list_events(
        self,
        caller: Principal,
        limit: int,
        *,
        kind: EventKind | None = None,
        model: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        cursor: int | None = None,
    ) -> Page[Event]:
        """Return a page of the events that match every given filter, newest first.

        If `caller` is limited to named models, events without one of them are omitted.
        """
        with self._database.read() as transaction:
            rows = events.list_events(
                transaction,
                limit + 1,
                kinds=[kind] if kind else [],
                model=model,
                models=caller.models,
                since=since,
                until=until,
                before_id=cursor,
            )
        return build_page(list(map(self._serialize_event, rows)), limit, lambda event: event["id"])

    def _serialize_event(self, row: EventRow) -> Event:
        return {
            "id": row.id,
            "created_at": row.created_at,
            "kind": row.kind,
            "actor": self._access.get_name(row.actor_key),
            "actor_key": row.actor_key,
            "model": row.model,
            "details": row.details,
        }
