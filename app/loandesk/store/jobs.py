"""Queries on background jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, insert, select, update

from loandesk.schemas.jobs import JobKind
from loandesk.schemas.models import JobState
from loandesk.store.ids import get_utc_now
from loandesk.store.outbox import publish_message
from loandesk.store.rows import fetch_all, fetch_first
from loandesk.store.schema import jobs

_IS_UNFINISHED = jobs.c.state.in_(("queued", "running"))


@dataclass(frozen=True, slots=True)
class JobRow:
    id: str
    kind: JobKind
    model: str
    created_at: datetime
    author_key: str
    state: JobState
    progress: float
    stage: str
    heartbeat_at: datetime
    finished_at: datetime | None
    version: int | None
    error: dict[str, Any] | None
    lease: int
    resume_count: int


@dataclass(frozen=True, slots=True)
class JobVisibility:
    """The jobs that a caller may read. None means unlimited."""

    models: Sequence[str] | None
    includes_trainings: bool
    batch_author_keys: Sequence[str] | None


def insert_job(
    connection: Connection, job_id: str, kind: JobKind, model: str, author_key: str
) -> None:
    connection.execute(
        insert(jobs).values(
            id=job_id,
            kind=kind,
            model=model,
            created_at=get_utc_now(),
            heartbeat_at=get_utc_now(),
            author_key=author_key,
            state="queued",
            progress=0,
            stage="waiting",
        )
    )


def find_job(connection: Connection, job_id: str) -> JobRow | None:
    return fetch_first(connection, select(jobs).where(jobs.c.id == job_id), JobRow)


def list_jobs(
    connection: Connection,
    values: Mapping[str, object],
    visibility: JobVisibility,
    before_id: str | None,
    limit: int,
) -> list[JobRow]:
    """Return at most `limit` of the visible jobs with `values` by column, newest first."""
    query = select(jobs).filter_by(**values)
    if visibility.models is not None:
        query = query.where(jobs.c.model.in_(visibility.models))
    if not visibility.includes_trainings:
        query = query.where(jobs.c.kind != "training")
    if (author_keys := visibility.batch_author_keys) is not None:
        query = query.where((jobs.c.kind != "batch") | jobs.c.author_key.in_(author_keys))
    if before_id:
        query = query.where(jobs.c.id < before_id)
    return fetch_all(connection, query.order_by(jobs.c.id.desc()).limit(limit), JobRow)


def list_unfinished_jobs(connection: Connection, kind: JobKind | None = None) -> list[JobRow]:
    """Return the queued and running jobs of `kind`, by default of any kind, oldest first."""
    query = select(jobs).where(_IS_UNFINISHED).order_by(jobs.c.id)
    return fetch_all(connection, query.filter_by(kind=kind) if kind else query, JobRow)


def holds_lease(connection: Connection, job_id: str, lease: int) -> bool:
    """Return whether `job_id` is unfinished, and has not been taken over since `lease`."""
    query = select(jobs.c.id).where(jobs.c.id == job_id, jobs.c.lease == lease, _IS_UNFINISHED)
    return connection.scalar(query) is not None


def update_job(connection: Connection, job_id: str, **values: object) -> bool:
    """Set `values` on `job_id`. Return False if it has finished, for example by cancellation."""
    query = update(jobs).where(jobs.c.id == job_id, _IS_UNFINISHED).values(values)
    return connection.execute(query).rowcount == 1


def finish_job(connection: Connection, job_id: str, state: JobState, **values: object) -> bool:
    """Set and publish the final `state` of `job_id`. Return False if it has already finished."""
    is_updated = update_job(
        connection, job_id, state=state, stage=state, finished_at=get_utc_now(), **values
    )
    if is_updated and (row := find_job(connection, job_id)):
        data = {"job_id": job_id, "kind": row.kind, "state": state, "version": row.version}
        publish_message(connection, "job.finished", row.model, data)
    return is_updated


def clear_job_errors(connection: Connection, created_before: datetime) -> None:
    """Clear the errors of jobs older than `created_before`, since they can quote uploaded cells."""
    query = update(jobs).where(jobs.c.error.is_not(None), jobs.c.created_at < created_before)
    connection.execute(query.values(error=None))
