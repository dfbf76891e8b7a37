"""The `Scorer` implementation for scorecards."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from loandesk.inputs.columns import Column, Matrix
from loandesk.scoring.additive.lookup import compute_probabilities
from loandesk.scoring.additive.scorer import LogisticScorer
from loandesk.scoring.scorecard.additive_form import convert_to_additive
from loandesk.scoring.scorecard.model import CardTerm, NumericTerm, ScorecardModel
from loandesk.scoring.scorer import AdverseFeatures, Step, Vector
from loandesk.scoring.segments import SegmentIndexer, split_into_blocks, sum_in_order


class ScorecardScorer:
    """Sums the card's own points. Reasons and bounds come from its additive form."""

    def __init__(self, model: ScorecardModel, features: Sequence[Column]) -> None:
        self._model = model
        self._additive_scorer = LogisticScorer(convert_to_additive(model, features), features)
        tables = [
            _build_table(term, column) for term, column in zip(model.terms, features, strict=True)
        ]
        self._indexer = SegmentIndexer([edges for edges, _ in tables], [len(p) for _, p in tables])
        self._points = np.concatenate([points for _, points in tables], dtype=np.float64)
        # A path starts from average points. Training centers them on 0; an import need not.
        self._average_points = np.array(
            [0.0 if model.bands else np.mean(term.ordinary_points) for term in model.terms]
        )
        self._baseline_points = model.base_points + self._average_points.sum()

    @property
    def baseline(self) -> float:
        return float(self._convert_to_probabilities(np.array([self._baseline_points]))[0])

    def look_up_points(self, values: Matrix) -> Matrix:
        """Return the points of each of `values`, of shape (features, applicants)."""
        return self._points.take(self._indexer.find_indices(np.ascontiguousarray(values.T)))

    def sum_points(self, values: Matrix) -> Vector:
        """Return each row's unrounded total."""
        totals = np.empty(len(values))
        for rows in split_into_blocks(values):
            totals[rows] = sum_in_order(self.look_up_points(values[rows]))
        return totals + self._model.base_points

    def compute_points(self, values: Matrix) -> NDArray[np.int64]:
        """Return each row's total, rounded half away from zero as in SQL and spreadsheets."""
        totals = self.sum_points(values)
        return (totals + np.copysign(0.5, totals)).astype(np.int64)

    def predict_probabilities(self, values: Matrix) -> Vector:
        return self._convert_to_probabilities(self.sum_points(values))

    def trace_path(self, row: Vector) -> list[Step]:
        """Return one step per feature of `row`, in descending order of absolute effect."""
        effects = self.look_up_points(row[None])[:, 0] - self._average_points
        order = np.argsort(-np.abs(effects), kind="stable")
        totals = self._baseline_points + effects[order].cumsum()
        # The prediction sums in feature order, which can differ in the last bit.
        totals[-1:] = self.sum_points(row[None])
        log_odds = (effects / self._model.scale.per_log_odds).tolist()
        probabilities = self._convert_to_probabilities(totals).tolist()
        return [
            Step(feature, probability, log_odds=log_odds[feature])
            for feature, probability in zip(order.tolist(), probabilities, strict=True)
        ]

    def find_adverse_features(self, values: Matrix, threshold: float) -> AdverseFeatures:
        return self._additive_scorer.find_adverse_features(values, threshold)

    def compute_upper_bounds(self, row: Vector) -> Vector:
        return self._additive_scorer.compute_upper_bounds(row)

    def get_breakpoints(self, feature: int) -> Vector:
        return self._additive_scorer.get_breakpoints(feature)

    def _convert_to_probabilities(self, points: Vector) -> Vector:
        scale = self._model.scale
        log_odds = (points - scale.base) / scale.per_log_odds + math.log(scale.odds)
        return compute_probabilities(log_odds)


def _build_table(term: CardTerm, column: Column) -> tuple[list[float] | None, list[float]]:
    """Return the edges of `term` and the points of its segments, as `SegmentIndexer` has them."""
    if isinstance(term, NumericTerm):
        codes = [code for special_bin in term.special_bins for code in special_bin.codes]
        starts = sorted({*term.edges, *codes, *(math.nextafter(code, math.inf) for code in codes)})
        points = [term.interval_points[0], *map(term.get_points, starts), term.blank_points]
        return [math.nextafter(start, -math.inf) for start in starts], points
    listed, other_points = term.points_by_category, term.other_points
    points = [listed.get(text, other_points) for text in column.categories]
    return None, [other_points, *points, term.blank_points]
