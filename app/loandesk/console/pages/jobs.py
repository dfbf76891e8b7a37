"""The list of jobs, and a background batch's submission, progress and results."""

from contextlib import suppress
from typing import Annotated

from fastapi import Response
from pydantic import BaseModel, Field

from loandesk.base_models import SerialNumber
from loandesk.console.batch_counts import BatchCounts
from loandesk.console.context import PageContext
from loandesk.console.forms import RESOURCE_ID_PATTERN
from loandesk.console.routing import ResourceId, create_page_router, require_permission
from loandesk.messages import Message
from loandesk.problems import Conflict, NotFound
from loandesk.schemas.errors import deserialize_problem, localize_items, serialize_error
from loandesk.schemas.jobs import JobKind
from loandesk.schemas.models import JobState
from loandesk.services.decisions.batches import BatchRequest
from loandesk.services.decisions.pipeline import ScoringOptions
from loandesk.services.job_search import JobFilter
from loandesk.services.permissions import Permission
from loandesk.web.downloads import build_csv_response, write_batch_csv
from loandesk.web.parameters import ModelName

router = create_page_router()

_JOB_PAGE_SIZE = 50
_ListPage = Annotated[PageContext, require_permission(Permission.LIST_JOBS)]
_BatchPage = Annotated[PageContext, require_permission(Permission.EXPLAIN)]


class _JobQuery(BaseModel):
    kind: JobKind | None = None
    state: JobState | None = None
    model: str | None = None
    cursor: str | None = Field(None, pattern=RESOURCE_ID_PATTERN)


class _BatchForm(BaseModel):
    model: ModelName
    version: SerialNumber | None = None
    record: bool = False


@router.get("/jobs")
def list_jobs(page: _ListPage) -> Response:
    services, query = page.services, page.parse_fields(_JobQuery)
    job_filter = JobFilter(kind=query.kind, state=query.state, model=query.model)
    return page.render_template(
        "jobs.html",
        jobs=services.job_search.list_jobs(page.caller, job_filter, query.cursor, _JOB_PAGE_SIZE),
        model_names=_list_model_names(page),
    )


@router.get("/jobs/{id}/state")
def show_job_state(page: _ListPage, id: ResourceId) -> Response:
    jobs = page.services.job_search.list_jobs(page.caller, JobFilter(id=id), None, 1)["items"]
    if not jobs:
        raise NotFound(Message("job_not_found"))
    return page.render_template("fragments/job_state.html", job=jobs[0])


@router.get("/jobs/batches/new")
def show_batch_form(page: _BatchPage) -> Response:
    return page.render_template("new_batch.html", model_names=_list_model_names(page))


@router.post("/jobs/batches/new")
def submit_batch(
    page: Annotated[PageContext, require_permission(Permission.EXPLAIN, accepts_file=True)],
) -> Response:
    form, file = page.parse_fields(_BatchForm), page.upload.get_file()
    options = ScoringOptions(form.model, language=page.language)
    # Without a key, the service returns the earlier job for a repeated file, even after a reload.
    request = BatchRequest(
        file, page.parse_file_options(), options, form.record, None, form.version
    )
    with page.services.spool.track_operation():
        job_id = page.services.batch_submitter.submit_batch(page.caller, request)
    return page.redirect_to(f"/console/jobs/batches/{job_id}")


@router.get("/jobs/batches/{id}")
def show_batch(page: _BatchPage, id: ResourceId) -> Response:
    job = page.services.batch_jobs.get_job(page.caller, id, page.language)
    if error := job["error"]:
        job["error"] = serialize_error(deserialize_problem(error), page.language, "console")
    template = "fragments/batch.html" if page.is_fragment_request else "batch.html"
    is_sender = page.services.batch_jobs.is_sender(page.caller, id)
    return page.render_template(template, job=job, is_sender=is_sender)


@router.post("/jobs/batches/{id}/cancel")
def cancel_batch(page: _BatchPage, id: ResourceId) -> Response:
    # If the batch has finished first, its page says so.
    with suppress(Conflict):
        page.services.batch_jobs.cancel_job(page.caller, id, page.language)
    return page.redirect_to(f"/console/jobs/batches/{id}")


@router.get("/jobs/batches/{id}/counts")
def show_batch_counts(page: _BatchPage, id: ResourceId) -> Response:
    results, counts = page.services.batch_jobs.get_results(page.caller, id), BatchCounts()
    for results_slice in results.slices:
        counts.add_slice(results_slice)
    warnings = localize_items(results.warnings, page.language, "console")
    return page.render_template(
        "fragments/batch_counts.html", job_id=id, counts=counts, warnings=warnings
    )


@router.get("/jobs/batches/{id}/results")
def download_batch_results(page: _BatchPage, id: ResourceId) -> Response:
    results = page.services.batch_jobs.get_results(page.caller, id)
    chunks = write_batch_csv(results.slices, results.language, "console")
    return build_csv_response(f"batch-{id[-8:]}-answers.csv", chunks)


def _list_model_names(page: PageContext) -> list[str]:
    return [model["name"] for model in page.services.models.list_models(page.caller)["items"]]
