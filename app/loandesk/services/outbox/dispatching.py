"""Sends due deliveries in the background. Processes share them through leases."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

from loandesk.problems import Unavailable
from loandesk.services.outbox.destinations import HostAllowlist, parse_destination
from loandesk.services.outbox.sending import AttemptResult, send_deliveries
from loandesk.services.outbox.signatures import derive_signing_key
from loandesk.services.periodic_tasks import run_periodically
from loandesk.store import outbox, webhook_deliveries
from loandesk.store.database import Database, Transaction
from loandesk.store.ids import get_utc_now
from loandesk.store.webhook_deliveries import DeliveryRow
from loandesk.store.webhooks import WebhookRow

logger = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.25
_MAX_CONCURRENT_REQUESTS = 10
# A lease lasts this many request timeouts.
_LEASE_FACTOR = 2
_MIN_RETRY_DELAY = timedelta(seconds=1)
_MAX_RETRY_DELAY = timedelta(hours=1)
_RETRY_PERIOD = timedelta(days=1)
_PURGE_INTERVAL_SECONDS = 3600
_HISTORY_PERIOD = timedelta(days=30)


def compute_next_attempt(queued_at: datetime, failed_at: datetime) -> datetime | None:
    """Return when to retry, or None after the retry period. Each delay doubles the total so far."""
    age = failed_at - queued_at
    if age >= _RETRY_PERIOD:
        return None
    return failed_at + min(max(age, _MIN_RETRY_DELAY), _MAX_RETRY_DELAY)


class WebhookDispatcher:
    def __init__(
        self, database: Database, allowlist: HostAllowlist, secret: bytes, timeout_seconds: float
    ) -> None:
        self._database = database
        self._allowlist = allowlist
        self._secret = secret
        self._timeout_seconds = timeout_seconds
        # One thread for each webhook with due deliveries, so that no receiver delays another.
        self._threads: dict[str, threading.Thread] = {}

    @contextmanager
    def run_dispatching(self) -> Iterator[None]:
        """Send deliveries until the block exits, and then wait for the requests in progress."""
        try:
            with (
                run_periodically("webhook purge", _PURGE_INTERVAL_SECONDS, self._purge_history),
                run_periodically("webhook dispatch", _POLL_INTERVAL_SECONDS, self._start_threads),
            ):
                yield
        finally:
            for thread in self._threads.values():
                thread.join()

    def _start_threads(self, stop_event: threading.Event) -> None:
        self._threads = {id: thread for id, thread in self._threads.items() if thread.is_alive()}
        with self._database.read() as transaction:
            due_webhooks = webhook_deliveries.list_due_webhooks(transaction, get_utc_now())
        for webhook in due_webhooks:
            if webhook.id not in self._threads:
                target = partial(self._drain_queue, webhook, stop_event)
                self._threads[webhook.id] = threading.Thread(target=target, name="webhook sender")
                self._threads[webhook.id].start()

    def _drain_queue(self, webhook: WebhookRow, stop_event: threading.Event) -> None:
        try:
            while not stop_event.is_set() and (rows := self._lease_deliveries(webhook)):
                results = self._attempt_deliveries(webhook, rows)
                self._database.write(partial(_store_results, rows=rows, results=results))
                if all(result.error for result in results):
                    # A dead receiver's backlog must not keep the database's writer busy.
                    stop_event.wait(_MIN_RETRY_DELAY.total_seconds())
        except Unavailable:
            pass  # `Database` has logged the cause, and the leases will expire.
        except Exception:
            logger.exception("Deliveries to webhook %s failed, and will be retried", webhook.id)

    def _lease_deliveries(self, webhook: WebhookRow) -> list[DeliveryRow]:
        duration = timedelta(seconds=_LEASE_FACTOR * self._timeout_seconds)
        return self._database.write(
            lambda transaction: webhook_deliveries.lease_deliveries(
                transaction, webhook.id, get_utc_now() + duration, _MAX_CONCURRENT_REQUESTS
            )
        )

    def _attempt_deliveries(
        self, webhook: WebhookRow, rows: Sequence[DeliveryRow]
    ) -> list[AttemptResult]:
        if not self._allowlist.is_allowed(parse_destination(webhook.url)):
            return [AttemptResult("host_not_allowed")] * len(rows)
        signing_key = derive_signing_key(self._secret, webhook.id)
        return send_deliveries(webhook.url, signing_key, rows, self._timeout_seconds)

    def _purge_history(self, _stop_event: threading.Event) -> None:
        def delete_old_rows(transaction: Transaction) -> None:
            cutoff = get_utc_now() - _HISTORY_PERIOD
            if webhook_deliveries.delete_finished_deliveries(transaction, cutoff):
                outbox.delete_unreferenced_messages(transaction)

        self._database.write(delete_old_rows)


def _store_results(
    transaction: Transaction, rows: Sequence[DeliveryRow], results: Sequence[AttemptResult]
) -> None:
    now = get_utc_now()
    for row, result in zip(rows, results, strict=True):
        state, next_attempt_at = "delivered", None
        if result.error:
            next_attempt_at = compute_next_attempt(row.queued_at, now)
            state = "pending" if next_attempt_at else "failed"
        if state == "failed":
            # The URL is not logged, because it can hold a token.
            logger.warning(
                "Delivery %s to webhook %s failed: %s", row.id, row.webhook_id, result.error
            )
        webhook_deliveries.update_leased_delivery(
            transaction,
            row,
            state=state,
            next_attempt_at=next_attempt_at,
            last_attempt_at=now,
            **result._asdict(),
        )
