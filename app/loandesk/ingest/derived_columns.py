"""Computation of a spec's derived columns from a table, and typing of the columns they read."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter

import numpy as np
import polars as pl

from loandesk.ingest.column_roles import ResolvedColumn
from loandesk.ingest.column_types import ColumnProfile, TypedColumn, compute_number_statistics
from loandesk.ingest.dates import check_date_cells, parse_date_cells
from loandesk.ingest.detection import apply_special_codes, detect_codes_by_name
from loandesk.ingest.numbers import DecimalResolver
from loandesk.ingest.sensitive_values import detect_protected_attribute
from loandesk.ingest.table import RawTable
from loandesk.inputs.column_names import find_protected_attribute, get_protected_attribute_label
from loandesk.inputs.columns import Column
from loandesk.inputs.converters import get_missing_keys
from loandesk.inputs.derived import DerivedInputs
from loandesk.inputs.expressions.expression import compile_expression
from loandesk.inputs.expressions.nodes import Call, FieldReference, Node
from loandesk.inputs.expressions.operations import OPERATIONS, ValueArray, is_null
from loandesk.inputs.normalization import normalize_key
from loandesk.inputs.spec import DatasetSpec
from loandesk.messages import Message, MessageError, summarize_values, truncate
from loandesk.problems import InvalidInput


def add_derived_columns(
    rows: RawTable,
    raw_columns: Mapping[str, ResolvedColumn],
    declared_columns: Sequence[Column],
    selected_names: Collection[str],
    spec: DatasetSpec,
    decimal_resolver: DecimalResolver,
) -> dict[str, ResolvedColumn]:
    """Return `raw_columns` with their sources typed, followed by the computed `declared_columns`.

    `selected_names` are the columns that the spec selects as inputs, overruling role inference.
    """
    references = {column.name: _list_references(column) for column in declared_columns}
    source_keys = {key for pairs in references.values() for key, _ in pairs}
    date_keys = {key for pairs in references.values() for key, is_date in pairs if is_date}
    resolved = dict(raw_columns)
    # The type checker rejects a target or an id, with its position.
    source_names = [
        name
        for name, raw in raw_columns.items()
        if normalize_key(name) in source_keys and raw.column.role not in ("target", "id")
    ]
    for name in source_names:
        is_date = normalize_key(name) in date_keys
        if is_date and name in selected_names:
            raise InvalidInput.for_field(name, Message("date_field_not_scored"))
        resolved[name] = _resolve_source(rows, resolved[name], is_date, spec, decimal_resolver)
    _detect_source_codes(resolved, source_names, spec)

    for column in _sort_by_dependency(declared_columns, references):
        columns = [item.column for item in resolved.values()]
        with _report_expression_errors(column):
            is_category = spec.get_column_spec(column.name, is_feature=False).type == "category"
            expression = compile_expression(
                column.expression or "", columns, "text" if is_category else None
            )
            if expression.type == "date" or not expression.field_types:
                raise MessageError(Message("derived_result_unusable"))
        operands = [resolved[name].column for name in expression.field_types]
        sources = (name for operand in operands for name in operand.sources or [operand.name])
        column_type = "category" if expression.type == "text" else "number"
        defined = column.model_copy(
            update={"sources": tuple(dict.fromkeys(sources)), "type": column_type}
        )
        typed = read_derived_column(rows, [*columns, defined], defined, decimal_resolver)
        if column.name not in selected_names:
            typed = TypedColumn(_infer_role(rows, typed, operands), typed.values)
        resolved[column.name] = ResolvedColumn(typed.column, typed.values)
    return resolved


def read_derived_column(
    rows: RawTable, columns: Sequence[Column], column: Column, decimal_resolver: DecimalResolver
) -> TypedColumn:
    """Return the encoded values and the statistics of `column`, a derived one among `columns`."""
    derived_inputs = DerivedInputs(columns, [column.name])
    fields = {
        source.name: read_source_values(rows, source, decimal_resolver)
        for source in derived_inputs.sources
    }
    values = derived_inputs.evaluate_fields(fields, len(rows))[column.name]
    is_present = ~is_null(values)
    statistics: dict[str, object]
    if column.type == "number":
        statistics = compute_number_statistics(values[is_present])
    else:
        categories, codes = np.unique(values[is_present], return_inverse=True)
        values = np.full(len(rows), np.nan)
        values[is_present] = codes
        statistics = {"categories": tuple(categories), "monotonic": None}
    statistics["blanks"] = int((~is_present).sum())
    return TypedColumn(column.model_copy(update=statistics), values)


def find_protected_source(rows: RawTable, column: Column) -> str | None:
    """Return the protected attribute that the derived `column`, or any of its sources, denotes."""
    attributes = (detect_protected_attribute(name, rows.columns[name]) for name in column.sources)
    return next(filter(None, attributes), None) or find_protected_attribute(column.name)


@contextmanager
def _report_expression_errors(column: Column) -> Iterator[None]:
    try:
        yield
    except MessageError as error:
        raise InvalidInput.for_field(f"derived.{column.name}", error.message) from None


def _list_references(column: Column) -> list[tuple[str, bool]]:
    """Return (normalized name, whether it must be a date) for each field that `column` reads."""
    # Importing sqlglot would delay every training that has no derived column.
    from loandesk.inputs.expressions.parser import parse_expression

    def visit_node(node: Node, is_date: bool) -> Iterator[tuple[str, bool]]:
        if isinstance(node, FieldReference):
            yield normalize_key(node.name), is_date
        elif isinstance(node, Call):
            argument_types = OPERATIONS[node.operation].argument_types
            for argument, argument_type in zip(node.arguments, argument_types, strict=True):
                yield from visit_node(
                    argument, argument_type == "date" if argument_type else is_date
                )

    with _report_expression_errors(column):
        return list(visit_node(parse_expression(column.expression or ""), False))


def _sort_by_dependency(
    columns: Sequence[Column], references: Mapping[str, Sequence[tuple[str, bool]]]
) -> list[Column]:
    by_key = {normalize_key(column.name): column for column in columns}
    graph = {
        column.name: [by_key[key].name for key, _ in references[column.name] if key in by_key]
        for column in columns
    }
    try:
        return [by_key[normalize_key(name)] for name in TopologicalSorter(graph).static_order()]
    except CycleError as error:
        names = error.args[1][:-1]
        message = Message("derived_cycle", names=summarize_values(names))
        raise InvalidInput.for_field(f"derived.{names[0]}", message) from None


def _resolve_source(
    rows: RawTable,
    resolved: ResolvedColumn,
    is_date: bool,
    spec: DatasetSpec,
    decimal_resolver: DecimalResolver,
) -> ResolvedColumn:
    """Return the raw column `resolved` with a type, even if it is not scored itself."""
    column, name = resolved.column, resolved.column.name
    if name not in rows.columns:
        raise InvalidInput.for_field(name, Message("stored_column_unavailable"))
    if not is_date and resolved.values is not None:
        return resolved
    if column.role == "left_out":
        # `column_defaults` omits excluded columns, whose special codes are still not numbers.
        settings = spec.get_column_spec(name)
        column = column.model_copy(update={"special": tuple(sorted(settings.special or ()))})
    profile = ColumnProfile(rows, column, decimal_resolver)
    if not (is_date or column.role == "date" or profile.has_dates()):
        typed = profile.convert()
        return ResolvedColumn(typed.column, typed.values)
    dates, order = parse_date_cells(rows, name, spec.date_order)
    check_date_cells(rows, name, dates, get_missing_keys(column))
    if column.role in ("feature", "monitor"):
        column = column.assign_role("left_out", Message("column_has_dates"))
    update = {"type": "date", "date_order": order, "blanks": dates.null_count(), "categories": ()}
    if len(sorted_dates := dates.drop_nulls().sort()):
        update["median_date"] = sorted_dates[len(sorted_dates) // 2].isoformat()
    return ResolvedColumn(column.clear_numeric_settings().model_copy(update=update))


def _detect_source_codes(
    resolved: dict[str, ResolvedColumn], source_names: Collection[str], spec: DatasetSpec
) -> None:
    """Add detected special codes to the sources in `resolved`, before expressions read them."""
    typed_columns = {
        name: TypedColumn(item.column, item.values)
        for name, item in resolved.items()
        if item.values is not None and (item.column.role == "feature" or name in source_names)
    }
    for name, codes in detect_codes_by_name(typed_columns.values(), spec).items():
        if name in source_names:
            typed = typed_columns[name]
            resolved[name] = ResolvedColumn(apply_special_codes(typed, codes), typed.values)


def read_source_values(
    rows: RawTable, column: Column, decimal_resolver: DecimalResolver
) -> ValueArray:
    """Return the cells of the typed `column` as the converters would return a request's."""
    if column.type == "date":
        dates = parse_date_cells(rows, column.name, column.date_order).dates
        return dates.cast(pl.String).to_numpy()
    typed = ColumnProfile(rows, column, decimal_resolver).convert()
    if column.type == "number":
        return typed.values
    texts = np.array([*typed.column.categories, None], object)
    values: ValueArray = texts[np.nan_to_num(typed.values, nan=-1).astype(np.intp)]
    return values


def _infer_role(rows: RawTable, typed: TypedColumn, operands: Sequence[Column]) -> Column:
    """Return the derived column of `typed`, which reads `operands`, with its inferred role."""
    column, values = typed.column, typed.values
    if column.role != "feature" and column.reason_code != "column_not_in_features":
        return column
    if column.blanks == len(values):
        return column.assign_role("left_out", Message("column_empty"))
    if (values == values[0]).all():
        return column.assign_role("left_out", Message("column_constant"))
    if attribute := find_protected_source(rows, column):
        label = get_protected_attribute_label(attribute)
        return column.assign_role("monitor", Message("derived_protected", attribute=label))
    if monitored := next((operand for operand in operands if operand.role == "monitor"), None):
        reason = Message("derived_from_monitored", name=truncate(monitored.name))
        return column.assign_role("monitor", reason)
    return column
