"""The workbench's fields for the spec of a version: the inverse of `parsing`."""

import json
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

from loandesk.console.formatting import Formatter
from loandesk.console.workbench.controls import (
    COLUMN_LIST_KEYS,
    SINGLE_COLUMN_KEYS,
    Controls,
    ValueKind,
    list_book_controls,
    list_column_controls,
)
from loandesk.inputs.normalization import normalize_key
from loandesk.inputs.spec import FileOptions, format_spec_values
from loandesk.schemas.inspection import Inspection

type _Document = dict[str, Any]


def build_file_option_fields(spec: Mapping[str, Any]) -> dict[str, str]:
    fields = {key: spec[key] for key in FileOptions.model_fields if spec.get(key)}
    if names := fields.get("header"):
        is_plain = not any("," in name or name.startswith("[") for name in names)
        fields["header"] = ",".join(names) if is_plain else json.dumps(names, ensure_ascii=False)
    return fields


def build_fields(
    spec: Mapping[str, Any], inspection: Inspection, formatter: Formatter
) -> dict[str, str]:
    """Return the fields of `spec`. Whatever has no control is in a JSON field."""
    remainder = deepcopy({k: v for k, v in spec.items() if k not in FileOptions.model_fields})
    method = _pop_method(remainder)
    fields = {"method": method} | _pop_outcome(remainder, inspection)
    fields |= _pop_controls(remainder, list_book_controls(method), formatter)
    match remainder.pop("validation", None):
        case "none":
            fields["no_validation"] = "on"
        case {"from": start_date}:
            fields["validation"] = start_date
    derived = remainder.pop("derived", {})
    for index, (name, expression) in enumerate(derived.items()):
        fields |= {f"derived_name:{index}": name, f"derived_expression:{index}": expression}
    names = [*(column["name"] for column in inspection["columns"]), *derived]
    fields |= _pop_columns(remainder, names, method, formatter)
    if options := remainder.pop("options", None):
        fields[f"extra_options:{method}"] = json.dumps(options, ensure_ascii=False)
    if remainder := {key: value for key, value in remainder.items() if value not in (None, [], {})}:
        fields["extra_spec"] = json.dumps(remainder, ensure_ascii=False)
    return fields


def _pop_method(spec: _Document) -> str:
    options = spec.get("options", {})
    is_tree = spec.pop("algorithm") == "c45"
    method: str = options.pop("preset", "credit") if is_tree else options.pop("shape", "curves")
    return method


def _pop_outcome(spec: _Document, inspection: Inspection) -> dict[str, str]:
    """Remove and return the target and its values, if the form offers all of them."""
    candidates = {normalize_key(item["name"]): item for item in inspection["possible_targets"]}
    if not (target := candidates.get(normalize_key(spec["target"]))):
        return {}
    values = {normalize_key(value): value for value in target["values"]}
    good, bad = (
        set(map(normalize_key, format_spec_values(spec.get(key)))) for key in ("good", "bad")
    )
    if not (good | bad) <= values.keys():
        return {}
    for key in ("target", "good", "bad"):
        spec.pop(key, None)
    if len(values) == 2:
        return {"target": target["name"], "good": values[min(good)]}
    outcomes = dict.fromkeys(bad or values, "bad") | dict.fromkeys(good, "good")
    fields = {f"outcome:{text}": outcomes[key] for key, text in values.items() if key in outcomes}
    return {"target": target["name"], **fields}


def _pop_columns(
    spec: _Document, names: Iterable[str], method: str, formatter: Formatter
) -> dict[str, str]:
    """Remove and return the uses and settings of the columns `names`, however they are spelled."""
    names_by_key = {normalize_key(name): name for name in names}
    fields = {}
    for key in SINGLE_COLUMN_KEYS:
        if key != "target" and (name := names_by_key.get(normalize_key(spec.get(key) or ""))):
            fields[key] = name
            del spec[key]
    for role in COLUMN_LIST_KEYS:
        for spelling in list(spec.get(role, ())):
            if name := names_by_key.get(normalize_key(spelling)):
                fields[f"role:{name}"] = role
                spec[role].remove(spelling)
    for spelling, settings in list(spec.get("columns", {}).items()):
        if name := names_by_key.get(normalize_key(spelling)):
            # Any other use overrules `scored`.
            if settings.pop("scored", False) and name not in map(fields.get, SINGLE_COLUMN_KEYS):
                fields.setdefault(f"role:{name}", "input")
            own_fields = _pop_controls(settings, list_column_controls(method), formatter)
            fields |= {f"{key}:{name}": text for key, text in own_fields.items()}
            if not settings:
                del spec["columns"][spelling]
    return fields


def _pop_controls(document: _Document, controls: Controls, formatter: Formatter) -> dict[str, str]:
    """Remove from `document` the values that `controls` can show, and return them as fields."""
    fields = {}
    for name, (path, kind) in controls.items():
        parents = [document]
        for key in path[:-1]:
            parents.append(parents[-1].get(key, {}))
        if text := _format_value(kind, parents[-1].get(path[-1]), formatter):
            fields[name] = text
            # Also removes each parent that becomes empty.
            for parent, key in zip(reversed(parents), reversed(path), strict=True):
                del parent[key]
                if parent:
                    break
    return fields


def _format_value(kind: ValueKind, value: Any, formatter: Formatter) -> str:
    """Return the text of a control of `kind`; empty if it cannot show `value`."""
    is_grouping = bool(value) and isinstance(value, list) and isinstance(value[0], list)
    match kind:
        case ValueKind.TEXT | ValueKind.NUMBER:
            return formatter.format_field_value(value)
        case ValueKind.FLAG:
            return "on" if value else ""
        case ValueKind.NO_CODES:
            return "on" if value == [] else ""
        case ValueKind.CODES | ValueKind.EDGES:
            return "" if is_grouping else "; ".join(map(formatter.format_field_value, value or ()))
        case ValueKind.GROUPS:
            return json.dumps(list(map(format_spec_values, value))) if is_grouping else ""
