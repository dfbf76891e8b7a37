"""Interaction tables that keep each feature's direction and cap for every applicant.

A feature's main effect has slack: the amount by which it exceeds each of its constraints. A table
may use up that slack, but no more. The used slack is then moved from the main effect into the
table, so that each meets the constraints alone, and so does any non-negative combination of them.
"""

import numpy as np
from scipy.linalg import solve_triangular

from loandesk.learning.logistic.interaction_bins import InteractionAxis
from loandesk.learning.logistic.linear_constraints import solve_least_distance
from loandesk.scoring.additive.lookup import FloatArray


class SlackBudget:
    """The remaining slack of each axis's constraints. Tables are flat, in row-major order."""

    def __init__(self) -> None:
        self._slack: dict[InteractionAxis, FloatArray] = {}

    def add_axis(self, axis: InteractionAxis, main_effects: FloatArray) -> None:
        """Record the slack of `axis`, whose feature has `main_effects` (n,) in the rows."""
        self._slack[axis] = np.maximum(axis.constraints @ axis.compute_bin_means(main_effects), 0)

    def project_coefficients(
        self,
        first: InteractionAxis,
        second: InteractionAxis,
        basis: FloatArray,
        coefficients: FloatArray,
        cell_variances: FloatArray,
    ) -> tuple[FloatArray, float]:
        """Return the feasible coefficients nearest to `coefficients`, and the loss in log density.

        The table is basis·coefficients, and the coefficients have a standard normal prior.
        """
        tables = basis.reshape(first.size, second.size, -1)
        constraints = np.vstack(
            (
                np.tensordot(first.constraints, tables, 1).reshape(-1, len(coefficients)),
                (second.constraints @ tables).reshape(-1, len(coefficients)),
            )
        )
        slack = constraints @ coefficients + np.concatenate(
            (self._slack[first].repeat(second.size), np.tile(self._slack[second], first.size))
        )
        if (slack >= 0).all():
            return coefficients, 0.0
        factor = np.linalg.cholesky((basis.T * cell_variances) @ basis + np.eye(len(coefficients)))
        shift = solve_least_distance(solve_triangular(factor, constraints.T, lower=True).T, -slack)
        return coefficients + solve_triangular(factor.T, shift), float(shift @ shift) / 2

    def transfer_slack(
        self, first: InteractionAxis, second: InteractionAxis, cells: FloatArray
    ) -> FloatArray:
        """Return `cells` plus the least main effects with which they meet the constraints alone."""
        table = cells.reshape(first.size, second.size)
        for axis in (first, second):
            if len(axis.constraints):
                margins = (axis.constraints @ table).min(axis=1)
                self._slack[axis] = np.maximum(self._slack[axis] + margins, 0)
                table = table - (np.linalg.pinv(axis.constraints) @ margins)[:, None]
            table = table.T
        return table.ravel() - float(first.fractions @ table @ second.fractions)
