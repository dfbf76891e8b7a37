"""Row sampling that is invariant to the order of the rows and the units of the features."""

import math

import numpy as np

from loandesk.learning.logistic.design import DesignMatrix
from loandesk.scoring.additive.lookup import FloatArray, IndexArray

_MAX_HESSIAN_ROWS = 30_000
_MIN_HESSIAN_SAMPLE_SIZE = 10_000
# With this many sampled rows per column, each step reduces the error about sevenfold.
_HESSIAN_ROWS_PER_COLUMN = 50


def compute_canonical_order(design: DesignMatrix, signs: FloatArray) -> IndexArray:
    """Return the row indices sorted by a seeded random projection. Only duplicate rows tie."""
    projection = np.random.default_rng(0).random(design.column_count)
    return np.argsort(design.multiply(projection) + signs + design.row_weights / np.pi)


def sample_systematically(order: IndexArray, max_size: int) -> IndexArray:
    """Return at most `max_size` evenly spaced elements of `order`, sorted."""
    return np.sort(order[:: math.ceil(len(order) / max_size)])


def sample_hessian_rows(
    design: DesignMatrix, order: IndexArray, indices: IndexArray
) -> tuple[IndexArray, FloatArray]:
    """Return the row indices from which to estimate the Hessian, and their expansion factors.

    Half of the sample is uniform over the rows, and half is uniform over the columns `indices`, so
    that rare special codes and levels are included.
    """
    if design.row_count <= _MAX_HESSIAN_ROWS:
        return np.arange(design.row_count), np.ones(design.row_count)
    sample_size = np.clip(
        _HESSIAN_ROWS_PER_COLUMN * len(indices), _MIN_HESSIAN_SAMPLE_SIZE, _MAX_HESSIAN_ROWS
    )
    inverse_frequencies = np.zeros(design.column_count)
    inverse_frequencies[indices] = 1 / np.maximum(design.column_sums[indices], 1) / len(indices)
    probabilities = np.minimum(
        sample_size / 2 * (1 / design.row_count + design.multiply(inverse_frequencies)), 1
    )
    # Systematic sampling: select a row when the cumulative probability crosses an integer. The
    # irrational offset keeps the sum off exact integers, where rounding error would decide.
    cumulative_counts = np.floor(probabilities[order].cumsum() + 1 / np.pi)
    rows = np.sort(order[np.diff(cumulative_counts, prepend=0) > 0])
    return rows, 1 / probabilities[rows]
