"""The readable `summary` of an imported model, which must describe the model that scores."""

from typing import Any, NotRequired, TypedDict

from pydantic import TypeAdapter

from loandesk.artifact import ModelArtifact
from loandesk.exchange.model_checks import require_valid
from loandesk.learning.logistic.summary import summarize_linear_model, summarize_spline_model
from loandesk.scoring.additive.model import Curve, Line, LogisticModel
from loandesk.scoring.scorecard.rows import summarize_card
from loandesk.scoring.tree.model import TreeModel


class _Candidate(TypedDict):
    feature: str
    threshold: float | None
    gain: float
    split_info: float
    ratio: float
    corrected_gain: float
    corrected_ratio: float
    chosen: bool
    gini_decrease: NotRequired[float]


class _Node(TypedDict):
    cases: float
    good: float
    probability: float
    entropy: float
    candidates: list[_Candidate]


class _TrainingDetails(TypedDict):
    """The members that the console reads, and that cannot be recomputed without the book."""

    tree: NotRequired[list[_Node]]
    loss: NotRequired[list[float]]


def rebuild_summary(artifact: ModelArtifact, summary: dict[str, Any]) -> dict[str, Any]:
    """Return `summary` with every member that follows from the model of `artifact` recomputed."""
    details = TypeAdapter(_TrainingDetails).validate_python(summary, strict=True)
    model, features = artifact.model, artifact.feature_columns
    if isinstance(model, TreeModel):
        nodes = details.get("tree", [])
        names = {candidate["feature"] for node in nodes for candidate in node["candidates"]}
        require_valid(
            [node["probability"] for node in nodes] == [node.probability for node in model.nodes]
            and names <= artifact.columns_by_name.keys(),
            "summary.tree",
        )
        leaf_count = sum(node.feature is None for node in model.nodes)
        return {**summary, "nodes": len(model.nodes), "leaves": leaf_count}
    if not isinstance(model, LogisticModel):
        return {**summary, **summarize_card(model, features)}
    shapes = {type(term.shape) for term in model.terms}
    is_linear = Line in shapes or (Curve not in shapes and summary.get("shape") == "linear")
    require_valid(not (is_linear and (Curve in shapes or model.pairs)), "model.terms")
    summarize_model = summarize_linear_model if is_linear else summarize_spline_model
    other_members = {key: summary[key] for key in summary if key not in ("weights", "pairs")}
    return {**other_members, **summarize_model(model, features)}
