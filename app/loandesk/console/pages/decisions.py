"""Search, export and review of recorded decisions."""

import re
from contextlib import suppress
from typing import Annotated

from fastapi import Response
from pydantic import BaseModel, BeforeValidator, Field

from loandesk.console.context import PageContext
from loandesk.console.explanations import build_decision_view
from loandesk.console.forms import RESOURCE_ID_PATTERN, DateRange, validate_fields
from loandesk.console.routing import ResourceId, create_page_router, require_permission
from loandesk.inputs.metadata import parse_metadata_filter
from loandesk.messages import Message
from loandesk.problems import Conflict, NotFound
from loandesk.schemas.common import Decision
from loandesk.services.decisions.queries import DecisionSearch
from loandesk.services.decisions.reviews import ReviewRequest
from loandesk.services.permissions import Permission
from loandesk.web.downloads import build_csv_response, write_decisions_csv

router = create_page_router()

_DECISION_PAGE_SIZE = 50
_FILTER_NAMES = ("reference", "model", "decision", "metadata", "from", "to")
_DecisionsPage = Annotated[PageContext, require_permission(Permission.READ_DECISIONS)]


class _DecisionQuery(DateRange):
    model: str | None = None
    reference: str | None = None
    decision: Decision | None = None
    metadata: Annotated[tuple[str, str], BeforeValidator(parse_metadata_filter)] | None = None
    cursor: str | None = Field(None, pattern=RESOURCE_ID_PATTERN)

    def to_search(self) -> DecisionSearch:
        return DecisionSearch(
            self.model,
            self.reference,
            since=self.since,
            until=self.until,
            final_decision=self.decision,
            matches_other_cases=True,
            metadata=[self.metadata] if self.metadata else (),
        )


class _ReviewForm(BaseModel):
    supersedes: int | None = None


# The search forms use POST, so that a reference stays out of browser history and proxy logs.
@router.api_route("/decisions", methods=["GET", "POST"])
def search_decisions(page: _DecisionsPage) -> Response:
    return _render_decisions(page, is_queue=False)


@router.api_route("/queue", methods=["GET", "POST"])
def show_review_queue(page: _DecisionsPage) -> Response:
    return _render_decisions(page, is_queue=True)


# POST, because an export appends an audit event, which a cross-site link must not cause.
@router.post("/decisions/export")
def export_decisions(page: _DecisionsPage) -> Response:
    search = page.parse_fields(_DecisionQuery).to_search()
    details = page.services.decisions.export_decisions(page.caller, search)
    return build_csv_response("decisions.csv", write_decisions_csv(details))


@router.get("/decisions/{id}")
def show_decision(page: _DecisionsPage, id: ResourceId) -> Response:
    queries, caller = page.services.decisions, page.caller
    detail = queries.get_decision(caller, id)
    explanation = None if detail["erased"] else queries.explain_decision(caller, id, page.language)
    view = build_decision_view(page, detail, explanation)
    return page.render_template("decision.html", detail=detail, view=view)


@router.get("/decisions/{id}/notice")
def show_decline_notice(page: _DecisionsPage, id: ResourceId) -> Response:
    queries, caller = page.services.decisions, page.caller
    detail = queries.get_decision(caller, id)
    if detail["final_decision"] != "decline":
        raise Conflict(Message("notice_requires_decline"))
    explanation = queries.explain_decision(caller, id, page.language)
    review = detail["review"]
    return page.render_template(
        "notice.html",
        detail=detail,
        # A review replaces the model's reasons and its counter-offer.
        reasons=review["reasons"] if review else [item["text"] for item in explanation["reasons"]],
        counter_offer=None if review else detail.get("counter_offer"),
        decided_at=(review or detail)["created_at"],
    )


@router.post("/decisions/{id}/review")
def review_decision(
    page: Annotated[PageContext, require_permission(Permission.REVIEW_DECISIONS)], id: ResourceId
) -> Response:
    fields = {
        "decision": page.fields.get("decision"),
        "reasons": [line for line in page.fields.get("reasons", "").splitlines() if line.strip()],
        **page.parse_numbers(["amount"]),
        "note": page.fields.get("note"),
        "supersedes": page.parse_fields(_ReviewForm).supersedes,
    }
    page.services.reviews.review_decision(page.caller, id, validate_fields(ReviewRequest, fields))
    return page.redirect_to(f"/console/decisions/{id}?flash=reviewed")


def _render_decisions(page: PageContext, *, is_queue: bool) -> Response:
    services, query = page.services, page.parse_fields(_DecisionQuery)
    filters = {name: page.fields[name] for name in _FILTER_NAMES if name in page.fields}
    if page.request.method == "POST" and query.reference is None:
        return page.redirect_to(page.build_url(**filters))
    if re.fullmatch(RESOURCE_ID_PATTERN, decision_id := (query.reference or "").strip().lower()):
        # A reference may have the format of an id.
        with suppress(NotFound):
            services.decisions.get_decision(page.caller, decision_id)
            return page.redirect_to(f"/console/decisions/{decision_id}")
    arguments = page.caller, query.to_search(), query.cursor, _DECISION_PAGE_SIZE, page.language
    results, total_count = (
        services.decisions.list_review_queue(*arguments)
        if is_queue
        else (services.decisions.search_decisions(*arguments), None)
    )
    return page.render_template(
        "decisions.html",
        is_queue=is_queue,
        filters=filters,
        results=results,
        total_count=total_count,
        model_names=[model["name"] for model in services.models.list_models(page.caller)["items"]],
    )
