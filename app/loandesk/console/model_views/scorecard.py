"""The view of a points scorecard."""

from collections.abc import Sequence
from itertools import pairwise

from loandesk.artifact import ModelArtifact
from loandesk.console.model_views.effects import (
    InputEffect,
    WeightBasis,
    classify_changes,
    rank_categories,
)
from loandesk.inputs.columns import Column
from loandesk.schemas.decisions import PathStep
from loandesk.schemas.scorecards import CardRow
from loandesk.scoring.policy import Policy
from loandesk.scoring.scorecard.model import CardTerm, NumericTerm, ScorecardModel
from loandesk.scoring.scorecard.rows import list_card_rows


class ScorecardView:
    report_template = "report/scorecard.html"
    weight_basis: WeightBasis = "points_spread"

    def __init__(self, artifact: ModelArtifact, model: ScorecardModel, _policy: Policy) -> None:
        self.card = model
        self._features = artifact.feature_columns
        self.rows_by_feature: dict[str, list[CardRow]] = {}
        for row in list_card_rows(model, self._features):
            self.rows_by_feature.setdefault(row["feature"], []).append(row)

    def build_path_tree(self, path: Sequence[PathStep]) -> None:
        """Return None, because a scorecard has no nodes."""

    def list_effects(self) -> list[InputEffect]:
        return list(map(self._build_effect, self._features, self.card.terms, strict=True))

    def _build_effect(self, column: Column, term: CardTerm) -> InputEffect:
        points = [row["points"] for row in self.rows_by_feature[column.name]]
        spread = max(points) - min(points)
        blank_points = term.blank_points if column.blanks else None
        if isinstance(term, NumericTerm):
            direction = classify_changes(b - a for a, b in pairwise(term.interval_points))
            return InputEffect(column, direction, spread, (), blank_points)
        categories = rank_categories(term.points_by_category)
        return InputEffect(column, "category", spread, categories, blank_points)
