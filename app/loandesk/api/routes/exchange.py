"""Routes that export, import and evaluate a version."""

from typing import Annotated

from fastapi import Query, Request, Response

from loandesk.api.authorization import create_router, require_permission
from loandesk.api.dependencies import CallerDep, LanguageDep, ServicesDep
from loandesk.api.openapi_fragments import build_form_content
from loandesk.exchange.specs import EvaluationSpec, ImportSpec
from loandesk.schemas.errors import localize_items
from loandesk.schemas.exchange import EXPORT_MEDIA_TYPES, Evaluation, ExportFormat, SqlDialect
from loandesk.schemas.models import ModelVersion
from loandesk.services.models.imports import ImportRequest
from loandesk.services.permissions import Permission
from loandesk.web.downloads import build_file_response
from loandesk.web.localization import localize_version
from loandesk.web.parameters import ModelName, VersionNote, VersionNumber
from loandesk.web.responses import build_json_response
from loandesk.web.uploads import open_upload, run_in_upload_thread

router = create_router("Models")

# Up to three dotted parts, each of which is quoted in the query.
_TABLE_PATTERN = r"^[^.\x00-\x1f]{1,128}(\.[^.\x00-\x1f]{1,128}){0,2}$"


def _build_request_body(description: str, example: str) -> dict[str, object]:
    schema = {"type": "string", "contentMediaType": "application/json"}
    spec_schema = {**schema, "description": description, "example": example}
    return {"required": True, "content": build_form_content(spec=spec_schema)}


@router.get(
    "/admin/models/{name}/versions/{number}/export",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in EXPORT_MEDIA_TYPES.values()}}},
    openapi_extra=require_permission(Permission.READ_REPORTS),
)
def export_version(
    services: ServicesDep,
    name: ModelName,
    number: VersionNumber,
    export_format: Annotated[ExportFormat, Query(alias="format")] = "json",
    dialect: Annotated[SqlDialect, Query(description="For sql.")] = "postgres",
    table: Annotated[str, Query(pattern=_TABLE_PATTERN, description="For sql.")] = "applicants",
) -> Response:
    """Return the model without its policy. A format that cannot reproduce it exactly is 422."""
    return build_file_response(
        *services.exports.export_version(name, number, export_format, dialect, table)
    )


@router.post(
    "/admin/models/{name}/import",
    status_code=201,
    response_model=ModelVersion,
    openapi_extra=require_permission(
        Permission.TRAIN,
        accepts_files=True,
        requestBody=_build_request_body(
            "For a points table: its scale, and any `columns`, as JSON text.",
            '{"points": {"base": 600, "odds": 50, "double": 20}}',
        ),
    ),
)
async def import_version(
    request: Request,
    services: ServicesDep,
    caller: CallerDep,
    language: LanguageDep,
    name: ModelName,
    activate: bool = False,
    accept_new_inputs: bool = False,
    note: VersionNote = None,
) -> Response:
    """Store a JSON export, or a table of `Variable`, `Bin` and `Points`, as a new version."""
    async with open_upload(request, ["spec"]) as upload:
        spec = upload.parse_spec(ImportSpec)
        import_request = ImportRequest(name, spec, activate, accept_new_inputs, note)
        version = await run_in_upload_thread(
            services.imports.import_version, upload.get_file(), caller, import_request
        )
    response = build_json_response(localize_version(version, language), 201)
    response.headers["Location"] = f"/admin/models/{name}/versions/{version['version']}"
    return response


@router.post(
    "/admin/models/{name}/versions/{number}/evaluate",
    openapi_extra=require_permission(
        Permission.TRAIN,
        accepts_files=True,
        requestBody=_build_request_body(
            "Any of `target`, `good`, `bad`, `weight`, `monitor` and the file options, as JSON "
            "text. By default, the version's.",
            "{}",
        ),
    ),
)
async def evaluate_version(
    request: Request,
    services: ServicesDep,
    language: LanguageDep,
    name: ModelName,
    number: VersionNumber,
) -> Evaluation:
    """Return the version's metrics, PSI and group rates on a book. Nothing is stored."""
    async with open_upload(request, ["spec"]) as upload:
        spec = upload.parse_spec(EvaluationSpec)
        evaluation = await run_in_upload_thread(
            services.evaluations.evaluate_version, upload.get_file(), name, number, spec
        )
    return {**evaluation, "warnings": localize_items(evaluation["warnings"], language)}
