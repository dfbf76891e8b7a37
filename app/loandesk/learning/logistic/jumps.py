"""Detection of jump discontinuities, such as those caused by a lender's or bureau's cut-off.

A spline oversmooths a jump. The indicator 1[value > threshold] is therefore tested at many
thresholds, and added to the model if its Bayes factor, conditional on the spline, is large.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array

from loandesk.learning.logistic.features import FeatureData
from loandesk.learning.logistic.knots import find_quantile_indices
from loandesk.learning.logistic.linear_constraints import solve_symmetric
from loandesk.learning.logistic.penalized_fit import Block, PenalizedFit
from loandesk.learning.logistic.penalties import Penalty, compute_log_bayes_factor
from loandesk.learning.logistic.sampling import sample_systematically
from loandesk.learning.logistic.splines import FeatureBlock, enforce_direction
from loandesk.learning.parallel import map_in_threads
from loandesk.scoring.additive.lookup import FloatArray, IndexArray, find_segment
from loandesk.scoring.additive.model import Curve, Term

_MAX_SAMPLE_SIZE = 100_000
_MAX_THRESHOLDS = 256
_MAX_JUMPS = 3
_PRIOR_VARIANCE = 1.0
# High, because a jump is the maximum over many candidate thresholds.
_MIN_LOG_BAYES_FACTOR = 5.0


@dataclass(frozen=True)
class JumpBlock(Block):
    """One weight, added to the log-odds of a feature's values above `threshold`."""

    feature: FeatureData
    # The jump lies between `threshold` and the next larger training value.
    threshold: float
    next_value: float

    @property
    def constraints(self) -> FloatArray:
        direction = self.feature.direction
        return np.full((1, 1), float(direction)) if direction else super().constraints

    def add_to_term(self, term: Term, weights: FloatArray, mean: float) -> Term:
        """Return `term` with this jump between two additional knots, recentered to mean 0."""
        assert isinstance(term.shape, Curve)
        knots = np.union1d(term.shape.knots, [self.threshold, self.next_value])
        spline_heights = np.array(
            [find_segment(term.shape, knot).evaluate(knot) for knot in knots.tolist()]
        )
        heights = spline_heights + weights[0] * (knots > self.threshold) - mean
        heights = enforce_direction(heights, self.feature.direction)
        return Term(
            shape=Curve(knots=knots.tolist(), heights=heights.tolist()),
            levels=tuple(level and level - mean for level in term.levels),
            # A capped blank has the jump's mean. A level of exactly 0 was unobserved.
            blank=term.blank if self.feature.is_blank_capped else term.blank and term.blank - mean,
        )


def find_jumps(blocks: Sequence[FeatureBlock], fit: PenalizedFit) -> list[JumpBlock]:
    """Return up to three jumps for each numeric feature, in its direction if it has one."""
    rows = sample_systematically(fit.order, _MAX_SAMPLE_SIZE)
    residuals, variances = fit.iterate.residuals[rows], fit.iterate.variances[rows]

    def find_feature_jumps(index: int) -> list[JumpBlock]:
        block, block_slice = blocks[index], fit.design.block_slices[index]
        feature = block.feature
        if len(block.knots.values) < 3:
            return []
        # Missing values and special codes are below every threshold.
        numbers = np.full(feature.row_count, -np.inf)
        numbers[feature.numeric_rows] = feature.numbers
        thresholds, interval_indices = _select_thresholds(numbers[rows])
        if not len(thresholds):
            return []
        gradient, hessian = _compute_profile_derivatives(
            block.matrix[rows] if len(rows) < feature.row_count else block.matrix,
            fit.penalty[block_slice, block_slice].toarray(),
            fit.iterate.weights[block_slice],
            residuals,
            variances,
            interval_indices,
        )
        is_ordinal = len(thresholds) < len(block.knots.values)
        return [
            _build_jump_block(feature, numbers, thresholds[selected])
            for selected in _select_jumps(
                gradient, hessian, feature.direction, is_ordinal=is_ordinal
            )
        ]

    jumps_by_feature = map_in_threads(find_feature_jumps, range(len(blocks)), len(rows))
    return [jump for jumps in jumps_by_feature for jump in jumps]


def _select_thresholds(numbers: FloatArray) -> tuple[FloatArray, IndexArray]:
    """Return the candidate thresholds, and for each of `numbers` the count of those below it."""
    values, indices, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    offset = int(values[0] == -np.inf)
    thresholds = offset + np.unique(find_quantile_indices(counts[offset:-1], _MAX_THRESHOLDS))
    return values[thresholds], np.searchsorted(thresholds, np.arange(len(values)))[indices]


def _compute_profile_derivatives(
    matrix: csr_array,
    penalty: FloatArray,
    weights: FloatArray,
    residuals: FloatArray,
    variances: FloatArray,
    interval_indices: IndexArray,
) -> tuple[FloatArray, FloatArray]:
    """Return the gradient (k,) and Hessian (k, k) of k candidate jumps.

    The `weights` of the spline basis `matrix` are profiled out: the Hessian is a Schur complement.
    """
    # A spline block has two entries in every row.
    indices = np.ascontiguousarray(matrix.indices.reshape(-1, 2).T, np.intp)
    basis_values = np.ascontiguousarray(matrix.data.reshape(-1, 2).T)
    weighted_basis, width = basis_values * variances, matrix.shape[1]
    gradient = _sum_above_thresholds(np.bincount(interval_indices, residuals).astype(float))
    cross_hessian = _sum_above_thresholds(
        _sum_by_cell(interval_indices, indices, weighted_basis, (len(gradient) + 1, width))
    )
    # The Hessian is tridiagonal, and its rows sum to those of the weighted basis.
    off_diagonal = np.bincount(indices[0], weighted_basis[0] * basis_values[1], width)[:-1]
    spline_hessian = np.diag(off_diagonal, 1) + np.diag(off_diagonal, -1)
    spline_hessian += np.diag(variances @ matrix - spline_hessian.sum(axis=1))
    # Each row of the spline basis sums to 1. These sums are therefore the diagonal of the jumps'
    # Hessian, and the intercept is a shift of all spline weights, which must not be penalized.
    jump_variances = cross_hessian.sum(axis=1)
    penalty_row_sums = penalty.sum(axis=1)
    penalty = penalty - np.outer(penalty_row_sums, penalty_row_sums) / penalty_row_sums.sum()

    projection = solve_symmetric(spline_hessian + penalty, cross_hessian.T)
    penalized_gradient = residuals @ matrix - penalty @ weights
    hessian = np.minimum.outer(jump_variances, jump_variances) - cross_hessian @ projection
    return gradient - penalized_gradient @ projection, hessian


def _sum_by_cell(
    rows: NDArray[np.integer],
    columns: NDArray[np.integer],
    values: FloatArray,
    shape: tuple[int, int],
) -> FloatArray:
    cells = (rows * shape[1] + columns).ravel()
    return np.bincount(cells, values.ravel(), shape[0] * shape[1]).astype(float).reshape(shape)


def _sum_above_thresholds(interval_sums: FloatArray) -> FloatArray:
    return interval_sums[::-1].cumsum(axis=0)[::-1][1:]


def _select_jumps(
    gradient: FloatArray, hessian: FloatArray, direction: int, *, is_ordinal: bool
) -> list[int]:
    """Return the indices of the thresholds chosen by forward selection.

    A single value with an outlying bad rate would be fitted as two opposite jumps. An interval
    between adjacent thresholds with more evidence than any jump is therefore regressed out and not
    selected, unless `is_ordinal`: on a short scale such an interval is a grade.
    """
    selected: list[int] = []
    while len(selected) < _MAX_JUMPS:
        diagonal = np.diagonal(hessian).clip(min=0)
        evidence = compute_log_bayes_factor(gradient, diagonal, _PRIOR_VARIANCE).round(4)
        evidence[selected] = 0
        evidence[direction * gradient < 0] = 0
        best_index = int(evidence.argmax())
        if evidence[best_index] <= _MIN_LOG_BAYES_FACTOR:
            break
        interval_variances = (diagonal[:-1] + diagonal[1:] - 2 * np.diagonal(hessian, 1)).clip(
            min=0
        )
        interval_evidence = compute_log_bayes_factor(
            np.diff(gradient), interval_variances, _PRIOR_VARIANCE
        ).round(4)
        contrast = np.zeros(len(gradient))
        if not is_ordinal and interval_evidence.max(initial=0) > evidence[best_index]:
            contrast[interval_evidence.argmax() :][:2] = 1, -1
        else:
            contrast[best_index] = 1
            selected.append(best_index)
        # Condition the gradient and Hessian on a fitted weight for `contrast`.
        hessian_product = hessian @ contrast
        gain = hessian_product / (max(float(hessian_product @ contrast), 0) + 1 / _PRIOR_VARIANCE)
        gradient = gradient - gain * (gradient @ contrast)
        hessian = hessian - np.outer(gain, hessian_product)
    return selected


def _build_jump_block(feature: FeatureData, numbers: FloatArray, threshold: float) -> JumpBlock:
    is_above = numbers > threshold
    column = is_above.astype(np.float64)
    if feature.needs_blank_constraint:
        # Blank rows get the mean of the other rows, so that the jump cannot lift them over the cap.
        non_blank_weight = feature.row_weights.sum() * (1 - feature.blank_fraction)
        column[feature.blank_rows] = feature.row_weights @ column / non_blank_weight
    penalty = Penalty(coo_array(np.ones((1, 1))), 1 / _PRIOR_VARIANCE, prior_strength=1.0)
    next_value = numbers.compress(is_above).min()
    return JumpBlock(column[:, None], [penalty], feature, threshold, next_value)
