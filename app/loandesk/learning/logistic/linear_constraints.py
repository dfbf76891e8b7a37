"""Linear inequality constraints on a quadratic objective, solved through the dual problem."""

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls
from scipy.sparse import csr_array

from loandesk.scoring.additive.lookup import FloatArray

_SLACK_TOLERANCE = 1e-12


class LinearConstraints:
    """The constraints matrix·w ≥ 0, whose rows are linearly independent."""

    def __init__(self, matrix: csr_array) -> None:
        self.matrix = matrix
        # The active set of the previous solution, which initializes the next one.
        self.is_active = np.zeros(matrix.shape[0], np.bool_)

    def solve_multipliers(self, gram: FloatArray, slack: FloatArray) -> FloatArray:
        """Return the μ ≥ 0 that minimizes ½·μᵀ·gram·μ + slackᵀμ, by block principal pivoting."""
        is_active = self.is_active
        min_violation_count, remaining_block_pivots = len(slack) + 1, 0
        for _ in range(100 + 10 * len(slack)):
            multipliers, active = np.zeros(len(slack)), np.flatnonzero(is_active)
            active_rows = gram[active]
            if len(active):
                multipliers[active] = solve_symmetric(active_rows[:, active], -slack[active])
            new_slack = multipliers[active] @ active_rows + slack
            violations = np.flatnonzero(
                np.where(is_active, multipliers < 0, new_slack < -_SLACK_TOLERANCE)
            )
            if not len(violations):
                break
            min_violation_count, remaining_block_pivots = (
                (len(violations), 10)
                if len(violations) < min_violation_count
                else (min_violation_count, remaining_block_pivots - 1)
            )
            # Block pivots are fast but can cycle; pivoting on only the last violation terminates.
            is_active[violations if remaining_block_pivots > 0 else violations[-1]] ^= True
        return np.maximum(multipliers, 0)


def solve_symmetric(matrix: FloatArray, target: FloatArray) -> FloatArray:
    _, solution, status = lapack.dposv(matrix.T, target)
    # Rounding error can make a nearly singular matrix indefinite.
    return np.asarray(np.linalg.lstsq(matrix, target)[0] if status else solution, np.float64)


def solve_least_distance(matrix: FloatArray, bounds: FloatArray) -> FloatArray:
    """Return the shortest x with matrix·x ≥ bounds (Lawson and Hanson, 1974, chapter 23).

    The constraints must be feasible. Their rows may be linearly dependent.
    """
    system, target = np.vstack((matrix.T, bounds)), np.zeros(matrix.shape[1] + 1)
    target[-1] = 1
    residual: FloatArray = system @ nnls(system, target, maxiter=50 * len(bounds))[0] - target
    return -residual[:-1] / float(residual[-1])
