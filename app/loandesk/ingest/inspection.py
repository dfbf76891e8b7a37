"""A preview of how a file would be parsed for training."""

from pathlib import Path
from typing import Literal

from loandesk.ingest.column_roles import infer_role, select_id_column
from loandesk.ingest.column_types import ColumnProfile
from loandesk.ingest.file_reader import read_table
from loandesk.ingest.numbers import DecimalResolver
from loandesk.ingest.table import RawTable
from loandesk.inputs.columns import Column
from loandesk.inputs.limits import Limits
from loandesk.inputs.normalization import MISSING_VALUE_KEYS, clean_text, normalize_key
from loandesk.inputs.spec import FileOptions
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.schemas.inspection import InspectedColumn, Inspection, TargetCandidate

_MAX_EXAMPLES = 5
_MAX_TARGET_VALUES = 10
_MAX_EXAMPLE_LENGTH = 100


def inspect_file(path: Path, options: FileOptions, limits: Limits) -> Inspection:
    """Return the inferred type and role of each column of `path`, and the candidate targets."""
    return _inspect_table(read_table(path, options, limits))


def inspect_stored_table(table: RawTable) -> Inspection:
    """Like `inspect_file`, but without examples, since the caller has not supplied the cells.

    A column whose cells were not stored has the role "left_out" or "id", and says so in `reason`.
    """
    inspection = _inspect_table(table)
    inspected = {column["name"]: column for column in inspection["columns"]}
    reason = Message("column_not_stored")
    inspection["columns"] = [
        {**inspected[column.name], "examples": []}
        if column.name in inspected
        else InspectedColumn(
            name=column.name,
            type=column.type or "text",
            unit=None,
            blanks=0,
            examples=[],
            role=column.role,
            reason=reason.render(),
            reason_code=reason.code,
            reason_parameters={},
            problem=None,
            problem_code=None,
            problem_parameters={},
        )
        for column in table.stored_columns
    ]
    return inspection


def _inspect_table(table: RawTable) -> Inspection:
    decimal_resolver = DecimalResolver(table)
    columns, descriptions, targets = [], [], list[TargetCandidate]()
    for name in table.names:
        column = Column(name=name, role="feature")
        profile = ColumnProfile(table, column, decimal_resolver)
        problem = None
        try:
            column = infer_role(table, column, profile).column
        except InvalidInput as error:
            problem = error.errors[0].message
        columns.append(column)
        descriptions.append(_describe_column(table, column, profile, problem))
        # The raw count includes variant spellings and missing-value markers, hence the margin.
        if column.role == "feature" and table.columns[name].n_unique() <= 5 * _MAX_TARGET_VALUES:
            categories = profile.categories
            if 2 <= len(categories.names) <= _MAX_TARGET_VALUES:
                values = dict(zip(categories.names, categories.counts, strict=True))
                targets.insert(0, TargetCandidate(name=name, values=values))
    for description, column in zip(
        descriptions, select_id_column(table, columns, None), strict=True
    ):
        description["role"] = column.role
    return Inspection(
        rows=len(table),
        columns=descriptions,
        possible_targets=sorted(targets, key=lambda target: len(target["values"])),
        warnings=list(table.warnings),
    )


def _describe_column(
    table: RawTable, column: Column, profile: ColumnProfile, problem: Message | None
) -> InspectedColumn:
    cells = table.columns[column.name]
    distinct = cells.unique(maintain_order=True)
    # Only short words can be missing-value markers, so long free text is not normalized.
    short_words = distinct.filter(~distinct.str.contains(r"\d") & (distinct.str.len_chars() < 10))
    missing_markers = [text for text in short_words if normalize_key(text) in MISSING_VALUE_KEYS]
    examples = distinct.filter(~distinct.is_in(missing_markers)).head(_MAX_EXAMPLES)
    column_type: Literal["number", "category", "date", "text"]
    if column.type:
        column_type = column.type
    elif profile.has_dates():
        column_type = "date"
    else:
        column_type = "text" if column.role == "id" or profile.has_free_text() else profile.type
    return InspectedColumn(
        name=column.name,
        type=column_type,
        unit=column.unit,
        blanks=int(table.match_cells(column.name, missing_markers).sum()),
        examples=[clean_text(text)[:_MAX_EXAMPLE_LENGTH] for text in examples],
        role=column.role,
        reason=column.reason,
        reason_code=column.reason_code,
        reason_parameters=column.reason_parameters,
        problem=problem.render() if problem else None,
        problem_code=problem.code if problem else None,
        problem_parameters=problem.serialize_parameters() if problem else {},
    )
