"""Routes for the list of jobs, and for a background batch's state, results and cancellation."""

from typing import Annotated

from fastapi import Query, Request, Response

from loandesk.api.authorization import create_router, require_permission
from loandesk.api.batch_responses import (
    CSV_RESPONSE_DOCUMENTATION,
    build_batch_response,
    write_batch_body,
)
from loandesk.api.dependencies import CallerDep, LanguageDep, ServicesDep
from loandesk.schemas.batch_jobs import BatchJob
from loandesk.schemas.common import Page
from loandesk.schemas.decisions import BatchResponse
from loandesk.schemas.jobs import JobKind, JobSummary
from loandesk.schemas.models import JobState
from loandesk.services.job_search import JobFilter
from loandesk.services.permissions import Permission
from loandesk.web.downloads import prefers_csv
from loandesk.web.parameters import PageLimit

router = create_router("Scoring")


@router.get("/jobs", openapi_extra=require_permission(Permission.LIST_JOBS))
def list_jobs(
    services: ServicesDep,
    caller: CallerDep,
    kind: JobKind | None = None,
    state: JobState | None = None,
    model: str | None = None,
    cursor: Annotated[str | None, Query(pattern="^[0-9a-f]{32}$")] = None,
    limit: PageLimit = 100,
) -> Page[JobSummary]:
    """Return the trainings and background batches that the key may read, newest first."""
    job_filter = JobFilter(kind=kind, state=state, model=model)
    return services.job_search.list_jobs(caller, job_filter, cursor, limit)


@router.get("/jobs/{id}", openapi_extra=require_permission(Permission.EXPLAIN))
def get_batch_job(
    services: ServicesDep, caller: CallerDep, language: LanguageDep, id: str
) -> BatchJob:
    """Return the state and progress of a background batch, to its sender or an admin."""
    return services.batch_jobs.get_job(caller, id, language)


@router.delete("/jobs/{id}", openapi_extra=require_permission(Permission.EXPLAIN))
def cancel_batch_job(
    services: ServicesDep, caller: CallerDep, language: LanguageDep, id: str
) -> BatchJob:
    """Cancel a background batch. The decisions that it has recorded remain."""
    return services.batch_jobs.cancel_job(caller, id, language)


@router.get(
    "/jobs/{id}/results",
    response_model=BatchResponse,
    responses={200: CSV_RESPONSE_DOCUMENTATION},
    openapi_extra=require_permission(Permission.EXPLAIN),
)
def get_batch_results(
    request: Request, services: ServicesDep, caller: CallerDep, id: str
) -> Response:
    """Return a background batch's results, in its language. `Accept: text/csv` selects CSV."""
    slices, warnings, language = services.batch_jobs.get_results(caller, id)
    is_csv = prefers_csv(request)
    chunks = write_batch_body(slices, warnings, language, is_csv=is_csv)
    return build_batch_response(chunks, warnings, language, is_csv=is_csv)
