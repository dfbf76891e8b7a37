"""Composition of the API, the console and the middleware into one ASGI application."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp

from loandesk.api.authorization import AuthorizedRoute
from loandesk.api.openapi import API_DESCRIPTION, customize_openapi
from loandesk.api.routes import (
    admin,
    batch_jobs,
    batches,
    decisions,
    exchange,
    health,
    models,
    monitoring,
    outbox,
    privacy,
    scoring,
    training,
)
from loandesk.bootstrap import Services
from loandesk.console.app import add_console
from loandesk.server.fast_path import ScoreFastPath
from loandesk.server.middleware import RequestMiddleware
from loandesk.web.problem_responses import add_exception_handlers


def create_app(services: Services) -> ASGIApp:
    """Return the application for `services`. The caller runs their background tasks."""
    [score_route] = [
        route
        for route in scoring.router.routes
        if isinstance(route, AuthorizedRoute) and route.path == "/score"
    ]
    return RequestMiddleware(ScoreFastPath(create_fastapi_app(), score_route), services)


def create_fastapi_app() -> FastAPI:
    """Return the routes and their OpenAPI document, without services or middleware."""
    app = FastAPIOffline(
        title="Loandesk",
        version=version("loandesk"),
        description=API_DESCRIPTION,
        redoc_url=None,
        # Behind a TLS proxy, the redirect would make a client send its key over plain HTTP.
        redirect_slashes=False,
        static_url="/docs/static",
        # Swagger UI would otherwise send the document to a validator on the internet.
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        # FastAPI's telemetry records exception messages, which can contain applicants' data.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    modules = (
        scoring,
        batches,
        batch_jobs,
        decisions,
        models,
        training,
        exchange,
        monitoring,
        admin,
        outbox,
        privacy,
        health,
    )
    for module in modules:
        app.include_router(module.router)
    app.include_router(health.metrics_router)
    add_console(app)
    app.add_route("/", lambda _: RedirectResponse("docs"), include_in_schema=False)
    add_exception_handlers(app)
    customize_openapi(app)
    return app
