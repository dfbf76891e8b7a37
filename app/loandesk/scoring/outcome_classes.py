"""One against the rest: the probability of each value of a target that has several."""

from collections.abc import Sequence

import numpy as np

from loandesk.base_models import StoredModel
from loandesk.columnar import DictionaryColumn
from loandesk.inputs.columns import Column, Matrix
from loandesk.scoring.additive.lookup import LookupTable
from loandesk.scoring.additive.model import LogisticModel
from loandesk.scoring.scorer import PROBABILITY_DECIMALS, Vector


class OutcomeClass(StoredModel):
    """One value of the target, and the model of that value against all others."""

    value: str
    is_good: bool
    model: LogisticModel


class ClassPredictor:
    def __init__(self, classes: Sequence[OutcomeClass], features: Sequence[Column]) -> None:
        self._values = [item.value for item in classes]
        self._is_good = np.array([item.is_good for item in classes])
        self._tables = [LookupTable(item.model, features) for item in classes]

    def predict_log_odds(self, values: Matrix) -> Matrix:
        """Return each class's log-odds against the rest, of shape (classes, applicants)."""
        log_odds = np.empty((len(self._tables), len(values)))
        for class_log_odds, table in zip(log_odds, self._tables, strict=True):
            for rows, lookup in table.iterate_blocks(values):
                class_log_odds[rows] = table.compute_log_odds(lookup)
        return log_odds

    def predict_classes(
        self, values: Matrix, probabilities: Vector
    ) -> tuple[list[dict[str, float]], Sequence[str]]:
        """Return each row's probabilities by class, and its most probable class.

        The good classes are rescaled to sum to the row's item of `probabilities`, and the others
        to the remainder.
        """
        # Logarithms, because the probabilities of all of one side's classes can underflow.
        logs = -np.logaddexp(0, -self.predict_log_odds(values))
        rescaled, totals = np.empty_like(logs), probabilities
        for is_member, total in ((self._is_good, totals), (~self._is_good, 1 - totals)):
            shares = np.exp(logs[is_member] - logs[is_member].max(axis=0))
            # A cumulative sum has a fixed order, whereas the order of np.sum depends on the shape.
            rescaled[is_member] = total * (shares / np.add.accumulate(shares)[-1])
        rescaled = rescaled.round(PROBABILITY_DECIMALS)
        return (
            [dict(zip(self._values, row, strict=True)) for row in rescaled.T.tolist()],
            DictionaryColumn(self._values, rescaled.argmax(axis=0)),
        )
