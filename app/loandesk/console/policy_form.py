"""Parsing of the policy form. Each rule, range and grade is a row of repeated fields."""

from collections.abc import Collection, Mapping

from pydantic import BaseModel, Field

from loandesk.artifact import ModelArtifact
from loandesk.console.context import PageContext
from loandesk.console.forms import validate_fields
from loandesk.inputs.normalization import normalize_key
from loandesk.messages import Message, truncate
from loandesk.problems import InvalidInput, Malformed
from loandesk.scoring.policy import ORDERING_OPERATORS, Operand, PointsScale, Policy
from loandesk.services.models.policy_updates import PolicyUpdate

_RULE_FIELDS = ("when", "field", "operator", "value", "decision", "code", "text_en", "text_vi")
# The form's choice for a referral with `overrides_decline`, which no other decision may have.
_OVERRIDING_REFERRAL = "always_refer"
_BOUNDS = ("min", "max")
_GRADE_NUMBERS = ("from", "rate", "max_amount")
_OFFER_NUMBERS = ("min_amount", "step", "loss_given_default")


class _PolicyBase(BaseModel):
    based_on: int | None = Field(None, ge=0)


def parse_policy_form(
    page: PageContext, artifact: ModelArtifact, current_policy: Policy
) -> PolicyUpdate:
    """Return the form as an update. It sets every term."""
    offer: dict[str, object] = {**page.parse_numbers(_OFFER_NUMBERS)}
    if "amount_field" in page.fields:
        offer["amount_field"] = page.fields["amount_field"]
    fields = {
        "refer_from": None,
        "threshold": None,
        **page.parse_numbers(["threshold", "refer_from"]),
        "points": page.parse_numbers(PointsScale.model_fields),
        "rules": [
            _parse_rule(page, row, artifact, current_policy)
            for row in _read_rows(page, "rule", _RULE_FIELDS)
        ],
        "fields": _parse_bounds(page),
        "grades": [
            {"name": row["name"], **_parse_row_numbers(page, row, _GRADE_NUMBERS)}
            for row in _read_rows(page, "grade", ("name", *_GRADE_NUMBERS))
        ],
        "offer": offer or None,
        "based_on": page.parse_fields(_PolicyBase).based_on,
        "accept_new_inputs": "accept_new_inputs" in page.fields,
    }
    return validate_fields(PolicyUpdate, fields)


def _read_rows(page: PageContext, prefix: str, names: Collection[str]) -> list[dict[str, str]]:
    columns = [page.get_field_values(f"{prefix}_{name}") for name in names]
    if len(set(map(len, columns))) > 1:
        raise Malformed(Message("rule_form_incomplete"))
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _parse_row_numbers(
    page: PageContext, row: Mapping[str, str], keys: Collection[str]
) -> dict[str, float | str]:
    parse_number = page.number_parser.parse_number
    return {key: parse_number(row["name"], row[key]) for key in keys if row[key].strip()}


def _parse_bounds(page: PageContext) -> dict[str, object]:
    """Return the bounds by field name. Raise `InvalidInput` if two rows name one field."""
    bounds: dict[str, object] = {}
    for row in _read_rows(page, "range", ("name", *_BOUNDS)):
        if normalize_key(row["name"]) in map(normalize_key, bounds):
            raise InvalidInput(Message("range_listed_twice", name=truncate(row["name"])))
        bounds[row["name"]] = _parse_row_numbers(page, row, _BOUNDS)
    return bounds


def _parse_rule(
    page: PageContext, row: Mapping[str, str], artifact: ModelArtifact, current_policy: Policy
) -> dict[str, object]:
    texts = {"en": row["text_en"], "vi": row["text_vi"]}
    overrides_decline = row["decision"] == _OVERRIDING_REFERRAL
    rule: dict[str, object] = {
        "decision": "refer" if overrides_decline else row["decision"],
        "code": row["code"],
        "overrides_decline": overrides_decline,
        "text": {language: text for language, text in texts.items() if text},
    }
    if row["when"]:
        # Browsers submit a line break as CRLF.
        return {**rule, "when": row["when"].replace("\r\n", "\n")}
    operands = _parse_operands(page, row, artifact, current_policy)
    is_scalar = len(operands) == 1 and row["operator"] not in ("in", "not in")
    value = operands[0] if is_scalar else operands
    return {**rule, "field": row["field"], "operator": row["operator"], "value": value}


def _parse_operands(
    page: PageContext, row: Mapping[str, str], artifact: ModelArtifact, current_policy: Policy
) -> list[Operand]:
    """Return the lines of the value in `row`, with types from `artifact` and `current_policy`."""
    key = normalize_key(row["field"])
    lines = [line.strip() for line in row["value"].split("\n") if line.strip()]
    # A form sends only text. Saving it must not convert a rule's "007" to 7, or true to "true".
    has_text_rule = any(
        rule.field and normalize_key(rule.field) == key and str in map(type, rule.operands)
        for rule in current_policy.rules
    )
    is_category = any(
        column.type == "category" and normalize_key(column.name) == key
        for column in artifact.columns
    )
    if not has_text_rule and all(normalize_key(line) in ("true", "false") for line in lines):
        return [normalize_key(line) == "true" for line in lines]
    if (is_category or has_text_rule) and row["operator"] not in ORDERING_OPERATORS:
        return list(lines)
    return [page.number_parser.parse_number(row["field"], line) for line in lines]
