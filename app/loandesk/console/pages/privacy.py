"""Erasure with a preview, legal holds, and stored loan books."""

import hashlib
from typing import Annotated

from fastapi import Response

from loandesk.console.context import PageContext
from loandesk.console.forms import validate_fields
from loandesk.console.routing import ResourceId, create_page_router, require_permission
from loandesk.services.permissions import Permission
from loandesk.services.privacy.holds import HoldRequest
from loandesk.services.privacy.matching import ErasureRequest
from loandesk.web.responses import serialize_json

router = create_page_router()

_PrivacyPage = Annotated[PageContext, require_permission(Permission.MANAGE_PRIVACY)]


@router.get("/privacy")
def show_privacy(
    page: Annotated[PageContext, require_permission(Permission.READ_REPORTS)],
) -> Response:
    services = page.services
    can_list_holds = page.has_permission(Permission.LIST_HOLDS)
    return page.render_template(
        "privacy.html",
        holds=services.holds.list_holds()["items"] if can_list_holds else None,
        books=services.books.list_books(page.caller)["items"],
        model_names=[model["name"] for model in services.models.list_models(page.caller)["items"]],
    )


@router.post("/privacy/erasures")
def erase_applicant(page: _PrivacyPage) -> Response:
    """Render the preview, or erase if the form confirms a preview with the same matches."""
    erasure = page.services.erasure
    request = validate_fields(ErasureRequest, _select_fields(page, "caller", "model"))
    preview = erasure.preview_erasure(page.caller, request)
    digest = hashlib.sha256(serialize_json([request.model_dump(), preview])).hexdigest()
    if page.fields.get("confirmation") != digest:
        return page.render_template("fragments/erasure.html", preview=preview, digest=digest)
    request = request.model_copy(update={"all_matches": "all_matches" in page.fields})
    erasure.erase_applicant(page.caller, request)
    return page.redirect_to("/console/privacy?flash=erased")


@router.post("/privacy/holds")
def create_hold(page: _PrivacyPage) -> Response:
    request = validate_fields(HoldRequest, _select_fields(page, "note"))
    page.services.holds.create_hold(page.caller, request)
    return page.redirect_to("/console/privacy?flash=hold_placed")


@router.post("/privacy/holds/{id}/release")
def release_hold(page: _PrivacyPage, id: ResourceId) -> Response:
    page.services.holds.release_hold(page.caller, id)
    return page.redirect_to("/console/privacy?flash=hold_released")


@router.post("/privacy/books/{id}/delete")
def delete_book(page: _PrivacyPage, id: ResourceId) -> Response:
    page.services.books.delete_book(page.caller.id, id)
    return page.redirect_to("/console/privacy?flash=book_deleted")


def _select_fields(page: PageContext, *names: str) -> dict[str, str]:
    """Return the fields that identify an applicant, and those in `names`."""
    return {name: page.fields[name] for name in ("id", "reference", *names) if name in page.fields}
