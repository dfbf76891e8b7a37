"""Penalized logistic regression on blocks of columns, with estimation of the penalty strengths."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import block_diag, csr_array

from loandesk.learning.logistic.design import BlockMatrix, DesignMatrix
from loandesk.learning.logistic.linear_constraints import LinearConstraints
from loandesk.learning.logistic.newton import Hessian, Iterate, Objective, select_dense_indices
from loandesk.learning.logistic.penalties import Penalty, PenaltySet
from loandesk.learning.logistic.sampling import compute_canonical_order, sample_hessian_rows
from loandesk.scoring.additive.lookup import FloatArray, IndexArray

_STRENGTH_UPDATES_PER_ITERATION = 3
_MAX_ITERATIONS = 40
# Both are root mean squares of the change in log-odds: the cumulative change after which the
# Hessian is recomputed, and the step size below which the fit has converged.
_MAX_HESSIAN_DRIFT = 0.3
_LOG_ODDS_TOLERANCE = 0.01


@dataclass(frozen=True)
class Block:
    """Columns of the design matrix, whose entries are non-negative, with their penalties."""

    matrix: BlockMatrix
    penalties: list[Penalty]

    @property
    def constraints(self) -> FloatArray:
        """The block's rows of A in A·w ≥ 0."""
        return np.empty((0, self.matrix.shape[1]))

    @property
    def is_level(self) -> NDArray[np.bool_]:
        """A mask of the weights that represent a category, a special code or the missing value."""
        return np.zeros(self.matrix.shape[1], bool)


@dataclass(frozen=True)
class PenalizedFit:
    design: DesignMatrix
    signs: FloatArray
    # The row indices in an order that depends only on row content, for sampling.
    order: IndexArray
    iterate: Iterate
    strengths: FloatArray
    penalty: csr_array
    # The mean log loss initially and after each iteration.
    losses: list[float]
    converged: bool

    @classmethod
    def from_base_rate(
        cls, blocks: Sequence[Block], signs: FloatArray, row_weights: FloatArray
    ) -> PenalizedFit:
        """Return the intercept-only fit, which predicts the base rate for every row."""
        row_count, is_good = len(signs), signs > 0
        log_odds = np.log((row_weights[is_good].sum() + 0.5) / (row_weights[~is_good].sum() + 0.5))
        iterate = Iterate.from_scores(
            np.array([log_odds]), np.full(row_count, log_odds), signs, row_weights
        )
        design = DesignMatrix(
            np.ones((1, row_count)), [block.matrix for block in blocks], row_weights
        )
        order, losses = compute_canonical_order(design, signs), [iterate.loss / design.total_weight]
        return cls(design, signs, order, iterate, np.empty(0), csr_array((1, 1)), losses, True)


def fit_penalized(
    blocks: Sequence[Block],
    initial_fit: PenalizedFit,
    l2: float | None,
    tuning_steps: int,
    progress: Callable[[float], None],
) -> PenalizedFit:
    """Fit `blocks` by Newton's method, starting from `initial_fit` of a prefix of them.

    If `l2` is None, the first `tuning_steps` iterations also update the penalty strengths λ.
    """
    design = replace(initial_fit.design, blocks=[block.matrix for block in blocks])
    block_constraints = [block.constraints for block in blocks]
    penalties = PenaltySet(
        [block.penalties for block in blocks],
        design.block_slices,
        block_constraints,
        initial_fit.signs,
    )
    strengths = penalties.get_initial_strengths(l2)
    strengths[: len(initial_fit.strengths)] = initial_fit.strengths
    weights = initial_fit.iterate.weights
    iterate = replace(
        initial_fit.iterate, weights=np.pad(weights, (0, design.column_count - len(weights)))
    )
    constraints = csr_array(block_diag([csr_array((0, 1)), *block_constraints]))
    constraints.eliminate_zeros()
    objective = Objective(
        design,
        initial_fit.signs,
        penalties.build_matrix(strengths),
        LinearConstraints(constraints),
    )

    indices = select_dense_indices(
        design, np.concatenate([[False], *(block.is_level for block in blocks)])
    )
    rows, expansion_factors = sample_hessian_rows(design, initial_fit.order, indices)
    sample = design.select_rows(rows)
    losses, step, drift = list(initial_fit.losses), None, np.inf
    for iteration in range(_MAX_ITERATIONS):
        gradient = design.multiply_transposed(iterate.residuals)
        if drift > _MAX_HESSIAN_DRIFT:
            hessian = Hessian.from_design(
                sample, iterate.variances[rows] * expansion_factors, indices
            )
            inverse, drift = hessian.invert_penalized(objective.penalty), 0.0
        # The updates use this iteration's quadratic model, so they need no pass over the rows.
        is_tuning = iteration < tuning_steps and l2 is None
        for _ in range(_STRENGTH_UPDATES_PER_ITERATION if is_tuning else 0):
            direction = objective.compute_direction(iterate.weights, gradient, inverse)
            strengths = penalties.update_strengths(
                strengths,
                iterate.weights + direction,
                inverse,
                objective.constraints.is_active,
            )
            objective = replace(objective, penalty=penalties.build_matrix(strengths))
            inverse = hessian.invert_penalized(objective.penalty)
        step = objective.compute_step(iterate, gradient, inverse, step)
        iterate, step = objective.backtrack_step(iterate, step)
        losses.append(iterate.loss / design.total_weight)
        progress(1 - 0.7 ** (iteration + 1))
        step_size = float(np.sqrt(step.scores @ step.scores / design.row_count))
        converged = iteration + 1 >= tuning_steps and step_size < _LOG_ODDS_TOLERANCE
        if converged:
            break
        drift += step_size
    return PenalizedFit(
        design,
        initial_fit.signs,
        initial_fit.order,
        iterate,
        strengths,
        objective.penalty,
        losses,
        converged,
    )
