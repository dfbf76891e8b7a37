"""Checks of a policy against a version, which run before a release and never at a replay."""

import numpy as np

from loandesk.inputs.columns import Column
from loandesk.messages import Message, suggest_name
from loandesk.problems import InvalidInput
from loandesk.schemas.common import ApiWarning, Value
from loandesk.schemas.errors import build_warning
from loandesk.scoring.engine import DecisionEngine
from loandesk.scoring.reasons import narrow_to_int
from loandesk.scoring.rule_analysis import is_unsatisfiable

_PROBE_ROW_COUNT = 60
_GRID_SIZE = 40
# A smaller rise of the probability cannot be told from the noise of a fitted curve.
_MIN_RISE = 0.002


def check_amount_trend(engine: DecisionEngine) -> None:
    """Raise `InvalidInput` if the policy has an `offer` and a larger amount can score higher.

    The amount is varied over its training range in seeded synthetic applicants.
    """
    column = engine.bound_policy.grades.amount_column
    if not (column and column.range):
        return
    rng = np.random.default_rng(0)
    amounts = _interpolate_range(column, np.linspace(0, 1, _GRID_SIZE).tolist())
    amounts = [amount for amount in amounts if amount not in column.special]
    for _ in range(_PROBE_ROW_COUNT):
        row = {each.name: _sample_value(each, rng) for each in engine.inputs}
        values = engine.encoder.encode([{**row, column.name: amount} for amount in amounts])
        curve = engine.scorer.predict_probabilities(values)
        if (curve - np.minimum.accumulate(curve)).max(initial=0) > _MIN_RISE:
            message = Message("score_rises_with_amount", field=column.name)
            raise InvalidInput.for_field("offer.amount_field", message)


def find_policy_warnings(engine: DecisionEngine, book_names: list[str]) -> list[ApiWarning]:
    """Return warnings on operands and fields that may be misspelled, and on implied ranges."""
    policy = engine.bound_policy
    warnings = [warning for rule in policy.rules for warning in rule.find_warnings()]
    warnings += [
        build_warning(Message("rule_unsatisfiable", rule=rule.rule.code))
        for rule in filter(is_unsatisfiable, policy.rules)
    ]
    for column in policy.columns:
        if column.name not in book_names and (suggestion := suggest_name(column.name, book_names)):
            message = Message("rule_field_not_in_book", field=column.name, suggestion=suggestion)
            warnings.append(build_warning(message, column.name))
    for column, lower, upper, _ in policy.ranges:
        if not column.range and engine.policy.get_bounds(column.name) is None:
            message = Message(
                "rule_field_range_implied",
                field=column.name,
                minimum=narrow_to_int(lower),
                maximum=narrow_to_int(upper),
            )
            warnings.append(build_warning(message, column.name))
    return warnings


def _interpolate_range(column: Column, quantiles: list[float]) -> list[float]:
    assert column.range
    points = column.range.lowest, column.range.median, column.range.highest
    return [float(value) for value in np.interp(quantiles, (0, 0.5, 1), points)]


def _sample_value(column: Column, rng: np.random.Generator) -> Value:
    if column.range:
        return _interpolate_range(column, [rng.triangular(0, 0.5, 1)])[0]
    return column.categories[rng.integers(len(column.categories))] if column.categories else None
