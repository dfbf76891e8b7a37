"""The `Scorer` implementation for additive logistic models."""

from collections.abc import Sequence

import numpy as np

from loandesk.inputs.columns import Column, Matrix
from loandesk.scoring.additive.lookup import LookupTable, compute_probabilities
from loandesk.scoring.additive.model import Curve, LogisticModel
from loandesk.scoring.additive.reasons import AdditiveReasonFinder
from loandesk.scoring.scorer import AdverseFeatures, Step, Vector

# An upper bound sums its terms in another order than a prediction, so it needs a margin.
_ROUNDING_MARGIN = 1e-6


class LogisticScorer:
    def __init__(self, model: LogisticModel, features: Sequence[Column]) -> None:
        self._model = model
        self._table = LookupTable(model, features)
        self._reason_finder = AdditiveReasonFinder(model, features, self._table)
        self._baseline = float(compute_probabilities(np.array([model.intercept]))[0])
        self._features_by_term: list[tuple[int, int | None]] = [
            *((feature, None) for feature in range(len(features))),
            *((pair.first, pair.second) for pair in model.pairs),
        ]

    @property
    def baseline(self) -> float:
        return self._baseline

    def predict_probabilities(self, values: Matrix) -> Vector:
        log_odds = np.empty(len(values))
        for rows, lookup in self._table.iterate_blocks(values):
            log_odds[rows] = self._table.compute_log_odds(lookup)
        return compute_probabilities(log_odds)

    def predict_substitutions(self, values: Matrix, substitutes: Matrix) -> Matrix:
        """Implement `substitution.predict_substitutions` in linear time in the feature count."""
        table, log_odds = self._table, np.empty(values.shape[::-1])
        for rows, lookup in table.iterate_blocks(values):
            other = table.look_up_values(substitutes[rows])
            changes = other.main_effects - lookup.main_effects
            bins = table.segment_bins[lookup.segment_indices]
            other_bins = table.segment_bins[other.segment_indices]
            for pair, cells, effects in zip(
                self._model.pairs, table.interaction_tables, lookup.interaction_effects, strict=True
            ):
                changes[pair.first] += cells[other_bins[pair.first], bins[pair.second]] - effects
                changes[pair.second] += cells[bins[pair.first], other_bins[pair.second]] - effects
            log_odds[:, rows] = table.compute_log_odds(lookup) + changes
        return compute_probabilities(log_odds)

    def trace_path(self, row: Vector) -> list[Step]:
        """Return one step per term of `row`, in descending order of absolute effect."""
        lookup = self._table.look_up_values(row[None])
        effects = np.concatenate((lookup.main_effects, lookup.interaction_effects))[:, 0]
        order = np.argsort(-np.abs(effects), kind="stable")
        cumulative_log_odds = self._model.intercept + effects[order].cumsum()
        # The prediction sums the same terms in model order, which can differ in the last bit.
        cumulative_log_odds[-1:] = self._table.compute_log_odds(lookup)
        probabilities = compute_probabilities(cumulative_log_odds).tolist()
        steps = []
        for term, probability in zip(order, probabilities, strict=True):
            feature, paired_feature = self._features_by_term[term]
            log_odds = float(effects[term])
            steps.append(
                Step(feature, probability, log_odds=log_odds, paired_feature=paired_feature)
            )
        return steps

    def find_adverse_features(self, values: Matrix, threshold: float) -> AdverseFeatures:
        return self._reason_finder.find_adverse_features(values, threshold)

    def compute_upper_bounds(self, row: Vector) -> Vector:
        lookup = self._table.look_up_values(row[None])
        max_gains = self._reason_finder.compute_max_gains(lookup)[:, 0]
        return compute_probabilities(
            self._table.compute_log_odds(lookup) + max_gains + _ROUNDING_MARGIN
        )

    def get_breakpoints(self, feature: int) -> Vector:
        term = self._model.terms[feature]
        knots = term.shape.knots if isinstance(term.shape, Curve) else ()
        return np.array(sorted({*knots, *(term.bins.edges if term.bins else ())}), np.float64)
