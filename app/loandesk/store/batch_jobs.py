"""Queries on the parameters and the progress of background batches."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, exists, insert, select, update

from loandesk.messages import Language
from loandesk.schemas.common import ApiWarning
from loandesk.store.rows import fetch_first
from loandesk.store.schema import batch_jobs, decisions, jobs

_NULL_HASHES = dict.fromkeys(("repeat_hash", "request_hash", "payload_hash"))


@dataclass(frozen=True, slots=True)
class BatchRow:
    job_id: str
    version: int
    policy: int
    threshold: float
    language: Language
    record: bool
    file_options: dict[str, Any] | None
    counts_label_rows: bool
    repeat_hash: bytes | None
    request_hash: bytes | None
    payload_hash: bytes | None
    is_uploaded: bool = False
    is_expired: bool = False
    row_count: int | None = None
    scored_row_count: int = 0
    warnings: list[ApiWarning] | None = None


def insert_batch(connection: Connection, row: BatchRow) -> None:
    connection.execute(insert(batch_jobs).values(asdict(row)))


def update_batch(connection: Connection, job_id: str, **values: object) -> None:
    connection.execute(update(batch_jobs).filter_by(job_id=job_id).values(values))


def get_batch(connection: Connection, job_id: str) -> BatchRow:
    row = fetch_first(connection, select(batch_jobs).filter_by(job_id=job_id), BatchRow)
    assert row
    return row


def find_repeated_batch(
    connection: Connection, repeat_hash: bytes, since: datetime | None
) -> BatchRow | None:
    """Return the batch with `repeat_hash` that is unfinished, or else has succeeded.

    With `since`, a succeeded batch counts only if it was created at or after that time.
    """
    is_reusable = jobs.c.state == "succeeded"
    if since:
        is_reusable &= jobs.c.created_at >= since
    query = select(batch_jobs).join(jobs).where(batch_jobs.c.repeat_hash == repeat_hash)
    return fetch_first(
        connection, query.where(jobs.c.finished_at.is_(None) | is_reusable), BatchRow
    )


def clear_upload_hashes(
    connection: Connection, job_ids: Collection[str], request_hashes: Collection[bytes]
) -> None:
    """Null what could confirm a guess of an erased row, in finished batches of either argument."""
    query = update(batch_jobs).where(
        batch_jobs.c.job_id.in_(job_ids) | batch_jobs.c.request_hash.in_(request_hashes),
        exists().where(jobs.c.id == batch_jobs.c.job_id, jobs.c.finished_at.is_not(None)),
    )
    connection.execute(query.values(repeat_hash=None, payload_hash=None))
    # The hashed key of a batch that had one applicant could identify that applicant.
    has_decision = exists().where(decisions.c.request_hash == batch_jobs.c.request_hash)
    connection.execute(query.where(~has_decision).values(request_hash=None))


def list_request_hashes(connection: Connection, job_ids: Collection[str]) -> list[bytes]:
    query = select(batch_jobs.c.request_hash).where(batch_jobs.c.job_id.in_(job_ids))
    return list(filter(None, connection.scalars(query)))


def expire_batches(connection: Connection, job_ids: Collection[str]) -> None:
    """Mark the results of `job_ids` as deleted, and null what derives from their uploads."""
    query = update(batch_jobs).where(batch_jobs.c.job_id.in_(job_ids))
    connection.execute(query.values(is_expired=True, warnings=None, **_NULL_HASHES))
    connection.execute(update(jobs).where(jobs.c.id.in_(job_ids)).values(error=None))


def list_expirable_ids(
    connection: Connection, finished_before: datetime, created_before: datetime | None
) -> Sequence[str]:
    """Return the finished, unexpired batches that are older than either of the two times."""
    is_old = jobs.c.finished_at < finished_before
    if created_before:
        is_old |= jobs.c.finished_at.is_not(None) & (jobs.c.created_at < created_before)
    query = select(batch_jobs.c.job_id).join(jobs).where(~batch_jobs.c.is_expired, is_old)
    return connection.scalars(query).all()
