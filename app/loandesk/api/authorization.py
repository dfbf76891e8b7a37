"""The route class that checks the key, the permission and the URL before reading the body."""

import time
from collections.abc import Callable, Coroutine
from functools import cached_property, lru_cache
from typing import Any, Self

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import QueryParams
from starlette.types import Receive, Scope

from loandesk.api.dependencies import AuthorizedRequest
from loandesk.bootstrap import Services
from loandesk.inputs.json_parsing import check_storable, parse_json
from loandesk.messages import LANGUAGES, Message, suggest_name
from loandesk.problems import InvalidInput, MissingKey, Unauthenticated
from loandesk.services.permissions import Permission
from loandesk.web.requests import limit_receive

# Keys of `openapi_extra` that configure the route, and are removed from the published document.
PERMISSION_KEY = "x-permission"
ACCEPTS_FILES_KEY = "x-accepts-files"

_REPEATABLE_PARAMETERS = ("metadata",)


def require_permission(
    permission: Permission, *, accepts_files: bool = False, **operation_fields: object
) -> dict[str, Any]:
    """Return an `openapi_extra` that both enforces and documents `permission`.

    `accepts_files` selects the larger body limit. `operation_fields` go to the OpenAPI operation.
    """
    return {PERMISSION_KEY: permission, ACCEPTS_FILES_KEY: accepts_files, **operation_fields}


def create_router(tag: str) -> APIRouter:
    """Return a router whose routes must each declare `require_permission`."""
    # Bearer authentication uses no cookie, so there is no CSRF and any content type is safe.
    return APIRouter(route_class=AuthorizedRoute, tags=[tag], strict_content_type=False)


class AuthorizedRoute(APIRoute):
    def __init__(
        self,
        path: str,
        endpoint: Callable[..., Any],
        *,
        openapi_extra: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        if openapi_extra is None or PERMISSION_KEY not in openapi_extra:
            raise TypeError(f"Route {path} must set openapi_extra=require_permission(...)")
        self.permission: Permission = openapi_extra[PERMISSION_KEY]
        self._accepts_files: bool = openapi_extra[ACCEPTS_FILES_KEY]
        self._extra_parameters = openapi_extra.get("parameters", ())
        super().__init__(path, endpoint, openapi_extra=openapi_extra, **options)

    @cached_property
    def _query_names(self) -> frozenset[str]:
        names = [field.alias for field in self.dependant.query_params]
        names += [item["name"] for item in self._extra_parameters if item["in"] == "query"]
        return frozenset([*names, "language"])

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request = super().get_route_handler()

        async def authorize_and_handle(request: Request) -> Response:
            authorized = await self.authorize_request(request.scope, request.receive)
            request.state.authorized_request = authorized
            request = Request(request.scope, authorized.receive)
            if self.body_field:
                request = await _StrictJsonRequest.from_request(request)
            return await handle_request(request)

        return authorize_and_handle

    async def authorize_request(self, scope: Scope, receive: Receive) -> AuthorizedRequest:
        """Check the key, its limits, the URL and the size, and return the size-limited request."""
        services: Services = scope["state"]["services"]
        headers = dict(scope["headers"])
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not (token := token.strip()):
            raise MissingKey(Message("bearer_token_missing"))
        try:
            caller = services.access.authenticate(token)
        except Unauthenticated:
            # Another replica may have created the key since the last cache refresh.
            await services.cache_refresher.wait_until_fresh(time.monotonic())
            caller = services.access.authenticate(token)
        scope["state"]["caller"] = caller
        services.access.admit_request(caller)
        caller.check_permission(self.permission)

        _check_url(scope["path"], scope["query_string"], self._query_names)
        if caller.models:
            # Every route names a model by the path parameter `name` or the query parameter `model`.
            path_model = scope.get("path_params", {}).get("name")
            caller.check_model_access(path_model, _parse_model_parameter(scope["query_string"]))
        settings = services.settings
        limit = settings.max_file_bytes if self._accepts_files else settings.max_applicant_bytes
        receive = limit_receive(receive, headers.get(b"content-length"), limit)
        return AuthorizedRequest(services, caller, scope["query_string"], headers, receive)


@lru_cache(maxsize=64)
def _check_url(path: str, query_string: bytes, allowed_names: frozenset[str]) -> None:
    """Reject NUL, an unsupported language, and unknown or repeated query parameters.

    A misspelled `threshold` would otherwise silently decide at the policy's threshold.
    """
    if b"%00" in query_string or "\0" in path:
        raise InvalidInput(Message("url_contains_nul"))
    seen_names = set()
    for name, value in QueryParams(query_string).multi_items():
        if name not in allowed_names:
            suggestion = suggest_name(name, allowed_names)
            message = Message("unknown_query_parameter", suggestion=suggestion)
            raise InvalidInput.for_field(name, message)
        if name in seen_names and name not in _REPEATABLE_PARAMETERS:
            raise InvalidInput.for_field(name, Message("duplicate_query_parameter"))
        if name == "language" and value not in LANGUAGES:
            raise InvalidInput.for_field(name, Message("value_not_in_choices", choices=LANGUAGES))
        seen_names.add(name)


@lru_cache(maxsize=64)
def _parse_model_parameter(query_string: bytes) -> str | None:
    return QueryParams(query_string).get("model")


class _StrictJsonRequest(Request):
    """A request whose JSON body is parsed by `parse_json`, as on the scoring routes."""

    _document: Any

    @classmethod
    async def from_request(cls, request: Request) -> Self:
        # `curl -d` labels JSON as a form. FastAPI treats a body without a content type as JSON.
        scope = request.scope
        scope["headers"] = [header for header in scope["headers"] if header[0] != b"content-type"]
        parsed = cls(scope, request.receive)
        parsed._document = check_storable(parse_json(await parsed.body()))
        return parsed

    async def json(self) -> Any:
        return self._document
