"""Detection of the changes that a release would require from the live version's callers."""

from collections.abc import Sequence

from loandesk.artifact import ModelArtifact
from loandesk.inputs.columns import Column
from loandesk.inputs.converters import NumberConverter
from loandesk.inputs.normalization import normalize_key
from loandesk.inputs.recorded import has_different_scale
from loandesk.messages import Message, suggest_name
from loandesk.problems import FieldError
from loandesk.services.models.registry import Deployment


def find_input_changes(
    live: Deployment, candidate: ModelArtifact, required_inputs: Sequence[Column]
) -> list[FieldError]:
    """Return one error for each field that callers of `live` must change for `candidate`."""
    live_required_keys = {normalize_key(column.name) for column in live.engine.inputs}
    live_columns = {normalize_key(column.name): column for column in live.validator.columns}
    monitored_columns = [column for column in candidate.columns if column.role == "monitor"]
    changes = {
        column.name: _compare_columns(live_column, column)
        for column in (*monitored_columns, *required_inputs)
        if (live_column := live_columns.get(normalize_key(column.name)))
    }
    known_names = {column.name for column in (*candidate.columns, *live.validator.columns)}
    changes |= {
        column.name: Message(
            "input_added",
            suggestion=None
            if column.name in known_names
            else suggest_name(column.name, known_names),
        )
        for column in required_inputs
        if normalize_key(column.name) not in live_required_keys
    }
    errors = [FieldError(name, change) for name, change in changes.items() if change]

    old_id, new_id = live.artifact.id_column, candidate.id_column
    if old_id and normalize_key(old_id) != normalize_key(new_id or ""):
        reference_fields = [new_id, "reference"] if new_id else ["reference"]
        errors.append(FieldError(old_id, Message("id_column_changed", fields=reference_fields)))
    return errors


def _has_detected_type(column: Column) -> bool:
    return any(reason["key"] == "type" for reason in column.setting_reasons)


def _compare_columns(old: Column, new: Column) -> Message | None:
    """Return the first incompatible difference between `old` and `new`, if any."""
    if old.type != new.type:
        # Detection may read the same integers as numbers in one book and categories in another.
        if any(_has_detected_type(column) for column in (old, new)):
            return None
        return Message("input_type_changed", old_type=old.type, new_type=new.type)
    if new.is_boolean and not old.is_boolean:
        return Message("input_type_changed", old_type=old.type, new_type="boolean")
    if old.categories and new.categories:
        is_disjoint = set(old.category_keys).isdisjoint(new.category_keys)
        return Message("input_categories_changed") if is_disjoint else None
    if has_different_scale(new, old):
        return Message("input_scale_changed")
    if bool(old.range) != bool(new.range):
        return Message("input_scale_unknown")
    if old.unit and not NumberConverter(new).accepts_unit(old.unit):
        return Message("input_unit_dropped", unit=old.unit)
    if dropped_codes := sorted(set(old.special) - set(new.special)):
        return Message("input_special_code_dropped", special_code=dropped_codes[0])
    return None
