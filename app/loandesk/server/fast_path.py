"""Serves /score without FastAPI's router and middleware, which cost more than a decision.

The route keeps its authorization, endpoint, error responses and OpenAPI operation.
"""

import logging

from fastapi import Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from loandesk.api.authorization import AuthorizedRoute
from loandesk.server.direct_responses import WRITE_RESPONSE_KEY
from loandesk.web.problem_responses import handle_exception
from loandesk.web.responses import JSON_MEDIA_TYPE, serialize_json

logger = logging.getLogger(__name__)


class ScoreFastPath:
    """Calls the endpoint of `route` directly, and passes all other requests to `app`.

    The endpoint must take only an `AuthorizedRequest`, and return a JSON-serializable value.
    """

    def __init__(self, app: ASGIApp, route: AuthorizedRoute) -> None:
        self._app = app
        self._route = route
        self._operations = {(method, route.path) for method in route.methods or ()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (scope.get("method"), scope.get("path")) not in self._operations:
            await self._app(scope, receive, send)
            return
        route = scope["route"] = self._route
        try:
            request = await route.authorize_request(scope, receive)
            body = serialize_json(await route.endpoint(request))
        except Exception as error:
            response = await handle_exception(Request(scope), error)
            if response.status_code == 500:
                logger.exception("Unhandled exception in a request")
            await response(scope, receive, send)
            return
        state = scope["state"]
        write_response = state.get(WRITE_RESPONSE_KEY)
        if write_response and write_response(state["request_id"], body):
            state["status"] = 200
        else:
            await Response(body, media_type=JSON_MEDIA_TYPE)(scope, receive, send)
