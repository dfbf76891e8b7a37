"""Detection of single requests that repeat their application's latest decision.

The lookup runs once per commit group on the writer's driver connection, and uses the index
`decisions_by_reference`.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import timedelta
from functools import cache
from typing import Any, NamedTuple

import orjson

from loandesk.store.decision_columns import DecisionColumns
from loandesk.store.ids import get_id_prefix, get_utc_now

REPEAT_WINDOW = timedelta(hours=24)

# Maps the id generated for a repeated request to the id of the original decision.
type Repeats = dict[str, str]


class ComparedDecision(NamedTuple):
    id: str
    reference_hash: bytes
    caller_key: str
    model: str
    # A repeat has the same values from here on. `applicant` is JSON text.
    version: int
    policy: int
    threshold: float
    language: str
    applicant: str

    def has_same_request(self, other: ComparedDecision) -> bool:
        return all(
            getattr(self, name) == getattr(other, name)
            for name in ("version", "policy", "threshold", "language")
        ) and orjson.loads(self.applicant) == orjson.loads(other.applicant)


_SELECT_COMPARED = (
    f"SELECT {', '.join(ComparedDecision._fields[:-1])}, CAST(applicant AS TEXT) FROM decisions"
)


def find_repeats_in_sqlite(
    driver: sqlite3.Connection, groups: Sequence[DecisionColumns]
) -> Repeats:
    """Return the repeats in `groups`. No lock is needed, because only `driver` writes."""
    if not (hashes := _collect_lookup_hashes(groups)):
        return {}
    # Padded with nulls to a power of two, so that few prepared statements are cached.
    parameter_count = 1 << (len(hashes) - 1).bit_length()
    padding = [None] * (parameter_count - len(hashes))
    parameters = [*map(bytearray, hashes), *padding, _get_min_id()]
    stored_rows = driver.execute(_build_sqlite_query(parameter_count), parameters).fetchall()
    return _match_repeats(groups, stored_rows)


def find_repeats_in_postgresql(driver: Any, groups: Sequence[DecisionColumns]) -> Repeats:
    """Return the repeats in `groups`, and lock their references until the transaction ends."""
    if not (hashes := _collect_lookup_hashes(groups)):
        return {}
    # Sorted, so that two replicas cannot deadlock.
    lock_ids = sorted(int.from_bytes(digest[-8:], signed=True) for digest in hashes)
    driver.execute("SELECT count(pg_advisory_xact_lock(id)) FROM unnest(%b::int8[]) id", [lock_ids])
    # A separate statement, whose snapshot includes the rows of the locks' previous holder. The
    # concatenation keeps the planner from scanning the primary key over the whole window.
    query = f"{_SELECT_COMPARED} WHERE reference_hash = ANY(%b) AND id || '' >= %s"
    # A plan cached while the table was small would remain a sequential scan.
    cursor = driver.execute(query, [list(hashes), _get_min_id()], prepare=False)
    return _match_repeats(groups, cursor.fetchall())


@cache
def _build_sqlite_query(hash_count: int) -> str:
    # The unary plus keeps the planner from scanning the primary key over the whole window.
    return f"{_SELECT_COMPARED} WHERE reference_hash IN ({','.join('?' * hash_count)}) AND +id >= ?"


def _get_min_id() -> str:
    return get_id_prefix(get_utc_now() - REPEAT_WINDOW)


def _collect_lookup_hashes(groups: Sequence[DecisionColumns]) -> set[bytes]:
    return {
        reference_hash
        for group in groups
        for reference_hash, family in zip(
            group.per_row.get("reference_hash", ()), group.repeat_families, strict=False
        )
        if reference_hash and family
    }


def _match_repeats(groups: Sequence[DecisionColumns], stored_rows: Sequence[Any]) -> Repeats:
    """Compare each row of `groups` with `stored_rows` and with the earlier rows of `groups`."""
    hashes = [
        digest for group in groups for digest in group.per_row.get("reference_hash", ()) if digest
    ]
    if not stored_rows and len(set(hashes)) == len(hashes):
        return {}
    histories: dict[tuple[bytes, str], list[ComparedDecision]] = defaultdict(list)
    for stored in map(ComparedDecision._make, sorted(stored_rows)):
        histories[stored.reference_hash, stored.model].append(stored)
    repeats = {}
    for new, family in _iterate_referenced_rows(groups):
        history = histories[new.reference_hash, new.model]
        latest = next((row for row in reversed(history) if row.caller_key in family), None)
        if latest and latest.has_same_request(new):
            repeats[new.id] = latest.id
        else:
            history.append(new)
    return repeats


def _iterate_referenced_rows(
    groups: Iterable[DecisionColumns],
) -> Iterator[tuple[ComparedDecision, Collection[str]]]:
    for group in groups:
        rows = map(ComparedDecision._make, group.to_rows(ComparedDecision._fields))
        for row, family in zip(rows, group.repeat_families, strict=True):
            if row.reference_hash:
                yield row, family
