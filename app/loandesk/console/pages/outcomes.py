"""Reporting a file of loan outcomes."""

from itertools import islice
from typing import Annotated

from fastapi import Response

from loandesk.console.context import PageContext
from loandesk.console.routing import create_page_router, require_permission
from loandesk.schemas.errors import localize_items
from loandesk.services.permissions import Permission

router = create_page_router()

_MAX_DISPLAYED_REJECTIONS = 100


@router.get("/outcomes")
def show_outcome_form(
    page: Annotated[PageContext, require_permission(Permission.REPORT_OUTCOMES)],
) -> Response:
    models = page.services.models.list_models(page.caller)["items"]
    return page.render_template("outcomes.html", model_names=[model["name"] for model in models])


@router.post("/outcomes")
def report_outcomes(
    page: Annotated[PageContext, require_permission(Permission.REPORT_OUTCOMES, accepts_file=True)],
) -> Response:
    result = page.services.outcomes.report_outcomes(
        page.caller, page.upload.get_file(), page.parse_file_options(), page.fields.get("model")
    )
    remaining_rows = result.iterate_rejected(page.language)
    rejected_rows = list(islice(remaining_rows, _MAX_DISPLAYED_REJECTIONS))
    return page.render_template(
        "fragments/outcomes.html",
        counts=result.counts,
        warnings=localize_items(result.warnings, page.language, "console"),
        rejected_rows=rejected_rows,
        rejected_count=len(rejected_rows) + sum(1 for _ in remaining_rows),
    )
