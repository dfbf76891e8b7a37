"""Sign-in, sign-out, language selection, the home redirect and the catch-all route."""

import re
from typing import Annotated

from fastapi import Response

from loandesk.console.context import LANGUAGE_COOKIE, PageContext
from loandesk.console.routing import (
    SIGN_IN_PATH,
    PublicPage,
    create_page_router,
    require_permission,
)
from loandesk.console.session import SESSION_COOKIE, Session, set_cookie
from loandesk.messages import Message
from loandesk.problems import NotFound, Unauthenticated
from loandesk.services.permissions import Permission, Principal
from loandesk.services.sessions import SESSION_LIFETIME_SECONDS

router = create_page_router()

_CONSOLE_URL = re.compile(r"/console(/[!-~]*)?")
_LANGUAGE_LIFETIME_SECONDS = 365 * 86400


@router.get("")
@router.get("/")
def redirect_to_home(
    page: Annotated[PageContext, require_permission(Permission.USE_CONSOLE)],
) -> Response:
    can_review = page.has_permission(Permission.REVIEW_DECISIONS)
    is_reviewer_only = can_review and not page.has_permission(Permission.READ_REPORTS)
    return page.redirect_to("/console/queue" if is_reviewer_only else "/console/models")


@router.get("/sign-in")
def show_sign_in_form(page: PublicPage) -> Response:
    return _redirect_to_next(page) if page.principal else _render_sign_in_form(page)


@router.post("/sign-in")
def sign_in(page: PublicPage) -> Response:
    token = page.fields.get("key", "").strip().encode(errors="replace")
    try:
        principal = page.services.access.authenticate(token)
    except Unauthenticated:
        return _render_sign_in_form(page, 401)
    if not principal.has_permission(Permission.USE_CONSOLE):
        return _render_sign_in_form(page, 403)
    return start_session(page, principal, page.fields.get("next", ""))


@router.post("/sign-out")
def sign_out(page: PublicPage) -> Response:
    _end_session(page)
    return _attach_session(page, page.redirect_to(SIGN_IN_PATH), Session())


@router.get("/language")
def set_language(page: PublicPage) -> Response:
    response = _redirect_to_next(page)
    language = "vi" if page.fields.get("to") == "vi" else "en"
    set_cookie(page.request, response, LANGUAGE_COOKIE, language, _LANGUAGE_LIFETIME_SECONDS)
    return response


@router.get("/{path:path}")
def reject_unknown_path(page: PublicPage) -> Response:
    return page.render_problem(NotFound(Message("page_not_found")))


def start_session(page: PageContext, principal: Principal, next_url: str) -> Response:
    """Replace the browser's session with one of `principal`, and redirect to `next_url`."""
    _end_session(page)
    session = Session(page.services.sessions.create_session(principal))
    return _attach_session(page, _redirect_within_console(page, next_url), session)


def _end_session(page: PageContext) -> None:
    if page.session.token:
        page.services.sessions.end_session(page.session.token)


def _redirect_to_next(page: PageContext) -> Response:
    return _redirect_within_console(page, page.fields.get("next", ""))


def _redirect_within_console(page: PageContext, url: str) -> Response:
    """Redirect to `url` if it is within the console, or else to home."""
    return page.redirect_to(url if _CONSOLE_URL.fullmatch(url) else "/console")


def _render_sign_in_form(page: PageContext, status: int = 200) -> Response:
    response = page.render_template("sign_in.html", status, status=status)
    return _attach_session(page, response, page.session)


def _attach_session(page: PageContext, response: Response, session: Session) -> Response:
    cookie = session.to_cookie(page.services.secret)
    set_cookie(page.request, response, SESSION_COOKIE, cookie, SESSION_LIFETIME_SECONDS)
    return response
