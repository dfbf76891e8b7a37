"""Full-batch projected gradient descent on the mean penalized log loss.

w ← w + rate · (Xᵀ(good − p) − S·w) / rows
"""

from collections.abc import Callable

import numpy as np

from loandesk.learning.logistic.newton import Objective
from loandesk.learning.logistic.options import LogisticOptions
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.scoring.additive.lookup import FloatArray

# A weight of this magnitude indicates divergence.
MAX_WEIGHT_MAGNITUDE = 1e100


def run_gradient_descent(
    objective: Objective,
    initial_weights: FloatArray,
    directions: FloatArray,
    options: LogisticOptions,
    progress: Callable[[float], None],
) -> tuple[FloatArray, list[float]]:
    """Return the final weights (p,), and the mean log loss initially and after each iteration.

    A weight whose sign is opposite to its entry in `directions` (+1, −1 or 0) is projected to 0.
    """
    design, weights = objective.design, initial_weights
    losses, objective_values = [], []
    remedy = _build_remedy(options)
    # Overflow is reported as divergence below.
    with np.errstate(over="ignore", invalid="ignore"):
        for iteration in range(options.iterations + 1):
            iterate = objective.evaluate_weights(np.where(directions * weights < 0, 0, weights))
            losses.append(iterate.loss / design.total_weight)
            objective_values.append(objective.compute_value(iterate) / design.total_weight)
            if not (
                np.isfinite(objective_values[-1]) and np.abs(weights).max() < MAX_WEIGHT_MAGNITUDE
            ):
                message = Message("descent_weights_overflowed", iteration=iteration, remedy=remedy)
                raise InvalidInput.for_field("options.learning_rate", message)
            penalized_gradient = (
                design.multiply_transposed(iterate.residuals) - objective.penalty @ iterate.weights
            )
            weights = (
                iterate.weights + options.learning_rate * penalized_gradient / design.total_weight
            )
            if iteration % max(options.iterations // 100, 1) == 0:
                progress(iteration / options.iterations)
    if objective_values[-1] > objective_values[0] + 1e-9:
        message = Message(
            "descent_loss_increased",
            initial_loss=objective_values[0],
            final_loss=objective_values[-1],
            remedy=remedy,
        )
        raise InvalidInput.for_field("options.learning_rate", message)
    return iterate.weights, losses


def _build_remedy(options: LogisticOptions) -> Message:
    if options.standardize:
        return Message("lower_learning_rate", learning_rate=options.learning_rate)
    return Message("lower_learning_rate_or_standardize", learning_rate=options.learning_rate)
