"""Post-processing of the OpenAPI document, for what FastAPI cannot derive from the routes."""

import json
import re
from collections.abc import Iterator
from typing import Any

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from pydantic import TypeAdapter

from loandesk.api.authorization import ACCEPTS_FILES_KEY, PERMISSION_KEY, create_router
from loandesk.api.openapi_fragments import (
    LANGUAGE_PARAMETER,
    MULTIPART_MEDIA_TYPE,
    REQUEST_SCHEMAS,
    SCHEMA_PREFIX,
)
from loandesk.learning.spec import TrainingSpec
from loandesk.schemas.errors import ProblemDetails
from loandesk.services.permissions import ROLES_BY_PERMISSION
from loandesk.web.downloads import CSV_MEDIA_TYPE
from loandesk.web.parameters import MODEL_NAME_EXAMPLES
from loandesk.web.problem_responses import PROBLEM_MEDIA_TYPE
from loandesk.web.responses import JSON_MEDIA_TYPE

API_DESCRIPTION = """
Trains, versions, scores and explains loan decisions.

Press **Authorize** and paste a key. The first start writes an admin key to `data/admin.key`.
`probability` is always that of the good outcome, and every error is RFC 9457 problem details.
"""

_FILE_ROUTE_SUFFIX = "/file"
_SCORING_PATHS = ("/score", "/explain", "/score/batch", "/score/batch/file")
# pydantic's name for `Page[T]`.
_PAGE_SCHEMA_NAME = re.compile(r"\bPage_([A-Za-z]+)_")
_PROBLEM_RESPONSE = {
    "description": "An error, with its code, cause and remedy",
    "content": {PROBLEM_MEDIA_TYPE: {"schema": {"$ref": SCHEMA_PREFIX + "ProblemDetails"}}},
}


def customize_openapi(app: FastAPI) -> None:
    """Add the `/file` routes, and post-process the document when it is first requested."""
    _add_file_routes(app)
    generate_document = app.openapi

    def get_document() -> dict[str, Any]:
        if app.openapi_schema is None:
            app.openapi_schema = _postprocess_document(generate_document())
        return app.openapi_schema

    app.openapi = get_document  # type: ignore[method-assign]


def _add_file_routes(app: FastAPI) -> None:
    """Also serve each route that accepts both JSON and a file at its path plus `/file`.

    The document then gives each of the two operations one media type. Given a JSON array and a
    form in one operation, openapi-python-client generates a function that raises TypeError.
    """
    for route in list(iter_route_contexts(app.routes)):
        extra = getattr(route, "openapi_extra", None) or {}
        content = extra.get("requestBody", {}).get("content", {})
        if route.endpoint and content.keys() >= {JSON_MEDIA_TYPE, MULTIPART_MEDIA_TYPE}:
            router = create_router(route.tags[0])
            router.post(
                f"{route.path}{_FILE_ROUTE_SUFFIX}",
                name=f"{route.name}_file",
                description=f"As `POST {route.path}`, with the rows in an uploaded file.",
                response_model=route.response_model,
                responses=route.responses,
                openapi_extra=extra,
            )(route.endpoint)
            app.include_router(router)


def _postprocess_document(generated: dict[str, Any]) -> dict[str, Any]:
    document: dict[str, Any] = json.loads(_PAGE_SCHEMA_NAME.sub(r"\1Page", json.dumps(generated)))
    components = document["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    schemas = components["schemas"] = _complete_schemas(components["schemas"])
    _add_model_examples(document["paths"])
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"].update({"4XX": _PROBLEM_RESPONSE, "503": _PROBLEM_RESPONSE})
            _select_request_media_type(path, operation)
            _move_defaults_to_descriptions(operation.get("requestBody"), schemas)
            _describe_csv_response(operation)
            if PERMISSION_KEY in operation:
                _describe_authorized_route(operation)
    return document


def _complete_schemas(generated: dict[str, Any]) -> dict[str, Any]:
    """Return the `generated` schemas with those that no route declares, sorted by name."""
    schemas = generated | REQUEST_SCHEMAS
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    types: dict[str, Any] = {"ProblemDetails": ProblemDetails, "TrainingSpec": TrainingSpec}
    for name, annotation in types.items():
        schemas[name] = TypeAdapter(annotation).json_schema(ref_template=SCHEMA_PREFIX + "{model}")
        schemas.update(schemas[name].pop("$defs"))
    # Generators name classes by title, and every Page[T] has the title "Page".
    return {name: {**schemas[name], "title": name} for name in sorted(schemas)}


def _describe_authorized_route(operation: dict[str, Any]) -> None:
    """Document the bearer scheme, the roles and the `language` parameter of `operation`."""
    del operation[ACCEPTS_FILES_KEY]
    roles = operation["x-roles"] = list(ROLES_BY_PERMISSION[operation.pop(PERMISSION_KEY)])
    operation["security"] = [{"key": []}]
    description = f"{operation.get('description', '')}\n\nRoles: {', '.join(roles)}."
    operation["description"] = description.lstrip()
    operation.setdefault("parameters", []).append(LANGUAGE_PARAMETER)


def _add_model_examples(paths: dict[str, Any]) -> None:
    """Name the model that the example applicants are for."""
    for path in _SCORING_PATHS:
        for parameter in paths[path]["post"]["parameters"]:
            if parameter["name"] == "model":
                # Without `model`, an example gets 422 once two live models have its inputs.
                parameter["examples"] = MODEL_NAME_EXAMPLES


def _select_request_media_type(path: str, operation: dict[str, Any]) -> None:
    """Keep one media type in each operation of a pair made by `_add_file_routes`."""
    content = operation.get("requestBody", {}).get("content", {})
    if content.keys() >= {JSON_MEDIA_TYPE, MULTIPART_MEDIA_TYPE}:
        if path.endswith(_FILE_ROUTE_SUFFIX):
            del content[JSON_MEDIA_TYPE]
        else:
            del content[MULTIPART_MEDIA_TYPE]
            operation["description"] += (
                f"\n\nAlso accepts the multipart form of `POST {path}{_FILE_ROUTE_SUFFIX}`."
            )


def _describe_csv_response(operation: dict[str, Any]) -> None:
    """Type CSV as a string. Untyped, it makes the whole response `unknown` in TypeScript."""
    content = operation["responses"].get("200", {}).get("content", {})
    if CSV_MEDIA_TYPE in content:
        content[CSV_MEDIA_TYPE] = {"schema": {"type": "string"}}


def _move_defaults_to_descriptions(request_body: object, schemas: dict[str, Any]) -> None:
    """Replace each `default` by a sentence. openapi-typescript would make its field required."""
    for schema in _iterate_referenced_schemas(request_body, schemas):
        for field in schema.get("properties", {}).values():
            if "default" in field:
                sentence = f"By default, `{json.dumps(field.pop('default'))}`."
                field["description"] = f"{field.get('description', '')} {sentence}".lstrip()


def _iterate_referenced_schemas(node: object, schemas: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the items of `schemas` that `node` refers to, transitively. None may be recursive."""
    if isinstance(node, dict):
        if "$ref" in node:
            schema = schemas[node["$ref"].removeprefix(SCHEMA_PREFIX)]
            yield from _iterate_referenced_schemas(schema, schemas)
            yield schema
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _iterate_referenced_schemas(child, schemas)
