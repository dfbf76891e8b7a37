"""Queries on recorded applicants joined with their outcomes, for replay and retraining."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, select

from loandesk.schemas.common import Outcome, Value
from loandesk.store.ids import get_id_prefix
from loandesk.store.schema import decisions, outcomes


@dataclass(frozen=True, slots=True)
class ApplicantRow:
    id: str
    created_at: datetime
    version: int
    reference_hash: bytes | None
    # None once erased.
    applicant: dict[str, Value] | None
    latest_outcome: Outcome | None
    first_reported_at: datetime | None


def list_applicants(
    connection: Connection, model: str, since: datetime | None, before_id: str | None, limit: int
) -> list[ApplicantRow]:
    """Return at most `limit` applicants of `model` from `since` to `before_id`, newest first."""
    query = _select_applicants().where(decisions.c.model == model).order_by(decisions.c.id.desc())
    if since:
        query = query.where(decisions.c.id >= get_id_prefix(since))
    if before_id:
        query = query.where(decisions.c.id < before_id)
    return [ApplicantRow(*row) for row in connection.execute(query.limit(limit)).all()]


def list_loans(
    connection: Connection, model: str, reported_before: datetime, before_id: str | None, limit: int
) -> list[ApplicantRow]:
    """Return at most `limit` applicants with an outcome before `reported_before`, newest first."""
    query = _select_applicants().join_from(outcomes, decisions)
    query = query.where(*_build_outcome_conditions(model, reported_before))
    if before_id:
        query = query.where(outcomes.c.decision_id < before_id)
    query = query.order_by(outcomes.c.decision_id.desc()).limit(limit)
    return [ApplicantRow(*row) for row in connection.execute(query).all()]


def filter_reported_references(
    connection: Connection, reference_hashes: list[bytes], model: str, reported_before: datetime
) -> set[bytes]:
    """Return those of `reference_hashes` that had an outcome before `reported_before`."""
    reported = select(outcomes).where(
        outcomes.c.decision_id == decisions.c.id, *_build_outcome_conditions(model, reported_before)
    )
    hash_column = decisions.c.reference_hash
    query = select(hash_column).where(hash_column.in_(reference_hashes), reported.exists())
    return set(connection.scalars(query))


def _select_applicants() -> Select[*tuple[Any, ...]]:
    history = outcomes.alias()
    is_same_decision = history.c.decision_id == decisions.c.id
    latest = select(history.c.outcome).where(is_same_decision).order_by(history.c.number.desc())
    first = select(history.c.created_at).where(is_same_decision, history.c.number == 1)
    columns = decisions.c[ApplicantRow.__match_args__[:-2]]
    return select(*columns, latest.limit(1).scalar_subquery(), first.scalar_subquery())


def _build_outcome_conditions(model: str, reported_before: datetime) -> list[ColumnElement[bool]]:
    return [
        outcomes.c.model == model,
        outcomes.c.number == 1,
        outcomes.c.created_at < reported_before,
    ]
