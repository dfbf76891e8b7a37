"""Import, export and evaluation of a version."""

from typing import Annotated, get_args

from fastapi import Response
from pydantic import BaseModel, Field

from loandesk.base_models import Note
from loandesk.console.context import PageContext
from loandesk.console.forms import validate_fields
from loandesk.console.model_names import check_name_case
from loandesk.console.plots import plot_calibration, plot_roc
from loandesk.console.routing import create_page_router, require_permission
from loandesk.exchange.specs import EvaluationSpec, ImportSpec
from loandesk.schemas.errors import localize_items
from loandesk.schemas.exchange import ExportFormat, SqlDialect
from loandesk.scoring.policy import PointsScale
from loandesk.services.models.imports import ImportRequest
from loandesk.services.permissions import Permission
from loandesk.web.downloads import build_file_response
from loandesk.web.parameters import ModelName, VersionNumber

router = create_page_router()

_SQL_TABLE = "applicants"
_ReportPage = Annotated[PageContext, require_permission(Permission.READ_REPORTS)]
_UploadPage = Annotated[PageContext, require_permission(Permission.TRAIN, accepts_file=True)]


class _ImportForm(BaseModel):
    model: ModelName
    note: Note | None = None


class _ExportQuery(BaseModel):
    export_format: ExportFormat = Field("json", alias="format")
    dialect: SqlDialect = "postgres"


@router.get("/import")
def show_import_form(
    page: Annotated[PageContext, require_permission(Permission.TRAIN)],
) -> Response:
    return page.render_template("import.html")


@router.post("/import")
def import_version(page: _UploadPage) -> Response:
    form = page.parse_fields(_ImportForm)
    name = form.model
    check_name_case(page, name)
    fields = page.parse_file_options().model_dump(exclude_none=True)
    if points := page.parse_numbers(PointsScale.model_fields):
        # A partial scale must be rejected, and not completed with defaults.
        fields["points"] = dict.fromkeys(PointsScale.model_fields) | points
    if texts := list(filter(str.strip, page.fields.get("special", "").split(";"))):
        codes = [page.number_parser.parse_number("special", text) for text in texts]
        fields["column_defaults"] = {"special": codes}
    request = ImportRequest(name, validate_fields(ImportSpec, fields), note=form.note)
    version = page.services.imports.import_version(page.upload.get_file(), page.caller, request)
    return page.redirect_to(f"/console/models/{name}/versions/{version['version']}?flash=imported")


@router.get("/models/{name}/versions/{number}/exchange")
def show_exchange_forms(page: _ReportPage, name: ModelName, number: VersionNumber) -> Response:
    page.services.registry.get_artifact(name, number)
    dialects = get_args(SqlDialect.__value__)
    return page.render_template(
        "exchange.html", name=name, number=number, dialects=dialects, table=_SQL_TABLE
    )


@router.get("/models/{name}/versions/{number}/export")
def export_version(page: _ReportPage, name: ModelName, number: VersionNumber) -> Response:
    query, exports = page.parse_fields(_ExportQuery), page.services.exports
    return build_file_response(
        *exports.export_version(name, number, query.export_format, query.dialect, _SQL_TABLE)
    )


@router.post("/models/{name}/versions/{number}/evaluate")
def evaluate_version(page: _UploadPage, name: ModelName, number: VersionNumber) -> Response:
    fields = page.parse_file_options().model_dump(exclude_none=True)
    fields |= {key: page.fields[key] for key in ("target", "good") if key in page.fields}
    evaluation = page.services.evaluations.evaluate_version(
        page.upload.get_file(), name, number, validate_fields(EvaluationSpec, fields)
    )
    bands = [(band["predicted"], band["observed"]) for band in evaluation["calibration"]]
    return page.render_template(
        "fragments/evaluation.html",
        evaluation=evaluation,
        warnings=localize_items(evaluation["warnings"], page.language, "console"),
        roc_chart=plot_roc(page.formatter, evaluation),
        calibration_chart=plot_calibration(page.formatter, bands),
    )
