"""Creating and deleting webhooks, and listing and resending their deliveries."""

from pydantic import Field

from loandesk.base_models import StrictModel
from loandesk.messages import Message
from loandesk.problems import InvalidInput, NotFound
from loandesk.schemas.admin import EventKind
from loandesk.schemas.common import Page, build_single_page
from loandesk.schemas.webhooks import CreatedWebhook, Delivery, DeliveryState, Webhook, WebhookEvent
from loandesk.services.access import AccessService
from loandesk.services.outbox.destinations import HostAllowlist, parse_destination
from loandesk.services.outbox.signatures import derive_signing_key, format_secret
from loandesk.services.permissions import Principal
from loandesk.store import events, models, outbox, webhook_deliveries, webhooks
from loandesk.store.database import Database, Transaction
from loandesk.store.ids import generate_id, get_utc_now
from loandesk.store.webhook_deliveries import DeliveryRow
from loandesk.store.webhooks import WebhookRow


class WebhookRequest(StrictModel):
    url: str = Field(max_length=2000, description="Its host must be in LOANDESK_WEBHOOK_HOSTS.")
    events: list[WebhookEvent] = Field(min_length=1)
    models: list[str] | None = Field(
        None, min_length=1, max_length=100, description="By default, all that the key can access."
    )


class WebhookService:
    def __init__(
        self, database: Database, access: AccessService, allowlist: HostAllowlist, secret: bytes
    ) -> None:
        self._database = database
        self._access = access
        self._allowlist = allowlist
        self._secret = secret

    def create_webhook(self, actor: Principal, request: WebhookRequest) -> CreatedWebhook:
        """Create the webhook of `request`, and return it with its secret."""
        destination = parse_destination(request.url)
        if not self._allowlist.is_allowed(destination):
            message = Message("webhook_host_not_allowed", host=str(destination))
            raise InvalidInput.for_field("url", message)
        actor.check_model_access(*request.models or ())
        model_names = request.models or actor.models
        row = WebhookRow(
            id=generate_id(),
            created_at=get_utc_now(),
            author_key=actor.id,
            url=request.url,
            events=sorted(set(request.events)),
            models=sorted(set(model_names)) if model_names else None,
        )

        def insert_webhook(transaction: Transaction) -> None:
            # A misspelled name would silently receive nothing.
            for name in request.models or ():
                if models.find_model(transaction, name) is None:
                    message = Message("webhook_model_unknown", model=name)
                    raise InvalidInput.for_field("models", message)
            webhooks.insert_webhook(transaction, row)
            _append_event(transaction, "webhook_created", actor, row)

        self._database.write(insert_webhook)
        secret = format_secret(derive_signing_key(self._secret, row.id))
        return {**self._serialize_webhook(row), "secret": secret}

    def list_webhooks(self, actor: Principal) -> Page[Webhook]:
        """Return the webhooks within the scope of `actor`, oldest first."""
        with self._database.read() as transaction:
            rows = webhooks.list_webhooks(transaction)
        return build_single_page(
            [self._serialize_webhook(row) for row in rows if actor.covers_models(row.models)]
        )

    def get_webhook(self, actor: Principal, webhook_id: str) -> Webhook:
        with self._database.read() as transaction:
            return self._serialize_webhook(_get_visible_webhook(transaction, actor, webhook_id))

    def delete_webhook(self, actor: Principal, webhook_id: str) -> None:
        """Delete `webhook_id` and its deliveries, including the pending ones."""

        def delete_row(transaction: Transaction) -> None:
            row = _get_visible_webhook(transaction, actor, webhook_id)
            webhooks.delete_webhook(transaction, webhook_id)
            outbox.delete_unreferenced_messages(transaction)
            _append_event(transaction, "webhook_deleted", actor, row)

        self._database.write(delete_row)

    def list_deliveries(
        self,
        actor: Principal,
        webhook_id: str,
        state: DeliveryState | None,
        cursor: int | None,
        limit: int,
    ) -> Page[Delivery]:
        """Return a page of the deliveries to `webhook_id`, newest first."""
        with self._database.read() as transaction:
            _get_visible_webhook(transaction, actor, webhook_id)
            rows = webhook_deliveries.list_deliveries(
                transaction, webhook_id, state, cursor, limit + 1
            )
        return {
            "items": list(map(_serialize_delivery, rows[:limit])),
            "next": str(rows[limit - 1].position) if len(rows) > limit else None,
        }

    def resend_delivery(self, actor: Principal, webhook_id: str, delivery_id: str) -> Delivery:
        """Queue `delivery_id` again, whatever its state, and return it."""

        def requeue_delivery(transaction: Transaction) -> DeliveryRow:
            _get_visible_webhook(transaction, actor, webhook_id)
            row = webhook_deliveries.find_delivery(transaction, webhook_id, delivery_id)
            if row is None:
                raise NotFound(Message("webhook_delivery_not_found"))
            return webhook_deliveries.requeue_delivery(transaction, row)

        return _serialize_delivery(self._database.write(requeue_delivery))

    def _serialize_webhook(self, row: WebhookRow) -> Webhook:
        return {
            "id": row.id,
            "created_at": row.created_at,
            "author": self._access.get_name(row.author_key),
            "url": row.url,
            "events": row.events,
            "models": row.models,
        }


def _get_visible_webhook(transaction: Transaction, actor: Principal, webhook_id: str) -> WebhookRow:
    row = webhooks.find_webhook(transaction, webhook_id)
    if row is None or not actor.covers_models(row.models):
        raise NotFound(Message("webhook_not_found"))
    return row


def _append_event(
    transaction: Transaction, kind: EventKind, actor: Principal, row: WebhookRow
) -> None:
    # Only the host, because the rest of a URL can hold a token and events are never erased.
    host = str(parse_destination(row.url))
    events.append_event(
        transaction, kind, actor.id, id=row.id, host=host, events=row.events, models=row.models
    )


def _serialize_delivery(row: DeliveryRow) -> Delivery:
    return {
        "id": row.id,
        "type": row.event,
        "timestamp": row.created_at,
        "data": row.data,
        "state": row.state,
        "attempts": row.attempts,
        "next_attempt_at": row.next_attempt_at,
        "last_attempt_at": row.last_attempt_at,
        "http_status": row.http_status,
        "error": row.error,
    }
