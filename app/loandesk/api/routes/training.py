"""Routes for file inspection, training and training jobs."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from loandesk.api.authorization import create_router, require_permission
from loandesk.api.dependencies import AuthorizedRequestDep, CallerDep, LanguageDep, ServicesDep
from loandesk.api.openapi_fragments import (
    FILE_PARAMETERS,
    IDEMPOTENCY_PARAMETER,
    build_form_content,
)
from loandesk.base_models import SerialNumber
from loandesk.schemas.inspection import Inspection
from loandesk.schemas.models import Job, ModelVersion
from loandesk.services.models.training import TrainingRequest
from loandesk.services.permissions import Permission
from loandesk.web.localization import localize_inspection, localize_job, localize_version
from loandesk.web.parameters import ModelName, VersionNote
from loandesk.web.responses import build_json_response
from loandesk.web.uploads import (
    FILE_OPTION_FIELDS,
    open_upload,
    parse_training_spec,
    run_in_upload_thread,
)

router = create_router("Training")

_SPEC_FIELD_SCHEMA = {
    "type": "string",
    "contentMediaType": "application/json",
    "description": "A TrainingSpec, as JSON text. `algorithm`, `target` and `good` are enough.",
    "example": '{"algorithm": "logistic", "target": "lend", "good": 1}',
}


@router.post(
    "/admin/inspect",
    openapi_extra=require_permission(
        Permission.TRAIN,
        accepts_files=True,
        parameters=FILE_PARAMETERS,
        requestBody={"required": True, "content": build_form_content(spec=_SPEC_FIELD_SCHEMA)},
    ),
)
async def inspect_file(
    request: Request, services: ServicesDep, language: LanguageDep
) -> Inspection:
    """Return a file's column types, blanks, examples and possible targets. Nothing is stored.

    If `spec` names a `target` and its `good` values, the result has `characteristics` too.
    """
    async with open_upload(request, FILE_OPTION_FIELDS) as upload:
        options = upload.parse_inspection_spec(request.query_params)
        inspection = await run_in_upload_thread(
            services.datasets.inspect_upload, upload.get_file(), options
        )
    return localize_inspection(inspection, language)


@router.post(
    "/admin/models/{name}/train",
    status_code=202,
    response_model=Job,
    responses={201: {"model": ModelVersion, "description": "With wait=true: the new version"}},
    openapi_extra=require_permission(
        Permission.TRAIN,
        accepts_files=True,
        parameters=[IDEMPOTENCY_PARAMETER],
        requestBody={"content": build_form_content(spec=_SPEC_FIELD_SCHEMA)},
    ),
)
async def train_model(
    request: Request,
    authorized: AuthorizedRequestDep,
    language: LanguageDep,
    name: ModelName,
    wait: Annotated[bool, Query(description="Respond with the version, not a job.")] = False,
    activate: bool = False,
    accept_new_inputs: bool = False,
    from_version: SerialNumber | None = None,
    include_outcomes: Annotated[
        bool, Query(description="Add the recorded applicants whose loans have an outcome.")
    ] = False,
    note: VersionNote = None,
) -> Response:
    """Train a new version. An absent `spec` or `data` defaults to that of `from_version`."""
    training = authorized.services.training
    async with open_upload(request, ["spec"]) as upload:
        spec = parse_training_spec(upload.fields["spec"]) if "spec" in upload.fields else None
        training_request = TrainingRequest(
            name,
            spec,
            upload.data,
            from_version,
            activate,
            accept_new_inputs,
            include_outcomes,
            note,
        )
        handle = await run_in_threadpool(
            training.submit_training,
            authorized.caller,
            training_request,
            authorized.idempotency_key,
        )
    if wait:
        version = await training.wait_for_version(handle)
        response = build_json_response(localize_version(version, language), 201)
        response.headers["Location"] = f"/admin/models/{name}/versions/{version['version']}"
    else:
        job = await run_in_threadpool(training.get_job, handle.id)
        response = build_json_response(localize_job(job, language), 202)
        response.headers["Location"] = f"/admin/jobs/{handle.id}"
    return response


@router.get("/admin/jobs/{id}", openapi_extra=require_permission(Permission.READ_REPORTS))
def get_job(services: ServicesDep, caller: CallerDep, language: LanguageDep, id: str) -> Job:
    return localize_job(services.training.get_visible_job(caller, id), language)


@router.delete("/admin/jobs/{id}", openapi_extra=require_permission(Permission.TRAIN))
def cancel_job(services: ServicesDep, caller: CallerDep, language: LanguageDep, id: str) -> Job:
    """Cancel a training job. The live version does not change."""
    return localize_job(services.training.cancel_job(caller, id), language)
