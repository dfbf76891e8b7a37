"""Finding the ids of the decisions that match a filter, without scanning those that do not.

Each condition has an index whose entries for one value are in id order. A search walks the
sparsest of them, and tests the other conditions on its rows. The choice is not left to the query
planners: SQLite has no statistics, and those of PostgreSQL do not know the period.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Select,
    and_,
    case,
    exists,
    func,
    literal_column,
    select,
    union,
)

from loandesk.schemas.common import Decision
from loandesk.store.ids import get_id_prefix
from loandesk.store.metadata_index import hash_item
from loandesk.store.schema import decisions, keys, metadata_index, reviews
from loandesk.store.stored_values import fetch_columns

# The sparsest index is the one in which this many entries reach furthest.
_PROBE_ENTRIES = 500
_ONE: ColumnElement[int] = literal_column("1")


@dataclass(frozen=True, slots=True)
class DecisionFilter:
    """A conjunction of the conditions that are not None."""

    id: str | None = None
    model: str | None = None
    caller_keys: tuple[str, ...] | None = None
    decision: Decision | None = None
    since: datetime | None = None
    until: datetime | None = None
    awaiting_review: bool | None = None
    erased: bool | None = None
    # (key, value) pairs, all of which must match.
    metadata: Sequence[tuple[str, str]] = ()
    models: tuple[str, ...] | None = None
    # Any of these must match.
    reference_hashes: Sequence[bytes] = ()
    # The latest review's decision, or else the recorded one.
    final_decision: Decision | None = None


class _IndexRange(NamedTuple):
    """The entries of the index on (`key_column`, `id_column`) whose key is `key`."""

    id_column: Column[str]
    key_column: Column[Any] | None = None
    key: object = None


@dataclass(frozen=True)
class _Search:
    conditions: DecisionFilter
    # The last id of the previous page.
    cursor: str | None = None
    is_ascending: bool = False

    def build_queries(self, connection: Connection) -> list[Select[str]]:
        """Return ordered queries whose union is the matching ids."""
        if self.conditions.id is not None or self.conditions.reference_hashes:
            query = select(decisions.c.id).where(*_build_lookups(self.conditions))
            # The concatenation keeps the planner off the primary key.
            id_text = decisions.c.id + ""
            query = query.where(*self._build_bounds(id_text), *self._build_tests(decisions.c.id))
            return [query.order_by(id_text if self.is_ascending else id_text.desc())]
        return [
            self._select_entries(index_range).where(*self._build_tests(index_range.id_column))
            for index_range in self._choose_ranges(connection)
        ]

    def _choose_ranges(self, connection: Connection) -> list[_IndexRange]:
        candidates = list(_list_covering_ranges(self.conditions)) or [[_IndexRange(decisions.c.id)]]
        if len(candidates) == 1:
            return candidates[0]
        nearest, furthest = (min, max) if self.is_ascending else (max, min)
        candidates_by_reach = {}
        for ranges in candidates:
            probes = (self._select_entries(item).offset(_PROBE_ENTRIES).limit(1) for item in ranges)
            if not (reached_ids := list(filter(None, map(connection.scalar, probes)))):
                return ranges
            candidates_by_reach[nearest(reached_ids)] = ranges
        return candidates_by_reach[furthest(candidates_by_reach)]

    def _select_entries(self, index_range: _IndexRange) -> Select[str]:
        id_column, key_column, key = index_range
        query, order = select(id_column).where(*self._build_bounds(id_column)), [id_column]
        if key_column is not None:
            # With a plain equality, PostgreSQL could get the same order from the primary key.
            query, order = query.where(key_column.in_([key, key])), [key_column, id_column]
        return query.order_by(*(c if self.is_ascending else c.desc() for c in order))

    def _build_bounds(self, id_column: ColumnElement[str]) -> Iterator[ColumnElement[bool]]:
        since, until = self.conditions.since, self.conditions.until
        lower = [get_id_prefix(since)] if since else []
        upper = [get_id_prefix(until)] if until else []
        if self.cursor:
            (lower if self.is_ascending else upper).append(self.cursor)
        # One bound per side: given two, SQLite may scan the index from the looser one.
        if lower:
            yield id_column > max(lower)
        if upper:
            yield id_column < min(upper)

    def _build_tests(self, id_column: Column[str]) -> Iterator[ColumnElement[bool]]:
        """Yield the conditions on the decision of `id_column`, in a form that uses no index."""
        if not (tests := list(_build_row_tests(self.conditions))):
            return
        match = case((and_(*tests), _ONE))
        if id_column is decisions.c.id:
            yield match.is_not(None)
        else:
            row_match = select(match).select_from(decisions).where(decisions.c.id == id_column)
            yield row_match.scalar_subquery().is_not(None)


def list_decision_ids(
    connection: Connection,
    conditions: DecisionFilter,
    limit: int | None,
    cursor: str | None = None,
    *,
    oldest_first: bool = False,
) -> list[str]:
    """Return at most `limit` matching ids after the id `cursor`, by default newest first."""
    queries = _Search(conditions, cursor, oldest_first).build_queries(connection)
    ids = {id for query in queries for id in fetch_columns(connection, query.limit(limit))[0]}
    return sorted(ids, reverse=not oldest_first)[:limit]


def count_matching_decisions(connection: Connection, conditions: DecisionFilter) -> int:
    if not (queries := _Search(conditions).build_queries(connection)):
        return 0
    matches = union(*(query.order_by(None) for query in queries)).subquery()
    return connection.execute(select(func.count()).select_from(matches)).scalar_one()


def build_final_decision() -> ColumnElement[Any]:
    """Return a decision's latest review's decision, or else its recorded one."""
    review = reviews.alias()
    latest = select(review.c.decision).where(review.c.decision_id == decisions.c.id)
    latest = latest.order_by(review.c.number.desc()).limit(1).correlate(decisions)
    return func.coalesce(latest.scalar_subquery(), decisions.c.decision)


def _build_lookups(conditions: DecisionFilter) -> Iterator[ColumnElement[bool]]:
    if conditions.id is not None:
        yield decisions.c.id == conditions.id
    if conditions.reference_hashes:
        yield decisions.c.reference_hash.in_(conditions.reference_hashes)


def _list_covering_ranges(conditions: DecisionFilter) -> Iterator[list[_IndexRange]]:
    """Yield, for each indexed condition, the ranges that together hold all of its matches."""

    def build_ranges(column_name: str, values: Sequence[str]) -> list[_IndexRange]:
        return [_IndexRange(decisions.c.id, decisions.c[column_name], value) for value in values]

    for key, text in conditions.metadata:
        columns = metadata_index.c
        yield [_IndexRange(columns.decision_id, columns.item_hash, hash_item(key, text))]
    if conditions.awaiting_review:
        yield build_ranges("decision", ["refer"])
    elif conditions.decision:
        yield build_ranges("decision", [conditions.decision])
    if final := conditions.final_decision:
        reviewed = _IndexRange(reviews.c.decision_id, reviews.c.decision, final)
        yield [*build_ranges("decision", [final]), reviewed]
    if conditions.caller_keys is not None:
        yield build_ranges("caller_key", conditions.caller_keys)
    if conditions.model is not None:
        yield build_ranges("model", [conditions.model])
    elif conditions.models is not None:
        yield build_ranges("model", conditions.models)


def _build_row_tests(conditions: DecisionFilter) -> Iterator[ColumnElement[bool]]:
    for name in ("model", "decision"):
        if (value := getattr(conditions, name)) is not None:
            yield decisions.c[name] == value
    for name, values in (("model", conditions.models), ("caller_key", conditions.caller_keys)):
        if values is not None:
            yield decisions.c[name].in_(values)
    for key, text in conditions.metadata:
        yield decisions.c["metadata"][key].as_string() == text
    if conditions.final_decision:
        yield build_final_decision() == conditions.final_decision

    has_applicant = decisions.c.applicant.is_not(None)
    if conditions.erased is not None:
        yield ~has_applicant if conditions.erased else has_applicant
    if conditions.awaiting_review is not None:
        review = reviews.alias()
        has_review = select(_ONE).where(review.c.decision_id == decisions.c.id).correlate(decisions)
        is_awaiting = and_(
            decisions.c.decision == "refer",
            has_review.limit(1).scalar_subquery().is_(None),
            has_applicant,
            ~_build_superseded_condition(),
        )
        yield is_awaiting if conditions.awaiting_review else ~is_awaiting


def _build_superseded_condition() -> ColumnElement[bool]:
    """Return the condition that a decision's application has a later decision."""
    later = decisions.alias()
    later_family, own_family = (
        select(keys.c.family).where(keys.c.id == table.c.caller_key).correlate(table)
        for table in (later, decisions)
    )
    # The concatenations leave the reference's index as the only one that applies.
    return exists().where(
        later.c.reference_hash == decisions.c.reference_hash,
        later.c.id + "" > decisions.c.id,
        later.c.model + "" == decisions.c.model,
        later_family.scalar_subquery() == own_family.scalar_subquery(),
    )
