"""Scoring one applicant or a file with the live version or a candidate."""

import json
from typing import Annotated

from anyio import from_thread
from fastapi import Response
from pydantic import BaseModel

from loandesk.base_models import SerialNumber
from loandesk.console.batch_counts import BatchCounts
from loandesk.console.context import PageContext
from loandesk.console.explanations import build_decision_view
from loandesk.console.routing import create_page_router, require_permission
from loandesk.schemas.common import ApiWarning, Value
from loandesk.schemas.errors import localize_items
from loandesk.services.decisions.batches import BatchRequest
from loandesk.services.decisions.pipeline import ScoringOptions
from loandesk.services.permissions import Permission
from loandesk.web.downloads import buffer_response, build_csv_response, write_batch_csv
from loandesk.web.parameters import ModelName

router = create_page_router()

# console.js displays this header beside the download.
_SUMMARY_HEADER = "X-Summary"
_ExplainPage = Annotated[PageContext, require_permission(Permission.EXPLAIN)]


class _CandidateQuery(BaseModel):
    version: SerialNumber | None = None


@router.get("/models/{name}/try")
def show_applicant_form(page: _ExplainPage, name: ModelName) -> Response:
    page.services.models.get_model(name)
    registry, version = page.services.registry, page.parse_fields(_CandidateQuery).version
    deployment = registry.live_deployments.get(name)
    if version and (not deployment or version != deployment.version):
        deployment = registry.select_candidate(page.caller, name, version)
    else:
        version = None
    return page.render_template("scoring.html", name=name, deployment=deployment, candidate=version)


@router.post("/models/{name}/try")
def explain_applicant(page: _ExplainPage, name: ModelName) -> Response:
    options = ScoringOptions(name, language=page.language)
    version = page.parse_fields(_CandidateQuery).version
    explanation = page.services.scoring.explain_applicant(
        page.caller, options, _parse_applicant(page, name, version), version
    )
    view = build_decision_view(page, explanation, explanation)
    return page.render_template("fragments/decision.html", view=view)


@router.post("/models/{name}/decide")
def score_applicant(
    page: Annotated[PageContext, require_permission(Permission.SCORE)], name: ModelName
) -> Response:
    options, applicant = ScoringOptions(name, language=page.language), _parse_applicant(page, name)
    idempotency_key = page.derive_idempotency_key([*options, applicant])
    response = from_thread.run(
        page.services.scoring.score_applicant, page.caller, options, applicant, idempotency_key
    )
    return page.redirect_to(f"/console/decisions/{response['id']}?flash=recorded")


@router.post("/models/{name}/batch")
def score_batch(
    page: Annotated[PageContext, require_permission(Permission.EXPLAIN, accepts_file=True)],
    name: ModelName,
) -> Response:
    file, file_options = page.upload.get_file(), page.parse_file_options()
    options, record = ScoringOptions(name, language=page.language), "record" in page.fields
    version = page.parse_fields(_CandidateQuery).version
    # Without a key, the service recognizes a repeated file by its content, even after a reload.
    request = BatchRequest(file, file_options, options, record, None, version)
    warnings: list[ApiWarning] = []
    slices = page.services.batches.score_batch(page.caller, request, warnings)
    counts = BatchCounts()
    chunks = buffer_response(write_batch_csv(counts.count_slices(slices), page.language, "console"))
    response = build_csv_response(
        f"{name}-answers.csv", chunks, localize_items(warnings, page.language, "console")
    )
    summary = counts.message.render(page.language, "console")
    response.headers[_SUMMARY_HEADER] = json.dumps(
        {"text": summary, "has_failures": counts.failure_count > 0}
    )
    return response


def _parse_applicant(page: PageContext, name: str, version: int | None = None) -> dict[str, Value]:
    """Return the form's values for the inputs of `version` of `name`, by default the live one."""
    applicant: dict[str, Value] = {}
    registry = page.services.registry
    validator = (
        registry.select_candidate(page.caller, name, version)
        if version
        else registry.get_live_deployment(name)
    ).validator
    for column in validator.columns:
        text = page.all_fields.get(f"input:{column.name}")
        if text and column.type == "number":
            applicant[column.name] = page.number_parser.parse_quantity(column.name, text)
        elif text:
            applicant[column.name] = text
        # Only an empty field is a missing value. A form for an earlier version may lack the field.
        elif text == "" and column.name in validator.required:
            applicant[column.name] = None
    if "reference" in page.fields:
        applicant["reference"] = page.fields["reference"]
    return applicant
