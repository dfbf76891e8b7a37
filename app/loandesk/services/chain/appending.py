"""Appending to the hash chain: queued rows in the background, and erasures as they happen."""

import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched

from loandesk.problems import Unavailable
from loandesk.services.chain.digests import (
    DELETED_SALT,
    SALT_BYTES,
    compute_digests,
    compute_segment_hash,
    split_bytes,
)
from loandesk.services.periodic_tasks import run_periodically
from loandesk.store import chain_queue, chain_segments, chained_tables
from loandesk.store.chain_queue import KEY_LIST_SEPARATOR, QueuePage
from loandesk.store.chain_segments import ChainSegment
from loandesk.store.chained_tables import CHAINED_TABLES, ChainedTable
from loandesk.store.database import Database, Transaction

_CHAIN_INTERVAL_SECONDS = 1
_MAX_DEFERRALS = 9
_MAX_INTERVENING_SEGMENTS = 500


@dataclass
class ChainService:
    database: Database
    is_upload_active: Callable[[], bool]
    _deferral_count: int = 0

    @contextmanager
    def run_chaining(self) -> Iterator[None]:
        """Chain the queued rows on entry, periodically during the block, and on exit."""
        task = partial(chain_queued_rows, self.database)
        # The queue is durable, so an outage only postpones the work.
        with suppress(Unavailable):
            task()
        try:
            with run_periodically("chain", _CHAIN_INTERVAL_SECONDS, self.chain_unless_deferred):
                yield
        finally:
            with suppress(Unavailable):
                task()

    def chain_unless_deferred(self, stop_event: threading.Event) -> None:
        """Chain the queued rows, unless an upload is active and may still defer that.

        A caller waits for a batch, which takes half as long again if it is chained meanwhile.
        """
        if self.is_upload_active() and self._deferral_count < _MAX_DEFERRALS:
            self._deferral_count += 1
            return
        self._deferral_count = 0
        chain_queued_rows(self.database, stop_event)


def chain_queued_rows(database: Database, stop_event: threading.Event | None = None) -> None:
    """Chain every row that was committed before this call, unless `stop_event` is set first."""
    while not (stop_event and stop_event.is_set()):
        # Hashing is outside the write transaction, which blocks decisions on SQLite.
        with database.read() as transaction:
            page = chain_queue.get_page(transaction)
            if not page.item_ids:
                return
            head_number, _ = chain_segments.get_head(transaction)
            segments = [
                segment
                for name, chained in CHAINED_TABLES.items()
                for segment in _build_segments(
                    transaction, chained, page.keys_by_table.get(name, [])
                )
            ]
        is_stored = database.write(partial(_store_page, page, head_number, segments))
        if is_stored and not page.is_full:
            return


def chain_erasure(transaction: Transaction, decision_ids: Collection[str]) -> None:
    """Delete the salts of the just erased `decision_ids` and their reviews, and chain that."""
    for name, chained in CHAINED_TABLES.items():
        if not chained.erasable:
            continue
        row_keys = set(chained_tables.list_keys_of_decisions(transaction, chained, decision_ids))
        for segment in chain_segments.find_salted_segments(transaction, name, row_keys):
            old_salts = split_bytes(segment.salts, SALT_BYTES)
            salts = b"".join(
                DELETED_SALT if key in row_keys else salt
                for key, salt in zip(segment.list_row_keys(), old_salts, strict=False)
            )
            if salts != segment.salts:
                chain_segments.update_salts(transaction, segment.number, salts)
        segments = _build_segments(transaction, chained, row_keys)
        _append_segments(transaction, [replace(segment, is_erasure=True) for segment in segments])


def _build_segments(
    transaction: Transaction, chained: ChainedTable, row_keys: Collection[str]
) -> Iterator[ChainSegment]:
    """Yield the segments of `row_keys`, which have no `number` or `hash` yet."""
    groups = chain_segments.group_by_prefix(row_keys) if chained.erasable else [sorted(row_keys)]
    for group in groups:
        for keys in batched(group, chained.max_segment_rows, strict=False):
            contents = chained_tables.get_row_contents(transaction, chained, keys)
            salts = os.urandom(SALT_BYTES * len(keys)) if chained.erasable else b""
            yield ChainSegment(
                number=0,
                table_name=chained.table.name,
                is_erasure=False,
                hash=b"",
                row_keys=KEY_LIST_SEPARATOR.join(keys),
                digests=b"".join(compute_digests(keys, contents, salts)),
                salts=salts,
            )


def _store_page(
    page: QueuePage, head_number: int, segments: Sequence[ChainSegment], transaction: Transaction
) -> bool:
    """Append `segments` and dequeue `page`, unless they are stale. Return whether it was done."""
    intervening = chain_segments.list_segments(transaction, head_number, _MAX_INTERVENING_SEGMENTS)
    if len(intervening) == _MAX_INTERVENING_SEGMENTS:
        return False
    for segment in intervening:
        # Another process has chained the page, or one of its rows has been erased.
        queued_keys = page.keys_by_table.get(segment.table_name, [])
        if not segment.is_erasure or not set(segment.list_row_keys()).isdisjoint(queued_keys):
            return False
    _append_segments(transaction, segments)
    chain_queue.delete_items(transaction, page.item_ids)
    return True


def _append_segments(transaction: Transaction, segments: Sequence[ChainSegment]) -> None:
    head_number, previous_hash = chain_segments.get_head(transaction)
    linked = []
    for number, segment in enumerate(segments, head_number + 1):
        numbered = replace(segment, number=number)
        previous_hash = compute_segment_hash(previous_hash, numbered)
        linked.append(replace(numbered, hash=previous_hash))
    chain_segments.insert_segments(transaction, linked)
