"""When each key was last used. Requests update memory, and a background task stores it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from loandesk.problems import Unavailable
from loandesk.services.periodic_tasks import run_periodically
from loandesk.store import keys
from loandesk.store.database import Database, Transaction
from loandesk.store.keys import KeyRow

_FLUSH_INTERVAL_SECONDS = 60


class KeyUsageTracker:
    def __init__(self, database: Database) -> None:
        self._database = database
        # Unix timestamps by key id.
        self._timestamps: dict[str, float] = {}
        self._flushed_timestamps: dict[str, float] = {}

    def record_use(self, key_id: str) -> None:
        self._timestamps[key_id] = time.time()

    def get_last_use(self, row: KeyRow) -> datetime | None:
        """Return the later of the last use stored in `row` and the last use in this process."""
        timestamp = self._timestamps.get(row.id)
        local_use = datetime.fromtimestamp(timestamp, UTC) if timestamp else None
        return max(filter(None, (row.last_used_at, local_use)), default=None)

    @contextmanager
    def run_flushing(self) -> Iterator[None]:
        """Store the timestamps periodically, and once more when the block exits."""
        try:
            with run_periodically("key-usage", _FLUSH_INTERVAL_SECONDS, lambda _: self._flush()):
                yield
        finally:
            with suppress(Unavailable):
                self._flush()

    def _flush(self) -> None:
        snapshot = self._timestamps.copy()
        changes = snapshot.items() - self._flushed_timestamps.items()

        def store_changes(transaction: Transaction) -> None:
            for key_id, timestamp in changes:
                keys.update_last_use(transaction, key_id, datetime.fromtimestamp(timestamp, UTC))

        if changes:
            self._database.write(store_changes)
            self._flushed_timestamps = snapshot
