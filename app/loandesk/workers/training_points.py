"""Sampling a stored book's rows for a scatter plot. Imported only by workers."""

from collections.abc import Sequence

import numpy as np

from loandesk.ingest.archive import unpack_chunks
from loandesk.ingest.dataset import build_dataset
from loandesk.inputs.chunks import DatasetChunk
from loandesk.inputs.columns import Column
from loandesk.inputs.normalization import normalize_key
from loandesk.inputs.spec import DatasetSpec
from loandesk.problems import InvalidInput
from loandesk.workers.types import TrainingPoints

_MAX_POINTS = 500


def sample_training_points(
    chunks: Sequence[DatasetChunk], spec: DatasetSpec, axes: Sequence[Column]
) -> TrainingPoints:
    """Return up to 500 rows of `chunks` that have ordinary values for both `axes`."""
    try:
        dataset = build_dataset(unpack_chunks(chunks), _declare_numeric(spec, axes))
        names = [column.name for column in dataset.features]
        values = dataset.values[:, [names.index(axis.name) for axis in axes]]
    except InvalidInput, ValueError:
        # Erasure has left too few rows to type the columns as at training.
        return TrainingPoints([], [])
    is_ordinary = np.isfinite(values).all(axis=1)
    for column_values, axis in zip(values.T, axes, strict=True):
        is_ordinary &= ~np.isin(column_values, axis.special)
    rows = np.flatnonzero(is_ordinary)
    # Evenly spaced, because a book may be sorted by outcome.
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MAX_POINTS)).round().astype(int)]
    good, bad = values[rows[dataset.good[rows]]], values[rows[~dataset.good[rows]]]
    return TrainingPoints(*([(x, y) for x, y in part.tolist()] for part in (good, bad)))


def _declare_numeric(spec: DatasetSpec, axes: Sequence[Column]) -> DatasetSpec:
    """Return `spec` with `axes` as numbers, which detection might otherwise read as categories."""
    columns = {normalize_key(name): column for name, column in spec.columns.items()}
    for axis in axes:
        column = spec.get_column_spec(axis.name)
        columns[normalize_key(axis.name)] = column.model_copy(update={"type": "number"})
    return spec.model_copy(update={"columns": columns})
