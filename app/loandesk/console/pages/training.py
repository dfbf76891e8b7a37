"""Starting a training, and its progress."""

import hashlib
from typing import Annotated

from fastapi import Response
from pydantic import BaseModel

from loandesk.base_models import SerialNumber
from loandesk.console.context import PageContext
from loandesk.console.model_names import check_name_case
from loandesk.console.routing import ResourceId, create_page_router, require_permission
from loandesk.console.workbench.parsing import parse_spec
from loandesk.learning.spec import TrainingSpec
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.schemas.models import Job
from loandesk.services.models.training import TrainingRequest
from loandesk.services.permissions import Permission
from loandesk.web.localization import localize_job
from loandesk.web.parameters import ModelName

router = create_page_router()

_TrainingPage = Annotated[PageContext, require_permission(Permission.TRAIN)]
_UploadPage = Annotated[PageContext, require_permission(Permission.TRAIN, accepts_file=True)]


class _TrainingForm(BaseModel):
    model: ModelName
    from_version: SerialNumber | None = None
    include_outcomes: bool = False


@router.post("/train")
def train_model(page: _UploadPage) -> Response:
    spec = parse_spec(page.fields, page.parse_file_options(), page.number_parser)
    if spec is None:
        raise InvalidInput(Message("outcome_not_chosen"))
    return _submit_training(page, spec)


@router.post("/retrain")
def retrain_model(page: _UploadPage) -> Response:
    return _submit_training(page, None)


@router.get("/jobs/{id}")
def show_job(
    page: Annotated[PageContext, require_permission(Permission.READ_REPORTS)], id: ResourceId
) -> Response:
    return _render_job(page, page.services.training.get_visible_job(page.caller, id))


@router.post("/jobs/{id}/cancel")
def cancel_job(page: _TrainingPage, id: ResourceId) -> Response:
    return _render_job(page, page.services.training.cancel_job(page.caller, id))


def _submit_training(page: PageContext, spec: TrainingSpec | None) -> Response:
    training, form = page.services.training, page.parse_fields(_TrainingForm)
    check_name_case(page, form.model)
    request = TrainingRequest(
        form.model,
        spec,
        page.upload.data,
        form.from_version,
        include_outcomes=form.include_outcomes,
    )
    key = page.derive_idempotency_key([_hash_upload(page), page.fields])
    while True:
        handle = training.submit_training(page.caller, request, key)
        job = training.get_job(handle.id)
        is_repeat = handle.completion is None
        if not (is_repeat and job["state"] in ("failed", "cancelled")):
            return _render_job(page, job)
        # Submitting again after a failure or a cancellation is a deliberate new attempt.
        key = page.derive_idempotency_key(handle.id)


def _hash_upload(page: PageContext) -> str | None:
    if (file := page.upload.data) is None:
        return None
    digest: str = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    file.seek(0)
    return digest


def _render_job(page: PageContext, job: Job) -> Response:
    """Return the progress or error of `job`, or a redirect to its report if it has succeeded."""
    if job["state"] == "succeeded":
        url = f"/console/models/{job['model']}/versions/{job['version']}"
        return page.redirect_to(f"{url}?flash=trained" if page.is_fragment_request else url)
    template = "fragments/job.html" if page.is_fragment_request else "job.html"
    return page.render_template(template, job=localize_job(job, page.language, "console"))
