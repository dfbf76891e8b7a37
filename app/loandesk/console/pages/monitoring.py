"""The monitoring report of a version."""

from typing import Annotated

from fastapi import Response

from loandesk.base_models import SerialNumber
from loandesk.console.context import PageContext
from loandesk.console.forms import DateRange
from loandesk.console.plots import plot_calibration, plot_monthly_rates
from loandesk.console.routing import create_page_router, require_permission
from loandesk.services.permissions import Permission
from loandesk.web.parameters import ModelName

router = create_page_router()


class _MonitoringQuery(DateRange):
    version: SerialNumber | None = None


@router.get("/models/{name}/monitoring")
def show_monitoring(
    page: Annotated[PageContext, require_permission(Permission.READ_REPORTS)], name: ModelName
) -> Response:
    services, formatter, query = page.services, page.formatter, page.parse_fields(_MonitoringQuery)
    report = services.monitoring.build_report(name, query.version, query.since, query.until)
    bands = [
        (1 - band["predicted_bad_rate"], 1 - band["bad_rate"])
        for band in report["calibration"]["bands"]
        if band["predicted_bad_rate"] is not None and band["bad_rate"] is not None
    ]
    months = report["months"]
    return page.render_template(
        "monitoring.html",
        name=name,
        report=report,
        columns=services.registry.get_artifact(name, report["version"]).columns_by_name,
        calibration_chart=plot_calibration(formatter, bands) if bands else None,
        monthly_chart=plot_monthly_rates(formatter, months) if len(months) > 1 else None,
    )
