"""The JSON Schema of the applicants that a deployment accepts, and an example."""

from typing import Any

from loandesk.inputs.columns import Column
from loandesk.inputs.metadata import MAX_METADATA_ITEMS, MAX_METADATA_VALUE_LENGTH, METADATA
from loandesk.inputs.scales import compute_max_fraction, infer_unit
from loandesk.schemas.common import Value
from loandesk.services.models.registry import Deployment

_METADATA_SCHEMA = {
    "type": ["object", "null"],
    "description": "Labels, such as the branch, that are recorded and never scored.",
    "maxProperties": MAX_METADATA_ITEMS,
    "additionalProperties": {"type": ["string", "null"], "maxLength": MAX_METADATA_VALUE_LENGTH},
}


def build_applicant_example(deployment: Deployment) -> dict[str, Value]:
    """Return an applicant with the median of each number or date, and each first category."""
    return {
        column.name: number_range.median
        if (number_range := column.range or column.search_range)
        else next(iter(column.named_categories or column.categories), column.median_date)
        for column in deployment.engine.inputs
    }


def build_applicant_schema(deployment: Deployment) -> dict[str, Any]:
    inputs = deployment.engine.inputs
    reference = {"type": ["string", "integer", "null"], "description": "The caller's own id."}
    fields = {c.name: _build_field_schema(c) for c in [*inputs, *deployment.optional_columns]}
    for column in inputs:
        comparisons = deployment.engine.bound_policy.get_comparisons(column.name)
        if column.is_boolean or any(each.is_boolean for each in comparisons):
            fields[column.name] |= {"type": ["boolean", "null"], "examples": [True, False]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": deployment.model,
        "type": "object",
        "required": [column.name for column in inputs],
        "properties": {"reference": reference, METADATA: _METADATA_SCHEMA, **fields},
    }


def _build_field_schema(column: Column) -> dict[str, Any]:
    schema: dict[str, Any] = {"title": column.get_label("en")}
    if column.type == "date":
        return {**schema, "type": ["string", "null"], "format": "date"}
    if column.type == "category":
        # Not an enum, because an unseen category is scored rather than rejected.
        return {**schema, "type": ["string", "null"], "examples": column.named_categories}
    schema |= {"type": ["number", "null"], "unit": infer_unit(column)}
    if max_fraction := compute_max_fraction(column):
        schema["type"] = ["number", "string", "null"]
        schema["description"] = (
            f"A percentage: 95 means 95%. A non-zero value up to {max_fraction:.3g} could be a "
            "fraction, so send it as text with the % sign."
        )
    bounds = {"minimum": column.min, "maximum": column.max}
    bounds = {keyword: bound for keyword, bound in bounds.items() if bound is not None}
    if bounds and column.special:
        return {**schema, "anyOf": [bounds, {"enum": column.special}]}
    return {**schema, **bounds}
