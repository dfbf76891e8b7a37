"""The policy form: cut-offs, rules and the points scale; and the policy history."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Response
from markupsafe import Markup
from pydantic import BaseModel, Field

from loandesk.artifact import ModelArtifact
from loandesk.base_models import SerialNumber
from loandesk.console.context import PageContext
from loandesk.console.forms import validate_fields
from loandesk.console.plots import plot_boundary, plot_strategy_curve
from loandesk.console.policy_changes import PolicyChange
from loandesk.console.policy_form import parse_policy_form
from loandesk.console.release_notices import load_release_notices
from loandesk.console.routing import create_page_router, require_permission
from loandesk.schemas.errors import localize_items
from loandesk.schemas.validation import Cutoff
from loandesk.scoring.policy import Policy, Probability
from loandesk.services.models.policy_previews import PolicyPreviewRequest
from loandesk.services.models.policy_updates import PolicyUpdate
from loandesk.services.models.releases import ActivationRequest
from loandesk.services.monitoring.comparison import ComparisonRequest
from loandesk.services.permissions import Permission
from loandesk.web.localization import localize_findings
from loandesk.web.parameters import ModelName, NumberCursor, VersionNumber
from loandesk.workers.types import TrainingPoints

router = create_page_router()

_POLICY_PAGE_SIZE = 10
_ReportPage = Annotated[PageContext, require_permission(Permission.READ_REPORTS)]
_ReleasePage = Annotated[PageContext, require_permission(Permission.RELEASE)]


class _PolicyQuery(BaseModel):
    # The version whose rates are shown; by default the live or else the latest one.
    version: SerialNumber | None = None
    cursor: NumberCursor = None


class _Thresholds(BaseModel):
    threshold: float = Field(ge=0, le=1)
    refer_from: float | None = Field(None, ge=0, le=1)


class _ProfitTerms(BaseModel):
    margin: float | None = None
    # Not `loss_given_default`, which is a field of the offer in the same form.
    loss: Probability | None = None


@dataclass(frozen=True)
class _CutoffView:
    """The effect of a pair of thresholds on one version."""

    version: int
    artifact: ModelArtifact
    # These three are None if the version was not validated.
    approval_cutoff: Cutoff | None
    referral_cutoff: Cutoff | None
    strategy_chart: Markup | None
    # These two are None unless the version has exactly two numeric features.
    training_points: TrainingPoints | None
    boundary_chart: Markup | None


@router.get("/models/{name}/policy")
def show_policy(page: _ReportPage, name: ModelName) -> Response:
    services = page.services
    number, artifact = _get_selected_version(page, name)
    # Read first: after a concurrent change the form is then rejected, and never overwrites it.
    based_on = services.models.get_policy_number(name) or 0
    policy = services.releases.get_effective_policy(name, artifact)
    live = services.registry.live_deployments.get(name)
    cursor = page.parse_fields(_PolicyQuery).cursor
    history = services.models.list_policies(name, cursor, _POLICY_PAGE_SIZE)
    return page.render_template(
        "policy.html",
        name=name,
        policy=policy,
        based_on=based_on,
        live=live,
        notices=load_release_notices(page, name, number),
        history=history,
        terms=[Policy.from_stored_terms(item["terms"]) for item in history["items"]],
        view=_build_cutoff_view(page, name, policy),
    )


@router.get("/models/{name}/policies/{number}")
def show_stored_policy(page: _ReportPage, name: ModelName, number: VersionNumber) -> Response:
    policy = page.services.models.get_policy(name, number)
    return page.render_template("stored_policy.html", name=name, number=number, policy=policy)


@router.get("/models/{name}/policy/effect")
def show_cutoff_effect(page: _ReportPage, name: ModelName) -> Response:
    thresholds = validate_fields(_Thresholds, page.parse_numbers(_Thresholds.model_fields))
    view = _build_cutoff_view(page, name, thresholds)
    return page.render_template("fragments/cutoff.html", view=view)


@router.post("/models/{name}/policy/replay")
def compare_policy(page: _ReportPage, name: ModelName) -> Response:
    version = page.parse_fields(_PolicyQuery).version
    policy = page.services.releases.resolve_update(name, _parse_update(page, name))
    request = ComparisonRequest(version=version, policy=policy)
    comparison = page.services.comparison.compare_with_live(name, request)
    comparison = localize_findings(comparison, page.language, "console")
    return page.render_template("fragments/comparison.html", comparison=comparison)


@router.post("/models/{name}/policy/preview")
def preview_policy(page: _ReportPage, name: ModelName) -> Response:
    terms = validate_fields(_ProfitTerms, page.parse_numbers(_ProfitTerms.model_fields))
    fields = {
        "version": page.parse_fields(_PolicyQuery).version,
        "margin": terms.margin,
        "loss_given_default": terms.loss,
    }
    request = validate_fields(PolicyPreviewRequest, fields)
    request = request.model_copy(update={"policy": _parse_update(page, name)})
    preview = page.services.policy_previews.preview_policy(name, request)
    warnings = localize_items(preview["warnings"], page.language, "console")
    return page.render_template("fragments/policy_preview.html", preview=preview, warnings=warnings)


@router.post("/models/{name}/policy")
def set_policy(page: _ReleasePage, name: ModelName) -> Response:
    releases, update = page.services.releases, _parse_update(page, name)
    policy = releases.resolve_update(name, update)
    is_proposal = page.services.settings.require_second_approver
    if confirmation := _request_confirmation(page, name, policy, is_proposal=is_proposal):
        return confirmation
    release = releases.set_policy(page.caller, name, update)
    flash = "policy_in_force" if release["in_force"] else "policy_proposed"
    return _redirect_to_policy(page, name, flash)


@router.post("/models/{name}/policies/{number}/activate")
def activate_policy(page: _ReleasePage, name: ModelName, number: VersionNumber) -> Response:
    policy = page.services.models.get_policy(name, number)
    if confirmation := _request_confirmation(page, name, policy, is_proposal=False):
        return confirmation
    request = ActivationRequest(policy=number, accept_new_inputs="accept_new_inputs" in page.fields)
    page.services.releases.activate_release(page.caller, name, request)
    return _redirect_to_policy(page, name, "policy_in_force")


def _request_confirmation(
    page: PageContext, name: str, policy: Policy, *, is_proposal: bool
) -> Response | None:
    """Return the confirmation of `policy`, or None if the form has confirmed this exact change."""
    services = page.services
    live = services.registry.live_deployments.get(name)
    number, artifact = (live.version, live.artifact) if live else _get_selected_version(page, name)
    current_policy = services.releases.get_effective_policy(name, artifact)
    change = PolicyChange(current_policy, policy, number, artifact)
    if page.fields.get("confirmation") == change.digest:
        return None
    notices = load_release_notices(page, name, number, policy)
    if notices.problem:
        return page.render_template("fragments/problem.html", 422, problem=notices.problem)
    comparison = None
    if live:
        comparison = services.comparison.compare_with_live(name, ComparisonRequest(policy=policy))
        comparison = localize_findings(comparison, page.language, "console")
    return page.render_template(
        "fragments/policy_confirmation.html",
        change=change,
        notices=notices,
        comparison=comparison,
        is_proposal=is_proposal,
    )


def _redirect_to_policy(page: PageContext, name: str, flash: str) -> Response:
    number, _ = _get_selected_version(page, name)
    return page.redirect_to(f"/console/models/{name}/policy?version={number}&flash={flash}")


def _get_selected_version(page: PageContext, name: str) -> tuple[int, ModelArtifact]:
    services, number = page.services, page.parse_fields(_PolicyQuery).version
    number = number or services.models.get_default_version_number(name)
    return number, services.registry.get_artifact(name, number)


def _build_cutoff_view(page: PageContext, name: str, cutoffs: _Thresholds | Policy) -> _CutoffView:
    number, artifact = _get_selected_version(page, name)
    ranking, threshold, formatter = artifact.ranking, cutoffs.threshold, page.formatter
    refer_from = threshold if cutoffs.refer_from is None else min(cutoffs.refer_from, threshold)
    points = page.services.datasets.sample_training_points(name, number)
    return _CutoffView(
        version=number,
        artifact=artifact,
        approval_cutoff=ranking.get_cutoff(threshold) if ranking else None,
        referral_cutoff=ranking.get_cutoff(refer_from) if ranking else None,
        strategy_chart=plot_strategy_curve(formatter, ranking, threshold) if ranking else None,
        training_points=points,
        boundary_chart=plot_boundary(formatter, artifact, points, threshold) if points else None,
    )


def _parse_update(page: PageContext, name: str) -> PolicyUpdate:
    _, artifact = _get_selected_version(page, name)
    current_policy = page.services.releases.get_effective_policy(name, artifact)
    return parse_policy_form(page, artifact, current_policy)
