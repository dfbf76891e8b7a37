"""Routes for recorded decisions, their reviews and their outcomes."""

from collections.abc import Iterator
from itertools import batched
from typing import Annotated, BinaryIO

from fastapi import Body, Query, Request, Response
from fastapi.responses import StreamingResponse

from loandesk.api.authorization import create_router, require_permission
from loandesk.api.dependencies import CallerDep, LanguageDep, ServicesDep
from loandesk.api.openapi_fragments import (
    FILE_PARAMETERS,
    OUTCOME_ROW_SCHEMA,
    build_form_content,
    build_json_content,
)
from loandesk.inputs.metadata import parse_metadata_filter
from loandesk.inputs.outcome_reports import OUTCOMES_PER_SLICE
from loandesk.inputs.spec import FileOptions
from loandesk.messages import Language
from loandesk.schemas.common import Decision, Page
from loandesk.schemas.decisions import DecisionDetail, Explanation, OutcomeSummary
from loandesk.schemas.errors import localize_items
from loandesk.services.decisions.outcomes import OutcomeResult
from loandesk.services.decisions.queries import DecisionSearch
from loandesk.services.decisions.reviews import ReviewRequest
from loandesk.services.permissions import Permission
from loandesk.web.downloads import (
    CSV_MEDIA_TYPE,
    buffer_response,
    build_csv_response,
    prefers_csv,
    write_decisions_csv,
)
from loandesk.web.negotiation import find_request_language
from loandesk.web.parameters import MetadataFilters, PageLimit, PeriodEnd, PeriodStart
from loandesk.web.responses import JSON_MEDIA_TYPE, build_json_response, serialize_json
from loandesk.web.uploads import open_file_or_json, run_in_upload_thread

router = create_router("Decisions")


@router.get(
    "/decisions",
    response_model=Page[DecisionDetail],
    responses={200: {"content": {CSV_MEDIA_TYPE: {}}}},
    openapi_extra=require_permission(Permission.READ_DECISIONS),
)
def search_decisions(
    request: Request,
    services: ServicesDep,
    caller: CallerDep,
    model: str | None = None,
    reference: str | None = None,
    decision: Decision | None = None,
    since: PeriodStart = None,
    until: PeriodEnd = None,
    awaiting_review: bool | None = None,
    metadata: MetadataFilters = None,
    cursor: Annotated[str | None, Query(pattern="^[0-9a-f]{32}$")] = None,
    limit: PageLimit = 100,
) -> Response:
    """Return a page of matching decisions, newest first, or all of them with `Accept: text/csv`.

    A client key sees only its own decisions.
    """
    items = list(map(parse_metadata_filter, metadata or ()))
    search = DecisionSearch(model, reference, decision, since, until, awaiting_review, items)
    if prefers_csv(request):
        details = services.decisions.export_decisions(caller, search)
        return build_csv_response("decisions.csv", write_decisions_csv(details))
    return build_json_response(services.decisions.search_decisions(caller, search, cursor, limit))


@router.get("/decisions/{id}", openapi_extra=require_permission(Permission.READ_DECISIONS))
def get_decision(services: ServicesDep, caller: CallerDep, id: str) -> DecisionDetail:
    """Return the response as it was sent, with the applicant, caller, reviews and outcomes."""
    return services.decisions.get_decision(caller, id)


@router.get(
    "/decisions/{id}/explanation", openapi_extra=require_permission(Permission.READ_DECISIONS)
)
def explain_decision(
    request: Request, services: ServicesDep, caller: CallerDep, id: str
) -> Explanation:
    """Explain a decision with its own version and policy, by default in its own language."""
    return services.decisions.explain_decision(caller, id, find_request_language(request))


@router.post(
    "/decisions/{id}/review",
    status_code=201,
    openapi_extra=require_permission(Permission.REVIEW_DECISIONS),
)
def review_decision(
    services: ServicesDep,
    caller: CallerDep,
    id: str,
    body: Annotated[
        ReviewRequest,
        Body(examples=[{"decision": "approve", "reasons": ["Salary confirmed by payslip."]}]),
    ],
) -> DecisionDetail:
    """Resolve a referral, or override any decision. The original decision does not change."""
    return services.reviews.review_decision(caller, id, body)


@router.post(
    "/outcomes",
    response_model=OutcomeSummary,
    openapi_extra=require_permission(
        Permission.REPORT_OUTCOMES,
        accepts_files=True,
        parameters=FILE_PARAMETERS,
        requestBody={
            "required": True,
            "content": {
                **build_json_content(
                    {"oneOf": [{"type": "array", "items": OUTCOME_ROW_SCHEMA}, OUTCOME_ROW_SCHEMA]},
                    by_reference=[{"reference": "APP-1042", "outcome": "good"}],
                ),
                **build_form_content(),
            },
        },
    ),
)
async def report_outcomes(
    request: Request,
    services: ServicesDep,
    caller: CallerDep,
    language: LanguageDep,
    model: str | None = None,
) -> Response:
    """Record loan outcomes. Each row has `outcome` (good or bad), and `id` or `reference`."""

    def store_outcomes(file: BinaryIO, file_options: FileOptions | None) -> Iterator[bytes]:
        result = services.outcomes.report_outcomes(caller, file, file_options, model)
        return buffer_response(_write_outcome_summary(result, language))

    async with open_file_or_json(request) as (file, file_options):
        chunks = await run_in_upload_thread(store_outcomes, file, file_options)
    return StreamingResponse(chunks, media_type=JSON_MEDIA_TYPE)


def _write_outcome_summary(result: OutcomeResult, language: Language) -> Iterator[bytes]:
    """Yield the chunks of the `OutcomeSummary` of `result`."""
    head = {**result.counts, "warnings": localize_items(result.warnings, language)}
    yield serialize_json(head)[:-1] + b',"rejected":['
    rejected_slices = batched(result.iterate_rejected(language), OUTCOMES_PER_SLICE, strict=False)
    for index, rows in enumerate(rejected_slices):
        yield (b"," if index else b"") + serialize_json(rows)[1:-1]
    yield b"]}"
