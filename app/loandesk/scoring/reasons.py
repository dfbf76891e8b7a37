"""Build a decision's reasons and warnings, with their text in the requested language.

The text never quotes the applicant's values, so it can remain stored after an erasure.
"""

from enum import IntEnum
from functools import cache

from loandesk.inputs.columns import Column
from loandesk.inputs.normalization import normalize_key
from loandesk.messages import Language, Message
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.decisions import Reason
from loandesk.scoring.labels import build_label, is_plural_label, lowercase_label
from loandesk.scoring.rules import BOOLEAN_LITERAL_PAIRS, BoundRule

# From this magnitude on, Python formats a float with an exponent.
_MIN_EXPONENT_MAGNITUDE = 1e16


class AdverseCause(IntEnum):
    """Why a value is adverse. The first three equal `AdverseFeatures.directions` plus 1."""

    TOO_HIGH = 0
    CATEGORY = 1
    TOO_LOW = 2
    SPECIAL_CODE = 3
    MISSING = 4


def narrow_to_int(number: float) -> float:
    """Return an integral `number` as an int, so that a message renders it without ".0"."""
    number = float(number)
    return int(number) if number.is_integer() and abs(number) < _MIN_EXPONENT_MAGNITUDE else number


def is_boolean_column(column: Column) -> bool:
    """Return whether `column` holds the answer to a yes/no question."""
    if column.range is None:
        return set(map(normalize_key, column.categories)) in BOOLEAN_LITERAL_PAIRS
    is_binary = column.range.whole and (column.range.lowest, column.range.highest) == (0, 1)
    # A count can happen to have a maximum of 1.
    return is_binary and not build_label(column, "en").startswith("Number of")


def build_adverse_reason(column: Column, cause: AdverseCause, language: Language) -> Reason:
    label = build_label(column, language)
    is_plural = is_plural_label(label)
    if cause is AdverseCause.MISSING and is_plural:
        message = Message("reason_not_provided_plural", label=label)
    elif cause is AdverseCause.MISSING:
        message = Message("reason_not_provided", label=label)
    elif cause is AdverseCause.SPECIAL_CODE:
        message = Message("reason_special_code", label=lowercase_label(label))
    elif is_boolean_column(column):
        message = Message("reason_adverse_answer", label=label)
    elif cause is AdverseCause.TOO_LOW and is_plural:
        message = Message("reason_too_low_plural", label=label)
    elif cause is AdverseCause.TOO_LOW:
        message = Message("reason_too_low", label=label)
    elif cause is AdverseCause.TOO_HIGH and is_plural:
        message = Message("reason_too_high_plural", label=label)
    elif cause is AdverseCause.TOO_HIGH:
        message = Message("reason_too_high", label=label)
    else:
        message = Message("reason_adverse_category", label=label)
    return {"code": column.name, "feature": column.name, "text": message.render(language)}


def build_no_basis_reason(column: Column, is_missing: bool, language: Language) -> Reason:
    """Return the reason for a value of `column` that the training data does not support."""
    label = lowercase_label(build_label(column, language))
    if is_missing and is_plural_label(label):
        message = Message("reason_review_missing_plural", label=label)
    elif is_missing:
        message = Message("reason_review_missing", label=label)
    elif column.type == "number":
        message = Message("reason_review_number", label=label)
    else:
        message = Message("reason_review_category", label=label)
    return {"code": "no_basis", "feature": column.name, "text": message.render(language)}


def build_matched_rule_reason(bound_rule: BoundRule, language: Language) -> Reason:
    """Return the reason of `bound_rule`, with the rule's text in `language` if it has one."""
    rule, (column, *other_columns) = bound_rule.rule, bound_rule.columns
    default_message = (
        Message("reason_application_policy_not_met")
        if other_columns
        else Message("reason_policy_not_met", label=build_label(column, language))
    )
    text = rule.text.get(language) or default_message.render(language)
    return {"code": rule.code, "feature": None if other_columns else column.name, "text": text}


def build_over_limit_reason(column: Column, language: Language) -> Reason:
    text = Message("reason_amount_over_limit").render(language)
    return {"code": "amount_over_limit", "feature": column.name, "text": text}


def build_implausible_field_reason(column: Column, language: Language) -> Reason:
    """Return the reason for a value of `column` outside the range that the policy accepts."""
    label = lowercase_label(build_label(column, language))
    text = Message("reason_policy_implausible", label=label).render(language)
    return {"code": "rule_unchecked", "feature": column.name, "text": text}


def build_unchecked_rule_reason(column: Column, language: Language) -> Reason:
    label = build_label(column, language)
    # Only the English template starts with the label.
    message = Message(
        "reason_policy_unchecked", label=label if language == "en" else lowercase_label(label)
    )
    return {"code": "rule_unchecked", "feature": column.name, "text": message.render(language)}


@cache
def build_below_threshold_reason(language: Language) -> Reason:
    text = Message("reason_below_threshold").render(language)
    return {"code": "below_threshold", "feature": None, "text": text}


@cache
def build_few_rows_warning(row_count: int, language: Language) -> ApiWarning:
    message = Message("few_training_rows", row_count=row_count)
    return {"code": message.code, "field": None, "text": message.render(language)}


def build_out_of_range_warning(column: Column, language: Language) -> ApiWarning:
    label = lowercase_label(build_label(column, language))
    if column.range:
        message = Message(
            "outside_training_range",
            label=label,
            minimum=narrow_to_int(column.range.lowest),
            maximum=narrow_to_int(column.range.highest),
        )
    else:
        message = Message("unseen_category", label=label)
    return {"code": message.code, "field": column.name, "text": message.render(language)}
