"""The training spec that the workbench's fields describe."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from loandesk.console.number_fields import NumberParser
from loandesk.console.workbench.controls import (
    COLUMN_LIST_KEYS,
    SINGLE_COLUMN_KEYS,
    SPECS_BY_METHOD,
    SpecPath,
    ValueKind,
    list_book_controls,
    list_column_controls,
)
from loandesk.inputs.json_parsing import check_storable, parse_json
from loandesk.inputs.normalization import normalize_key
from loandesk.inputs.spec import FileOptions
from loandesk.learning.spec import TrainingSpec
from loandesk.messages import Message, truncate
from loandesk.problems import InvalidInput
from loandesk.scoring.reasons import narrow_to_int
from loandesk.web.responses import serialize_json
from loandesk.web.uploads import parse_training_spec

type _Document = dict[str, Any]

# A comma before a digit belongs to a numeral.
_LIST_SEPARATOR = re.compile(r"[;\s]|,(?!\d)")


def parse_spec(
    fields: Mapping[str, str], options: FileOptions, parser: NumberParser
) -> TrainingSpec | None:
    """Return the spec of the non-empty `fields`, or None if they do not yet define the outcome."""
    method = fields.get("method", "")
    document = options.model_dump(exclude_none=True) | SPECS_BY_METHOD.get(method, {})
    for part in (
        *_parse_book_settings(fields, method, parser),
        *_parse_column_settings(fields, method, parser),
        _parse_json_field(fields, "extra_spec"),
    ):
        document = _merge_documents(document, part)
    if extra_options := _parse_json_field(fields, f"extra_options:{method}"):
        document = _merge_documents(document, {"options": extra_options})
    if "target" not in document or "good" not in document:
        return None
    return parse_training_spec(serialize_json(_remove_reassigned_features(document, fields)))


def list_derived_inputs(fields: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return the name and expression of each row of derived inputs that has either."""
    indices = dict.fromkeys(
        name.partition(":")[2]
        for name in fields
        if name.startswith(("derived_name:", "derived_expression:"))
    )
    return [
        (
            fields.get(f"derived_name:{index}", "").strip(),
            fields.get(f"derived_expression:{index}", "").strip(),
        )
        for index in indices
    ]


def _parse_book_settings(
    fields: Mapping[str, str], method: str, parser: NumberParser
) -> Iterator[_Document]:
    yield {key: fields[key] for key in (*SINGLE_COLUMN_KEYS, "good") if key in fields}
    for name, (path, kind) in list_book_controls(method).items():
        if name in fields:
            yield _nest_value(path, _parse_value(kind, name, fields[name], parser))
    if "validation" in fields:
        yield {"validation": {"from": fields["validation"]}}
    if "no_validation" in fields:
        yield {"validation": "none"}
    for name, expression in list_derived_inputs(fields):
        if not (name and expression):
            raise InvalidInput(Message("derived_input_incomplete"))
        yield {"derived": {name: expression}}


def _parse_column_settings(
    fields: Mapping[str, str], method: str, parser: NumberParser
) -> Iterator[_Document]:
    controls = list_column_controls(method)
    reserved_names = {fields.get(key) for key in SINGLE_COLUMN_KEYS}
    for field_name, text in fields.items():
        key, separator, name = field_name.partition(":")
        if not separator:
            continue
        if key in controls:
            path, kind = controls[key]
            yield _nest_value(("columns", name, *path), _parse_value(kind, name, text, parser))
        elif key == "outcome" and text in ("good", "bad"):
            yield {text: [name]}
        elif key == "role":
            # An id, a date or a weight is never an input, so leaving it out is consistent.
            if name == fields.get("target") or (name in reserved_names and text != "exclude"):
                raise InvalidInput(Message("column_has_two_uses", column=truncate(name)))
            yield _build_role_document(name, text)


def _build_role_document(name: str, role: str) -> _Document:
    if role == "input":
        return {"columns": {name: {"scored": True}}}
    if role not in COLUMN_LIST_KEYS:
        message = Message("value_not_in_choices", choices=["input", *COLUMN_LIST_KEYS])
        raise InvalidInput.for_field(name, message)
    return {role: [name]}


def _parse_value(kind: ValueKind, field: str, text: str, parser: NumberParser) -> object:
    """Return the spec's value for `text`. `field` names the control in an `InvalidInput`."""
    match kind:
        case ValueKind.TEXT:
            return text
        case ValueKind.FLAG:
            return True
        case ValueKind.NO_CODES:
            return []
        case ValueKind.NUMBER:
            return _parse_number(field, text, parser)
        case ValueKind.CODES | ValueKind.EDGES:
            items = filter(None, _LIST_SEPARATOR.split(text))
            if kind is ValueKind.EDGES:
                # Each edge was typed into a field of its own, so "1 500" is not two edges.
                items = filter(str.strip, text.split(";"))
            return sorted({_parse_number(field, item, parser) for item in items})
        case ValueKind.GROUPS:
            return check_storable(parse_json(text.encode(), field))


def _parse_number(field: str, text: str, parser: NumberParser) -> float:
    number = parser.parse_number(field, text)
    if isinstance(number, str) or abs(number) == float("inf"):
        raise InvalidInput.for_field(field, Message("form_value_not_number", value=truncate(text)))
    return narrow_to_int(number)


def _parse_json_field(fields: Mapping[str, str], name: str) -> _Document:
    document = check_storable(parse_json(fields.get(name, "").strip().encode() or b"{}", name))
    if not isinstance(document, dict):
        raise InvalidInput(Message("extra_spec_not_object"))
    return document


def _nest_value(path: SpecPath, value: Any) -> _Document:
    return {path[0]: _nest_value(path[1:], value) if path[1:] else value}


def _merge_documents(base: _Document, addition: _Document, path: SpecPath = ()) -> _Document:
    """Return the union of both. Raise `InvalidInput` if they give one setting two values."""
    merged = dict(base)
    for key, value in addition.items():
        existing = base.get(key)
        if isinstance(existing, dict) and isinstance(value, dict):
            merged[key] = _merge_documents(existing, value, (*path, key))
        elif not path and isinstance(existing, list) and isinstance(value, list):
            merged[key] = existing + value
        elif existing is None:
            merged[key] = value
        elif value not in (None, existing):
            raise InvalidInput(Message("setting_given_twice", key=truncate(".".join((*path, key)))))
    return merged


def _remove_reassigned_features(document: _Document, fields: Mapping[str, str]) -> _Document:
    """Return `document` without the `features`, from a version, that now have another use."""
    features = document.get("features")
    if not isinstance(features, list):
        return document
    names = [fields[key] for key in SINGLE_COLUMN_KEYS if key in fields]
    names += [
        name.removeprefix("role:")
        for name, role in fields.items()
        if name.startswith("role:") and role == "monitor"
    ]
    keys = set(map(normalize_key, names))
    return document | {"features": [n for n in features if normalize_key(str(n)) not in keys]}
