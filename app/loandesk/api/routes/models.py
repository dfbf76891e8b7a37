"""Routes that read models, versions and policies, and change which of them are live."""

from typing import Annotated

from fastapi import Body, Query

from loandesk.api.authorization import create_router, require_permission
from loandesk.api.dependencies import CallerDep, LanguageDep, ServicesDep
from loandesk.schemas.common import Page
from loandesk.schemas.errors import localize_items
from loandesk.schemas.models import (
    ModelSummary,
    ModelVersion,
    PolicyPreview,
    PolicyVersion,
    Release,
    Retirement,
)
from loandesk.services.models.policy_previews import PolicyPreviewRequest
from loandesk.services.models.policy_updates import PolicyUpdate
from loandesk.services.models.releases import ActivationRequest
from loandesk.services.permissions import Permission
from loandesk.web.localization import localize_release, localize_version
from loandesk.web.parameters import ModelName, NumberCursor, PageLimit, VersionNumber

router = create_router("Models")


class PolicyRequest(PolicyUpdate):
    """An absent key keeps the value in force, and null removes it."""


@router.get("/models", openapi_extra=require_permission(Permission.LIST_MODELS))
def list_models(services: ServicesDep, caller: CallerDep) -> Page[ModelSummary]:
    return services.models.list_models(caller)


@router.get("/models/{name}", openapi_extra=require_permission(Permission.LIST_MODELS))
def get_model(services: ServicesDep, name: ModelName) -> ModelSummary:
    """Return the live version, its threshold, and the applicant's JSON Schema with an example."""
    return services.models.get_model(name)


@router.get(
    "/admin/models/{name}/versions", openapi_extra=require_permission(Permission.READ_REPORTS)
)
def list_versions(
    services: ServicesDep,
    language: LanguageDep,
    name: ModelName,
    cursor: NumberCursor = None,
    limit: PageLimit = 20,
) -> Page[ModelVersion]:
    """Return the model's versions, newest first."""
    page = services.models.list_versions(name, cursor, limit)
    return {**page, "items": [localize_version(version, language) for version in page["items"]]}


@router.get(
    "/admin/models/{name}/versions/{number}",
    openapi_extra=require_permission(Permission.READ_REPORTS),
)
def get_version(
    services: ServicesDep, language: LanguageDep, name: ModelName, number: VersionNumber
) -> ModelVersion:
    return localize_version(services.models.get_version(name, number), language)


@router.get(
    "/admin/models/{name}/policies", openapi_extra=require_permission(Permission.READ_REPORTS)
)
def list_policies(
    services: ServicesDep, name: ModelName, cursor: NumberCursor = None, limit: PageLimit = 100
) -> Page[PolicyVersion]:
    """Return the model's policies, newest first."""
    return services.models.list_policies(name, cursor, limit)


@router.post("/admin/models/{name}/activate", openapi_extra=require_permission(Permission.RELEASE))
def activate_model(
    services: ServicesDep,
    caller: CallerDep,
    language: LanguageDep,
    name: ModelName,
    body: Annotated[ActivationRequest, Body(examples=[{"version": 1}])],
) -> Release:
    """Make a version or a numbered policy live immediately. An older number rolls back."""
    return localize_release(services.releases.activate_release(caller, name, body), language)


@router.put("/admin/models/{name}/policy", openapi_extra=require_permission(Permission.RELEASE))
def set_policy(
    services: ServicesDep,
    caller: CallerDep,
    language: LanguageDep,
    name: ModelName,
    body: Annotated[PolicyRequest, Body(examples=[{"threshold": 0.6, "refer_from": 0.4}])],
    accept_new_inputs: Annotated[bool, Query(description="As in the body.")] = False,
    replace: Annotated[bool, Query(description="Absent keys take their defaults.")] = False,
) -> Release:
    """Create a numbered policy from the one in force and the keys of the body."""
    update = body.model_copy(update={"accept_new_inputs": True}) if accept_new_inputs else body
    release = services.releases.set_policy(caller, name, update, replaces_all=replace)
    return localize_release(release, language)


@router.post(
    "/admin/models/{name}/policy/preview", openapi_extra=require_permission(Permission.READ_REPORTS)
)
def preview_policy(
    services: ServicesDep,
    language: LanguageDep,
    name: ModelName,
    body: Annotated[
        PolicyPreviewRequest, Body(examples=[{"margin": 0.1, "loss_given_default": 0.6}])
    ],
) -> PolicyPreview:
    """Return a policy's cut-off table and how often each rule fires. Nothing is stored."""
    preview = services.policy_previews.preview_policy(name, body)
    return {**preview, "warnings": localize_items(preview["warnings"], language, "api")}


@router.post("/admin/models/{name}/retire", openapi_extra=require_permission(Permission.RELEASE))
def retire_model(services: ServicesDep, caller: CallerDep, name: ModelName) -> Retirement:
    """Stop scoring with the model. Its history is kept, and an activation makes it live again."""
    return services.releases.retire_model(caller, name)
