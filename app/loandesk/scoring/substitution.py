"""Probabilities of rows in which one feature at a time is replaced."""

import numpy as np

from loandesk.inputs.columns import Matrix
from loandesk.scoring.additive.scorer import LogisticScorer
from loandesk.scoring.scorer import Scorer


def predict_substitutions(scorer: Scorer, values: Matrix, substitutes: Matrix) -> Matrix:
    """Return, with shape (features, rows), the probabilities if only that feature is replaced.

    `values` and their `substitutes` both have shape (rows, features).
    """
    if isinstance(scorer, LogisticScorer):
        return scorer.predict_substitutions(values, substitutes)
    probabilities, modified_values = np.empty(values.shape[::-1]), values.copy()
    for index in range(values.shape[1]):
        modified_values[:, index] = substitutes[:, index]
        probabilities[index] = scorer.predict_probabilities(modified_values)
        modified_values[:, index] = values[:, index]
    return probabilities
