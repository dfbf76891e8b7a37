"""Application of detected special codes and integer-coded categories to a dataset."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from loandesk.ingest.coded_categories import find_category_reason
from loandesk.ingest.column_types import TypedColumn, compute_number_statistics
from loandesk.ingest.special_codes import detect_special_codes
from loandesk.inputs.columns import Column, TrainingDataset
from loandesk.inputs.normalization import normalize_key
from loandesk.inputs.spec import DatasetSpec
from loandesk.messages import Message, summarize_values
from loandesk.schemas.errors import build_warning

_MAX_LISTED_NAMES = 10


def apply_detection(dataset: TrainingDataset, spec: DatasetSpec) -> TrainingDataset:
    """Return `dataset` as if `spec` declared what is detected. Modifies `dataset.values`."""
    features, warnings = list(dataset.features), list(dataset.warnings)
    # Expressions have already read their sources, whose codes and types must therefore not change.
    fixed_names = {name for c in dataset.columns if c.expression for name in (c.name, *c.sources)}
    codes_by_name = detect_codes_by_name(
        map(TypedColumn, features, dataset.values.T, strict=True), spec
    )
    for index, column in enumerate(features):
        if column.type != "number":
            continue
        values = dataset.values[:, index]
        is_fixed = column.name in fixed_names
        if column.special and not _has_detected_codes(column):
            column = column.add_setting_reason("special", Message("setting_declared"))
        elif not is_fixed and (codes := codes_by_name.get(column.name)):
            column = apply_special_codes(TypedColumn(column, values), codes)
        is_type_inferred = not (
            is_fixed or spec.is_textbook or spec.get_column_spec(column.name).type
        )
        if is_type_inferred and (reason := find_category_reason(column, values, dataset.good)):
            column = _convert_to_category(column, values).add_setting_reason("type", reason)
        features[index] = column
    columns = {column.name: column for column in (*dataset.columns, *features)}
    if coded_columns := list(filter(_has_detected_codes, columns.values())):
        all_codes = sorted({code for column in coded_columns for code in column.special})
        summary = summarize_values((column.name for column in coded_columns), _MAX_LISTED_NAMES)
        message = Message("special_codes_found", codes=all_codes, names=summary)
        warnings.append(build_warning(message))
    if names := [
        new.name
        for old, new in zip(dataset.features, features, strict=True)
        if old.type != new.type
    ]:
        summary = summarize_values(names, _MAX_LISTED_NAMES)
        warnings.append(build_warning(Message("coded_categories_found", names=summary)))
    features = [_resolve_category_labels(column) for column in features]
    return replace(dataset.replace_features(features), warnings=tuple(warnings))


def detect_codes_by_name(
    typed_columns: Iterable[TypedColumn], spec: DatasetSpec
) -> dict[str, tuple[float, ...]]:
    """Return the special codes of the raw numeric `typed_columns` for which `spec` has none."""
    if spec.is_textbook:
        return {}
    values = {
        typed.column.name: typed.values
        for typed in typed_columns
        if typed.column.type == "number"
        and not typed.column.expression
        and spec.get_column_spec(typed.column.name).special is None
    }
    codes = {name: detect_special_codes(values[name]) for name in values}
    if known_codes := {code for column_codes in codes.values() for code in column_codes}:
        codes = {name: detect_special_codes(values[name], known_codes) for name in values}
    return {name: column_codes for name, column_codes in codes.items() if column_codes}


def apply_special_codes(typed: TypedColumn, codes: tuple[float, ...]) -> Column:
    """Return the column of `typed` with the detected `codes`, and statistics that omit them."""
    column = typed.column.model_copy(update={"special": codes})
    statistics = compute_number_statistics(typed.values[column.find_ordinary(typed.values)])
    return column.model_copy(update=statistics).add_setting_reason(
        "special", Message("special_codes_detected", codes=codes)
    )


def _has_detected_codes(column: Column) -> bool:
    return any(reason["code"] == "special_codes_detected" for reason in column.setting_reasons)


def _convert_to_category(column: Column, values: NDArray[np.float64]) -> Column:
    """Return `column` as a category, and replace its `values` in place with category indices."""
    is_present = ~np.isnan(values)
    distinct, groups = np.unique(values[is_present], return_inverse=True)
    texts = [f"{value + 0.0:.15g}" for value in distinct]
    categories = sorted(texts, key=normalize_key)
    values[is_present] = np.array([categories.index(text) for text in texts])[groups]
    update = {"type": "category", "categories": tuple(categories), "setting_reasons": ()}
    return column.clear_numeric_settings().model_copy(update=update)


def _resolve_category_labels(column: Column) -> Column:
    """Return `column` with its `category_labels` keyed by the spellings of `categories`."""
    spellings = {normalize_key(text): text for text in column.categories}
    labels = {
        spellings.get(normalize_key(text), text): label
        for text, label in column.category_labels.items()
    }
    return column.model_copy(update={"category_labels": labels})
