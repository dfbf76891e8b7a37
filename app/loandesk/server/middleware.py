"""The outermost middleware: request ids, cache freshness, request metrics and the access log."""

import logging
import os
import re
import time
from collections.abc import Awaitable
from functools import cache
from itertools import count

from fastapi import Request
from prometheus_client import Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from loandesk.bootstrap import Services
from loandesk.problems import Unavailable
from loandesk.telemetry.logs import current_request_id
from loandesk.telemetry.metrics import REQUEST_SECONDS
from loandesk.web.problem_responses import build_problem_response

logger = logging.getLogger(__name__)

_VALID_REQUEST_ID = re.compile(rb"[A-Za-z0-9._-]{1,64}")
# These paths must respond during a database outage.
_DATABASE_INDEPENDENT_PATHS = {"/health/live", "/metrics"}
# Other methods share one label, which bounds the number of time series.
_LABELED_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE"}
# A success on these routes is already recorded as a decision, or is a routine probe.
_UNLOGGED_ROUTES = {"/score", "/health/live", "/health/ready", "/metrics"}


class RequestMiddleware:
    def __init__(self, app: ASGIApp, services: Services) -> None:
        self._app = app
        self._services = services
        self._has_replicas = services.cache_refresher.has_replicas
        self._unlogged_routes = set() if services.settings.log_every_request else _UNLOGGED_ROUTES
        prefix = os.urandom(6).hex().encode()
        self._request_ids = (b"%s-%x" % (prefix, number) for number in count())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        start_time = time.perf_counter()
        request_id = dict(scope["headers"]).get(b"x-request-id")
        if not request_id or not _VALID_REQUEST_ID.fullmatch(request_id):
            request_id = next(self._request_ids)
        current_request_id.set(request_id.decode())
        # `state` is optional in ASGI. Whatever sends the response replaces `status`.
        state = scope.setdefault("state", {})
        state["services"], state["request_id"], state["status"] = self._services, request_id, 500

        def send_with_request_id(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                state["status"] = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id)]
            return send(message)

        try:
            app = self._app
            if self._has_replicas and scope["path"] not in _DATABASE_INDEPENDENT_PATHS:
                try:
                    await self._services.cache_refresher.wait_until_fresh()
                except Unavailable as problem:
                    app = build_problem_response(Request(scope), problem)
            await app(scope, receive, send_with_request_id)
        finally:
            self._record_request(scope, state["status"], time.perf_counter() - start_time)

    def _record_request(self, scope: Scope, status: int, seconds: float) -> None:
        """Add the request to the duration histogram, and log it unless it is a routine success."""
        # Only the route's pattern is recorded: the path or query can hold an applicant's reference.
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in _LABELED_METHODS else "other"
        _get_histogram(method, route, status).observe(seconds)
        if status >= 400 or route not in self._unlogged_routes:
            fields = {"method": method, "route": route, "status": status}
            fields["milliseconds"] = round(seconds * 1000, 1)
            if caller := scope["state"].get("caller"):
                fields["key_id"] = caller.id
            logger.info("request", extra={"fields": fields})


@cache
def _get_histogram(method: str, route: str, status: int) -> Histogram:
    return REQUEST_SECONDS.labels(method, route, status)
