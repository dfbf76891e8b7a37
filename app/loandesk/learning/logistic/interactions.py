"""Selection of pairwise interactions by marginal likelihood.

An interaction table has the prior N(0, v·K₁⊗K₂), in which adjacent bins of a numeric feature are
correlated. The gradient and Hessian of its cells are whitened by that prior, with both main effects
projected out. In the Hessian's eigenbasis the weights are independent, so the evidence for the
table is the sum of their log Bayes factors, maximized over v.

A table with a constrained feature is projected onto the constraints, which costs it evidence. Its
cells are then fixed, and the joint fit estimates one non-negative multiplier.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array

from loandesk.learning.logistic.constrained_tables import SlackBudget
from loandesk.learning.logistic.design import build_indicator_matrix
from loandesk.learning.logistic.interaction_bins import InteractionAxis, build_interaction_axis
from loandesk.learning.logistic.penalized_fit import Block, PenalizedFit
from loandesk.learning.logistic.penalties import Penalty, compute_log_bayes_factor
from loandesk.learning.logistic.sampling import sample_systematically
from loandesk.learning.logistic.splines import FeatureBlock
from loandesk.learning.parallel import map_in_threads, map_row_blocks
from loandesk.scoring.additive.lookup import FloatArray, IndexArray

_PRIOR_VARIANCES = np.geomspace(1e-4, 4, 24)
# The negative log prior of v: strong interactions are rare, and spurious in small datasets.
_VARIANCE_PENALTIES = 2 * np.log1p(_PRIOR_VARIANCES / 0.01)
# The limit on rows × pairs in the screening pass, above which rows are sampled.
_MAX_SCREENING_CELLS = 12_000_000
_CANDIDATES_PER_PAIR = 4
# The prior standard deviation of a change to a main effect that makes a table feasible.
_MAIN_EFFECT_SD = 0.3
# The fraction of a projection's loss that is charged to the evidence. The evidence has already paid
# for the whole unconstrained prior, of which the constraints leave only a part.
_PROJECTION_LOSS_FRACTION = 0.5


@dataclass(frozen=True)
class InteractionBlock(Block):
    """One weight per cell of the interaction table, in row-major order."""

    first: InteractionAxis
    second: InteractionAxis

    def compute_cells(self, weights: FloatArray) -> FloatArray:
        return weights

    def build_table(self, weights: FloatArray, mean: float) -> FloatArray:
        """Return the stored table for the block's `weights`, centered by `mean`."""
        table = (self.compute_cells(weights) - mean).reshape(self.first.size, -1)
        table = self.second.append_average_bin(self.first.append_average_bin(table).T).T
        return self.second.enforce_constraints(self.first.enforce_constraints(table).T).T


@dataclass(frozen=True)
class _ConstrainedInteractionBlock(InteractionBlock):
    """One non-negative multiplier of `cells`, which meet the constraints of both axes."""

    cells: FloatArray

    @property
    def constraints(self) -> FloatArray:
        return np.ones((1, 1))

    def compute_cells(self, weights: FloatArray) -> FloatArray:
        return max(float(weights[0]), 0.0) * self.cells


@dataclass(frozen=True)
class _Candidate:
    first: InteractionAxis
    second: InteractionAxis
    evidence: float
    variance: float
    table: FloatArray
    # Twice the negative log prior density of `table`, up to a constant.
    squared_norm: float


@dataclass(frozen=True)
class InteractionFeature:
    """A feature that can join an interaction."""

    block: FeatureBlock
    # The weights of `block` in the fit of the main effects.
    weights: FloatArray
    jump_thresholds: Sequence[float]


def select_interactions(
    features: Sequence[InteractionFeature], fit: PenalizedFit, max_count: int
) -> list[InteractionBlock]:
    """Return up to `max_count` interactions, by forward selection on the residuals of `fit`."""
    budget = SlackBudget()
    pair_count, queue = _screen_pairs(features, fit, _CANDIDATES_PER_PAIR * max_count, budget)
    # A multiple-comparison correction: the threshold increases with the number of pairs.
    min_evidence = 1 + 0.3 * np.log(max(pair_count, 1))
    residuals, variances = fit.iterate.residuals.copy(), fit.iterate.variances
    selected: list[_Candidate] = []
    # The pairs of axes whose evidence was computed after the last selection.
    current_pairs = set()
    while queue and len(selected) < max_count:
        # Lazy greedy selection: evidence rarely rises, so only the top candidate is re-evaluated.
        candidate, *queue = queue
        first, second = candidate.first, candidate.second
        if (first, second) not in current_pairs:
            cell_sums = _sum_by_cell(first, second, residuals, variances)
            candidate = _evaluate_candidate(first, second, cell_sums, budget, min_evidence)
            current_pairs.add((first, second))
        if candidate.evidence <= min_evidence:
            continue
        if queue and _sort_by_evidence([candidate, queue[0]])[0] is not candidate:
            queue = _sort_by_evidence([candidate, *queue])
            continue
        _subtract_table(candidate, residuals, variances)
        if _is_constrained(first, second):
            cells = budget.transfer_slack(first, second, candidate.table)
            candidate = replace(candidate, table=cells)
        selected.append(candidate)
        current_pairs.clear()
    return map_in_threads(_build_block, selected, len(residuals))


def _screen_pairs(
    features: Sequence[InteractionFeature], fit: PenalizedFit, max_count: int, budget: SlackBudget
) -> tuple[int, list[_Candidate]]:
    """Return the number of pairs tested, and the best `max_count` of them, by evidence.

    Pairs are tested on coarse axes. The result has the final axes, which are added to `budget`.
    """
    row_count = fit.design.row_count
    rows = sample_systematically(
        fit.order, _MAX_SCREENING_CELLS // max(math.comb(len(features), 2), 1)
    )
    residuals, variances = fit.iterate.residuals[rows], fit.iterate.variances[rows]

    def build_screening_axis(feature: InteractionFeature) -> InteractionAxis:
        axis = build_interaction_axis(feature.block, feature.jump_thresholds, for_screening=True)
        return replace(axis, row_bins=axis.row_bins[rows])

    def evaluate_pair(axes: tuple[InteractionAxis, InteractionAxis]) -> _Candidate:
        return _evaluate_candidate(*axes, _sum_by_cell(*axes, residuals, variances))

    def build_table_axis(screening_axis: InteractionAxis) -> InteractionAxis:
        feature = features_by_axis[screening_axis]
        axis = build_interaction_axis(feature.block, feature.jump_thresholds)
        budget.add_axis(axis, feature.block.matrix @ feature.weights)
        return axis

    axes = map_in_threads(build_screening_axis, features, row_count)
    features_by_axis = dict(zip(axes, features, strict=True))
    pairs = list(combinations((axis for axis in axes if np.count_nonzero(axis.fractions) > 1), 2))
    screened = _sort_by_evidence(map_in_threads(evaluate_pair, pairs, len(rows)))
    best_pairs = [pair for pair in screened[:max_count] if pair.evidence > 0]
    used_axes = list({axis for pair in best_pairs for axis in (pair.first, pair.second)})
    table_axes = dict(
        zip(used_axes, map_in_threads(build_table_axis, used_axes, row_count), strict=True)
    )
    # Evidence grows in proportion to the rows, and is compared with that of all rows.
    return len(pairs), [
        replace(
            pair,
            first=table_axes[pair.first],
            second=table_axes[pair.second],
            evidence=pair.evidence * (row_count / len(rows)),
        )
        for pair in best_pairs
    ]


def _is_constrained(first: InteractionAxis, second: InteractionAxis) -> bool:
    return first.feature.is_constrained or second.feature.is_constrained


def _sort_by_evidence(candidates: Sequence[_Candidate]) -> list[_Candidate]:
    # Rounded, so that duplicate columns tie exactly and keep their order.
    return sorted(candidates, key=lambda candidate: -round(candidate.evidence, 4))


def _compute_cell_indices(
    first: InteractionAxis, second: InteractionAxis, rows: slice
) -> IndexArray:
    cells = first.row_bins[rows] * np.uint16(second.size) + second.row_bins[rows]
    return np.asarray(cells, np.intp)


def _sum_by_cell(
    first: InteractionAxis, second: InteractionAxis, residuals: FloatArray, variances: FloatArray
) -> FloatArray:
    """Return the sums of `residuals` and of `variances` in each cell, shape (2, cells)."""

    def sum_block(rows: slice) -> list[ArrayLike]:
        cell_indices, cell_count = (
            _compute_cell_indices(first, second, rows),
            first.size * second.size,
        )
        return [
            np.bincount(cell_indices, each[rows], cell_count) for each in (residuals, variances)
        ]

    cell_sums: FloatArray = np.sum(map_row_blocks(sum_block, len(residuals)), axis=0)
    return cell_sums


def _subtract_table(pair: _Candidate, residuals: FloatArray, variances: FloatArray) -> None:
    """Update `residuals` in place, to first order, for the addition of the table of `pair`."""

    def update_block(rows: slice) -> None:
        cell_indices = _compute_cell_indices(pair.first, pair.second, rows)
        residuals[rows] -= variances[rows] * pair.table.take(cell_indices)

    map_row_blocks(update_block, len(residuals))


@cache
def _build_main_effect_basis(row_count: int, column_count: int) -> FloatArray:
    """Return the indicators of each row and each column of a table, with one row per cell."""
    return np.hstack(
        (np.eye(row_count).repeat(column_count, 0), np.tile(np.eye(column_count), (row_count, 1)))
    )


def _combine_prior_factors(first: InteractionAxis, second: InteractionAxis) -> FloatArray:
    """Return the Kronecker product of the axes' prior factors, without the overhead of np.kron."""
    product = first.prior_factor[:, None, :, None] * second.prior_factor[None, :, None, :]
    return product.reshape(first.size * second.size, -1)


def _evaluate_candidate(
    first: InteractionAxis,
    second: InteractionAxis,
    cell_sums: FloatArray,
    budget: SlackBudget | None = None,
    min_evidence: float = 0.0,
) -> _Candidate:
    """Return the evidence, best prior variance and posterior mode of the table `first` × `second`.

    Without a `budget`, or at most `min_evidence`, the constraints are ignored.
    """
    cell_count = first.size * second.size
    gradient, hessian_diagonal = cell_sums

    # Project out the row and column main effects.
    main_effects = _build_main_effect_basis(first.size, second.size)
    prior_factor = _combine_prior_factors(first, second)
    weighted_main_effects = main_effects.T * hessian_diagonal
    prior_factor -= main_effects @ np.linalg.solve(
        weighted_main_effects @ main_effects + np.eye(len(weighted_main_effects)),
        weighted_main_effects @ prior_factor,
    )

    eigenvalues, eigenvectors = np.linalg.eigh((prior_factor.T * hessian_diagonal) @ prior_factor)
    rotated_gradient = gradient @ prior_factor @ eigenvectors
    evidence = (
        compute_log_bayes_factor(rotated_gradient, eigenvalues, _PRIOR_VARIANCES[:, None]).sum(
            axis=1
        )
        - _VARIANCE_PENALTIES
    )
    best_index = evidence.argmax()
    variance, best_evidence = float(_PRIOR_VARIANCES[best_index]), float(evidence[best_index])
    basis = prior_factor * variance**0.5
    coefficients = eigenvectors @ (rotated_gradient / (eigenvalues + 1 / variance)) / variance**0.5
    if budget and best_evidence > min_evidence and _is_constrained(first, second):
        basis = np.hstack((basis, _MAIN_EFFECT_SD * main_effects))
        coefficients, loss = budget.project_coefficients(
            first, second, basis, np.pad(coefficients, (0, main_effects.shape[1])), hessian_diagonal
        )
        best_evidence -= _PROJECTION_LOSS_FRACTION * loss
    squared_norm = float(coefficients[:cell_count] @ coefficients[:cell_count])
    return _Candidate(first, second, best_evidence, variance, basis @ coefficients, squared_norm)


def _build_block(pair: _Candidate) -> InteractionBlock:
    cell_indices = _compute_cell_indices(pair.first, pair.second, slice(None))
    if _is_constrained(pair.first, pair.second):
        return _build_constrained_block(pair, cell_indices)
    return _build_interaction_block(pair, cell_indices)


def _build_constrained_block(pair: _Candidate, cell_indices: IndexArray) -> InteractionBlock:
    # The intercept absorbs the shift, which makes the entries non-negative.
    cells = pair.table - pair.table.min()
    matrix = cells.take(cell_indices)[:, None]
    penalty = Penalty(coo_array(np.ones((1, 1))), max(pair.squared_norm, 1e-6), np.inf)
    return _ConstrainedInteractionBlock(matrix, [penalty], pair.first, pair.second, cells)


def _build_interaction_block(pair: _Candidate, cell_indices: IndexArray) -> InteractionBlock:
    prior_factor = _combine_prior_factors(pair.first, pair.second)
    precision = np.linalg.inv(prior_factor @ prior_factor.T)
    matrix = build_indicator_matrix(
        cell_indices, len(precision), np.arange(len(cell_indices)), len(cell_indices)
    )
    penalty = Penalty(
        coo_array((precision + precision.T) / 2), 1 / pair.variance, prior_strength=1.0
    )
    return InteractionBlock(matrix, [penalty], pair.first, pair.second)
