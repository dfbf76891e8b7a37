"""Exception handlers that respond with RFC 9457 problem details in the caller's language."""

import json
import logging
from collections.abc import Mapping
from http import HTTPMethod

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Match
from starlette.staticfiles import StaticFiles

from loandesk.messages import Message
from loandesk.problems import (
    Forbidden,
    Malformed,
    MissingKey,
    NotFound,
    Problem,
    RateLimited,
    StillRunning,
    Unauthenticated,
    Unavailable,
)
from loandesk.schemas.errors import serialize_problem
from loandesk.web.errors import convert_validation_errors
from loandesk.web.negotiation import find_request_language

logger = logging.getLogger(__name__)

PROBLEM_MEDIA_TYPE = "application/problem+json"

_BEARER_CHALLENGE = 'Bearer realm="loandesk"'


def add_exception_handlers(app: FastAPI) -> None:
    # Starlette re-raises whatever only the handler of `Exception` catches, so that it is logged.
    expected_classes = Problem, RequestValidationError, HTTPException, ClientDisconnect, OSError
    for exception_class in (*expected_classes, Exception):
        app.add_exception_handler(exception_class, handle_exception)


async def handle_exception(request: Request, error: Exception) -> Response:
    """Return the problem details response for `error`."""
    problem: Problem
    match error:
        case Problem():
            problem = error
        case RequestValidationError():
            problem = convert_validation_errors(error.errors(), "body", skip=1)
        case HTTPException(status_code=405):
            methods = _list_allowed_methods(request)
            message = Message("method_not_allowed", method=request.method, allowed_methods=methods)
            return _build_response(request, Problem(message), {"Allow": ", ".join(methods)}, 405)
        case HTTPException(status_code=404):
            problem = NotFound(Message("route_not_found", method=request.method))
        case HTTPException():
            problem = Problem(Message("http_request_rejected", cause=error.detail))
            return _build_response(request, problem, error.headers or {}, error.status_code)
        case ClientDisconnect():
            problem = Malformed(Message("request_body_incomplete"))
        case OSError():
            # For example a full disk, or too many open files.
            logger.error("A system call failed: %s", error.strerror)
            problem = Unavailable(Message("server_os_error", cause=error.strerror))
        case _:
            problem = Problem(Message("internal_error"))
    return build_problem_response(request, problem)


def build_problem_response(request: Request, problem: Problem) -> Response:
    """Return `problem` with the status and the headers of its class."""
    headers = {}
    match problem:
        # RFC 6750 section 3: a request without credentials gets no error code.
        case MissingKey():
            headers["WWW-Authenticate"] = _BEARER_CHALLENGE
        case Unauthenticated():
            headers["WWW-Authenticate"] = f'{_BEARER_CHALLENGE}, error="invalid_token"'
        case Forbidden():
            headers["WWW-Authenticate"] = f'{_BEARER_CHALLENGE}, error="insufficient_scope"'
        case RateLimited():
            headers["Retry-After"] = str(problem.parameters["seconds"])
        case Unavailable() | StillRunning():
            headers["Retry-After"] = "1"
    return _build_response(request, problem, headers)


def _build_response(
    request: Request, problem: Problem, headers: Mapping[str, str], status: int | None = None
) -> Response:
    language = find_request_language(request) or "en"
    details = serialize_problem(problem, language, status=status)
    body = json.dumps(details, ensure_ascii=False)
    headers = {**headers, "Content-Language": language}
    return Response(body, details["status"], headers, PROBLEM_MEDIA_TYPE)


def _list_allowed_methods(request: Request) -> list[str]:
    """Return the methods of all routes that match the path. Starlette lists only the first's."""
    if isinstance(request.scope.get("endpoint"), StaticFiles):
        return ["GET", "HEAD"]
    return [
        method.value
        for method in sorted(HTTPMethod)
        if any(
            route.matches({**request.scope, "method": method})[0] is Match.FULL
            for route in request.app.routes
        )
    ]
