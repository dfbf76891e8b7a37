"""Threads for array operations that release the GIL.

The division of the work and the order of every sum depend only on the data, so that a result is the
same to the last bit on any number of cores.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from itertools import pairwise

import numpy as np

from loandesk.inputs.columns import Matrix
from loandesk.scoring.scorer import Vector

# With fewer array elements per call, waiting for the GIL costs more than another core saves.
_MIN_ELEMENT_COUNT = 40_000
_MAX_THREADS = 4
_BLOCK_ROWS = 65_536
_TRANSPOSE_BLOCK_ROWS = 4096

_executor = ThreadPoolExecutor(min(os.process_cpu_count() or 1, _MAX_THREADS), "learning")
# A nested call runs inline, because waiting for the executor from within it could deadlock.
_is_nested = ContextVar("is_nested", default=False)


def map_in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], element_count: int
) -> list[R]:
    """Return `function` of each of `items`. One call handles arrays of about `element_count`."""
    items = list(items)
    if len(items) < 2 or element_count < _MIN_ELEMENT_COUNT or _is_nested.get():
        return [function(item) for item in items]
    # The context also carries NumPy's error state.
    context = copy_context()
    context.run(_is_nested.set, True)
    return list(_executor.map(lambda item: context.copy().run(function, item), items))


def map_row_blocks[R](function: Callable[[slice], R], row_count: int) -> list[R]:
    """Return `function` of each of the consecutive slices that cover `row_count` rows."""
    starts = range(0, max(row_count, 1), _BLOCK_ROWS)
    blocks = (slice(start, start + _BLOCK_ROWS) for start in starts)
    return map_in_threads(function, blocks, _BLOCK_ROWS)


def transpose_values(values: Matrix) -> Matrix:
    """Return a copy of `values` (rows, features) as (features, rows), each feature contiguous."""
    columns = np.empty(values.shape[::-1])

    def copy_block(start: int) -> None:
        rows = slice(start, start + _TRANSPOSE_BLOCK_ROWS)
        columns[:, rows] = values[rows].T

    # Transposing in cache-sized blocks is several times faster than one transposed copy.
    map_in_threads(copy_block, range(0, len(values), _TRANSPOSE_BLOCK_ROWS), len(values))
    return columns


def sum_in_threads[T](
    function: Callable[[T], Vector], items: Sequence[T], element_count: int
) -> Vector:
    """Return the sum of the new arrays that `function` returns for `items`, which is not empty."""

    def sum_group(bounds: tuple[int, int]) -> Vector:
        return _sum_in_place(map(function, items[slice(*bounds)]))

    bounds = {len(items) * index // _MAX_THREADS for index in range(_MAX_THREADS + 1)}
    return _sum_in_place(map_in_threads(sum_group, pairwise(sorted(bounds)), element_count))


def _sum_in_place(arrays: Iterable[Vector]) -> Vector:
    remaining = iter(arrays)
    total = next(remaining)
    for array in remaining:
        total += array
    return total
