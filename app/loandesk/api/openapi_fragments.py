"""OpenAPI descriptions of the parameters and bodies that routes parse without FastAPI."""

from collections.abc import Mapping
from typing import Any

from loandesk.messages import LANGUAGES
from loandesk.services.idempotency import IDEMPOTENCY_HEADER, MAX_IDEMPOTENCY_KEY_LENGTH
from loandesk.web.responses import JSON_MEDIA_TYPE

SCHEMA_PREFIX = "#/components/schemas/"
MULTIPART_MEDIA_TYPE = "multipart/form-data"

APPLICANT_SCHEMA = {"$ref": SCHEMA_PREFIX + "Applicant"}
OUTCOME_ROW_SCHEMA = {"$ref": SCHEMA_PREFIX + "OutcomeRow"}
REQUEST_SCHEMAS: dict[str, Any] = {
    "Applicant": {
        "description": "One value per input. GET /models/{name} returns each model's schema.",
        "type": "object",
        "additionalProperties": {
            "type": ["number", "string", "boolean", "null", "object"],
            # The only object is `metadata`.
            "additionalProperties": {"type": "string"},
        },
    },
    "OutcomeRow": {
        "description": "Identifies its decision by `id`, `reference` or both.",
        "type": "object",
        "properties": {
            "id": {"type": ["string", "null"]},
            "reference": {"type": ["string", "integer", "null"]},
            "outcome": {"type": "string", "enum": ["good", "bad"]},
        },
        "required": ["outcome"],
        "additionalProperties": False,
    },
}

FILE_PARAMETERS = [
    {"name": name, "in": "query", "description": description, "schema": {"type": "string"}}
    for name, description in {
        "decimal": "For a file with ambiguous numbers: the decimal separator, `.` or `,`.",
        "encoding": "For a file: its code page, such as `cp1258`, if it is not Unicode.",
        "sheet": "For a workbook: the sheet to read.",
        "header": "For a file with no header: its column names, separated by commas.",
    }.items()
]
IDEMPOTENCY_PARAMETER = {
    "name": IDEMPOTENCY_HEADER,
    "in": "header",
    "description": "A retry with the same key has no second effect. It may be bare or quoted.",
    "schema": {"type": "string", "minLength": 1, "maxLength": MAX_IDEMPOTENCY_KEY_LENGTH},
}
LANGUAGE_PARAMETER = {
    "name": "language",
    "in": "query",
    "description": "The language of errors and other texts. By default, from Accept-Language.",
    "schema": {"type": "string", "enum": list(LANGUAGES)},
}


def build_form_content(**field_schemas: object) -> dict[str, Any]:
    """Return the `content` of a multipart form with the file `data` and `field_schemas`."""
    data = {"type": "string", "format": "binary", "description": "CSV, workbook or JSON."}
    schema = {"type": "object", "properties": {"data": data, **field_schemas}}
    return {MULTIPART_MEDIA_TYPE: {"schema": schema}}


def build_json_content(schema: Mapping[str, Any], **examples: object) -> dict[str, Any]:
    """Return the `content` of a JSON body with `schema` and the named `examples`."""
    named_examples = {name.replace("_", "-"): {"value": value} for name, value in examples.items()}
    return {JSON_MEDIA_TYPE: {"schema": schema, "examples": named_examples}}
