"""Conversion of pydantic's validation errors to coded field errors."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from loandesk.messages import Message, MessageError
from loandesk.problems import FieldError, InvalidInput

# pydantic provides the allowed values only as English text: "'a', 'b' or 'c'".
_CHOICE_SEPARATOR = re.compile(", | or ")


def convert_validation_errors(
    errors: Iterable[Mapping[str, Any]], default_field: str, skip: int = 0
) -> InvalidInput:
    """Return pydantic's `errors` as one problem, whose messages never include the input.

    Each field is named by its path without the first `skip` parts, or else `default_field`.
    """
    return InvalidInput.from_errors(
        [
            FieldError(
                ".".join(map(str, error["loc"][skip:])) or default_field,
                _build_message(error["type"], error.get("ctx", {})),
            )
            for error in errors
        ]
    )


def _build_message(error_type: str, context: Mapping[str, Any]) -> Message:
    if isinstance(cause := context.get("error"), MessageError):
        return cause.message
    return (
        _build_type_message(error_type)
        or _build_constraint_message(error_type, context)
        or Message("value_invalid", error_type=error_type)
    )


def _build_type_message(error_type: str) -> Message | None:  # noqa: C901
    """Return the message for a missing field, an unknown field or a wrong type, or else None."""
    match error_type:
        case "missing":
            return Message("value_required")
        case "extra_forbidden":
            return Message("field_not_allowed")
        case "string_type" | "string_unicode":
            return Message("value_not_string")
        case "int_type" | "int_parsing" | "int_parsing_size" | "int_from_float":
            return Message("value_not_integer")
        case "float_type" | "float_parsing":
            return Message("value_not_number")
        case "finite_number":
            return Message("value_not_finite")
        case "bool_type" | "bool_parsing":
            return Message("value_not_boolean")
        case "list_type" | "tuple_type" | "set_type" | "frozen_set_type":
            return Message("value_not_array")
        case "dict_type" | "model_type" | "model_attributes_type":
            return Message("value_not_object")
        case "datetime_type" | "datetime_parsing" | "datetime_from_date_parsing":
            return Message("value_not_timestamp")
        case "date_type" | "date_parsing" | "date_from_datetime_parsing":
            return Message("value_not_date")
        case _:
            return None


def _build_constraint_message(error_type: str, context: Mapping[str, Any]) -> Message | None:  # noqa: C901
    """Return the message for a violated constraint that `context` describes, or else None."""
    match error_type:
        case "greater_than":
            return Message("value_not_greater", limit=context["gt"])
        case "greater_than_equal":
            return Message("value_too_small", limit=context["ge"])
        case "less_than":
            return Message("value_not_less", limit=context["lt"])
        case "less_than_equal":
            return Message("value_too_large", limit=context["le"])
        case "string_too_short":
            return Message("string_too_short", min_length=context["min_length"])
        case "string_too_long":
            return Message("string_too_long", max_length=context["max_length"])
        case "too_short":
            return Message("too_few_items", min_length=context["min_length"])
        case "too_long":
            return Message("too_many_items", max_length=context["max_length"])
        case "string_pattern_mismatch":
            return Message("string_pattern_mismatch", pattern=context["pattern"])
        case "literal_error" | "enum" | "union_tag_invalid":
            text = context.get("expected") or context["expected_tags"]
            choices = [choice.strip("'") for choice in _CHOICE_SEPARATOR.split(text)]
            return Message("value_not_in_choices", choices=choices)
        case _:
            return None
