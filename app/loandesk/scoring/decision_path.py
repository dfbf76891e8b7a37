"""Build the path from the baseline to one applicant's probability, as data and as text.

The text quotes the applicant's values, so a path is never stored.
"""

from collections.abc import Sequence

from loandesk.inputs.columns import Column, Row
from loandesk.messages import Language, Message, Parameter
from loandesk.schemas.common import Value
from loandesk.schemas.decisions import PathStep
from loandesk.scoring.engine import DecisionEngine
from loandesk.scoring.labels import build_label, get_category_label
from loandesk.scoring.reasons import narrow_to_int
from loandesk.scoring.scorer import Step

_DERIVED_DIGITS = 6


def build_decision_path(engine: DecisionEngine, row: Row, language: Language) -> list[PathStep]:
    features, [row] = engine.features, engine.derived_inputs.extend_rows([row])
    previous_probability = engine.scorer.baseline
    path = []
    for step in engine.scorer.trace_path(engine.encoder.encode([row])[0]):
        name = features[step.feature].name
        message = _describe_step(step, features, row, previous_probability, language)
        entry: PathStep = {
            "feature": name,
            "value": row[name],
            "text": message.render(language),
            "probability": step.probability,
        }
        if step.log_odds is None:
            entry.update({"operator": step.operator, "operand": step.operand, "cases": step.cases})
        else:
            entry["log_odds"] = step.log_odds
        if step.paired_feature is not None:
            paired_name = features[step.paired_feature].name
            entry.update({"paired_with": paired_name, "paired_value": row[paired_name]})
        if step.branches:
            entry["branches"] = [
                {
                    "operator": branch.operator,
                    "operand": branch.operand,
                    "weight": branch.weight,
                    "probability": branch.probability,
                }
                for branch in step.branches
            ]
        path.append(entry)
        previous_probability = step.probability
    return path


def _describe_step(
    step: Step, features: Sequence[Column], row: Row, before: float, language: Language
) -> Message:
    """Return the message for `step`, which starts from the probability `before`."""
    column, after = features[step.feature], step.probability
    label, value = build_label(column, language), _format_value(column, row, language)
    if step.paired_feature is not None:
        paired_column = features[step.paired_feature]
        return Message(
            "path_interaction",
            label=label,
            value=value,
            paired_label=build_label(paired_column, language),
            paired_value=_format_value(paired_column, row, language),
            log_odds=step.log_odds,
            before=before,
            after=after,
        )
    if step.log_odds is not None:
        return Message(
            "path_term",
            label=label,
            value=value,
            log_odds=step.log_odds,
            before=before,
            after=after,
        )
    if step.branches:
        return Message(
            "path_weighted_branches",
            label=label,
            value=value,
            branch_count=len(step.branches),
            before=before,
            after=after,
        )
    operand = _convert_to_parameter(step.operand)
    if step.operator == "<=":
        value = Message("path_at_most_threshold", value=value, threshold=operand)
    elif step.operator == ">":
        value = Message("path_above_threshold", value=value, threshold=operand)
    cases = narrow_to_int(round(step.cases or 0.0, 1))
    return Message("path_split", label=label, value=value, cases=cases, before=before, after=after)


def _format_value(column: Column, row: Row, language: Language) -> Parameter:
    value = row[column.name]
    if isinstance(value, str):
        return get_category_label(column, value, language)
    if column.expression and value is not None and not float(value).is_integer():
        # A quotient has 16 digits, unlike a value that a caller sent.
        value = float(f"{value:.{_DERIVED_DIGITS}g}") if abs(value) < 1e4 else round(value, 2)
    return _convert_to_parameter(value)


def _convert_to_parameter(value: Value) -> Parameter:
    if value is None:
        return Message("path_missing_value")
    return value if isinstance(value, str) else narrow_to_int(value)
