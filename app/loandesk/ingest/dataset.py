"""Construction of a `TrainingDataset` from a table and a spec."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from loandesk.ingest.column_roles import (
    ResolvedColumn,
    convert_column,
    infer_role,
    infer_unlisted_role,
    select_id_column,
)
from loandesk.ingest.column_types import ColumnProfile, TypedColumn
from loandesk.ingest.dates import parse_date_column
from loandesk.ingest.derived_columns import (
    add_derived_columns,
    find_protected_source,
    read_derived_column,
)
from loandesk.ingest.detection import apply_detection
from loandesk.ingest.file_reader import read_table
from loandesk.ingest.leakage import detect_leakage
from loandesk.ingest.numbers import DecimalResolver
from loandesk.ingest.pooling import pool_rare_categories
from loandesk.ingest.row_groups import build_repeat_warnings, group_by_identity, group_copies
from loandesk.ingest.sampling_weights import resolve_weights
from loandesk.ingest.sensitive_values import detect_protected_attribute
from loandesk.ingest.table import RawTable, suggest_columns
from loandesk.ingest.target import compute_outcome_mask, find_class_rows, parse_target
from loandesk.inputs.column_names import get_protected_attribute_label
from loandesk.inputs.columns import POOLED_CATEGORY, Column, Matrix, TrainingDataset
from loandesk.inputs.converters import get_missing_keys
from loandesk.inputs.limits import Limits
from loandesk.inputs.normalization import normalize_key
from loandesk.inputs.spec import DatasetSpec, format_spec_values
from loandesk.messages import Message, summarize_values, truncate
from loandesk.problems import FieldError, InvalidInput, summarize_errors
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.errors import build_warning

_EXCLUDED = Message("column_excluded")
_UNLISTED = Message("column_not_in_features")
_MAX_EXPLAINED_COLUMNS = 10


def load_dataset(path: Path, spec: DatasetSpec, limits: Limits) -> tuple[RawTable, TrainingDataset]:
    """Return the table in the file at `path`, and the dataset that `spec` builds from it."""
    derived_keys = set(map(normalize_key, spec.derived))
    references = spec.list_column_references()
    names = [name for _, name in references if normalize_key(name) not in derived_keys]
    table = read_table(path, spec, limits, names)
    return table, build_dataset(table, spec)


def build_dataset(table: RawTable, spec: DatasetSpec) -> TrainingDataset:
    """Return the rows of `table` that have an outcome, typed and validated under `spec`."""
    table = replace(table, decimal=spec.decimal or table.decimal)
    resolver = _SpecResolver(table, spec)
    target = resolver.build_column(resolver.resolve_name(spec.target))
    good, bad, warnings = parse_target(table, target.name, spec, get_missing_keys(target))
    rows, good = table.filter_rows(good | bad), good[good | bad]

    resolved_columns = _resolve_columns(resolver, rows, DecimalResolver(table))
    if spec.derived:
        resolved_columns = add_derived_columns(
            rows,
            resolved_columns,
            list(map(resolver.build_derived_column, spec.derived)),
            set(filter(resolver.is_selected, [*resolver.names, *spec.derived])),
            spec,
            DecimalResolver(table),
        )
    dates = (
        parse_date_column(rows, resolver.resolve_name(spec.date), spec.date_order)
        if spec.date
        else None
    )
    columns = select_id_column(
        rows,
        [resolved.column for resolved in resolved_columns.values()],
        resolver.resolve_name(spec.id) if spec.id else None,
    )
    _check_stored_id(resolver, columns)
    weights, weight_warnings = resolve_weights(rows, columns, good, spec, DecimalResolver(table))
    feature_order = dict.fromkeys(
        [*map(resolver.resolve_name, spec.features or ()), *resolved_columns]
    )
    features = tuple(
        resolved_columns[name].column
        for name in feature_order
        if resolved_columns[name].column.role == "feature"
    )
    values = np.empty((len(rows), len(features)))
    for index, feature in enumerate(features):
        values[:, index] = resolved_columns.pop(feature.name).values
    groups = group_copies(group_by_identity(rows, columns), features, values, good)
    dataset = TrainingDataset(
        columns=tuple(columns),
        features=features,
        values=values,
        good=good,
        dates=dates,
        rows_left_out=len(table) - len(rows),
        weights=weights,
        groups=groups,
        class_rows=find_class_rows(rows, target.name, get_missing_keys(target))
        if spec.is_multiclass
        else None,
    )
    dataset = _pool_categories(resolver, dataset, resolved_columns)
    _check_has_features(dataset)
    warnings += [
        *_check_leaks(resolver, dataset.features, dataset.values, good),
        *_build_protected_input_warnings(rows, dataset.features),
        *build_repeat_warnings(groups),
        *weight_warnings,
    ]
    return apply_detection(replace(dataset, warnings=(*table.warnings, *warnings)), spec)


def _pool_categories(
    resolver: _SpecResolver, dataset: TrainingDataset, other_columns: Mapping[str, ResolvedColumn]
) -> TrainingDataset:
    """Return `dataset` with rare categories pooled. Modifies `dataset.values`."""
    groups, columns_by_name = dataset.get_groups(), {c.name: c for c in dataset.columns}
    for name, resolved in other_columns.items():
        if resolved.values is not None:
            columns_by_name[name] = pool_rare_categories(
                resolved.column, resolved.values, groups
            ).column
    feature_indices = []
    for index, feature in enumerate(dataset.features):
        typed = pool_rare_categories(feature, dataset.values[:, index], groups)
        column, dataset.values[:, index] = typed.column, typed.values
        if column.categories == (POOLED_CATEGORY,) and not resolver.is_selected(column.name):
            column = column.assign_role("left_out", Message("column_all_values_rare"))
        else:
            feature_indices.append(index)
        columns_by_name[column.name] = column
    has_all_features = len(feature_indices) == len(dataset.features)
    return replace(
        dataset,
        columns=tuple(columns_by_name.values()),
        features=tuple(columns_by_name[dataset.features[index].name] for index in feature_indices),
        values=dataset.values if has_all_features else dataset.values[:, feature_indices],
    )


def _check_has_features(dataset: TrainingDataset) -> None:
    if not dataset.features:
        reasons = [
            Message("column_exclusion_reason", name=truncate(column.name), reason=reason)
            for column in dataset.columns[:_MAX_EXPLAINED_COLUMNS]
            if (reason := column.reason_message)
        ]
        raise InvalidInput.for_field("features", Message("no_usable_features", reasons=reasons))


def read_monitored_columns(
    table: RawTable, dataset: TrainingDataset, spec: DatasetSpec
) -> list[TypedColumn]:
    """Return the encoded monitor columns, whose values `dataset` does not hold."""
    if not (columns := [column for column in dataset.columns if column.role == "monitor"]):
        return []
    table = replace(table, decimal=spec.decimal or table.decimal)
    rows, decimal_resolver = (
        table.filter_rows(compute_outcome_mask(table, dataset, spec)),
        DecimalResolver(table),
    )
    converted = (
        read_derived_column(rows, dataset.columns, column, decimal_resolver)
        if column.expression
        else ColumnProfile(rows, column, decimal_resolver).convert()
        for column in columns
    )
    return [
        pool_rare_categories(typed.column, typed.values, dataset.get_groups())
        for typed in converted
    ]


class _SpecResolver:
    """Resolves the spec's column references against the column names of a table."""

    def __init__(self, table: RawTable, spec: DatasetSpec) -> None:
        self.spec = spec
        self.stored_columns = {column.name: column for column in table.stored_columns}
        self.names = list(self.stored_columns or table.names)
        self._names_by_key = {normalize_key(name): name for name in self.names}
        errors = [
            FieldError(f"derived.{name}", Message("derived_name_unavailable", name=truncate(name)))
            for name in spec.derived
            if normalize_key(name) in self._names_by_key
        ]
        self._names_by_key.update((normalize_key(name), name) for name in spec.derived)
        self._spec_keys = {name: set[str]() for name in self._names_by_key.values()}
        for key, name in spec.list_column_references():
            if normalize_key(name) in self._names_by_key:
                self._spec_keys[self.resolve_name(name)].add(key)
            else:
                hint = suggest_columns(name, list(self._spec_keys))
                message = Message("spec_column_not_found", name=truncate(name), hint=hint)
                errors.append(FieldError(key, message))
        if errors:
            raise InvalidInput.from_errors(errors)

    def resolve_name(self, name: str) -> str:
        return self._names_by_key[normalize_key(name)]

    def build_column(self, name: str) -> Column:
        """Return column `name` as the spec declares it, before any role inference."""
        keys = self._spec_keys[name]
        is_feature = keys <= {"features", "columns"}
        column_spec = self.spec.get_column_spec(name, is_feature=is_feature)
        column = Column(
            name=name,
            role="feature",
            type=column_spec.type,
            min=column_spec.min,
            max=column_spec.max,
            special=tuple(sorted(set(column_spec.special or ()))),
            missing=tuple(format_spec_values(column_spec.missing)),
            monotonic=column_spec.declared_trend,
            changeable=column_spec.changeable,
            label=column_spec.label,
            category_labels=column_spec.category_labels,
        )
        if "target" in keys:
            return column.assign_role("target", Message("column_is_target"))
        if "id" in keys:
            return column.assign_role("id", Message("column_is_id"))
        if "date" in keys:
            return column.assign_role("date", Message("column_is_date"))
        if "weight" in keys:
            return column.assign_role("weight", Message("column_is_weight"))
        if "exclude" in keys:
            return column.assign_role("left_out", _EXCLUDED)
        if "monitor" in keys:
            return column.assign_role("monitor", Message("column_is_monitored"))
        if self.spec.features and not self.is_selected(name):
            return column.assign_role("left_out", _UNLISTED)
        return column

    def build_derived_column(self, name: str) -> Column:
        """Return the derived column `name`, without the settings that apply only to raw cells."""
        update = {"min": None, "max": None, "special": (), "missing": ()}
        expression = self.spec.derived[name]
        return self.build_column(name).model_copy(update={**update, "expression": expression})

    def is_selected(self, name: str) -> bool:
        """Return True if the spec selects column `name` as an input, overruling role inference."""
        return "features" in self._spec_keys[name] or self.spec.get_column_spec(name).scored


def _resolve_columns(
    resolver: _SpecResolver, rows: RawTable, decimal_resolver: DecimalResolver
) -> dict[str, ResolvedColumn]:
    """Return every column by name, or raise one `InvalidInput` for all invalid columns."""
    resolved_columns, errors = {}, list[FieldError]()
    for name in resolver.names:
        try:
            if name in rows.columns:
                resolved_columns[name] = _resolve_column(
                    resolver, resolver.build_column(name), rows, decimal_resolver
                )
            else:
                resolved_columns[name] = ResolvedColumn(
                    _resolve_unstored_column(resolver, resolver.build_column(name))
                )
        except InvalidInput as problem:
            errors += problem.errors
    if errors:
        raise InvalidInput.from_errors(errors)
    return resolved_columns


def _resolve_column(
    resolver: _SpecResolver, column: Column, rows: RawTable, decimal_resolver: DecimalResolver
) -> ResolvedColumn:
    profile = ColumnProfile(rows, column, decimal_resolver)
    if column.role == "feature" and not resolver.is_selected(column.name):
        stored = resolver.stored_columns.get(column.name)
        if stored and stored.role == "weight":
            return ResolvedColumn(column.assign_role("left_out", Message("column_weight_name")))
        return infer_role(rows, column, profile)
    if column.role in ("feature", "monitor"):
        return convert_column(rows, column, profile)
    if column.reason_code == _UNLISTED.code:
        return infer_unlisted_role(rows, column, profile)
    return ResolvedColumn(column)


def _resolve_unstored_column(resolver: _SpecResolver, column: Column) -> Column:
    """Resolve a `column` whose cells were not stored. Raise `InvalidInput` if they are needed."""
    stored = resolver.stored_columns[column.name]
    was_inferred = stored.reason_code not in (_EXCLUDED.code, _UNLISTED.code)
    if column.reason_code == _UNLISTED.code and was_inferred:
        return stored
    if column.role in ("id", "left_out"):
        return column
    if (
        column.role == "feature"
        and not resolver.is_selected(column.name)
        and was_inferred
        and column.type in (None, stored.type)
    ):
        return stored
    raise InvalidInput.for_field(column.name, Message("stored_column_unavailable"))


def _check_stored_id(resolver: _SpecResolver, columns: Sequence[Column]) -> None:
    """Reject a change of id column: erasure finds stored rows by the original id's hashes."""
    for column in columns:
        if column.role == "id" and resolver.stored_columns.get(column.name, column).role != "id":
            raise InvalidInput.for_field(
                "id", Message("stored_id_mismatch", name=truncate(column.name))
            )


def _check_leaks(
    resolver: _SpecResolver, features: Sequence[Column], values: Matrix, good: NDArray[np.bool_]
) -> list[ApiWarning]:
    """Return the leakage warnings of `features`, or raise `InvalidInput` if any is an error."""
    results = [
        detect_leakage(feature, np.ascontiguousarray(values[:, index]), good)
        for index, feature in enumerate(features)
        if not resolver.spec.get_column_spec(feature.name).known_at_application
    ]
    if errors := [result for result in results if isinstance(result, FieldError)]:
        names = summarize_values((error.field for error in errors), max_count=len(errors))
        message = Message("target_leakage", names=names, details=summarize_errors(errors))
        raise InvalidInput(message, errors)
    return [result for result in results if isinstance(result, dict)]


def _build_protected_input_warnings(rows: RawTable, features: Sequence[Column]) -> list[ApiWarning]:
    return [
        build_warning(
            Message(
                "protected_input",
                name=truncate(feature.name),
                attribute=get_protected_attribute_label(attribute),
            ),
            feature.name,
        )
        for feature in features
        if (
            attribute := find_protected_source(rows, feature)
            if feature.expression
            else detect_protected_attribute(feature.name, rows.columns[feature.name])
        )
    ]
