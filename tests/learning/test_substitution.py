"""Probabilities with one feature replaced, which validation and the blank approvals use."""

import numpy as np
import pytest

from loandesk.scoring.substitution import predict_substitutions
from tests.learning.synthetic import build_dataset, draw_normal_columns, train_dataset


@pytest.mark.parametrize("algorithm", ["logistic", "c45"])
def test_substitutions_equal_rescoring(algorithm):
    first, second, third = draw_normal_columns(3, 4000)
    log_odds = first + second + third + 3 * ((first > 0) & (second > 0))
    dataset = build_dataset(log_odds, x1=first, x2=second, x3=third)
    result, scorer = train_dataset(dataset, algorithm=algorithm)
    assert algorithm == "c45" or result.model.pairs
    values, substitutes = dataset.values[:200], dataset.values[200:400].copy()
    substitutes[::5] = np.nan
    expected = [
        scorer.predict_probabilities(np.where(np.arange(3) == index, substitutes, values))
        for index in range(3)
    ]
    assert np.abs(predict_substitutions(scorer, values, substitutes) - expected).max() < 2e-12
