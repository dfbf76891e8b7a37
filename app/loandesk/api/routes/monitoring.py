"""Routes for monitoring reports and champion/challenger comparisons."""

from typing import Annotated

from fastapi import Body, Query

from loandesk.api.authorization import create_router, require_permission
from loandesk.api.dependencies import LanguageDep, ServicesDep
from loandesk.base_models import SerialNumber
from loandesk.schemas.monitoring import Comparison, MonitoringReport
from loandesk.services.monitoring.comparison import ComparisonRequest
from loandesk.services.permissions import Permission
from loandesk.web.localization import localize_findings
from loandesk.web.parameters import ModelName, PeriodEnd, PeriodStart

router = create_router("Monitoring")


@router.get(
    "/admin/models/{name}/monitoring", openapi_extra=require_permission(Permission.READ_REPORTS)
)
def get_monitoring_report(
    services: ServicesDep,
    language: LanguageDep,
    name: ModelName,
    version: Annotated[SerialNumber | None, Query(description="By default, the live one.")] = None,
    since: PeriodStart = None,
    until: PeriodEnd = None,
) -> MonitoringReport:
    """Return findings, volumes, drift, calibration and group rates for one version's decisions."""
    report = services.monitoring.build_report(name, version, since, until)
    return localize_findings(report, language)


@router.post(
    "/admin/models/{name}/compare", openapi_extra=require_permission(Permission.READ_REPORTS)
)
def compare_challenger(
    services: ServicesDep,
    language: LanguageDep,
    name: ModelName,
    body: Annotated[
        ComparisonRequest, Body(examples=[{"version": 2}, {"policy": {"threshold": 0.8}}])
    ],
) -> Comparison:
    """Replay recorded applicants through the live model and a challenger. Nothing is recorded."""
    return localize_findings(services.comparison.compare_with_live(name, body), language)
