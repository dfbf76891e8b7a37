"""The state, results and cancellation of a background batch, for the caller that sent it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from loandesk.messages import Language, Message
from loandesk.problems import Conflict, Forbidden, NotFound, Problem
from loandesk.schemas.batch_jobs import BatchJob
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.errors import PROBLEM_CLASSES, deserialize_problem, serialize_error
from loandesk.services.access import AccessService
from loandesk.services.batch_jobs.expiry import (
    RESULTS_LIFETIME,
    BatchExpiry,
    purge_obsolete_chunks,
)
from loandesk.services.batch_jobs.result_chunks import load_results
from loandesk.services.decisions.slice_results import SliceResults
from loandesk.services.jobs import JobRunner
from loandesk.services.permissions import Permission, Principal
from loandesk.store import batch_chunks, batch_jobs, jobs
from loandesk.store.batch_chunks import ChunkKey
from loandesk.store.batch_jobs import BatchRow
from loandesk.store.database import Database, Transaction
from loandesk.store.ids import get_utc_now
from loandesk.store.jobs import JobRow


class BatchResults(NamedTuple):
    # Read from the database as it is iterated.
    slices: Iterator[SliceResults]
    warnings: list[ApiWarning]
    language: Language


@dataclass(frozen=True)
class BatchJobQueries:
    database: Database
    access: AccessService
    job_runner: JobRunner
    expiry: BatchExpiry

    def get_job(self, caller: Principal, job_id: str, language: Language) -> BatchJob:
        """Return the batch `job_id`, with its error in `language`."""
        with self.database.read() as transaction:
            job, batch = _get_visible_rows(transaction, caller, job_id)
        return {
            "id": job.id,
            "state": job.state,
            "progress": job.progress,
            "stage": job.stage,
            "author": self.access.get_name(job.author_key),
            "created_at": job.created_at,
            "finished_at": job.finished_at,
            "model": job.model,
            "version": batch.version,
            "policy": batch.policy,
            "record": batch.record,
            "rows": batch.row_count,
            "scored_rows": batch.scored_row_count,
            "resume_count": job.resume_count,
            "results_expire_at": self._find_expiry_time(job, batch),
            "error": {"errors": [], **serialize_error(deserialize_problem(job.error), language)}
            if job.error
            else None,
        }

    def is_sender(self, caller: Principal, job_id: str) -> bool:
        """Return whether `caller` sent the batch `job_id`, and so may read its results."""
        return self.job_runner.get_job(job_id, "batch").author_key in caller.family

    def cancel_job(self, caller: Principal, job_id: str, language: Language) -> BatchJob:
        """Cancel the batch `job_id`, delete its upload, and return it."""
        with self.database.read() as transaction:
            _get_visible_rows(transaction, caller, job_id)
        self.job_runner.cancel_job(caller, job_id, "batch")
        purge_obsolete_chunks(self.database)
        return self.get_job(caller, job_id, language)

    def get_results(self, caller: Principal, job_id: str) -> BatchResults:
        """Return the results of `job_id`. If it has failed, raise the problem that stopped it."""
        with self.database.read() as transaction:
            job, batch = _get_visible_rows(transaction, caller, job_id)
            keys = batch_chunks.list_chunk_keys(transaction, "result", job_id)
        if job.author_key not in caller.family:
            raise Forbidden(Message("job_results_forbidden"))
        if job.state != "succeeded":
            raise _build_state_error(job)
        if self._find_expiry_time(job, batch) is None:
            raise _build_expiry_error(job_id)
        return BatchResults(self._load_slices(batch, keys), batch.warnings or [], batch.language)

    def _find_expiry_time(self, job: JobRow, batch: BatchRow) -> datetime | None:
        """Return when the results of `job` expire, or None if there are none to fetch."""
        if job.state != "succeeded" or not job.finished_at or batch.is_expired:
            return None
        expiry_time = self.expiry.compute_expiry_time(job.created_at, job.finished_at)
        return expiry_time if expiry_time > get_utc_now() else None

    def _load_slices(self, batch: BatchRow, keys: list[ChunkKey]) -> Iterator[SliceResults]:
        for key in keys:
            # One transaction per chunk, since a slow download must not block an erasure.
            with self.database.read() as transaction:
                results = load_results(transaction, key, batch.request_hash)
            if results is None:
                raise _build_expiry_error(batch.job_id)
            yield results


def _get_visible_rows(
    transaction: Transaction, caller: Principal, job_id: str
) -> tuple[JobRow, BatchRow]:
    """Return the rows of `job_id`. Raise `NotFound` unless `caller` sent it or is an admin."""
    job = jobs.find_job(transaction, job_id)
    if not (
        job
        and job.kind == "batch"
        and caller.can_access_model(job.model)
        and (job.author_key in caller.family or caller.has_permission(Permission.CANCEL_ANY_JOB))
    ):
        raise NotFound(Message("job_not_found"))
    return job, batch_jobs.get_batch(transaction, job_id)


def _build_state_error(job: JobRow) -> Problem:
    if job.finished_at is None:
        return Conflict(Message("job_not_finished", job_id=job.id, state=job.state))
    if not job.error:
        return Conflict(Message("job_not_succeeded", job_id=job.id, state=job.state))
    # A stored 401 concerns the key that sent the batch, not the key of this request.
    status = job.error["status"]
    return deserialize_problem(
        job.error, Conflict if status == 401 else PROBLEM_CLASSES.get(status, Conflict)
    )


def _build_expiry_error(job_id: str) -> NotFound:
    return NotFound(Message("job_results_expired", job_id=job_id, days=RESULTS_LIFETIME.days))
