"""Retention: erasure of all decisions and stored books older than a set period."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from loandesk.problems import Conflict, NotFound
from loandesk.services.models.books import BookService
from loandesk.services.privacy.erasure import ERASURE_BATCH_SIZE, erase_rows
from loandesk.services.privacy.holds import index_active_holds
from loandesk.store import books, decisions, events, jobs
from loandesk.store.database import Database, Transaction
from loandesk.store.decision_search import DecisionFilter
from loandesk.store.decisions import DecisionRow
from loandesk.store.ids import get_utc_now

RETENTION_INTERVAL_SECONDS = 3600


@dataclass(frozen=True)
class RetentionTask:
    database: Database
    books: BookService
    secret: bytes
    retention_days: int

    def erase_expired_data(self, stop_event: threading.Event) -> None:
        """Erase the decisions and books older than `retention_days` that no hold covers."""
        cutoff = get_utc_now() - timedelta(days=self.retention_days)
        conditions = DecisionFilter(until=cutoff, erased=False)
        cursor = None
        while not stop_event.is_set():
            with self.database.read() as transaction:
                rows = decisions.list_decisions(transaction, conditions, ERASURE_BATCH_SIZE, cursor)
            if not rows:
                break
            self.database.write(partial(self._erase_unheld_rows, rows))
            cursor = rows[-1].id
        self.database.write(partial(jobs.clear_job_errors, created_before=cutoff))

        with self.database.read() as transaction:
            book_rows = books.list_books(transaction)
        for book in book_rows:
            if book.has_version and book.created_at < cutoff:
                # The book may be on hold, or another replica may have deleted it.
                with suppress(Conflict, NotFound):
                    self.books.delete_book(None, book.id)
        # This fails while a backup is reading, and the next run repeats it.
        with suppress(Conflict):
            self.database.truncate_wal()

    def _erase_unheld_rows(self, rows: list[DecisionRow], transaction: Transaction) -> None:
        held = index_active_holds(transaction)
        if expired := [
            row for row in rows if row.id not in held and row.reference_hash not in held
        ]:
            erase_rows(transaction, expired, self.secret)
            events.append_event(
                transaction,
                "retention",
                None,
                days=self.retention_days,
                decisions=len(expired),
                first=expired[-1].id,
                last=expired[0].id,
            )
