"""What every page route does around its handler: authorization, CSRF checks and headers."""

import logging
import re
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Path, Request, Response, params
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from loandesk.console.context import PageContext
from loandesk.console.forms import RESOURCE_ID_PATTERN
from loandesk.messages import Message
from loandesk.problems import Forbidden, Malformed, NotFound, Problem
from loandesk.services.permissions import Permission
from loandesk.web.requests import limit_request_body

logger = logging.getLogger(__name__)

type ResourceId = Annotated[str, Path(pattern=RESOURCE_ID_PATTERN)]

SIGN_IN_PATH = "/console/sign-in"
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # Pages hold applicants' data.
    "Cache-Control": "no-store",
}
# In addition to two fields per column. The policy form has several fields per rule.
_MAX_EXTRA_FORM_FIELDS = 2000


class _SignInRequiredError(Exception):
    """The page requires a permission, and the request has no valid session."""


@dataclass(frozen=True)
class _PageGuard:
    """The dependency that authorizes a request, parses its form, and returns its context."""

    # None for a public page.
    permission: Permission | None
    accepts_file: bool = False

    async def __call__(self, request: Request) -> PageContext:
        page: PageContext = request.state.page
        is_post = request.method == "POST"
        if token := page.session.token:
            find_principal_id = page.services.sessions.find_principal_id
            page.principal_id = await run_in_threadpool(find_principal_id, token)
        if page.principal is None and (page.principal_id or is_post):
            # The key may have been created on another replica since the last cache refresh.
            await page.services.cache_refresher.wait_until_fresh(time.monotonic())
        if self.permission:
            if page.principal is None:
                raise _SignInRequiredError
            request.state.caller = page.caller
            if is_post:
                page.services.access.admit_request(page.caller)
            else:
                # Page loads are not rate-limited, because one click can cause several.
                page.services.access.usage.record_use(page.caller.id)
            page.caller.check_permission(self.permission)
        if is_post:
            await self._parse_form(page)
        if self.permission:
            # Every page names a model by the path parameter `name` or the field `model`.
            model_names = request.path_params.get("name"), page.fields.get("model")
            page.caller.check_model_access(*model_names)
        return page

    async def _parse_form(self, page: PageContext) -> None:
        if page.request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
            raise Forbidden(Message("cross_site_form"))
        settings = page.services.settings
        max_bytes = settings.max_file_bytes if self.accepts_file else settings.max_applicant_bytes
        max_fields = _MAX_EXTRA_FORM_FIELDS + 2 * settings.max_columns
        request = limit_request_body(page.request, max_bytes)
        try:
            page.form = await request.form(max_files=1, max_fields=max_fields)
        except HTTPException:
            raise Malformed(Message("page_form_malformed", max_fields=max_fields)) from None
        if not page.session.has_csrf_token(page.fields.get("csrf_token", "")):
            raise Forbidden(Message("csrf_token_invalid"))


def require_permission(permission: Permission, *, accepts_file: bool = False) -> params.Depends:
    """Return the dependency that gives a handler its context if the caller has `permission`.

    With `accepts_file`, the request body has the size limit of a file instead of an applicant.
    """
    return params.Depends(_PageGuard(permission, accepts_file))


# A handler gets its context only through this or `require_permission`, so none is left unguarded.
PublicPage = Annotated[PageContext, params.Depends(_PageGuard(None))]


class PageRoute(APIRoute):
    """A route that renders problems as HTML and adds the security headers."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        call_endpoint = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            page = request.state.page = PageContext(request)
            try:
                response = await call_endpoint(request)
            except _SignInRequiredError:
                response = _redirect_to_sign_in(page)
            except RequestValidationError:
                # FastAPI validates only path parameters here.
                not_found = NotFound(Message("page_not_found"))
                response = await run_in_threadpool(page.render_problem, not_found)
            except Problem as problem:
                response = await run_in_threadpool(page.render_problem, problem)
            except ClientDisconnect, OSError:
                # The application's handlers report these, and they are not bugs.
                raise
            except Exception:
                logger.exception("A console page failed")
                failure = Problem(Message("internal_error"))
                response = await run_in_threadpool(page.render_problem, failure)
            finally:
                await page.form.close()
                # The context refers to the request. A cycle would keep form data in memory.
                del request.state.page
            response.headers.update(_SECURITY_HEADERS)
            return response

        return handle_request


def create_page_router() -> APIRouter:
    return APIRouter(prefix="/console", route_class=PageRoute, include_in_schema=False)


def _redirect_to_sign_in(page: PageContext) -> Response:
    if page.request.method == "POST" or page.is_fragment_request:
        # The page that holds the form. The sign-in handler validates it.
        next_url = re.sub(r"^https?://[^/]*", "", page.request.headers.get("referer", ""))
    else:
        next_url = page.build_url()
    return page.redirect_to(f"{SIGN_IN_PATH}?{urlencode({'next': next_url})}")
