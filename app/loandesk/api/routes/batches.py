"""The batch scoring route."""

from contextlib import closing
from typing import Annotated, BinaryIO

from fastapi import Query, Request, Response

from loandesk.api.authorization import create_router, require_permission
from loandesk.api.batch_responses import (
    CSV_RESPONSE_DOCUMENTATION,
    build_batch_response,
    write_batch_body,
)
from loandesk.api.dependencies import AuthorizedRequestDep
from loandesk.api.openapi_fragments import (
    APPLICANT_SCHEMA,
    FILE_PARAMETERS,
    IDEMPOTENCY_PARAMETER,
    build_form_content,
    build_json_content,
)
from loandesk.api.scoring_options import SCORING_PARAMETERS, parse_scoring_options
from loandesk.inputs.spec import FileOptions
from loandesk.schemas.batch_jobs import BatchJob
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.decisions import BatchResponse
from loandesk.services.decisions.batches import (
    BatchRequest,
    check_batch_permission,
)
from loandesk.services.permissions import Permission
from loandesk.web.downloads import (
    buffer_response,
    prefers_csv,
)
from loandesk.web.parameters import CandidateVersion
from loandesk.web.responses import build_json_response
from loandesk.web.uploads import open_file_or_json, run_in_upload_thread

router = create_router("Scoring")


@router.post(
    "/score/batch",
    response_model=BatchResponse,
    responses={
        200: CSV_RESPONSE_DOCUMENTATION,
        202: {"model": BatchJob, "description": "With wait=false: the job"},
    },
    openapi_extra=require_permission(
        Permission.EXPLAIN,
        accepts_files=True,
        parameters=[*SCORING_PARAMETERS, *FILE_PARAMETERS, IDEMPOTENCY_PARAMETER],
        requestBody={
            "required": True,
            "content": {
                **build_json_content(
                    {"type": "array", "items": APPLICANT_SCHEMA},
                    two_applicants=[
                        {"salary": 7, "experience": 1, "reference": "APP-1"},
                        {"salary": 5, "experience": 0.5, "reference": "APP-2"},
                    ],
                ),
                **build_form_content(),
            },
        },
    ),
)
async def score_batch(
    request: Request,
    authorized: AuthorizedRequestDep,
    record: Annotated[bool, Query(description="False is a dry run.")] = True,
    wait: Annotated[bool, Query(description="False responds with a background job.")] = True,
    version: CandidateVersion = None,
) -> Response:
    """Score a JSON array or a file. An invalid row fails alone. `Accept: text/csv` selects CSV."""
    services, caller = authorized.services, authorized.caller
    # The service checks this too, but only after the whole body has been read.
    check_batch_permission(caller, record=record)
    options, is_csv = parse_scoring_options(authorized), prefers_csv(request)
    warnings: list[ApiWarning] = []

    def score_or_submit(file: BinaryIO, file_options: FileOptions | None) -> Response:
        key = authorized.idempotency_key
        batch = BatchRequest(file, file_options, options, record, key, version)
        language = options.language
        if not wait:
            job_id = services.batch_submitter.submit_batch(caller, batch)
            job = services.batch_jobs.get_job(caller, job_id, language)
            response = build_json_response(job, 202)
            response.headers["Location"] = f"/jobs/{job_id}"
            return response
        with closing(services.batches.score_batch(caller, batch, warnings)) as slices:
            body = write_batch_body(slices, warnings, language, is_csv=is_csv)
            chunks = buffer_response(body, is_repeatable=not record)
        return build_batch_response(chunks, warnings, language, is_csv=is_csv)

    async with open_file_or_json(request) as (file, file_options):
        # An erasure must also wait for a batch that is still queued for a thread.
        with services.spool.track_operation():
            return await run_in_upload_thread(score_or_submit, file, file_options)
