"""Inference of the role of each column that the spec does not assign one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from loandesk.ingest.column_types import ColumnProfile
from loandesk.ingest.day_counts import has_day_counts
from loandesk.ingest.headers import is_unnamed
from loandesk.ingest.identifiers import find_id_reason, has_person_names
from loandesk.ingest.sensitive_values import (
    detect_protected_attribute,
    has_locations,
    has_postcodes,
)
from loandesk.ingest.table import RawTable
from loandesk.inputs.column_names import (
    find_protected_attribute,
    get_protected_attribute_label,
    has_id_suffix,
    is_address_name,
    is_area_code_name,
    is_postcode_name,
    is_serial_name,
    is_weight_name,
)
from loandesk.inputs.columns import Column
from loandesk.inputs.normalization import ARRAY_PLACEHOLDER
from loandesk.messages import Message
from loandesk.problems import InvalidInput


@dataclass(frozen=True)
class ResolvedColumn:
    """A column with its role assigned."""

    column: Column
    # Set for features and monitor columns.
    values: NDArray[np.float64] | None = None


def infer_role(table: RawTable, column: Column, profile: ColumnProfile) -> ResolvedColumn:
    """Return the feature `column` with the role that its name and values imply.

    Several columns may get the role "id"; `select_id_column` keeps one.
    """
    name, cells = column.name, table.columns[column.name]
    if is_unnamed(name):
        return _exclude_column(column, Message("column_unnamed"))
    if (table.columns[name] == ARRAY_PLACEHOLDER).any():
        return _exclude_column(column, Message("column_holds_arrays"))
    if is_postcode := has_postcodes(name, cells):
        column = column.model_copy(update={"type": "category"})
    elif resolved := _infer_unread_role(table, column, profile):
        return resolved
    resolved = convert_column(table, column, profile)
    column, values = resolved.column, resolved.values
    assert values is not None
    if column.blanks == len(values):
        return _exclude_column(column, Message("column_empty"))
    if (values == values[0]).all():
        # The constant may be personal data, and nothing needs it.
        column = column.model_copy(update={"categories": (), "range": None})
        return _exclude_column(column, Message("column_constant"))
    if is_postcode:
        return ResolvedColumn(column.assign_role("monitor", Message("column_postcode")), values)
    if attribute := detect_protected_attribute(name, cells):
        label = get_protected_attribute_label(attribute)
        reason = (
            Message("column_protected_name", attribute=label)
            if find_protected_attribute(name)
            else Message("column_protected_values", attribute=label)
        )
        return ResolvedColumn(column.assign_role("monitor", reason), values)
    return resolved


def convert_column(table: RawTable, column: Column, profile: ColumnProfile) -> ResolvedColumn:
    """Return `column` typed and encoded. A location is unchangeable, and its code is no number."""
    name, cells = column.name, table.columns[column.name]
    if has_locations(name, cells):
        is_code = has_postcodes(name, cells) or is_area_code_name(name)
        column_type = column.type or ("category" if is_code else None)
        column = column.model_copy(update={"changeable": False, "type": column_type})
        profile = profile.redeclare(column)
    typed = profile.convert()
    return ResolvedColumn(typed.column, typed.values)


def infer_unlisted_role(table: RawTable, column: Column, profile: ColumnProfile) -> ResolvedColumn:
    """Return `column`, which `features` omits, as an id or monitor column if it qualifies."""
    name, cells = column.name, table.columns[column.name]
    if is_serial_name(name) or is_postcode_name(name) or detect_protected_attribute(name, cells):
        # The spec does not use this column, so its invalid cells must not stop training.
        with suppress(InvalidInput):
            resolved = infer_role(table, column, profile)
            if resolved.column.role in ("id", "monitor"):
                return resolved
    return ResolvedColumn(column)


def _infer_unread_role(
    table: RawTable, column: Column, profile: ColumnProfile
) -> ResolvedColumn | None:
    """Return `column` with a role that needs no values, or None if none applies."""
    name, cells = column.name, table.columns[column.name]
    id_reason = find_id_reason(name, cells, profile)
    if not has_id_suffix(name) and has_person_names(name, cells):
        return _exclude_column(column, Message("column_person_names"))
    # Dates can be increasing and unique, like ids.
    if not (id_reason and is_serial_name(name)) and (
        profile.has_dates() or (column.type != "number" and has_day_counts(table, name))
    ):
        return _exclude_column(column, Message("column_has_dates"))
    if is_address_name(name):
        return _exclude_column(column, Message("column_address"))
    if id_reason:
        return ResolvedColumn(column.assign_role("id", id_reason))
    if profile.has_free_text():
        return _exclude_column(column, Message("column_free_text"))
    if is_weight_name(name) and profile.type == "number" and cells.n_unique() > 1:
        return _exclude_column(column, Message("column_weight_name"))
    return None


def _exclude_column(column: Column, reason: Message) -> ResolvedColumn:
    return ResolvedColumn(column.assign_role("left_out", reason))


def _count_distinct(table: RawTable, name: str) -> int:
    return table.columns[name].n_unique()


def select_id_column(
    table: RawTable, columns: Sequence[Column], declared: str | None
) -> list[Column]:
    """Return `columns` with at most one id; the other id columns become "left_out".

    The id is `declared`, else the best candidate that is distinct in over half of the rows,
    which a branch id is not.
    """
    distinct_counts = {
        column.name: _count_distinct(table, column.name)
        if column.name in table.columns
        else len(table)
        for column in columns
        if column.role == "id" and declared is None
    }
    # A stored dataset has hashes only for the id that it was uploaded with.
    stored_roles = {column.name: column.role for column in table.stored_columns}
    id_name = declared or max(
        (
            name
            for name, count in distinct_counts.items()
            if 2 * count > len(table) and stored_roles.get(name, "id") == "id"
        ),
        key=lambda name: (is_serial_name(name), distinct_counts[name], has_id_suffix(name)),
        default=None,
    )
    return [
        column.model_copy(update={"role": "left_out"})
        if column.role == "id" and column.name != id_name
        else column
        for column in columns
    ]
