"""The design matrix columns and penalties of each feature: a linear spline basis and levels."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array, eye_array

from loandesk.learning.bin_indices import count_edges_below
from loandesk.learning.logistic.blanks import build_cap_constraint
from loandesk.learning.logistic.features import FeatureData
from loandesk.learning.logistic.knots import Knots, select_knots
from loandesk.learning.logistic.penalized_fit import Block
from loandesk.learning.logistic.penalties import Penalty
from loandesk.scoring.additive.lookup import FloatArray
from loandesk.scoring.additive.model import Curve, Term

# Prior standard deviations in log-odds of a spline's total change, the change of its slope, a
# category's level, and the level of a missing value or special code.
_SLOPE_PRIOR_SD = 1.0
_CURVATURE_PRIOR_SD = 1.0
_CATEGORY_PRIOR_SD = 0.4
_CODE_PRIOR_SD = 0.5
# The weight of each prior in degrees of freedom. Curvature is the least predictable.
_SLOPE_PRIOR_STRENGTH = 0.5
# A direction is itself evidence of an effect, so its slope is less readily shrunk to 0.
_MONOTONIC_SLOPE_PRIOR_STRENGTH = 1.5
_CURVATURE_PRIOR_STRENGTH = 0.03
_CATEGORY_PRIOR_STRENGTH = 2.0
_CODE_PRIOR_STRENGTH = 1.0
# Constrains a spline's mean to 0, which is otherwise not identifiable from the intercept.
_CENTERING_STRENGTH = 1e3
# Each knot of a monotonic curve is a constraint to solve, and such a curve has no turns to resolve.
_MAX_MONOTONIC_KNOTS = 16


@dataclass(frozen=True)
class FeatureBlock(Block):
    """One weight for the log-odds at each knot, followed by one for each observed level.

    The only knot of a constant feature with levels has no weight: the intercept represents it.
    """

    matrix: csr_array
    feature: FeatureData
    knots: Knots
    # The weighted sum of the basis function of each knot and level.
    column_sums: FloatArray

    @property
    def _omitted_count(self) -> int:
        return len(self.knots.values) + len(self.feature.observed_levels) - self.matrix.shape[1]

    @property
    def constraints(self) -> FloatArray:
        width = self._omitted_count + self.matrix.shape[1]
        rows = [np.empty((0, width))]
        if self.feature.direction:
            selector = np.eye(len(self.knots.values), width)
            rows.append(self.feature.direction * np.diff(selector, axis=0))
        if self.feature.needs_blank_constraint:
            rows.append(build_cap_constraint(self.column_sums, width - 1)[None])
        return np.vstack(rows)[:, self._omitted_count :]

    @property
    def is_level(self) -> NDArray[np.bool_]:
        return np.arange(self.matrix.shape[1]) >= len(self.knots.values) - self._omitted_count

    def compute_variance(self, weights: FloatArray) -> float:
        """Return the variance of the block's `weights`, each weighted by its column's sum."""
        weights = np.pad(weights, (self._omitted_count, 0))
        return float(np.cov(weights, aweights=self.column_sums, ddof=0))

    def build_term(self, weights: FloatArray, mean: float) -> Term:
        """Return the feature's stored term for the block's `weights`, centered by `mean`."""
        weights = np.pad(weights, (self._omitted_count, 0))
        heights, levels = np.split(weights - mean, [len(self.knots.values)])
        if not self.feature.is_number:
            return self.feature.build_term(None, levels)
        heights = enforce_direction(heights, self.feature.direction)
        if not len(self.feature.numbers):
            heights = np.zeros(1)
        curve = Curve(knots=self.knots.values.tolist(), heights=heights.tolist())
        return self.feature.build_term(curve, levels)


def enforce_direction(log_odds: FloatArray, direction: int) -> FloatArray:
    """Return `log_odds` exactly monotonic along axis 0; a solver leaves rounding errors."""
    return direction * np.maximum.accumulate(direction * log_odds) if direction else log_odds


def build_feature_block(
    feature: FeatureData, good: NDArray[np.bool_], max_knots: int
) -> FeatureBlock:
    if not feature.is_number:
        ridge = Penalty(
            coo_array(eye_array(len(feature.observed_levels))),
            _CATEGORY_PRIOR_SD**-2,
            _CATEGORY_PRIOR_STRENGTH,
        )
        no_knots = Knots(np.empty(0), np.empty(0, bool), np.empty(0, np.intp))
        matrix = feature.build_level_indicators()
        return FeatureBlock(matrix, [ridge], feature, no_knots, feature.row_weights @ matrix)
    if feature.direction:
        max_knots = min(max_knots, _MAX_MONOTONIC_KNOTS)
    knots = select_knots(feature.numbers, good[feature.numeric_rows], max_knots)
    if len(knots.values) == 1 and len(feature.observed_levels):
        # In a wide dataset most features can be constant, and this halves their weights.
        matrix = feature.build_level_indicators()
        column_sums = np.append(
            feature.row_weights[feature.numeric_rows].sum(), feature.row_weights @ matrix
        )
        penalties = _build_code_penalties(np.eye(len(feature.observed_levels)))
        return FeatureBlock(matrix, penalties, feature, knots, column_sums)
    matrix = _build_spline_basis(feature, knots.values)
    column_sums = feature.row_weights @ matrix
    slope_strength = _MONOTONIC_SLOPE_PRIOR_STRENGTH if feature.direction else _SLOPE_PRIOR_STRENGTH
    penalties = _build_spline_penalties(knots, column_sums, slope_strength)
    return FeatureBlock(matrix, penalties, feature, knots, column_sums)


def _build_spline_basis(feature: FeatureData, knots: FloatArray) -> csr_array:
    """Return the linear B-spline basis, shape (n, knots + levels), with two entries per row.

    A number has the interpolation weights of its two adjacent knots, and a level has a 1 and a 0.
    """
    # A number at a knot is the right end of its segment.
    segment_indices = count_edges_below(feature.numbers, knots[1:-1])
    column_indices = np.empty((feature.row_count, 2), np.int32)
    entries = np.empty((feature.row_count, 2))
    (left_columns, right_columns), (left_weights, right_weights) = column_indices.T, entries.T

    left_columns[feature.numeric_rows] = segment_indices
    if len(knots) > 1:
        indices = segment_indices.astype(np.intp)
        fractions = feature.numbers.clip(knots[0], knots[-1])
        fractions -= knots.take(indices)
        fractions /= np.diff(knots).take(indices)
        right_columns[feature.numeric_rows] = segment_indices + 1
        right_weights[feature.numeric_rows] = fractions
    else:
        right_columns[:], right_weights[:] = 0, 0
    level_columns = len(knots) + feature.get_observed_level_indices()
    left_columns[feature.level_rows] = right_columns[feature.level_rows] = level_columns
    right_weights[feature.level_rows] = 0
    np.subtract(1, right_weights, out=left_weights)
    indptr = np.arange(0, 2 * feature.row_count + 1, 2, dtype=np.int32)
    shape = (feature.row_count, len(knots) + len(feature.observed_levels))
    return csr_array((entries.ravel(), column_indices.ravel(), indptr), shape=shape)


def _build_spline_penalties(
    knots: Knots, column_sums: FloatArray, slope_strength: float
) -> list[Penalty]:
    """Return the penalties ∫f′(t)²dt and ∫f″(t)²dt, and a ridge penalty per special code.

    t runs from 0 to 1 over the knots. Knots are quantiles, so t is a rank, and a heavy tail is
    weighted only by its row count.
    """
    identity = np.eye(len(column_sums))
    regular_knots = np.flatnonzero(~knots.is_code)
    segment_count = len(regular_knots) - 1
    mean = (
        (column_sums[regular_knots] + 1)
        @ identity[regular_knots]
        / (column_sums[regular_knots] + 1).sum()
    )
    penalties = [_build_quadratic_penalty(mean[None], _CENTERING_STRENGTH, np.inf)]
    if segment_count >= 1:
        first_differences = np.diff(identity[regular_knots], axis=0) * segment_count**0.5
        penalties.append(
            _build_quadratic_penalty(first_differences, _SLOPE_PRIOR_SD**-2, slope_strength)
        )
    if segment_count >= 2:
        second_differences = np.diff(identity[regular_knots], 2, axis=0) * segment_count**1.5
        penalties.append(
            _build_quadratic_penalty(
                second_differences, _CURVATURE_PRIOR_SD**-2, _CURVATURE_PRIOR_STRENGTH
            )
        )
    # An undeclared code is shrunk toward the nearest regular knot. A declared code or the missing
    # value is shrunk toward the mean.
    code_contrasts = [
        identity[knot] - identity[regular_knots[np.abs(regular_knots - knot).argmin()]]
        for knot in np.flatnonzero(knots.is_code)
    ]
    code_contrasts.extend(identity[len(knots.values) :])
    return penalties + _build_code_penalties(code_contrasts)


def _build_code_penalties(contrasts: Iterable[FloatArray]) -> list[Penalty]:
    return [
        _build_quadratic_penalty(contrast[None], _CODE_PRIOR_SD**-2, _CODE_PRIOR_STRENGTH)
        for contrast in contrasts
    ]


def _build_quadratic_penalty(
    contrasts: FloatArray, prior_mode: float, prior_strength: float
) -> Penalty:
    """Return the penalty ‖contrasts·w‖²."""
    return Penalty(coo_array(contrasts.T @ contrasts), prior_mode, prior_strength)
