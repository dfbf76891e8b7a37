"""Quadratic penalties and the estimation of their strengths.

The penalty S = Σ λⱼ·Sⱼ is a normal prior on the weights. The Fellner–Schall update (Wood and
Fasiolo, 2017) moves each λⱼ toward the maximum of the marginal likelihood:

    edf = λⱼ·(tr(S⁻¹Sⱼ) − tr(H⁻¹Sⱼ))        the effective degrees of freedom
    λⱼ ← (edf + c) / (wᵀSⱼw + c / modeⱼ)

The terms in c are a weak gamma prior on λⱼ with that mode. It dominates only when the data are
uninformative, so a very small dataset gets nearly linear curves with small slopes.

A weight held by an active constraint has no freedom, so both traces are conditioned on the active
constraints of its block. Otherwise edf is overestimated, and a monotonic curve is oversmoothed.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array

from loandesk.learning.logistic.newton import Hessian
from loandesk.scoring.additive.lookup import FloatArray, IndexArray

# Estimation starts below the prior mode, because updates raise λ faster than they lower it.
_INITIAL_STRENGTH_FACTOR = 0.2


@dataclass(frozen=True)
class Penalty:
    """One Sⱼ over the weights of one block, and the prior on its strength λⱼ."""

    matrix: coo_array
    prior_mode: float
    # The c in the module docstring. Infinite for a fixed strength.
    prior_strength: float


def compute_log_bayes_factor(
    gradient: FloatArray, hessian: FloatArray, variance: FloatArray | float
) -> FloatArray:
    """Return ½·(v·g²/(1 + v·h) − log(1 + v·h)), the evidence for a weight ~ N(0, v) against 0."""
    variance_ratio = 1 + variance * hessian
    twice_log_factor: FloatArray = variance * gradient**2 / variance_ratio - np.log(variance_ratio)
    return twice_log_factor / 2


class _BlockStack(NamedTuple):
    """Blocks with equal numbers of weights, penalties and constraints. Axis 0 is the block."""

    weight_indices: IndexArray
    penalty_indices: IndexArray
    constraint_indices: IndexArray
    # Shape (blocks, penalties, weights, weights).
    matrices: FloatArray
    # Shape (blocks, constraints, weights).
    constraints: FloatArray


def _stack_blocks(
    blocks: Sequence[Sequence[Penalty]],
    block_slices: Sequence[slice],
    block_constraints: Sequence[FloatArray],
) -> list[_BlockStack]:
    """Return the blocks with several penalties by shape, so that one LAPACK call serves many."""
    blocks_by_shape = defaultdict(list)
    penalty_offset = constraint_offset = 0
    for penalties, bounds, constraints in zip(blocks, block_slices, block_constraints, strict=True):
        if len(penalties) > 1:
            blocks_by_shape[len(penalties), constraints.shape].append(
                (
                    np.arange(bounds.start, bounds.stop),
                    penalty_offset + np.arange(len(penalties)),
                    constraint_offset + np.arange(len(constraints)),
                    np.array([penalty.matrix.toarray() for penalty in penalties]),
                    constraints,
                )
            )
        penalty_offset += len(penalties)
        constraint_offset += len(constraints)
    return [
        _BlockStack._make(map(np.array, zip(*group, strict=True)))
        for group in blocks_by_shape.values()
    ]


def _compute_explained_covariance(
    covariance: FloatArray, stack: _BlockStack, is_active: NDArray[np.bool_]
) -> FloatArray:
    """Return the amount by which each block's `covariance` falls, given its active constraints."""
    mask = is_active[stack.constraint_indices, None]
    constraints = stack.constraints * mask
    cross_covariance = constraints @ covariance
    # An inactive constraint is a row of zeros, with a 1 on the diagonal of the Gram matrix.
    gram = cross_covariance @ constraints.mT + np.eye(mask.shape[1]) * ~mask
    explained: FloatArray = cross_covariance.mT @ np.linalg.solve(gram, cross_covariance)
    return explained


class PenaltySet:
    """The penalties of all blocks, as coordinate-format entries labeled with their index j."""

    def __init__(
        self,
        blocks: Sequence[Sequence[Penalty]],
        block_slices: Sequence[slice],
        block_constraints: Sequence[FloatArray],
        signs: FloatArray,
    ) -> None:
        penalty_slices = [
            (penalty, block_slice)
            for block, block_slice in zip(blocks, block_slices, strict=True)
            for penalty in block
        ]
        self._prior_modes = np.array([penalty.prior_mode for penalty, _ in penalty_slices])
        prior_strengths = np.array([penalty.prior_strength for penalty, _ in penalty_slices])
        self._is_fixed = np.isinf(prior_strengths)
        self._prior_strengths = np.where(self._is_fixed, 1, prior_strengths)
        # A lower bound, so that separable data give a finite fit. It is higher for a smaller
        # minority class, where separation by chance is more probable.
        minority_count = (len(signs) - abs(signs.sum())) / 2
        self._min_strengths = self._prior_modes * max((4 / max(minority_count, 4)) ** 2, 1e-4)
        self._weight_count = block_slices[-1].stop
        self._rows = np.concatenate(
            [penalty.matrix.row + block_slice.start for penalty, block_slice in penalty_slices]
        )
        self._columns = np.concatenate(
            [penalty.matrix.col + block_slice.start for penalty, block_slice in penalty_slices]
        )
        self._entries = np.concatenate([penalty.matrix.data for penalty, _ in penalty_slices])
        self._penalty_indices = np.repeat(
            np.arange(len(penalty_slices)), [penalty.matrix.nnz for penalty, _ in penalty_slices]
        )
        # A block with one penalty has λ·tr(S⁻¹Sⱼ) = its size. The others need their S inverted.
        self._block_sizes = np.array(
            [float(penalty.matrix.shape[0]) for penalty, _ in penalty_slices]
        )
        self._stacks = _stack_blocks(blocks, block_slices, block_constraints)

    def get_initial_strengths(self, l2: float | None) -> FloatArray:
        """Return the initial λ for estimation, or the fixed λ if `l2` is set."""
        # Far outside these bounds, rounding error would make the factorization of H fail.
        strengths = (
            self._prior_modes * _INITIAL_STRENGTH_FACTOR if l2 is None else min(max(l2, 1e-6), 1e6)
        )
        return np.where(self._is_fixed, self._prior_modes, strengths)

    def build_matrix(self, strengths: FloatArray) -> csr_array:
        """Return S = Σ λⱼ·Sⱼ, shape (p, p), for λ = `strengths`."""
        entries = self._entries * strengths[self._penalty_indices]
        return csr_array(
            (entries, (self._rows, self._columns)), shape=(self._weight_count, self._weight_count)
        )

    def update_strengths(
        self,
        strengths: FloatArray,
        weights: FloatArray,
        inverse: Hessian,
        is_active: NDArray[np.bool_],
    ) -> FloatArray:
        """Return `strengths` after one Fellner–Schall update.

        `inverse` is H⁻¹, and `is_active` marks the active constraints.
        """
        degrees_of_freedom = self._compute_degrees_of_freedom(strengths, inverse, is_active)
        roughness = self._compute_traces(weights[self._rows] * weights[self._columns])
        estimates = (np.maximum(degrees_of_freedom, 0) + self._prior_strengths) / (
            roughness + self._prior_strengths / self._prior_modes
        )
        return np.where(self._is_fixed, strengths, np.maximum(estimates, self._min_strengths))

    def _compute_traces(self, entries: FloatArray) -> FloatArray:
        """Return tr(M·Sⱼ) for each j, from the `entries` of M at the penalties' coordinates."""
        traces = np.zeros(len(self._prior_modes))
        np.add.at(traces, self._penalty_indices, self._entries * entries)
        return traces

    def _compute_degrees_of_freedom(
        self, strengths: FloatArray, inverse: Hessian, is_active: NDArray[np.bool_]
    ) -> FloatArray:
        """Return λⱼ·(tr(S⁻¹Sⱼ) − tr(H⁻¹Sⱼ)) for each j."""
        posterior_traces = self._compute_traces(inverse.get_entries(self._rows, self._columns))
        result = self._block_sizes - strengths * posterior_traces
        for stack in self._stacks:
            indices, weight_indices = stack.penalty_indices, stack.weight_indices
            covariance = np.linalg.inv(
                np.einsum("nj,njab->nab", strengths[indices], stack.matrices)
            )
            if is_active[stack.constraint_indices].any():
                posterior = inverse.get_entries(weight_indices[:, :, None], weight_indices[:, None])
                covariance -= _compute_explained_covariance(covariance, stack, is_active)
                covariance += _compute_explained_covariance(posterior, stack, is_active)
            traces = np.einsum("njab,nab->nj", stack.matrices, covariance)
            result[indices] = strengths[indices] * (traces - posterior_traces[indices])
        return result
