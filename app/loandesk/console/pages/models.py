"""The lists of models and versions; activation, rollback and retirement."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Response
from pydantic import BaseModel

from loandesk.base_models import SerialNumber
from loandesk.console.context import PageContext
from loandesk.console.plots import plot_roc
from loandesk.console.policy_changes import PolicyChange
from loandesk.console.release_notices import ReleaseNotices, load_release_notices
from loandesk.console.routing import create_page_router, require_permission
from loandesk.messages import Message
from loandesk.schemas.validation import Cutoff
from loandesk.scoring.policy import Policy
from loandesk.services.models.releases import ActivationRequest
from loandesk.services.monitoring.comparison import ComparisonRequest
from loandesk.services.permissions import Permission
from loandesk.web.localization import localize_findings, localize_version
from loandesk.web.parameters import ModelName, NumberCursor, VersionNumber

router = create_page_router()

# For the lists of versions, events and policies.
_PAGE_SIZE = 10
_ReportPage = Annotated[PageContext, require_permission(Permission.READ_REPORTS)]
_ReleasePage = Annotated[PageContext, require_permission(Permission.RELEASE)]


class _VersionQuery(BaseModel):
    cursor: NumberCursor = None


class _ActivationForm(BaseModel):
    policy: SerialNumber | None = None
    accept_new_inputs: bool = False


@dataclass(frozen=True)
class _PolicyOption:
    """The figures of the activation page if the policy `number` is selected."""

    number: int | None
    change: PolicyChange
    notices: ReleaseNotices
    # For the candidate, and then for the live version.
    cutoffs: list[Cutoff | None]


@router.get("/models")
def list_models(
    page: Annotated[PageContext, require_permission(Permission.LIST_MODELS)],
) -> Response:
    return page.render_template(
        "models.html", models=page.services.models.list_models(page.caller)["items"]
    )


@router.get("/models/{name}")
def show_model(page: _ReportPage, name: ModelName) -> Response:
    queries = page.services.models
    model = queries.get_model(name)
    return page.render_template(
        "model.html",
        name=name,
        model=model,
        activated_versions=queries.find_activated_versions(name),
        live=model["version"] and queries.get_version(name, model["version"]),
        versions=queries.list_versions(name, page.parse_fields(_VersionQuery).cursor, _PAGE_SIZE),
        events=page.services.audit.list_events(page.caller, _PAGE_SIZE, model=name),
    )


@router.get("/models/{name}/versions/{number}/activation")
def show_activation(page: _ReportPage, name: ModelName, number: VersionNumber) -> Response:
    services = page.services
    live = services.registry.live_deployments.get(name)
    numbers = [number, live.version] if live and live.version != number else [number]
    versions = [services.models.get_version(name, version) for version in numbers]
    artifacts = [services.registry.get_artifact(name, version) for version in numbers]
    policy = services.releases.get_effective_policy(name, artifacts[0])
    policies = services.models.list_policies(name, None, _PAGE_SIZE)["items"]
    # By the number of the selected policy; None keeps the one in force.
    selectable_policies: dict[int | None, Policy] = {None: policy}
    for item in policies:
        if not item["in_force"]:
            selectable_policies[item["policy"]] = Policy.from_stored_terms(item["terms"])
    validations = [version["validation"] for version in versions]
    return page.render_template(
        "activation.html",
        name=name,
        live=live,
        policy=policy,
        candidate=localize_version(versions[0], page.language, "console"),
        versions=versions,
        was_live=number in services.models.find_activated_versions(name),
        options=[
            _PolicyOption(
                policy_number,
                PolicyChange(policy, selected, number, artifacts[0]),
                load_release_notices(page, name, number, policy_number),
                # The live version keeps the policy in force until the activation.
                [
                    artifact.ranking.get_cutoff(terms.threshold) if artifact.ranking else None
                    for artifact, terms in zip(artifacts, (selected, policy), strict=False)
                ],
            )
            for policy_number, selected in selectable_policies.items()
        ],
        rejection=Message("constant_version", version=number) if artifacts[0].constant else None,
        roc_chart=plot_roc(page.formatter, *validations) if any(validations) else None,
    )


@router.get("/models/{name}/versions/{number}/replay")
def compare_version(page: _ReportPage, name: ModelName, number: VersionNumber) -> Response:
    policy_number = page.parse_fields(_ActivationForm).policy
    policy = page.services.models.get_policy(name, policy_number) if policy_number else None
    request = ComparisonRequest(version=number, policy=policy)
    comparison = page.services.comparison.compare_with_live(name, request)
    comparison = localize_findings(comparison, page.language, "console")
    return page.render_template("fragments/comparison.html", comparison=comparison)


@router.post("/models/{name}/versions/{number}/activate")
def activate_version(page: _ReleasePage, name: ModelName, number: VersionNumber) -> Response:
    request = ActivationRequest(version=number, **page.parse_fields(_ActivationForm).model_dump())
    page.services.releases.activate_release(page.caller, name, request)
    return page.redirect_to(f"/console/models/{name}?flash=activated")


@router.post("/models/{name}/retire")
def retire_model(page: _ReleasePage, name: ModelName) -> Response:
    page.services.releases.retire_model(page.caller, name)
    return page.redirect_to(f"/console/models/{name}?flash=retired")
