"""Publishes each monitoring finding to webhooks when it first appears."""

import threading
from datetime import timedelta
from functools import partial

from loandesk.services.models.registry import ModelRegistry
from loandesk.services.monitoring.gauges import GaugeService
from loandesk.store import outbox, published_findings, webhooks
from loandesk.store.database import Database, Transaction
from loandesk.store.ids import get_utc_now
from loandesk.store.published_findings import FindingKey

FINDING_INTERVAL_SECONDS = 15
# A statistic can oscillate around its threshold, so a finding is new only after this absence.
_MIN_ABSENCE = timedelta(days=7)
_LAST_SEEN_RESOLUTION = timedelta(hours=1)


class FindingPublisher:
    def __init__(self, database: Database, registry: ModelRegistry, gauges: GaugeService) -> None:
        self._database = database
        self._registry = registry
        self._gauges = gauges

    def publish_new_findings(self, stop_event: threading.Event) -> None:
        """Publish the new findings of each live version that a webhook subscribes to."""
        with self._database.read() as transaction:
            rows = webhooks.list_webhooks(transaction)
        if not any("monitoring.finding" in row.events for row in rows):
            return
        # Only requests refresh the cache, and this replica may have had none since a release.
        self._registry.refresh_cache()
        for name, deployment in self._registry.live_deployments.items():
            if stop_event.is_set():
                return
            if any(row.is_subscribed("monitoring.finding", name) for row in rows):
                for finding in self._gauges.get_findings(name, deployment.version):
                    feature = finding.get("feature", "")
                    self._record_finding(
                        FindingKey(name, deployment.version, finding["code"], feature)
                    )

    def _record_finding(self, key: FindingKey) -> None:
        with self._database.read() as transaction:
            is_recorded = _was_seen_within(transaction, key, _LAST_SEEN_RESOLUTION)
        if not is_recorded:
            self._database.write(partial(_publish_if_new, key=key))


def _publish_if_new(transaction: Transaction, key: FindingKey) -> None:
    if not _was_seen_within(transaction, key, _MIN_ABSENCE):
        # A finding's parameters and text are omitted, because they can quote an input's values.
        data = {"version": key.version, "code": key.code, "feature": key.feature or None}
        outbox.publish_message(transaction, "monitoring.finding", key.model, data)
    published_findings.set_last_seen_time(transaction, key, get_utc_now())


def _was_seen_within(transaction: Transaction, key: FindingKey, period: timedelta) -> bool:
    last_seen_at = published_findings.find_last_seen_time(transaction, key)
    return last_seen_at is not None and get_utc_now() - last_seen_at < period
