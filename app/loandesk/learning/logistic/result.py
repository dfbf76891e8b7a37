"""The result of fitting either shape of model."""

from typing import NamedTuple

from loandesk.scoring.additive.model import LogisticModel


class FitResult(NamedTuple):
    model: LogisticModel
    # The mean log loss initially and after each iteration.
    losses: list[float]
    # None for gradient descent, which runs a fixed number of iterations.
    converged: bool | None
