"""Parsing of the target column into good, bad and unlabelled rows."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from loandesk.ingest.categories import Categories
from loandesk.ingest.table import RawTable
from loandesk.inputs.columns import TrainingDataset
from loandesk.inputs.converters import get_missing_keys
from loandesk.inputs.normalization import normalize_key
from loandesk.inputs.spec import DatasetSpec, format_spec_values
from loandesk.messages import Message, summarize_values, truncate
from loandesk.problems import InvalidInput
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.errors import build_warning

_MAX_CLASSES = 20


def parse_target(
    table: RawTable, name: str, spec: DatasetSpec, missing_keys: Collection[str]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_], list[ApiWarning]]:
    """Return the masks of good and bad rows by column `name`, and a warning for other rows."""
    categories = Categories.from_cells(table.columns[name], missing_keys)
    good_values, bad_values = format_spec_values(spec.good), format_spec_values(spec.bad)
    actual = (
        Message("target_values", name=truncate(name), values=summarize_values(categories.names))
        if categories.names
        else Message("target_all_blank", name=truncate(name))
    )
    for key, values in (("good", good_values), ("bad", bad_values)):
        if absent := [value for value in values if normalize_key(value) not in categories.keys]:
            raise InvalidInput.for_field(
                key, Message("target_value_absent", values=summarize_values(absent), actual=actual)
            )

    def match_values(values: list[str]) -> NDArray[np.bool_]:
        codes = [categories.keys.index(normalize_key(value)) for value in values]
        return np.isin(categories.codes, codes)

    good = match_values(good_values)
    bad = ~good & ~np.isnan(categories.codes) if spec.bad is None else match_values(bad_values)
    if not bad.any():
        raise InvalidInput.for_field("target", Message("target_all_good", actual=actual))
    if spec.bad is None and not spec.is_multiclass and len(categories.keys) > 2:
        rarest_cells = table.cite_cells(name, categories.codes == int(np.argmin(categories.counts)))
        raise InvalidInput.for_field(
            "bad", Message("target_bad_values_required", actual=actual, cells=rarest_cells)
        )
    warnings = []
    if excluded_count := int((~good & ~bad).sum()):
        message = Message("rows_left_out", excluded_count=excluded_count, row_count=len(table))
        warnings.append(build_warning(message, name))
    return good, bad, warnings


def find_class_rows(
    rows: RawTable, name: str, missing_keys: Collection[str]
) -> dict[str, NDArray[np.bool_]]:
    """Return a mask of `rows` for each value of the target column `name`."""
    categories = Categories.from_cells(rows.columns[name], missing_keys)
    if (count := len(categories.names)) > _MAX_CLASSES:
        message = Message("multiclass_too_many_values", max_count=_MAX_CLASSES, count=count)
        raise InvalidInput.for_field("multiclass", message)
    return {value: categories.codes == code for code, value in enumerate(categories.names)}


def compute_outcome_mask(
    table: RawTable, dataset: TrainingDataset, spec: DatasetSpec
) -> NDArray[np.bool_]:
    """Return one bool per row of `table`: True if it has an outcome, and so is in `dataset`."""
    target = next(column for column in dataset.columns if column.role == "target")
    good, bad, _ = parse_target(table, target.name, spec, get_missing_keys(target))
    return good | bad
