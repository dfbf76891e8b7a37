"""Health checks and metrics, for orchestrators and Prometheus."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from loandesk.api.authorization import create_router, require_permission
from loandesk.api.dependencies import CallerDep, ServicesDep
from loandesk.problems import Unavailable
from loandesk.schemas.health import Health
from loandesk.services.permissions import Permission
from loandesk.telemetry.metrics import render_metrics

router = APIRouter(tags=["Health"])
metrics_router = create_router("Health")


@router.get("/health/live")
async def check_liveness() -> Health:
    """Return 200 if the process is running."""
    return {"status": "live"}


@router.get("/health/ready")
async def check_readiness(services: ServicesDep) -> Health:
    """Return 200 if a decision could be stored now, and 503 otherwise."""
    await services.cache_refresher.check_ready()
    return {"status": "ready"}


@metrics_router.get(
    "/metrics",
    response_class=PlainTextResponse,
    openapi_extra=require_permission(Permission.READ_METRICS),
)
def get_metrics(services: ServicesDep, caller: CallerDep) -> PlainTextResponse:
    """Return the metrics in the Prometheus text format."""
    try:
        samples = services.gauges.collect_samples()
    except Unavailable:
        # The counters remain available during a database outage.
        samples = []
    return PlainTextResponse(
        render_metrics(samples, caller.models), media_type="text/plain; version=0.0.4"
    )
