"""Appending of recorded loans that have outcomes to a training dataset."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from loandesk.ingest.column_types import ColumnProfile, TypedColumn
from loandesk.ingest.numbers import DecimalResolver
from loandesk.ingest.pooling import pool_rare_categories
from loandesk.ingest.table import RawTable
from loandesk.ingest.target import compute_outcome_mask
from loandesk.inputs.chunks import DatasetChunk
from loandesk.inputs.columns import Column, TrainingDataset
from loandesk.inputs.derived import DerivedInputs
from loandesk.inputs.normalization import TYPED_NUMBER_PREFIX
from loandesk.inputs.recorded import (
    ConversionFailure,
    RecordedApplicantConverter,
    RecordedLoanGroup,
)
from loandesk.inputs.references import HASH_BYTES
from loandesk.inputs.spec import DatasetSpec
from loandesk.messages import Message, summarize_values
from loandesk.schemas.common import ApiWarning, Value
from loandesk.schemas.errors import build_warning


def collect_reference_hashes(
    table: RawTable, dataset: TrainingDataset, spec: DatasetSpec, chunks: Iterable[DatasetChunk]
) -> set[bytes]:
    """Return the id hashes of the rows with an outcome. `chunks` is `table` in stored form."""
    if not any(column.role == "id" for column in dataset.columns):
        return set()
    hashes = b"".join(chunk.references[: chunk.rows * HASH_BYTES] for chunk in chunks)
    starts = np.flatnonzero(compute_outcome_mask(table, dataset, spec)) * HASH_BYTES
    return {hashes[start : start + HASH_BYTES] for start in starts.tolist()} if hashes else set()


def append_recorded_loans(
    dataset: TrainingDataset, known_hashes: set[bytes], groups: Iterable[RecordedLoanGroup]
) -> TrainingDataset:
    """Return `dataset` with the valid loans of `groups` appended, and a summary warning.

    A loan whose reference hash is in `known_hashes` is skipped. New hashes are added to it.
    """
    derived_inputs = DerivedInputs(dataset.columns, (column.name for column in dataset.features))
    converter = RecordedApplicantConverter(derived_inputs.list_raw_columns(dataset.features))
    frames, good = [], []
    invalid_count, invalid_inputs, duplicate_count = 0, set[str](), 0
    for columns, loans in groups:
        rows, converted = [], converter.convert([loan.applicant for loan in loans], columns)
        valid_rows = [values for values in converted if not isinstance(values, ConversionFailure)]
        extended_rows = iter(derived_inputs.extend_rows(valid_rows))
        for loan, raw_values in zip(loans, converted, strict=True):
            values = (
                raw_values if isinstance(raw_values, ConversionFailure) else next(extended_rows)
            )
            if loan.reference_hash in known_hashes:
                duplicate_count += 1
            elif isinstance(values, ConversionFailure):
                invalid_count += 1
                invalid_inputs.update(*values)
            elif off_scale_inputs := [
                feature.name
                for feature in dataset.features
                if _is_off_scale(feature, values[feature.name])
            ]:
                invalid_count += 1
                invalid_inputs.update(off_scale_inputs)
            else:
                if loan.reference_hash:
                    known_hashes.add(loan.reference_hash)
                rows.append(values)
                good.append(loan.good)
        frames.append(
            [
                _build_series(feature, [row[feature.name] for row in rows])
                for feature in dataset.features
            ]
        )

    warning = _build_summary_warning(
        len(good), duplicate_count, invalid_count, sorted(invalid_inputs)
    )
    dataset = replace(dataset, warnings=(*dataset.warnings, warning))
    if not good:
        return dataset
    matrix, features = np.empty((len(dataset.good) + len(good), len(dataset.features))), {}
    book_groups = dataset.get_groups()
    row_groups = np.append(book_groups, book_groups.max() + 1 + np.arange(len(good)))
    for index, column in enumerate(dataset.features):
        typed = _merge_column(column, dataset.values[:, index], [frame[index] for frame in frames])
        typed = pool_rare_categories(typed.column, typed.values, row_groups)
        features[column.name], matrix[:, index] = typed.column, typed.values
    return replace(
        dataset,
        columns=tuple(features.get(column.name, column) for column in dataset.columns),
        features=tuple(features.values()),
        values=matrix,
        good=np.append(dataset.good, good),
        groups=row_groups,
        # Recorded loans are not sampled, so each stands for one loan.
        weights=None if dataset.weights is None else np.append(dataset.weights, np.ones(len(good))),
        # The latest rows are all approved loans, so out-of-time validation would be biased.
        dates=None,
    )


def _is_off_scale(column: Column, value: Value) -> bool:
    """Return True if the magnitude of `value` indicates a wrong unit for `column`.

    Training on such a value would widen the range, so later unit errors would not be referred.
    """
    if not (column.range and value and isinstance(value, float)) or value in column.special:
        return False
    min_magnitude, max_magnitude = column.range.plausible_magnitudes
    return not min_magnitude <= abs(value) <= max_magnitude


def _build_series(column: Column, values: Sequence[Value]) -> pl.Series:
    return pl.Series(values, dtype=pl.Float64 if column.type == "number" else pl.String)


def _merge_column(
    column: Column, values: NDArray[np.float64], new_values: Sequence[pl.Series]
) -> TypedColumn:
    """Return `values` and `new_values` as one column, with recomputed range or categories."""
    old_values = pl.Series(values, nan_to_null=True)
    if column.type == "number":
        cells = TYPED_NUMBER_PREFIX + pl.concat([old_values, *new_values]).cast(pl.String)
    else:
        cells = pl.concat(
            [
                _build_series(column, column.categories).gather(old_values.cast(pl.UInt32)),
                *new_values,
            ]
        )
    table = RawTable({column.name: cells.fill_null("")}, np.arange(len(cells)), decimal=".")
    typed = ColumnProfile(table, column, DecimalResolver(table)).convert()
    return TypedColumn(typed.column.model_copy(update={"unit": column.unit}), typed.values)


def _build_summary_warning(
    added_count: int, duplicate_count: int, invalid_count: int, invalid_inputs: Sequence[str]
) -> ApiWarning:
    summary = [Message("recorded_loans_added", count=added_count)]
    if duplicate_count:
        summary.append(Message("recorded_loans_duplicate", count=duplicate_count))
    if invalid_count:
        inputs = summarize_values(invalid_inputs)
        summary.append(Message("recorded_loans_invalid", count=invalid_count, inputs=inputs))
    if not added_count:
        return build_warning(Message("no_outcomes_added", summary=summary))
    return build_warning(Message("outcomes_added", summary=summary))
