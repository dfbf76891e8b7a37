"""Listing the trainings and background batches that a caller may read."""

from dataclasses import asdict, dataclass

from loandesk.schemas.common import Page, build_page
from loandesk.schemas.jobs import JobKind, JobSummary
from loandesk.schemas.models import JobState
from loandesk.services.access import AccessService
from loandesk.services.permissions import Permission, Principal
from loandesk.store import jobs
from loandesk.store.database import Database
from loandesk.store.jobs import JobRow, JobVisibility


@dataclass(frozen=True, slots=True)
class JobFilter:
    """The values that a job must have. None matches any value."""

    id: str | None = None
    kind: JobKind | None = None
    state: JobState | None = None
    model: str | None = None


@dataclass(frozen=True)
class JobSearch:
    database: Database
    access: AccessService

    def list_jobs(
        self, caller: Principal, job_filter: JobFilter, cursor: str | None, limit: int
    ) -> Page[JobSummary]:
        """Return a page of the jobs that match `job_filter`, newest first."""
        is_admin = caller.has_permission(Permission.CANCEL_ANY_JOB)
        visibility = JobVisibility(
            models=caller.models,
            includes_trainings=caller.has_permission(Permission.READ_REPORTS),
            batch_author_keys=None if is_admin else caller.family,
        )
        values = {name: value for name, value in asdict(job_filter).items() if value is not None}
        with self.database.read() as transaction:
            rows = jobs.list_jobs(transaction, values, visibility, cursor, limit + 1)
        return build_page(list(map(self._summarize_job, rows)), limit, lambda job: job["id"])

    def _summarize_job(self, row: JobRow) -> JobSummary:
        return {
            "id": row.id,
            "kind": row.kind,
            "model": row.model,
            "state": row.state,
            "progress": row.progress,
            "author": self.access.get_name(row.author_key),
            "created_at": row.created_at,
            "finished_at": row.finished_at,
            "version": row.version,
        }
