"""The design matrix X, shape (n, p), with one row per loan and log-odds = X·weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from scipy.sparse import csc_array, csr_array, hstack

from loandesk.learning.parallel import map_in_threads, map_row_blocks, sum_in_threads
from loandesk.scoring.additive.lookup import FloatArray, IndexArray

# The element count of a row block that is multiplied as a dense matrix.
_DENSE_BLOCK_ELEMENTS = 65_536
# Above this fraction of nonzeros, a dense BLAS product is faster than a sparse product.
_MAX_SPARSE_DENSITY = 0.1

# Shape (n, columns). A single column with few zeros is faster as a dense array.
type BlockMatrix = csr_array | FloatArray


@dataclass(frozen=True)
class DesignMatrix:
    """Dense columns, starting with the intercept, followed by blocks of mostly sparse columns."""

    # Shape (dense columns, n), so that each column is contiguous.
    dense: FloatArray
    blocks: Sequence[BlockMatrix]
    # The sampling weight of each row, shape (n,).
    row_weights: FloatArray

    @property
    def row_count(self) -> int:
        return int(self.dense.shape[1])

    @cached_property
    def total_weight(self) -> float:
        return float(self.row_weights.sum())

    @property
    def column_count(self) -> int:
        return self.block_slices[-1].stop if self.blocks else len(self.dense)

    @cached_property
    def block_slices(self) -> list[slice]:
        """The column range of each sparse block."""
        offsets = accumulate((block.shape[1] for block in self.blocks), initial=len(self.dense))
        return [slice(*bounds) for bounds in pairwise(offsets)]

    def multiply(self, weights: FloatArray) -> FloatArray:
        """Return X·weights, shape (n,)."""
        scores, dense_weights = np.empty(self.row_count), weights[: len(self.dense)]
        map_row_blocks(
            lambda rows: np.matmul(dense_weights, self.dense[:, rows], out=scores[rows]),
            self.row_count,
        )
        if self.blocks:
            scores += sum_in_threads(
                lambda index: self.blocks[index].dot(weights[self.block_slices[index]]),
                range(len(self.blocks)),
                self.row_count,
            )
        return scores

    def multiply_transposed(self, row_weights: FloatArray) -> FloatArray:
        """Return Xᵀ·row_weights, shape (p,)."""
        dense_products = map_row_blocks(
            lambda rows: self.dense[:, rows] @ row_weights[rows], self.row_count
        )
        block_products = map_in_threads(
            lambda block: block.dot(row_weights), self._transposed_blocks, self.row_count
        )
        return np.concatenate([np.sum(dense_products, axis=0), *block_products])

    @cached_property
    def _transposed_blocks(self) -> list[csc_array | FloatArray]:
        return [block.T for block in self.blocks]

    @cached_property
    def column_sums(self) -> FloatArray:
        """The weighted sum of each column, shape (p,)."""
        return self.multiply_transposed(self.row_weights)

    def select_rows(self, rows: IndexArray) -> DesignMatrix:
        """Return the submatrix of the ascending indices `rows`, with one merged sparse block."""
        blocks = self.blocks
        if len(rows) < self.row_count:
            blocks = map_in_threads(lambda block: csr_array(block[rows]), blocks, self.row_count)
        return DesignMatrix(
            self.dense.take(rows, axis=1),
            [_merge_blocks(blocks)] if blocks else [],
            self.row_weights[rows],
        )

    def compute_gram(self, row_weights: FloatArray, columns: IndexArray) -> FloatArray:
        """Return Xᵀ·diag(row_weights)·X for `columns`: sorted, and including all dense columns."""
        sqrt_weights, width = np.sqrt(row_weights), len(self.dense)
        if len(columns) == width:
            return _compute_dense_gram(self.dense, None, sqrt_weights)
        sparse = _merge_blocks(self.blocks)
        if len(columns) < self.column_count:
            sparse = sparse[:, columns[width:] - width]
        if sparse.nnz > _MAX_SPARSE_DENSITY * self.row_count * sparse.shape[1]:
            return _compute_dense_gram(self.dense, sparse, sqrt_weights)
        entries = sparse.data * np.repeat(sqrt_weights, np.diff(sparse.indptr))
        sparse = csr_array((entries, sparse.indices, sparse.indptr), shape=sparse.shape)
        cross_gram = (self.dense * sqrt_weights) @ sparse
        dense_gram = _compute_dense_gram(self.dense, None, sqrt_weights)
        return np.block(
            [[dense_gram, cross_gram], [cross_gram.T, (sparse.T.tocsr() @ sparse).toarray()]]
        )


def _merge_blocks(blocks: Sequence[BlockMatrix]) -> csr_array:
    matrices = [block if isinstance(block, csr_array) else csr_array(block) for block in blocks]
    return hstack(matrices, format="csr") if len(matrices) > 1 else matrices[0]


def _compute_dense_gram(
    dense: FloatArray, sparse: csr_array | None, sqrt_weights: FloatArray
) -> FloatArray:
    width = len(dense) + (0 if sparse is None else sparse.shape[1])
    block_rows = max(_DENSE_BLOCK_ELEMENTS // width, 1024)

    def compute_block_gram(start: int) -> FloatArray:
        rows = slice(start, start + block_rows)
        block = dense[:, rows].T
        if sparse is not None:
            block = np.hstack((block, sparse[rows].toarray()))
        block = block * sqrt_weights[rows, None]
        gram: FloatArray = block.T @ block
        return gram

    starts = range(0, len(sqrt_weights), block_rows)
    return sum_in_threads(compute_block_gram, starts, block_rows * width)


def build_indicator_matrix(
    column_indices: IndexArray, column_count: int, nonzero_rows: IndexArray, row_count: int
) -> csr_array:
    """Return a matrix with a 1 at each (`nonzero_rows`, `column_indices`). The rows must ascend."""
    indptr = np.zeros(row_count + 1, np.int32)
    indptr[1:][nonzero_rows] = 1
    np.cumsum(indptr, out=indptr)
    entries = np.ones(len(column_indices))
    return csr_array(
        (entries, column_indices.astype(np.int32), indptr), shape=(row_count, column_count)
    )
