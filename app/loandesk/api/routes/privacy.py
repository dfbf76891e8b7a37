"""Routes for erasure, legal holds and stored loan books."""

from typing import Annotated

from fastapi import Body, Query

from loandesk.api.authorization import create_router, require_permission
from loandesk.api.dependencies import CallerDep, ServicesDep
from loandesk.schemas.admin import ErasurePreview, ErasureSummary, Hold
from loandesk.schemas.common import Page
from loandesk.schemas.models import StoredBook
from loandesk.services.permissions import Permission
from loandesk.services.privacy.holds import HoldRequest
from loandesk.services.privacy.matching import ErasureRequest

router = create_router("Privacy")


@router.post("/admin/erasures", openapi_extra=require_permission(Permission.MANAGE_PRIVACY))
def erase_applicant(
    services: ServicesDep,
    caller: CallerDep,
    body: Annotated[ErasureRequest, Body(examples=[{"reference": "APP-1042"}])],
    dry_run: Annotated[bool, Query(description="List the matches, and erase nothing.")] = False,
) -> ErasurePreview | ErasureSummary:
    """Permanently erase an applicant's values, reference and notes, and return the row counts.

    No match is 404. Matches under several callers or models are 409, unless `all_matches` is set.
    """
    if dry_run:
        return services.erasure.preview_erasure(caller, body)
    return services.erasure.erase_applicant(caller, body)


@router.get("/admin/holds", openapi_extra=require_permission(Permission.LIST_HOLDS))
def list_holds(services: ServicesDep) -> Page[Hold]:
    return services.holds.list_holds()


@router.post(
    "/admin/holds", status_code=201, openapi_extra=require_permission(Permission.MANAGE_PRIVACY)
)
def create_hold(
    services: ServicesDep,
    caller: CallerDep,
    body: Annotated[HoldRequest, Body(examples=[{"reference": "APP-7", "note": "In dispute."}])],
) -> Hold:
    """Exempt an applicant's data from erasure and retention until the hold is released."""
    return services.holds.create_hold(caller, body)


@router.delete(
    "/admin/holds/{id}",
    status_code=204,
    openapi_extra=require_permission(Permission.MANAGE_PRIVACY),
)
def release_hold(services: ServicesDep, caller: CallerDep, id: str) -> None:
    services.holds.release_hold(caller, id)


@router.get("/admin/books", openapi_extra=require_permission(Permission.READ_REPORTS))
def list_books(services: ServicesDep, caller: CallerDep) -> Page[StoredBook]:
    """Return the loan books stored for retraining. A version's `book` is the id of one."""
    return services.books.list_books(caller)


@router.delete(
    "/admin/books/{id}",
    status_code=204,
    openapi_extra=require_permission(Permission.MANAGE_PRIVACY),
)
def delete_book(services: ServicesDep, caller: CallerDep, id: str) -> None:
    """Delete a stored book. Its versions can still score, but retraining them requires a file."""
    services.books.delete_book(caller.id, id)
