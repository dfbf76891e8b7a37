"""The redirect to the identity provider, and its callback."""

from dataclasses import astuple

from fastapi import Response
from itsdangerous import BadData

from loandesk.console.context import PageContext
from loandesk.console.pages.access import start_session
from loandesk.console.routing import PublicPage, create_page_router
from loandesk.console.session import create_cookie_serializer, is_https_request, set_cookie
from loandesk.messages import Message
from loandesk.problems import NotFound, Unauthenticated
from loandesk.services.single_sign_on import SignInAttempt, SingleSignOnService

router = create_page_router()

_ATTEMPT_COOKIE = "loandesk_sign_in"
_ATTEMPT_LIFETIME_SECONDS = 600


# Reached by a link, because the CSP's `form-action` would block a form's redirect to the provider.
@router.get("/sso/start")
def start_single_sign_on(page: PublicPage) -> Response:
    # The Host header needs no validation: the provider accepts only registered redirect URIs.
    scheme = "https" if is_https_request(page.request) else page.request.url.scheme
    redirect_uri = f"{scheme}://{page.request.url.netloc}/console/sso/callback"
    attempt = SignInAttempt(redirect_uri, page.fields.get("next", ""))
    response = page.redirect_to(_get_service(page).build_authorization_url(attempt))
    cookie = create_cookie_serializer(page.services.secret, _ATTEMPT_COOKIE).dumps(astuple(attempt))
    set_cookie(page.request, response, _ATTEMPT_COOKIE, cookie, _ATTEMPT_LIFETIME_SECONDS)
    return response


@router.get("/sso/callback")
def complete_single_sign_on(page: PublicPage) -> Response:
    service, attempt = _get_service(page), _read_attempt(page)
    state, code = page.fields.get("state", ""), page.fields.get("code")
    response = start_session(page, service.complete_sign_in(attempt, state, code), attempt.next_url)
    set_cookie(page.request, response, _ATTEMPT_COOKIE, "", max_age=0)
    return response


def _get_service(page: PageContext) -> SingleSignOnService:
    if page.services.single_sign_on is None:
        raise NotFound(Message("page_not_found"))
    return page.services.single_sign_on


def _read_attempt(page: PageContext) -> SignInAttempt:
    serializer = create_cookie_serializer(page.services.secret, _ATTEMPT_COOKIE)
    cookie = page.request.cookies.get(_ATTEMPT_COOKIE, "")
    try:
        return SignInAttempt(*serializer.loads(cookie, max_age=_ATTEMPT_LIFETIME_SECONDS))
    except BadData:
        raise Unauthenticated(Message("sso_state_invalid")) from None
