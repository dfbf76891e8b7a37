"""Array operations that additive models and scorecards share. Arrays have a column per row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loandesk.columnar import IndexArray
from loandesk.inputs.columns import Matrix
from loandesk.scoring.scorer import Vector

# NumPy buffers a broadcast comparison of fewer rows, which halves its speed.
_BLOCK_ROWS = 8192
_MAX_BLOCK_VALUES = 2**19
_MAX_COMPARISONS = 2**19
_MAX_SMALL_SIZE = 32
# From this many rows on, adding each term's array is faster than a cumulative sum.
_MIN_ROWS_FOR_LOOP = 256
_MAX_SCATTERED_VALUES = 1000


class SegmentIndexer:
    """Maps each value to an index into the concatenated segments of all features.

    A number's segments are its intervals in ascending order, and a category's are the unseen
    category and then its codes. The missing value's segment is last.
    """

    def __init__(self, edges: Sequence[Sequence[float] | None], sizes: Sequence[int]) -> None:
        """A number's interval is the count of its `edges` below it. A category has None."""
        ends = np.cumsum(sizes)[:, None]
        # An edge between each two codes makes a small category a number, which needs no more calls.
        edges = [
            [code - 0.5 for code in range(size - 2)]
            if each is None and size <= _MAX_SMALL_SIZE
            else each
            for each, size in zip(edges, sizes, strict=True)
        ]
        self._categorical_features = np.flatnonzero([each is None for each in edges])
        self._offsets = ends - np.array(sizes)[:, None]
        self._max_categorical_indices = ends[self._categorical_features] - 2
        self._offsets[self._categorical_features] += 1
        self._missing_indices = ends - 1
        self._edge_counts = [len(each or ()) for each in edges]
        self._count_dtype = np.min_scalar_type(max(self._edge_counts))
        self._edges = np.full((max(self._edge_counts), len(edges), 1), np.inf)
        for feature, feature_edges in enumerate(edges):
            self._edges[: self._edge_counts[feature], feature, 0] = feature_edges or ()

    def find_indices(self, values: Matrix) -> IndexArray:
        """Return the segment index of each of `values`, which has the shape (features, rows)."""
        # The comparisons of a group of features fit the CPU cache.
        step = _MAX_COMPARISONS // (values.shape[1] * len(self._edges) + 1) + 1
        if step >= len(values):
            counts = self._count_edges_below(values, self._edges)
        else:
            counts = np.empty(values.shape, self._count_dtype)
            for start in range(0, len(values), step):
                group = slice(start, start + step)
                edges = self._edges[: max(self._edge_counts[group]), group]
                counts[group] = self._count_edges_below(values[group], edges)
        indices: IndexArray = counts.astype(np.intp)
        indices += self._offsets
        if len(features := self._categorical_features):
            codes = indices[features] + values[features]
            # fmin also replaces NaN by a number.
            indices[features] = np.fmin(codes, self._max_categorical_indices)
        if np.count_nonzero(is_missing := np.isnan(values)):
            np.copyto(indices, self._missing_indices, where=is_missing)
        return indices

    def _count_edges_below(self, values: Matrix, edges: Matrix) -> NDArray[Any]:
        counts: NDArray[Any] = np.add.reduce((values > edges).view(np.uint8), 0, self._count_dtype)
        return counts


def split_into_blocks(values: Matrix) -> list[slice]:
    """Return slices that cover the rows of `values`, of a size that bounds temporary arrays."""
    size = min(_BLOCK_ROWS, _MAX_BLOCK_VALUES // values.shape[1] + 1)
    return [slice(start, start + size) for start in range(0, len(values), size)]


def add_in_order(totals: NDArray[Any], indices: IndexArray, terms: NDArray[Any]) -> None:
    """Add each item of `terms` to the item of `totals` at its index in `indices`, first to last."""
    if terms.size <= _MAX_SCATTERED_VALUES:
        np.add.at(totals, indices, terms)
    else:
        for index, term in zip(indices.tolist(), terms, strict=True):
            totals[index] += term


def sum_in_order(*terms: Matrix) -> Vector:
    """Return the sum of the rows of `terms`, from first to last. The order of np.sum can vary."""
    if terms[0].shape[1] < _MIN_ROWS_FOR_LOOP:
        total: Vector = np.add.accumulate(np.concatenate(terms) if terms[1:] else terms[0])[-1]
        return total
    first, *others = (row for array in terms for row in array)
    running_total: Vector = first.copy()
    for row in others:
        running_total += row
    return running_total
