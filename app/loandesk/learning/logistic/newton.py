"""Newton's method for penalized logistic regression, with design matrix X of shape (n, p).

    minimize            Σ log(1 + exp(∓score)) + ½·wᵀSw     where score = X·w, subject to A·w ≥ 0
    negative gradient   g = Xᵀ(good − p) − S·w
    Hessian             H = Xᵀ·diag(p(1 − p))·X + S

Each row's loss, residual and variance is multiplied by its sampling weight.
`gradient` is that of the log-likelihood, Xᵀ(good − p), and `penalized_gradient` is g.

H determines only the search direction; the gradient and the step length use every row. H may
therefore be stale, subsampled or partly diagonal without changing the optimum.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.sparse import csr_array, diags_array

from loandesk.learning.logistic.design import DesignMatrix
from loandesk.learning.logistic.linear_constraints import LinearConstraints
from loandesk.learning.parallel import map_row_blocks
from loandesk.scoring.additive.lookup import FloatArray, IndexArray

# Less frequent levels are excluded from the dense part of H.
_MAX_DENSE_LEVELS = 600
# Relative increment of H's diagonal, so that H can be factorized with duplicate columns.
_JITTER = 1e-10
_MAX_HALVINGS = 40
_MAX_REFINEMENTS = 300
# Refinement stops when an iteration gains less than this fraction of the mean gain.
_MIN_RELATIVE_GAIN = 0.05


@dataclass(frozen=True)
class Iterate:
    """Weights (p,), with the log-odds `scores`, residuals and variances (n,) that they give."""

    weights: FloatArray
    scores: FloatArray
    residuals: FloatArray  # good − p
    variances: FloatArray  # p(1 − p)
    loss: float  # the summed log loss, without the penalty

    @classmethod
    def from_scores(
        cls, weights: FloatArray, scores: FloatArray, signs: FloatArray, row_weights: FloatArray
    ) -> Iterate:
        """Evaluate the log loss at `scores`. `signs` is +1 for a good row and −1 for a bad row."""
        residuals, variances = np.empty_like(scores), np.empty_like(scores)

        def evaluate_block(rows: slice) -> float:
            margins = scores[rows] * signs[rows]
            # Clipped so that the odds against the observed outcome do not overflow.
            clipped_margins = np.clip(margins, -300, 300)
            odds = np.exp(-clipped_margins)
            likelihood = 1 / (1 + odds)
            weighted_error = odds * likelihood * row_weights[rows]
            np.multiply(weighted_error, signs[rows], out=residuals[rows])
            np.multiply(weighted_error, likelihood, out=variances[rows])
            row_losses = np.maximum(clipped_margins - margins, 0) - np.log(likelihood)
            return float((row_losses * row_weights[rows]).sum())

        loss = sum(map_row_blocks(evaluate_block, len(scores)))
        return cls(weights, scores, residuals, variances, loss)


@dataclass(frozen=True)
class Step:
    """An increment of the weights (p,), and the resulting increment of the scores (n,)."""

    weights: FloatArray
    scores: FloatArray


@dataclass(frozen=True)
class Hessian:
    """A symmetric (p, p) matrix: `dense` among `indices`, and only its `diagonal` elsewhere."""

    indices: IndexArray
    dense: FloatArray
    diagonal: FloatArray

    @classmethod
    def from_design(
        cls, design: DesignMatrix, variances: FloatArray, indices: IndexArray
    ) -> Hessian:
        # The columns outside `indices` are binary, so each equals its square.
        full_diagonal = (
            design.multiply_transposed(variances)
            if len(indices) < design.column_count
            else np.zeros(design.column_count)
        )
        return cls(indices, design.compute_gram(variances, indices), full_diagonal)

    def invert_penalized(self, penalty: csr_array) -> Hessian:
        """Return (self + penalty)⁻¹, by Cholesky factorization."""
        matrix, dense_penalty = self.dense.copy(), penalty[self.indices][:, self.indices].tocoo()
        matrix[dense_penalty.row, dense_penalty.col] += dense_penalty.data
        diagonal = np.diagonal(matrix)
        np.fill_diagonal(matrix, np.where(diagonal > 0, diagonal * (1 + _JITTER), 1))
        factor, status = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if status:
            raise np.linalg.LinAlgError(
                f"Hessian is not positive definite: dpotrf returned {status}"
            )
        lower, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)
        inverse = lower + lower.T
        np.fill_diagonal(inverse, np.diagonal(lower))
        full_diagonal = self.diagonal + penalty.diagonal()
        return Hessian(self.indices, inverse, 1 / np.where(full_diagonal > 0, full_diagonal, 1))

    def multiply(self, vector: FloatArray) -> FloatArray:
        product = self.diagonal * vector
        product[self.indices] = self.dense @ vector[self.indices]
        return product

    def get_entries(self, rows: IndexArray, columns: IndexArray) -> FloatArray:
        """Return the entries at the coordinates `rows` and `columns`, which broadcast."""
        dense_indices = np.full(len(self.diagonal), -1)
        dense_indices[self.indices] = np.arange(len(self.indices))
        dense_rows, dense_columns = dense_indices[rows], dense_indices[columns]
        return np.where(
            (dense_rows < 0) | (dense_columns < 0),
            self.diagonal[rows] * (rows == columns),
            self.dense[dense_rows, dense_columns],
        )

    def compute_congruence(self, matrix: csr_array) -> FloatArray:
        """Return matrix·self·matrixᵀ, shape (k, k), for a `matrix` of shape (k, p)."""
        if len(self.indices) == len(self.diagonal):
            return np.asarray(matrix @ (matrix @ self.dense).T)
        dense_columns, diagonal = matrix[:, self.indices], self.diagonal.copy()
        diagonal[self.indices] = 0
        diagonal_part = (matrix @ diags_array(diagonal) @ matrix.T).toarray()
        return np.asarray(dense_columns @ (dense_columns @ self.dense).T + diagonal_part)


def select_dense_indices(design: DesignMatrix, is_level: NDArray[np.bool_]) -> IndexArray:
    """Return the indices of the Hessian's dense part: all but the levels after the top 600."""
    levels = np.flatnonzero(is_level)
    if len(levels) <= _MAX_DENSE_LEVELS:
        return np.arange(design.column_count)
    rare_levels = levels[np.argsort(-design.column_sums[levels], kind="stable")[_MAX_DENSE_LEVELS:]]
    return np.delete(np.arange(design.column_count), rare_levels)


@dataclass(frozen=True)
class Objective:
    """The penalized log loss and its linear inequality constraints."""

    design: DesignMatrix
    signs: FloatArray
    penalty: csr_array  # S
    constraints: LinearConstraints  # A: the monotonic constraints and the caps on blanks

    def evaluate_weights(self, weights: FloatArray) -> Iterate:
        return Iterate.from_scores(
            weights, self.design.multiply(weights), self.signs, self.design.row_weights
        )

    def compute_value(self, iterate: Iterate) -> float:
        return iterate.loss + float(iterate.weights @ (self.penalty @ iterate.weights)) / 2

    def compute_direction(
        self, weights: FloatArray, gradient: FloatArray, inverse: Hessian
    ) -> FloatArray:
        """Return the d that minimizes ½·dᵀHd − gᵀd subject to A(w + d) ≥ 0.

        By duality d = H⁻¹(g + Aᵀμ), where μ ≥ 0 minimizes ½·μᵀ(AH⁻¹Aᵀ)μ + μᵀA(w + H⁻¹g).
        """
        penalized_gradient = gradient - self.penalty @ weights
        unconstrained = inverse.multiply(penalized_gradient)
        slack = self.constraints.matrix @ (weights + unconstrained)
        if (slack >= 0).all():
            self.constraints.is_active[:] = False
            return unconstrained
        multipliers = self.constraints.solve_multipliers(
            inverse.compute_congruence(self.constraints.matrix), slack
        )
        return inverse.multiply(penalized_gradient + multipliers @ self.constraints.matrix)

    def backtrack_step(self, start: Iterate, step: Step) -> tuple[Iterate, Step]:
        """Halve `step` until the objective does not increase; return the new iterate and step."""
        # Near the optimum, the rounding error of the sum exceeds the remaining decrease.
        max_value = self.compute_value(start) * (1 + 1e-13) + 1e-13
        for _ in range(_MAX_HALVINGS):
            candidate = Iterate.from_scores(
                start.weights + step.weights,
                start.scores + step.scores,
                self.signs,
                self.design.row_weights,
            )
            if self.compute_value(candidate) <= max_value:
                return candidate, step
            step = Step(step.weights / 2, step.scores / 2)
        return start, step

    def compute_refined_step(self, start: Iterate, gradient: FloatArray, inverse: Hessian) -> Step:
        """Return the Newton step for an approximate H, by iterating on the quadratic model."""
        current, step, total_gain = start, None, 0.0
        for iteration in range(1, _MAX_REFINEMENTS + 1):
            step = self.compute_step(current, gradient, inverse, step)
            weighted_scores = step.scores * start.variances
            current = replace(
                current, weights=current.weights + step.weights, scores=current.scores + step.scores
            )
            gain = step.scores @ weighted_scores + step.weights @ (self.penalty @ step.weights)
            total_gain += gain
            if gain <= _MIN_RELATIVE_GAIN * total_gain / iteration:
                break
            gradient = gradient - self.design.multiply_transposed(weighted_scores)
        return Step(current.weights - start.weights, current.scores - start.scores)

    def compute_step(
        self, start: Iterate, gradient: FloatArray, inverse: Hessian, previous_step: Step | None
    ) -> Step:
        """Minimize the exact quadratic model in the span of the new direction and `previous_step`.

        With an exact H the result is the Newton step; otherwise this is a conjugate gradient step.
        """
        direction = self.compute_direction(start.weights, gradient, inverse)
        newton_step = Step(direction, self.design.multiply(direction))
        steps = [newton_step] if previous_step is None else [newton_step, previous_step]
        weights = np.array([step.weights for step in steps])

        def compute_curvatures(rows: slice) -> list[list[float]]:
            weighted_scores = [step.scores[rows] * start.variances[rows] for step in steps]
            return [[step.scores[rows] @ other for other in weighted_scores] for step in steps]

        hessian = np.sum(map_row_blocks(compute_curvatures, len(start.scores)), axis=0)
        hessian += weights @ (self.penalty @ weights.T)
        slopes = weights @ (gradient - self.penalty @ start.weights)
        if not hessian[0, 0] > 0:
            return newton_step
        if previous_step is not None and hessian[0, 1] ** 2 < 0.99 * hessian[0, 0] * hessian[1, 1]:
            coefficients = np.linalg.solve(hessian, slopes)
            combined_weights = coefficients @ weights
            if (self.constraints.matrix @ (start.weights + combined_weights) >= -1e-12).all():
                return Step(
                    combined_weights,
                    coefficients[0] * newton_step.scores + coefficients[1] * previous_step.scores,
                )
        # Any step length in [0, 1] satisfies the constraints.
        step_length = np.clip(slopes[0] / hessian[0, 0], 0, 1)
        return Step(step_length * newton_step.weights, step_length * newton_step.scores)
