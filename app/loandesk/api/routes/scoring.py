"""Routes that score and explain one applicant."""

from fastapi import Response
from fastapi.concurrency import run_in_threadpool

from loandesk.api.authorization import create_router, require_permission
from loandesk.api.dependencies import AuthorizedRequestDep
from loandesk.api.openapi_fragments import (
    APPLICANT_SCHEMA,
    IDEMPOTENCY_PARAMETER,
    build_json_content,
)
from loandesk.api.scoring_options import SCORING_PARAMETERS, parse_scoring_options
from loandesk.inputs.json_parsing import parse_json
from loandesk.schemas.decisions import DecisionResponse, Explanation
from loandesk.services.permissions import Permission
from loandesk.web.parameters import CandidateVersion
from loandesk.web.responses import build_json_response

router = create_router("Scoring")

_APPLICANT_BODY = {
    "required": True,
    # One example only: Swagger UI does not change the `model` parameter along with the body.
    "content": build_json_content(
        APPLICANT_SCHEMA,
        salary_experience={"salary": 7, "experience": 1, "reference": "APP-1042"},
    ),
}


@router.post(
    "/score",
    openapi_extra=require_permission(
        Permission.SCORE,
        parameters=[*SCORING_PARAMETERS, IDEMPOTENCY_PARAMETER],
        requestBody=_APPLICANT_BODY,
    ),
)
async def score_applicant(request: AuthorizedRequestDep) -> DecisionResponse:
    """Decide on one applicant. The decision is committed before the response is sent."""
    body, options = parse_json(await request.read_body()), parse_scoring_options(request)
    return await request.services.scoring.score_applicant(
        request.caller, options, body, request.idempotency_key
    )


@router.post(
    "/explain",
    response_model=Explanation,
    openapi_extra=require_permission(
        Permission.EXPLAIN, parameters=SCORING_PARAMETERS, requestBody=_APPLICANT_BODY
    ),
)
async def explain_applicant(
    request: AuthorizedRequestDep, version: CandidateVersion = None
) -> Response:
    """Return the decision with its decision path and counterfactuals. Nothing is recorded."""
    body, options = parse_json(await request.read_body()), parse_scoring_options(request)
    explanation = await run_in_threadpool(
        request.services.scoring.explain_applicant, request.caller, options, body, version
    )
    return build_json_response(explanation)
