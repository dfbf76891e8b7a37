"""Find, per input, the smallest improvement that turns a decision into an approval."""

import math
from collections.abc import Sequence

import numpy as np

from loandesk.inputs.column_names import find_protected_attribute
from loandesk.inputs.columns import UNSEEN_CATEGORY, Column, Matrix, NumberRange, Row
from loandesk.inputs.encoding import extract_fields
from loandesk.inputs.normalization import format_cell
from loandesk.schemas.decisions import Counterfactual
from loandesk.scoring.engine import DecisionEngine

# Each refinement step divides the search interval into this many parts, scored as one batch.
_SUBDIVISION_COUNT = 32
# The breakpoints of a derived input are unknown in terms of its sources, which are sampled instead.
_SOURCE_SAMPLE_COUNT = 64
_TREND_DIRECTIONS = {"increasing": 1, "decreasing": -1, None: 0}


def find_counterfactuals(
    engine: DecisionEngine, row: Row, threshold: float
) -> list[Counterfactual]:
    """Return at most one counterfactual per changeable input of the unapproved `row`.

    Every counterfactual is verified by `engine`, including its rules.
    """
    encoded_row = engine.encoder.encode([row])
    upper_bounds = engine.scorer.compute_upper_bounds(encoded_row[0])
    adverse = engine.scorer.find_adverse_features(encoded_row, threshold)
    reason_directions = dict(
        zip(adverse.features[0].tolist(), adverse.directions[0].tolist(), strict=True)
    )
    feature_indices = {column.name: index for index, column in enumerate(engine.features)}
    scored_source_names = {name for column in engine.features for name in column.sources}
    is_score_sufficient = engine.scorer.predict_probabilities(encoded_row)[0] >= threshold
    columns = {
        column.name: column
        for column in (*engine.features, *engine.unscored_columns, *engine.inputs)
        if _is_changeable(engine, column)
    }
    counterfactuals = []
    for name, column in columns.items():
        feature = feature_indices.get(name)
        # An input that does not affect the score matters only if the score suffices.
        can_approve = is_score_sufficient if feature is None else upper_bounds[feature] >= threshold
        if can_approve or name in scored_source_names:
            search = _InputSearch(engine, row, encoded_row, threshold, column, feature)
            direction = 0 if feature is None else reason_directions.get(feature, 0)
            counterfactuals.append(search.find_nearest_value(direction))
    return [counterfactual for counterfactual in counterfactuals if counterfactual]


def _list_dependents(engine: DecisionEngine, column: Column) -> list[Column]:
    """Return the derived features and policy fields that depend on the raw `column`."""
    read_columns = *engine.features, *engine.bound_policy.columns
    return [other for other in read_columns if column.name in other.sources]


def _is_changeable(engine: DecisionEngine, column: Column) -> bool:
    """Return whether `column` is a raw field that a counterfactual may change."""
    if column.expression or column.type == "date" or not column.changeable:
        return False
    if column.role == "feature" or not (dependents := _list_dependents(engine, column)):
        return True
    is_protected = column.role == "monitor" or find_protected_attribute(column.name)
    return not is_protected and any(dependent.changeable for dependent in dependents)


class _InputSearch:
    """Searches the values of `column` while the other inputs stay fixed.

    `feature` is the index of `column` in `encoded_row`, or None if the model does not score it.
    """

    def __init__(
        self,
        engine: DecisionEngine,
        row: Row,
        encoded_row: Matrix,
        threshold: float,
        column: Column,
        feature: int | None,
    ) -> None:
        self._engine = engine
        self._row = row
        self._feature = feature
        self._column = column
        self._threshold = threshold
        self._encoded_row = encoded_row
        self._dependents = _list_dependents(engine, column)
        self._comparisons = engine.bound_policy.get_comparisons(column.name)
        self._operands = [operand for each in self._comparisons for operand in each.operands]
        # A change must not gain approval by making a derived input blank, as a zero divisor does.
        [derived_row] = engine.derived_inputs.extend_rows([row]) if self._dependents else [row]
        self._nonblank_names = [c.name for c in self._dependents if derived_row[c.name] is not None]

    def find_nearest_value(self, reason_direction: int) -> Counterfactual | None:
        """Return the smallest change that approves, in `reason_direction` if one there does."""
        if self._column.type == "category":
            return self._find_nearest_category()
        return self._find_nearest_number(reason_direction)

    def _select_approved(
        self, values: Sequence[float | str], encoded_values: Sequence[float]
    ) -> list[Counterfactual]:
        """Return a counterfactual for each of `values` that is approved, in the same order."""
        name = self._column.name
        if not values:
            return []
        rows: Sequence[Row] = [{**self._row, name: value} for value in values]
        if self._dependents:
            rows = self._engine.derived_inputs.extend_rows(rows)
            matrix = self._engine.encoder.encode(rows)
        else:
            matrix = np.repeat(self._encoded_row, len(values), axis=0)
            if self._feature is not None:
                matrix[:, self._feature] = encoded_values
        assessment = self._engine.assess_rows(rows, matrix, self._threshold)
        return [
            {"feature": name, "value": value, "probability": probability}
            for value, row, decision, probability in zip(
                values, rows, assessment.decisions, assessment.probabilities.tolist(), strict=True
            )
            if decision == "approve"
            and all(row[derived_name] is not None for derived_name in self._nonblank_names)
        ]

    def _find_nearest_category(self) -> Counterfactual | None:
        """Return the approved category with the lowest probability; categories have no distance."""
        categories = self._column.named_categories
        if self._feature is None:
            categories += map(format_cell, self._operands)
            categories += sorted(key for each in self._comparisons for key in each.boolean_domain)
            categories += ["true", "false"] if self._column.is_boolean else []
        codes = {text: code for code, text in enumerate(self._column.categories)}
        approved = self._select_approved(
            categories, [codes.get(text, UNSEEN_CATEGORY) for text in categories]
        )
        return min(approved, key=lambda candidate: candidate["probability"], default=None)

    def _find_nearest_number(self, reason_direction: int) -> Counterfactual | None:
        """Return the approved value nearest to the applicant's, or to the median if it has none."""
        column = self._column
        search_range = column.range or column.search_range or self._build_rule_range()
        start, directions = self._row.get(column.name), [1, -1]
        if isinstance(start, int | float) and start not in column.special:
            # A declining rule, such as a minimum amount, can make the model's good side bad.
            trend = _TREND_DIRECTIONS[column.monotonic]
            if trend and self._feature is not None and not self._is_declined_by_rule():
                directions = [trend]
        else:
            start = search_range.median
        candidates = {
            direction: candidate
            for direction in directions
            if (candidate := self._search_direction(search_range, start, direction))
        }
        return candidates.get(reason_direction) or min(
            candidates.values(),
            key=lambda candidate: abs(float(candidate["value"]) - start),
            default=None,
        )

    def _is_declined_by_rule(self) -> bool:
        """Return whether a declining rule that reads the column matches the applicant."""
        policy = self._engine.bound_policy
        rules = [
            rule
            for rule in policy.rules
            if rule.rule.decision == "decline"
            and any(self._column.name in (column.name, *column.sources) for column in rule.columns)
        ]
        raw_fields = extract_fields([self._row], self._engine.field_names)
        fields = policy.resolve_fields(raw_fields, self._encoded_row) if rules else {}
        return any(rule.condition.evaluate(fields, 1)[0] == 1 for rule in rules)

    def _build_rule_range(self) -> NumberRange:
        """Return the values to search for a number that only rules read and no book had."""
        column, operands = self._column, [float(operand) for operand in self._operands]
        # A number that is compared with no constant is searched around its current value.
        operands = operands or [float(self._row.get(column.name) or 1)]
        magnitude = max(map(abs, operands))
        margin = magnitude or 1.0
        lowest, highest = min(operands) - margin, max(operands) + margin
        if min(operands) >= 0:
            lowest = max(lowest, 0.0)
        # An equality test on 0 or 1 is a flag, which has no other value.
        is_flag = all(each.operator in ("==", "!=") for each in self._comparisons)
        if is_flag and self._comparisons and set(operands) <= {0, 1}:
            highest = 1.0
        return NumberRange(
            lowest=lowest if column.min is None else max(lowest, column.min),
            median=max(operands, key=abs),
            highest=highest if column.max is None else min(highest, column.max),
            small=0,
            large=magnitude,
            whole=all(operand.is_integer() for operand in operands),
        )

    def _search_direction(
        self, search_range: NumberRange, start: float, direction: int
    ) -> Counterfactual | None:
        """Return the first approved value of `search_range` from `start` in `direction`."""
        if discrete_values := self._column.discrete_values:
            values = [
                value for value in discrete_values[::direction] if (value - start) * direction >= 0
            ]
            return next(iter(self._select_approved(values, values)), None)
        grid = _Grid(search_range)
        # The decision changes at most once between adjacent breakpoints, so none is skipped.
        min_magnitude, _ = search_range.plausible_magnitudes
        breakpoints = [start, search_range.lowest, search_range.highest, 0.0, min_magnitude]
        breakpoints += map(float, self._operands)
        if self._engine.bound_policy.is_read_by_expression(self._column.name):
            # An expression can change its result anywhere, so the range is also sampled.
            bounds = search_range.lowest, search_range.highest
            breakpoints += np.linspace(*bounds, _SUBDIVISION_COUNT).tolist()
        if self._feature is not None:
            breakpoints += self._engine.scorer.get_breakpoints(self._feature).tolist()
        if self._dependents:
            points = search_range.lowest, search_range.median, search_range.highest
            quantiles = np.linspace(0, 1, _SOURCE_SAMPLE_COUNT)
            breakpoints += np.interp(quantiles, (0, 0.5, 1), points).tolist()
        indices = {
            index
            for value in breakpoints
            for index in grid.get_neighbor_indices(value)
            if (grid.get_value(index) - start) * direction >= 0
        }
        return self._find_first_approved(sorted(indices, reverse=direction < 0), grid)

    def _find_first_approved(self, indices: list[int], grid: _Grid) -> Counterfactual | None:
        """Return the first approved value of `grid` at or between the monotonic `indices`."""
        indices = [index for index in indices if grid.get_value(index) not in self._column.special]
        values = [grid.get_value(index) for index in indices]
        approved = self._select_approved(values, values)
        if not approved:
            return None
        position = values.index(float(approved[0]["value"]))
        if position == 0:
            return approved[0]
        last_rejected = indices[position - 1]
        gap = indices[position] - last_rejected
        offsets = {gap * part // _SUBDIVISION_COUNT for part in range(_SUBDIVISION_COUNT + 1)}
        subdivision = sorted((last_rejected + offset for offset in offsets), reverse=gap < 0)
        if abs(gap) <= _SUBDIVISION_COUNT:
            values = [grid.get_value(index) for index in subdivision]
            values = [value for value in values if value not in self._column.special]
            return self._select_approved(values, values)[0]
        return self._find_first_approved(subdivision, grid)


class _Grid:
    """The multiples of a power of ten, clipped to the training range.

    The spacing is one unit in the second significant digit of a typical value.
    """

    def __init__(self, training_range: NumberRange) -> None:
        self._min_value, self._max_value = training_range.lowest, training_range.highest
        typical_magnitude = max(abs(training_range.median) or training_range.large or 1.0, 1e-100)
        self._exponent = math.floor(math.log10(typical_magnitude)) - 1
        if training_range.whole:
            self._exponent = max(self._exponent, 0)

    def clip_value(self, value: float) -> float:
        return min(max(value, self._min_value), self._max_value)

    def get_neighbor_indices(self, value: float) -> range:
        """Return the indices of the two grid points on each side of `value`."""
        index = math.floor(min(max(self.clip_value(value) / 10.0**self._exponent, -1e300), 1e300))
        return range(index - 1, index + 3)

    def get_value(self, index: int) -> float:
        # Parsed from text, because 3 * 0.1 != 0.3 in floating point.
        return self.clip_value(float(f"{index}e{self._exponent}"))
