"""Queries on the reviews and outcomes of decisions. Each decision numbers its own from 1."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Table,
    case,
    func,
    insert,
    literal,
    select,
    update,
)

from loandesk.schemas.common import Decision, Outcome
from loandesk.store.chain_queue import enqueue_rows, format_row_key
from loandesk.store.ids import get_utc_now
from loandesk.store.rows import fetch_all
from loandesk.store.schema import decisions, outcomes, reviews
from loandesk.store.stored_values import build_membership_test, build_range_test, fetch_columns

# A label, and the concatenated ids of the decisions that received it.
type LabelUpdate = tuple[str, str]


@dataclass(frozen=True, slots=True)
class ReviewRow:
    decision_id: str
    number: int
    created_at: datetime
    reviewer_key: str
    decision: Decision
    reasons: list[str]
    note: str | None
    amount: float | None


@dataclass(frozen=True)
class OutcomeRow:
    decision_id: str
    number: int
    created_at: datetime
    reporter_key: str
    outcome: Outcome


def get_reviews(connection: Connection, ids: Collection[str]) -> dict[str, list[ReviewRow]]:
    """Return the reviews of each decision in `ids`, oldest first."""
    return _get_histories(connection, reviews, ids, ReviewRow)


def get_outcomes(connection: Connection, ids: Collection[str]) -> dict[str, list[OutcomeRow]]:
    """Return the reported outcomes of each decision in `ids`, oldest first."""
    return _get_histories(connection, outcomes, ids, OutcomeRow)


def get_latest_outcomes(
    connection: Connection, ids: Collection[str]
) -> dict[str, tuple[int, Outcome]]:
    """Return the number and value of the latest outcome of each decision in `ids` that has one."""
    has_id = build_membership_test(connection.dialect.name, outcomes.c.decision_id, ids)
    query = select(*outcomes.c["number", "decision_id", "outcome"]).where(has_id)
    rows = sorted(zip(*fetch_columns(connection, query), strict=True))
    return {decision_id: (number, outcome) for number, decision_id, outcome in rows}


def get_outcome_updates(
    connection: Connection, model: str, first_id: str, last_id: str
) -> list[LabelUpdate]:
    """Return the outcomes of `model` from `first_id` to `last_id`. Later items take precedence."""
    condition = build_range_test(outcomes.c.decision_id, first_id, last_id)
    condition &= outcomes.c.model == model
    return _get_label_updates(connection, outcomes.c.outcome, ("good", "bad"), condition)


def get_review_updates(connection: Connection, first_id: str, last_id: str) -> list[LabelUpdate]:
    """Return reviewers' decisions from `first_id` to `last_id`. Later items take precedence."""
    condition = build_range_test(reviews.c.decision_id, first_id, last_id)
    return _get_label_updates(connection, reviews.c.decision, ("approve", "decline"), condition)


def insert_review(connection: Connection, review: ReviewRow) -> None:
    connection.execute(insert(reviews).values(asdict(review)))
    enqueue_rows(connection, reviews, [format_row_key(review.decision_id, review.number)])


def insert_outcomes(
    connection: Connection, reporter_key: str, numbered: Mapping[str, tuple[int, Outcome]]
) -> None:
    """Insert the outcomes of `numbered`, which has a number and a value by decision id."""
    ids_by_values = defaultdict(list)
    for decision_id, values in numbered.items():
        ids_by_values[values].append(decision_id)
    created_at = literal(get_utc_now(), outcomes.c.created_at.type)
    names = ("decision_id", "model", "number", "outcome", "reporter_key", "created_at")
    for (number, outcome), ids in ids_by_values.items():
        constants = map(literal, (number, outcome, reporter_key))
        rows = select(*decisions.c["id", "model"], *constants, created_at)
        has_id = build_membership_test(connection.dialect.name, decisions.c.id, ids)
        connection.execute(insert(outcomes).from_select(names, rows.where(has_id)))
    row_keys = (format_row_key(id, number) for id, (number, _) in numbered.items())
    enqueue_rows(connection, outcomes, row_keys)


def erase_review_texts(connection: Connection, decision_ids: Collection[str]) -> None:
    connection.execute(
        update(reviews)
        .where(reviews.c.decision_id.in_(decision_ids))
        .values(reasons=[], note=None, amount=None)
    )


def _get_histories[T: (ReviewRow, OutcomeRow)](
    connection: Connection, table: Table, decision_ids: Collection[str], row_class: type[T]
) -> dict[str, list[T]]:
    has_id = build_membership_test(connection.dialect.name, table.c.decision_id, decision_ids)
    query = select(*table.c[row_class.__match_args__]).where(has_id)
    histories = defaultdict(list)
    for row in fetch_all(connection, query.order_by(*table.primary_key), row_class):
        histories[row.decision_id].append(row)
    return histories


def _get_label_updates(
    connection: Connection,
    label_column: Column[str],
    labels: Sequence[str],
    condition: ColumnElement[bool],
) -> list[LabelUpdate]:
    # One aggregate row for each value of `number`, since fetching a million rows takes seconds.
    id_column, number_column = label_column.table.c["decision_id", "number"]
    updates: list[LabelUpdate] = []
    number = max_number = 1
    while number <= max_number:
        aggregates = [
            func.aggregate_strings(
                case(((number_column == number) & (label_column == label), id_column)), ""
            )
            for label in labels
        ]
        query = select(func.coalesce(func.max(number_column), 0), *aggregates)
        query = query.where(condition, number_column >= number)
        max_number, *joined_ids = connection.execute(query).one()
        updates += [(label, ids) for label, ids in zip(labels, joined_ids, strict=True) if ids]
        number += 1
    return updates
