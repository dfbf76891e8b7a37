"""The version report, its node pages and its points table."""

from typing import Annotated

from fastapi import Response
from pydantic import BaseModel, Field

from loandesk.artifact import ModelArtifact
from loandesk.base_models import SerialNumber
from loandesk.console.context import PageContext
from loandesk.console.forms import validate_fields
from loandesk.console.model_views.effects import InputRanking, rank_inputs
from loandesk.console.model_views.kinds import create_model_view
from loandesk.console.model_views.logistic import LogisticView
from loandesk.console.model_views.splits import SplitRule
from loandesk.console.model_views.tree import TreeView
from loandesk.console.plots import plot_boundary, plot_calibration, plot_loss, plot_roc
from loandesk.console.routing import create_page_router, require_permission
from loandesk.inputs.spec import format_spec_values
from loandesk.messages import Message
from loandesk.problems import NotFound
from loandesk.scoring.outcome_classes import OutcomeClass
from loandesk.scoring.policy import Policy
from loandesk.services.permissions import Permission
from loandesk.web.downloads import build_csv_response
from loandesk.web.localization import localize_version
from loandesk.web.parameters import ModelName, VersionNumber

router = create_page_router()

_ReportPage = Annotated[PageContext, require_permission(Permission.READ_REPORTS)]


class _NodeQuery(BaseModel):
    offset: int = Field(0, ge=0)
    node: int = Field(0, ge=0)
    # The policy of the decision that links to a node; by default the one in force.
    policy: SerialNumber | None = None


class _BoundaryQuery(BaseModel):
    threshold: float | None = Field(None, ge=0, le=1)


@router.get("/models/{name}/versions/{number}")
def show_report(page: _ReportPage, name: ModelName, number: VersionNumber) -> Response:
    services, formatter = page.services, page.formatter
    version = services.models.get_version(name, number)
    artifact = services.registry.get_artifact(name, number)
    policy = services.releases.get_effective_policy(name, artifact)
    view, charts = create_model_view(artifact, policy), {}
    if validation := version["validation"]:
        bands = [(band["predicted"], band["observed"]) for band in validation["calibration"]]
        charts["roc"] = plot_roc(formatter, validation)
        charts["calibration"] = plot_calibration(formatter, bands)
    if points := services.datasets.sample_training_points(name, number):
        charts["boundary"] = plot_boundary(formatter, artifact, points, policy.threshold)
    if len(losses := version["summary"].get("loss", ())) > 1:
        charts["loss"] = plot_loss(formatter, losses)
    return page.render_template(
        "report.html",
        name=name,
        version=localize_version(version, page.language, "console"),
        artifact=artifact,
        columns=artifact.columns_by_name,
        policy=policy,
        live=services.registry.live_deployments.get(name),
        activated_versions=services.models.find_activated_versions(name),
        charts=charts,
        training_points=points,
        view=view,
        ranking=rank_inputs(view.list_effects(), view.weight_basis, validation),
        class_rankings=[
            (item, _rank_class_inputs(artifact, item, policy)) for item in artifact.classes
        ],
        outcome_values={
            key: format_spec_values(version["spec"].get(key)) for key in ("good", "bad")
        },
        split_rule=SplitRule.from_spec(version["spec"]),
    )


@router.get("/models/{name}/versions/{number}/boundary")
def show_boundary(page: _ReportPage, name: ModelName, number: VersionNumber) -> Response:
    artifact = page.services.registry.get_artifact(name, number)
    points = page.services.datasets.sample_training_points(name, number)
    threshold = validate_fields(_BoundaryQuery, page.parse_numbers(["threshold"])).threshold
    if points is None or threshold is None:
        raise NotFound(Message("boundary_unavailable"))
    return page.render_template(
        "fragments/boundary.html",
        artifact=artifact,
        boundary_chart=plot_boundary(page.formatter, artifact, points, threshold),
        training_points=points,
    )


@router.get("/models/{name}/versions/{number}/tree")
def show_node(page: _ReportPage, name: ModelName, number: VersionNumber) -> Response:
    services, query = page.services, page.parse_fields(_NodeQuery)
    artifact = services.registry.get_artifact(name, number)
    policy = (
        services.models.get_policy(name, query.policy)
        if query.policy
        else services.releases.get_effective_policy(name, artifact)
    )
    view = create_model_view(artifact, policy)
    if not isinstance(view, TreeView) or query.node >= view.node_count:
        raise NotFound(Message("tree_node_not_found", version=number, node=query.node))
    version = services.models.get_version(name, number)
    return page.render_template(
        "node.html",
        name=name,
        version=version,
        split_rule=SplitRule.from_spec(version["spec"]),
        columns=artifact.columns_by_name,
        policy=policy,
        policy_number=query.policy,
        ancestors=view.list_ancestors(query.node),
        diagram=view.build_diagram(query.node),
        subtree=view.build_subtree(query.node, query.offset),
        offset=query.offset,
        page_size=view.page_size,
    )


@router.get("/models/{name}/versions/{number}/points.csv")
def download_points_table(page: _ReportPage, name: ModelName, number: VersionNumber) -> Response:
    artifact = page.services.registry.get_artifact(name, number)
    view = create_model_view(artifact, page.services.releases.get_effective_policy(name, artifact))
    if isinstance(view, TreeView):
        raise NotFound(Message("points_table_unavailable", version=number))
    points_table = page.services.exports.export_version(name, number, "csv")
    return build_csv_response(f"{name}-{number}-points.csv", [points_table.content])


def _rank_class_inputs(artifact: ModelArtifact, item: OutcomeClass, policy: Policy) -> InputRanking:
    view = LogisticView(artifact, item.model, policy)
    return rank_inputs(view.list_effects(), view.weight_basis)
