"""Registration of the console's routes on the application."""

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from loandesk.console.pages import (
    access,
    admin,
    decisions,
    exchange,
    jobs,
    models,
    monitoring,
    outcomes,
    policies,
    privacy,
    reports,
    scoring,
    single_sign_on,
    training,
    webhooks,
    workbench,
)
from loandesk.console.rendering import STATIC_DIRECTORY

ROUTERS = (
    admin.router,
    decisions.router,
    exchange.router,
    jobs.router,
    models.router,
    monitoring.router,
    outcomes.router,
    policies.router,
    privacy.router,
    reports.router,
    scoring.router,
    single_sign_on.router,
    training.router,
    webhooks.router,
    workbench.router,
    # Last, because it has the catch-all route.
    access.router,
)


def add_console(app: FastAPI) -> None:
    """Serve the console's pages and static files from `app`, under /console."""
    app.mount("/console/static", StaticFiles(directory=STATIC_DIRECTORY))
    for router in ROUTERS:
        app.include_router(router)
