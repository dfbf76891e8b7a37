"""Queries on monitoring rollup segments, and on the decisions that they summarize."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson
from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Text,
    and_,
    bindparam,
    cast,
    func,
    insert,
    select,
    update,
)

from loandesk.schemas.common import Decision, Value
from loandesk.schemas.decisions import Reason
from loandesk.store.rows import fetch_all
from loandesk.store.schema import decisions
from loandesk.store.schema import rollup_segments as segments


@dataclass(frozen=True, slots=True)
class IdRange:
    """The decisions of `model` with `after_id` < id <= `last_id`."""

    model: str
    after_id: str
    last_id: str


@dataclass(frozen=True)
class SegmentRow:
    model: str
    after_id: str
    last_id: str
    reason_codes: list[str]
    summaries: bytes
    # None after an erasure, until the segment is rebuilt.
    bin_indices: bytes | None

    @property
    def id_range(self) -> IdRange:
        return IdRange(self.model, self.after_id, self.last_id)


@dataclass(frozen=True, slots=True)
class MonitoredColumns:
    """Parallel lists with one item per decision, in unspecified order."""

    id: list[str]
    version: list[int]
    probability: list[float]
    decision: list[Decision]
    reasons: list[list[Reason]]
    applicant: list[dict[str, Value] | None]
    grade: list[str | None]


def count_decisions(connection: Connection, id_range: IdRange, *, erased_only: bool = False) -> int:
    query = select(func.count()).select_from(decisions).where(_is_in_range(id_range))
    if erased_only:
        query = query.where(decisions.c.applicant.is_(None))
    return connection.execute(query).scalar_one()


def find_nth_id(connection: Connection, id_range: IdRange, number: int) -> str | None:
    """Return the id of decision `number` (from 1) in `id_range`, or None if it has fewer."""
    query = select(decisions.c.id).where(_is_in_range(id_range)).order_by(decisions.c.id)
    decision_id: str | None = connection.scalar(query.offset(number - 1).limit(1))
    return decision_id


def get_monitored_columns(connection: Connection, id_range: IdRange) -> MonitoredColumns:
    query = select(*decisions.c[MonitoredColumns.__match_args__]).where(_is_in_range(id_range))
    return MonitoredColumns(*_fetch_columns(connection, query))


def list_segments(connection: Connection, id_range: IdRange, limit: int) -> list[SegmentRow]:
    """Return the first `limit` segments that overlap `id_range`, in id order."""
    query = select(segments).where(
        segments.c.model == id_range.model,
        segments.c.last_id > id_range.after_id,
        segments.c.after_id < id_range.last_id,
    )
    return fetch_all(connection, query.order_by(segments.c.last_id).limit(limit), SegmentRow)


def get_last_segmented_id(connection: Connection, model: str) -> str:
    """Return the id after which the next segment of `model` begins."""
    query = select(func.max(segments.c.last_id)).where(segments.c.model == model)
    return connection.scalar(query) or ""


def list_invalidated_ranges(connection: Connection) -> list[IdRange]:
    query = select(*segments.c[IdRange.__match_args__]).where(segments.c.bin_indices.is_(None))
    return fetch_all(connection, query, IdRange)


def save_segment(connection: Connection, segment: SegmentRow) -> None:
    """Append or replace `segment`. Do nothing if another replica stored different boundaries."""
    if segment.after_id == get_last_segmented_id(connection, segment.model):
        connection.execute(insert(segments).values(vars(segment)))
    else:
        query = update(segments).filter_by(
            model=segment.model, after_id=segment.after_id, last_id=segment.last_id
        )
        connection.execute(query.values(vars(segment)))


def invalidate_segments(connection: Connection, erased: Sequence[tuple[str, str]]) -> None:
    """Null the bin indices of each segment that holds one of the (model, id) pairs in `erased`."""
    has_model = segments.c.model == bindparam("erased_model")
    last_id = select(func.min(segments.c.last_id)).where(
        has_model, segments.c.last_id >= bindparam("erased_id")
    )
    query = update(segments).where(
        has_model,
        segments.c.last_id == last_id.correlate(None).scalar_subquery(),
        segments.c.bin_indices.is_not(None),
    )
    if erased:
        connection.execute(
            query.values(bin_indices=None),
            [{"erased_model": model, "erased_id": id} for model, id in erased],
        )


def _is_in_range(id_range: IdRange) -> ColumnElement[bool]:
    id_column = decisions.c.id
    return and_(
        decisions.c.model == id_range.model,
        id_column > id_range.after_id,
        id_column <= id_range.last_id,
    )


def _fetch_columns(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[list[Any]]:
    """Return each column of `query` as a list. All lists share one unspecified row order.

    The database aggregates each column into one JSON text, because fetching row by row releases
    the GIL for every row and then waits for it behind a busy event loop. The columns must hold
    JSON, numbers, or text that needs no JSON escaping.
    """
    aggregates = [func.aggregate_strings(_cast_to_json(c), ",") for c in query.subquery().c]
    texts = connection.execute(select(*aggregates)).one()
    return [orjson.loads(f"[{text or ''}]") for text in texts]


def _cast_to_json(column: ColumnElement[Any]) -> ColumnElement[str]:
    needs_quotes = isinstance(column.type, Text)
    return func.coalesce('"' + column + '"' if needs_quotes else cast(column, Text), "null")
