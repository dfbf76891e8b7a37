"""The modelling workbench: a book's columns, and a preview of training with the form's settings.

The browser sends the file again for each step, so that no replica has to keep it.
"""

from typing import Annotated, Any

from fastapi import Response
from pydantic import BaseModel, Field

from loandesk.base_models import SerialNumber
from loandesk.console.context import PageContext
from loandesk.console.routing import create_page_router, require_permission
from loandesk.console.workbench.parsing import list_derived_inputs, parse_spec
from loandesk.console.workbench.prefill import build_fields, build_file_option_fields
from loandesk.console.workbench.views import build_element_id, build_preview_view
from loandesk.learning.logistic.options import LogisticOptions
from loandesk.services.models.training_previews import VersionBook
from loandesk.services.permissions import Permission
from loandesk.web.localization import localize_inspection
from loandesk.web.parameters import ModelName

router = create_page_router()

_UploadPage = Annotated[PageContext, require_permission(Permission.TRAIN, accepts_file=True)]
type _Auc = Annotated[float, Field(ge=0, le=1)]


class _BaseVersionForm(BaseModel):
    model: ModelName
    from_version: SerialNumber | None = None


class _PreviewForm(BaseModel):
    is_validated: bool = False
    # The figures that the page showed last.
    previous_training_auc: _Auc | None = None
    previous_validation_auc: _Auc | None = None


@router.get("/train")
def show_training_form(
    page: Annotated[PageContext, require_permission(Permission.TRAIN)],
) -> Response:
    base = None
    if page.fields.keys() & {"model", "from_version"}:
        form = page.parse_fields(_BaseVersionForm)
        number = form.from_version or page.services.training.find_base_version_number(form.model)
        base = VersionBook(form.model, number) if number else None
    file_options = build_file_option_fields(_get_training_spec(page, base))
    return page.render_template("train.html", base=base, file_options=file_options)


@router.post("/train/inspect")
def inspect_upload(page: _UploadPage) -> Response:
    services, base = page.services, _parse_base_version(page)
    if base and not page.upload.data:
        inspection = services.training_previews.inspect_stored_book(base)
    else:
        upload = page.upload.get_file()
        inspection = services.datasets.inspect_upload(upload, page.parse_file_options())
    fields = page.fields
    # Edited settings always include a method.
    if "method" not in fields and (spec := _get_training_spec(page, base)):
        fields = fields | build_fields(spec, inspection, page.formatter)
    return page.render_template(
        "fragments/inspection.html",
        inspection=localize_inspection(inspection, page.language, "console"),
        base=base,
        fields=fields,
        defaults=LogisticOptions(),
        derived_inputs=list_derived_inputs(fields),
        build_element_id=build_element_id,
    )


@router.post("/train/preview")
def preview_training(page: _UploadPage) -> Response:
    form, base = page.parse_fields(_PreviewForm), _parse_base_version(page)
    spec = parse_spec(page.fields, page.parse_file_options(), page.number_parser)
    if spec is None:
        return Response(status_code=204)
    source = base if base and not page.upload.data else page.upload.get_file()
    previews = page.services.training_previews
    preview = previews.preview_training(source, spec, is_validated=form.is_validated)
    return page.render_template(
        "fragments/training_preview.html",
        preview=preview,
        view=build_preview_view(preview, page.language),
        form=form,
        spec=spec,
        fields=page.fields,
        build_element_id=build_element_id,
    )


def _parse_base_version(page: PageContext) -> VersionBook | None:
    if "from_version" not in page.fields:
        return None
    form = page.parse_fields(_BaseVersionForm)
    return VersionBook(form.model, form.from_version) if form.from_version else None


def _get_training_spec(page: PageContext, base: VersionBook | None) -> dict[str, Any]:
    """Return the spec of `base`; empty if there is none, as for an imported points table."""
    spec = page.services.models.get_version(base.model, base.number)["spec"] if base else {}
    return spec if "target" in spec else {}
