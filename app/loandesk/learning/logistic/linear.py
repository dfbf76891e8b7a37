"""The linear model: one weight per numeric feature and one per level."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from loandesk.learning.logistic.design import DesignMatrix
from loandesk.learning.logistic.features import FeatureData
from loandesk.learning.logistic.gradient_descent import MAX_WEIGHT_MAGNITUDE, run_gradient_descent
from loandesk.learning.logistic.linear_constraints import LinearConstraints
from loandesk.learning.logistic.newton import (
    Hessian,
    Iterate,
    Objective,
    Step,
    select_dense_indices,
)
from loandesk.learning.logistic.options import LogisticOptions
from loandesk.learning.logistic.result import FitResult
from loandesk.learning.parallel import map_in_threads
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.scoring.additive.lookup import FloatArray
from loandesk.scoring.additive.model import Line, LogisticModel

_DEFAULT_L2 = 1.0
# Rescaling for a very large unit stops here; a smaller penalty could not bound a weight.
_MIN_RIDGE = 1e-10
_MAX_ITERATIONS = 100
# The fit has converged when no row's log-odds are further than this from the optimum.
_LOG_ODDS_TOLERANCE = 1e-7
# A larger step is never the last.
_MAX_FINAL_STEP = 1e-4
# The last iteration is also accepted if it changes no row's probability by more than this.
_PROBABILITY_TOLERANCE = 1e-9
# The Hessian is recomputed after a cumulative change of this size in the log-odds.
_MAX_HESSIAN_DRIFT = 0.2
# The approximate size of the subsample whose optimum initializes a large fit.
_WARM_START_ROWS = 30_000


@dataclass(frozen=True)
class _FeatureLayout:
    """The indices of a feature's weights. A numeric column holds (value − centre) / scale."""

    feature: FeatureData
    levels: slice
    slope_index: int | None = None
    centre: float = 0.0
    scale: float = 1.0


def fit_linear(
    features: Sequence[FeatureData],
    signs: FloatArray,
    options: LogisticOptions,
    progress: Callable[[float], None],
) -> FitResult:
    """Fit the linear model. `signs` (n,) is +1 for a good row and −1 for a bad row."""
    use_gradient_descent = options.solver == "gradient_descent"
    # Newton's method is invariant to scale, so it always uses standardized columns.
    design, layouts = _build_design(
        features, standardize=options.standardize or not use_gradient_descent
    )
    l2 = _DEFAULT_L2 if options.l2 is None else options.l2
    ridge, directions = np.full(design.column_count, l2), np.zeros(design.column_count)
    ridge[0] = 0
    for layout in layouts:
        if layout.slope_index is not None:
            directions[layout.slope_index] = layout.feature.direction
            if not options.standardize:
                rescaled_l2 = l2 / min(max(layout.scale, 1e-100), 1e100) ** 2
                ridge[layout.slope_index] = max(rescaled_l2, min(l2, _MIN_RIDGE))
    constraints = _build_constraints(layouts, design, directions)
    objective = Objective(design, signs, csr_array(diags_array(ridge)), constraints)

    if use_gradient_descent:
        start = _convert_initial_weights(layouts, design.column_count, options.initial_weights)
        weights, losses = run_gradient_descent(objective, start, directions, options, progress)
    else:
        weights, losses, converged = _run_newton(objective, progress)
        if not converged:
            message = (
                Message("fit_not_converged", max_iterations=_MAX_ITERATIONS)
                if l2
                else Message("fit_perfect_separation")
            )
            raise InvalidInput.for_field("options.l2", message)
    weights[directions * weights < 0] = 0
    model = _build_model(layouts, design, weights)
    return FitResult(model, losses, None if use_gradient_descent else True)


def _build_constraints(
    layouts: Sequence[_FeatureLayout], design: DesignMatrix, directions: FloatArray
) -> LinearConstraints:
    """Return the constraints on the sign of each directed slope, and on each capped blank."""
    rows = [diags_array(directions, format="csr")[np.flatnonzero(directions)]]
    for layout in layouts:
        if layout.feature.needs_blank_constraint:
            # The term's mean over the non-blank rows, minus its blank level, which is the last.
            row, blank_index = np.zeros(design.column_count), layout.levels.stop - 1
            row[layout.levels] = design.column_sums[layout.levels]
            if layout.slope_index:
                row[layout.slope_index] = design.column_sums[layout.slope_index]
            row /= design.total_weight - design.column_sums[blank_index]
            row[blank_index] = -1
            rows.append(csr_array(row[None]))
    return LinearConstraints(csr_array(vstack(rows)))


def _build_design(
    features: Sequence[FeatureData], *, standardize: bool
) -> tuple[DesignMatrix, list[_FeatureLayout]]:
    numeric_features = [feature for feature in features if feature.is_number]
    row_count = features[0].row_count
    dense = np.zeros((1 + len(numeric_features), row_count))
    dense[0] = 1

    def fill_column(index: int) -> tuple[float, float]:
        feature, column = numeric_features[index], dense[index + 1]
        if standardize:
            return _fill_standardized(column, feature)
        column[feature.numeric_rows] = feature.numbers
        return 0.0, 1.0

    scalings = map_in_threads(fill_column, range(len(numeric_features)), row_count)
    layouts, slope_index, level_offset = [], 0, len(dense)
    for feature in features:
        levels = slice(level_offset, level_offset + len(feature.observed_levels))
        level_offset = levels.stop
        if feature.is_number:
            slope_index += 1
            layouts.append(_FeatureLayout(feature, levels, slope_index, *scalings[slope_index - 1]))
        else:
            layouts.append(_FeatureLayout(feature, levels))
    blocks = [
        feature.build_level_indicators() for feature in features if len(feature.observed_levels)
    ]
    return DesignMatrix(dense, blocks, features[0].row_weights), layouts


def _fill_standardized(column: FloatArray, feature: FeatureData) -> tuple[float, float]:
    """Write the z-scores of the numbers to `column` (n,), which holds zeros.

    Return their weighted mean and standard deviation.
    """
    numbers, rows, row_weights = feature.numbers, feature.numeric_rows, feature.row_weights
    minimum, maximum = (float(numbers.min()), float(numbers.max())) if len(numbers) else (0.0, 0.0)
    value_range = maximum - minimum
    if value_range < 1e-200:
        return minimum, 1.0
    # A view of `column` if every row has a number, and then nothing is copied.
    scaled, weights = column[rows], row_weights[rows]
    # Scaled to [0, 1] first, so that no square overflows.
    np.subtract(numbers, minimum, out=scaled)
    scaled *= 1 / value_range
    total_weight = float(weights.sum())
    mean = float(scaled @ weights) / total_weight
    scaled -= mean
    deviation = float(np.sqrt(np.einsum("i,i,i", scaled, scaled, weights) / total_weight))
    scaled *= 1 / deviation
    column[rows] = scaled
    return minimum + mean * value_range, deviation * value_range


def _run_newton(
    objective: Objective, progress: Callable[[float], None]
) -> tuple[FloatArray, list[float], bool]:
    """Return the weights (p,), the mean log loss per iteration, and whether the fit converged."""
    design = objective.design
    indices = select_dense_indices(design, np.arange(design.column_count) >= len(design.dense))
    iterate = _compute_warm_start(objective)
    losses, drift, step_size = [iterate.loss / design.total_weight], np.inf, 0.0
    step = Step(np.zeros(design.column_count), np.zeros(design.row_count))
    for iteration in range(_MAX_ITERATIONS):
        if drift > _MAX_HESSIAN_DRIFT:
            hessian = Hessian.from_design(design, iterate.variances, indices)
            inverse, drift = hessian.invert_penalized(objective.penalty), 0.0
        gradient = design.multiply_transposed(iterate.residuals)
        if len(indices) < design.column_count:
            step = objective.compute_refined_step(iterate, gradient, inverse)
        else:
            step = objective.compute_step(iterate, gradient, inverse, step if iteration else None)
        iterate, step = objective.backtrack_step(iterate, step)
        losses.append(iterate.loss / design.total_weight)
        progress(1 - 0.7 ** (iteration + 1))
        previous_size, step_size = step_size, max(step.scores.max(), -step.scores.min())
        # Near the optimum, steps shrink geometrically, so the next one estimates the error.
        is_contracting = step_size < _MAX_FINAL_STEP and 10 * step_size < previous_size
        error = step_size**2 / previous_size if is_contracting else step_size
        if error < _LOG_ODDS_TOLERANCE:
            return iterate.weights, losses, True
        drift += step_size
    # With a weak penalty, separated rows' log-odds still grow after their probabilities converge.
    is_stable = (
        np.abs(step.scores * iterate.variances / design.row_weights).max() < _PROBABILITY_TOLERANCE
    )
    return iterate.weights, losses, bool(is_stable and objective.penalty.count_nonzero())


def _compute_warm_start(objective: Objective) -> Iterate:
    """Return the optimum on a subsample if the dataset is large, and otherwise zero weights."""
    design = objective.design
    stride = design.row_count // _WARM_START_ROWS
    if stride >= 4:
        rows = np.arange(0, design.row_count, stride)
        subsample_objective = replace(
            objective, design=design.select_rows(rows), signs=objective.signs[rows]
        )
        weights, _, converged = _run_newton(subsample_objective, lambda _: None)
        iterate = objective.evaluate_weights(weights)
        # An outlier outside the subsample can make this loss exceed that of zero weights.
        if converged and iterate.loss < design.total_weight * np.log(2):
            return iterate
    return objective.evaluate_weights(np.zeros(design.column_count))


def _convert_initial_weights(
    layouts: Sequence[_FeatureLayout], weight_count: int, initial_weights: Sequence[float] | None
) -> FloatArray:
    """Return `initial_weights`, which are in the data's units, as weights of the design matrix."""
    weights = np.zeros(weight_count)
    if initial_weights is None:
        return weights
    weight_counts = [
        1 if layout.slope_index else len(layout.feature.column.categories) for layout in layouts
    ]
    if len(initial_weights) != 1 + sum(weight_counts):
        raise InvalidInput.for_field(
            "options.initial_weights",
            Message(
                "initial_weight_count_mismatch",
                expected=1 + sum(weight_counts),
                actual=len(initial_weights),
            ),
        )
    intercept, offset = initial_weights[0], 1
    for layout, count in zip(layouts, weight_counts, strict=True):
        if layout.slope_index:
            weights[layout.slope_index] = initial_weights[offset] * layout.scale
            intercept += initial_weights[offset] * layout.centre
        else:
            level_weights = np.array([*initial_weights[offset : offset + count], 0])
            weights[layout.levels] = level_weights[layout.feature.observed_levels]
        offset += count
    weights[0] = intercept
    if not (np.abs(weights) < MAX_WEIGHT_MAGNITUDE).all():
        raise InvalidInput.for_field(
            "options.initial_weights", Message("initial_weights_too_large")
        )
    return weights


def _build_model(
    layouts: Sequence[_FeatureLayout], design: DesignMatrix, weights: FloatArray
) -> LogisticModel:
    """Return `weights` as a stored model, with each term's mean moved into the intercept."""
    column_means = weights * design.column_sums / design.total_weight
    terms = []
    for layout in layouts:
        mean, shape = column_means[layout.levels].sum(), None
        if layout.slope_index:
            mean += column_means[layout.slope_index]
            rise = weights[layout.slope_index]
            shape = Line(centre=layout.centre, scale=layout.scale, height=-mean, rise=rise)
        terms.append(layout.feature.build_term(shape, weights[layout.levels] - mean))
    return LogisticModel(intercept=column_means.sum(), terms=tuple(terms))
