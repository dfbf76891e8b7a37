"""The table of model kinds: each stored model class and its view."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from loandesk.artifact import ModelArtifact
from loandesk.console.model_views.effects import InputEffect, WeightBasis
from loandesk.console.model_views.logistic import LogisticView
from loandesk.console.model_views.scorecard import ScorecardView
from loandesk.console.model_views.tree import NodeView, TreeView
from loandesk.schemas.decisions import PathStep
from loandesk.scoring.additive.model import LogisticModel
from loandesk.scoring.policy import Policy
from loandesk.scoring.scorecard.model import ScorecardModel
from loandesk.scoring.tree.model import TreeModel


class ModelView(Protocol):
    # Defines the model's tabs of the version report. It receives this object as `view`.
    report_template: str
    weight_basis: WeightBasis

    def list_effects(self) -> list[InputEffect]:
        """Return the effect of each feature, with its magnitude in the unit of `weight_basis`."""

    def build_path_tree(self, path: Sequence[PathStep]) -> NodeView | None:
        """Return the nodes on and beside an explanation's `path`, if the model has nodes."""


# One entry per member of FittedModel.
VIEW_CLASSES: Mapping[type, Callable[[ModelArtifact, Any, Policy], ModelView]] = {
    TreeModel: TreeView,
    LogisticModel: LogisticView,
    ScorecardModel: ScorecardView,
}


def create_model_view(artifact: ModelArtifact, policy: Policy) -> ModelView:
    """Return the view of the model of `artifact`, with points and decisions under `policy`."""
    return VIEW_CLASSES[type(artifact.model)](artifact, artifact.model, policy)
