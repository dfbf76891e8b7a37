"""Verification of the hash chain, and of every chained table against it.

It uses many short transactions, since a long one would block erasures on SQLite. The server may
therefore append, chain and erase rows while it runs.
"""

from array import array
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from loandesk.messages import Message
from loandesk.services.chain.differences import Difference
from loandesk.services.chain.digests import (
    DELETED_SALT,
    DIGEST_BYTES,
    SALT_BYTES,
    compute_digests,
    compute_segment_hash,
    split_bytes,
)
from loandesk.store import chain_queue, chain_segments, chained_tables
from loandesk.store.backends import SqliteBackend, create_backend
from loandesk.store.chain_segments import ChainSegment
from loandesk.store.chained_tables import CHAINED_TABLES, ChainedTable
from loandesk.store.database import Database, Transaction
from loandesk.workers.process import Channel

_MAX_SEGMENTS_PER_READ = 500
_ROWS_PER_TRANSACTION = 20_000
_ROWS_PER_QUERY = 5000
_KEYS_PER_READ = 20_000


def verify_chain(database: Database, checkpoint: bytes | None) -> list[Difference]:
    """Return each edited, deleted or inserted row, and `checkpoint` if the chain lacks it."""
    return _ChainVerifier(database, checkpoint).find_differences()


def send_chain_differences(
    file_or_url: Path | str, checkpoint: bytes | None, channel: Channel
) -> None:
    """Run `verify_chain` as a worker's task."""
    is_file = isinstance(file_or_url, Path)
    backend = SqliteBackend(Path(file_or_url)) if is_file else create_backend(str(file_or_url))
    with closing(Database(backend)) as database:
        for difference in verify_chain(database, checkpoint):
            channel.send(difference)


@dataclass
class _RowGroup:
    """Segments whose rows are read in one query. Light traffic gives each row its own segment."""

    table_name: str
    is_erasure: bool
    segments: list[ChainSegment] = field(default_factory=list)
    row_keys: list[str] = field(default_factory=list)
    # By row key.
    segment_numbers: dict[str, int] = field(default_factory=dict)

    def can_add(self, row_keys: list[str]) -> bool:
        # A table is limited to one row per segment if its rows are large.
        has_large_rows = CHAINED_TABLES[self.table_name].max_segment_rows == 1
        has_room = len(self.row_keys) + len(row_keys) <= _ROWS_PER_QUERY
        return has_room and not has_large_rows and self.segment_numbers.keys().isdisjoint(row_keys)

    def add_segment(self, segment: ChainSegment, row_keys: list[str]) -> None:
        self.segments.append(segment)
        self.row_keys += row_keys
        self.segment_numbers |= dict.fromkeys(row_keys, segment.number)


class _ChainVerifier:
    def __init__(self, database: Database, checkpoint: bytes | None) -> None:
        self._database = database
        self._unmatched_checkpoint = checkpoint
        self._last_number, self._last_hash = 0, b""
        # It adapts to the segments, which have from one row to thousands.
        self._page_size = 8
        # By id, so that a row in several segments is reported once.
        self._differences: dict[str, Difference] = {}
        # The 64-bit hashes of the chained keys, which need far less memory than the keys.
        self._key_hashes = {name: array("q") for name in CHAINED_TABLES}

    def find_differences(self) -> list[Difference]:
        has_more = True
        while has_more:
            with self._database.read() as transaction:
                has_more = self._verify_next_segments(transaction)
        for chained in CHAINED_TABLES.values():
            self._find_inserted_rows(chained)
        differences = list(self._differences.values())
        if self._unmatched_checkpoint:
            message = Message("checkpoint_not_in_chain")
            differences.append(Difference(self._unmatched_checkpoint.hex(), message))
        return differences

    def _verify_next_segments(self, transaction: Transaction) -> bool:
        """Verify one page of segments, and return whether another may follow."""
        segments = chain_segments.list_segments(transaction, self._last_number, self._page_size)
        has_more, row_count = len(segments) == self._page_size, 0
        groups: dict[tuple[str, bool], _RowGroup] = {}
        for segment_count, segment in enumerate(segments):
            if row_count >= _ROWS_PER_TRANSACTION:
                has_more, self._page_size = True, segment_count
                break
            if row_keys := self._verify_link(segment):
                row_count += len(row_keys)
                kind = segment.table_name, segment.is_erasure
                if kind in groups and not groups[kind].can_add(row_keys):
                    self._verify_rows(transaction, groups.pop(kind))
                groups.setdefault(kind, _RowGroup(*kind)).add_segment(segment, row_keys)
        for group in groups.values():
            self._verify_rows(transaction, group)
        self._page_size = min(2 * self._page_size, _MAX_SEGMENTS_PER_READ)
        return has_more

    def _verify_link(self, segment: ChainSegment) -> list[str]:
        """Verify `segment` against the previous one. Return its keys, unless it is malformed."""
        is_consecutive, previous_hash = segment.number == self._last_number + 1, self._last_hash
        if not is_consecutive:
            self._report("chain_segments", [self._last_number + 1], Message("row_deleted"))
        self._last_number, self._last_hash = segment.number, segment.hash
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            actual_hash = compute_segment_hash(previous_hash, segment)
            if actual_hash != segment.hash and is_consecutive:
                self._report("chain_segments", [segment.number], Message("row_edited"))
            if actual_hash == self._unmatched_checkpoint:
                self._unmatched_checkpoint = None
            row_keys = segment.list_row_keys()
            if not segment.is_erasure:
                self._key_hashes[segment.table_name].extend(map(hash, row_keys))
            if _is_well_formed(segment, row_keys):
                return row_keys
        self._report("chain_segments", [segment.number], Message("row_unreadable"))
        return []

    def _verify_rows(self, transaction: Transaction, group: _RowGroup) -> None:
        try:
            self._compare_digests(transaction, group)
        except AttributeError, KeyError, TypeError, ValueError:
            if len(group.segments) == 1:
                number = group.segments[0].number
                self._report("chain_segments", [number], Message("row_unreadable"))
                return
            for segment in group.segments:
                single = _RowGroup(group.table_name, group.is_erasure)
                single.add_segment(segment, segment.list_row_keys())
                self._verify_rows(transaction, single)

    def _compare_digests(self, transaction: Transaction, group: _RowGroup) -> None:
        name, row_keys = group.table_name, group.row_keys
        chained = CHAINED_TABLES[name]
        if group.is_erasure:
            # Otherwise a forged erasure could replace personal data from before a checkpoint.
            unerased_keys = chained_tables.list_unerased_keys(transaction, chained, row_keys)
            self._report(name, unerased_keys, Message("row_edited"))
        contents = chained_tables.get_row_contents(transaction, chained, row_keys)
        self._report(name, sorted({*row_keys} - {*contents.row_keys}), Message("row_deleted"))

        salts = b"".join(segment.salts for segment in group.segments)
        digests = b"".join(segment.digests for segment in group.segments)
        actual_digests = compute_digests(row_keys, contents, salts)
        if b"".join(actual_digests) == digests:
            return
        expected_digests = split_bytes(digests, len(actual_digests[0]))
        mismatches = {
            key: actual[:DIGEST_BYTES] == expected[:DIGEST_BYTES]
            for key, actual, expected in zip(
                row_keys, actual_digests, expected_digests, strict=True
            )
            if actual != expected
        }
        # Only the personal digest of an erased row may differ, and its erasure has a newer one.
        unsalted_keys = set(compress(mismatches, mismatches.values())).difference(
            *map(_get_salted_keys, group.segments)
        )
        erased_keys = {
            key
            for other in chain_segments.find_salted_segments(transaction, name, unsalted_keys)
            if other.is_erasure
            for key in _get_salted_keys(other) & unsalted_keys
            if other.number > group.segment_numbers[key]
        }
        self._report(name, sorted(mismatches.keys() - erased_keys), Message("row_edited"))

    def _find_inserted_rows(self, chained: ChainedTable) -> None:
        name = chained.table.name
        sorted_count = len(self._key_hashes[name])
        with self._database.read() as transaction:
            queued_hashes = self._hash_queued_keys(transaction, name)
        known_hashes = np.sort(np.concatenate([self._key_hashes[name], queued_hashes]))
        cursor: Sequence[Any] = ()
        while True:
            with self._database.read() as transaction:
                row_keys, cursor = chained_tables.list_row_keys(
                    transaction, chained, cursor, _KEYS_PER_READ
                )
                if unknown_keys := _exclude_keys(row_keys, known_hashes):
                    # They may have been committed since `known_hashes` was read.
                    while self._verify_next_segments(transaction):
                        pass
                    recent_hashes = self._key_hashes[name][sorted_count:]
                    recent_hashes += self._hash_queued_keys(transaction, name)
                    inserted_keys = _exclude_keys(unknown_keys, np.sort(np.array(recent_hashes)))
                    self._report(name, inserted_keys, Message("row_inserted"))
            if len(row_keys) < _KEYS_PER_READ:
                return

    def _hash_queued_keys(self, transaction: Transaction, table_name: str) -> array[int]:
        hashes, after_id = array("q"), 0
        while (page := chain_queue.get_page(transaction, after_id)).item_ids:
            hashes.extend(map(hash, page.keys_by_table.get(table_name, [])))
            after_id = max(page.item_ids)
        return hashes

    def _report(self, table_name: str, row_keys: Iterable[object], message: Message) -> None:
        for row_key in row_keys:
            difference = Difference.for_row(table_name, row_key, message)
            self._differences.setdefault(difference.id, difference)


def _is_well_formed(segment: ChainSegment, row_keys: list[str]) -> bool:
    """Return whether `segment` has the digests and the salt that each of its keys requires."""
    salt_count = len(row_keys) if CHAINED_TABLES[segment.table_name].erasable else 0
    return (
        len(segment.salts) == salt_count * SALT_BYTES
        and len(segment.digests) == (len(row_keys) + salt_count) * DIGEST_BYTES
    )


def _get_salted_keys(segment: ChainSegment) -> set[str]:
    """Return the keys of `segment` whose salts have not been deleted."""
    pairs = zip(segment.list_row_keys(), split_bytes(segment.salts, SALT_BYTES), strict=False)
    return {key for key, salt in pairs if salt != DELETED_SALT}


def _exclude_keys(row_keys: list[str], sorted_hashes: np.typing.NDArray[np.int64]) -> list[str]:
    """Return those of `row_keys` whose hashes are not in `sorted_hashes`."""
    hashes = np.fromiter(map(hash, row_keys), np.int64)
    starts, ends = sorted_hashes.searchsorted(hashes), sorted_hashes.searchsorted(hashes, "right")
    return list(compress(row_keys, starts == ends))
