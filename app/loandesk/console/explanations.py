"""The data that a page needs to display a decision and its explanation."""

from dataclasses import dataclass

from loandesk.console.context import PageContext
from loandesk.console.model_views.kinds import create_model_view
from loandesk.console.model_views.tree import NodeView
from loandesk.inputs.columns import Column
from loandesk.schemas.decisions import DecisionResponse, Explanation
from loandesk.scoring.policy import Policy
from loandesk.services.permissions import Permission


@dataclass(frozen=True)
class DecisionView:
    response: DecisionResponse
    # None if the applicant has been erased.
    explanation: Explanation | None
    columns: dict[str, Column]
    policy: Policy
    path_tree: NodeView | None


def build_decision_view(
    page: PageContext, response: DecisionResponse, explanation: Explanation | None
) -> DecisionView:
    """Return `response` and `explanation` with the columns and policy that produced them."""
    deployment = page.services.registry.get_deployment(
        response["model"], response["version"], response["policy"]
    )
    policy = deployment.engine.policy
    path_tree = None
    # The branches that the applicant did not take disclose the model.
    if explanation and page.has_permission(Permission.READ_REPORTS):
        model_view = create_model_view(deployment.artifact, policy)
        path_tree = model_view.build_path_tree(explanation["path"])
    columns = {column.name: column for column in deployment.validator.columns}
    return DecisionView(explanation or response, explanation, columns, policy, path_tree)
