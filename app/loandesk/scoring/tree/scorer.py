"""The `Scorer` implementation for decision trees."""

from collections.abc import Sequence

import numpy as np

from loandesk.inputs.columns import UNSEEN_CATEGORY, Column, Matrix
from loandesk.schemas.decisions import SplitOperator
from loandesk.scoring.scorer import (
    PROBABILITY_DECIMALS,
    AdverseFeatures,
    Branch,
    Step,
    Vector,
)
from loandesk.scoring.tree.model import TreeModel
from loandesk.scoring.tree.reasons import TreeReasonFinder
from loandesk.scoring.tree.traversal import CompiledTree, EncodedRow


class TreeScorer:
    def __init__(self, model: TreeModel, features: Sequence[Column]) -> None:
        self._nodes, self._features = model.nodes, features
        self._tree = CompiledTree(model, features)
        self._reason_finder = TreeReasonFinder(self._tree, features)

    @property
    def baseline(self) -> float:
        return _round_probability(self._nodes[0].probability)

    def predict_probabilities(self, values: Matrix) -> Vector:
        return self._tree.score_rows(values).round(PROBABILITY_DECIMALS)

    def trace_path(self, row: Vector) -> list[Step]:
        encoded_row: EncodedRow = row.tolist()
        steps: list[Step] = []
        for node, split, edge, _ in self._tree.iterate_splits(encoded_row):
            if edge is None:
                return [*steps, self._build_weighted_step(encoded_row, node, split.feature)]
            operator, operand = (
                _describe_value(self._features[split.feature], encoded_row[split.feature])
                if edge is split.default_edge
                else (edge.operator, edge.operand)
            )
            steps.append(
                Step(
                    split.feature,
                    _round_probability(self._nodes[edge.child].probability),
                    operator=operator,
                    operand=operand,
                    cases=self._nodes[edge.child].cases,
                )
            )
        return steps

    def find_adverse_features(self, values: Matrix, threshold: float) -> AdverseFeatures:
        """Return the principal reasons of `values`. A tree's ranking ignores `threshold`."""
        return self._reason_finder.find_reasons(values)

    def compute_upper_bounds(self, row: Vector) -> Vector:
        bounds = np.repeat(self.predict_probabilities(row[None]), len(row))
        bounds[[split.feature for _, split, _, _ in self._tree.iterate_splits(row.tolist())]] = 1
        return bounds

    def get_breakpoints(self, feature: int) -> Vector:
        splits = [split for split in self._tree.splits if split and split.feature == feature]
        return np.unique([split.threshold for split in splits if split.is_threshold_split])

    def _build_weighted_step(self, row: EncodedRow, node: int, feature: int) -> Step:
        """Return the step at `node`, which has no edge for `row` and averages its branches."""
        edges = [edge for edge in self._nodes[node].ways if edge.cases]
        cases = sum(edge.cases for edge in edges)
        probabilities = {
            child: _round_probability(self._tree.score_row(row, child))
            for child in {edge.child for edge in edges}
        }
        return Step(
            feature,
            _round_probability(self._tree.score_row(row)),
            operator="is blank" if np.isnan(row[feature]) else None,
            cases=cases,
            branches=tuple(
                Branch(edge.operator, edge.operand, edge.cases / cases, probabilities[edge.child])
                for edge in edges
            ),
        )


def _describe_value(
    column: Column, value: float
) -> tuple[SplitOperator | None, float | str | None]:
    """Return the (operator, operand) that `value` satisfies; both None for an unseen category."""
    if np.isnan(value):
        return "is blank", None
    if column.type == "number":
        return "==", value
    return (None, None) if value == UNSEEN_CATEGORY else ("==", column.categories[int(value)])


def _round_probability(probability: float) -> float:
    # Predictions use NumPy's rounding, which can differ from Python's in the last digit.
    return float(np.round(probability, PROBABILITY_DECIMALS))
