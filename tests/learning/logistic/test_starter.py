"""The published weights and probabilities of the salary and experience example."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.learning.logistic.books import SyntheticDataset, build_numeric_column

STARTER_DIRECTORY = Path(__file__).parents[3] / "models" / "salary-experience"
ROWS = np.loadtxt(STARTER_DIRECTORY / "book.csv", delimiter=",", skiprows=1)
DATASET = SyntheticDataset(
    (build_numeric_column("salary"), build_numeric_column("experience")),
    ROWS[:, :2],
    ROWS[:, 2] == 1,
)
TEXTBOOK_OPTIONS = json.loads((STARTER_DIRECTORY / "textbook.json").read_text(encoding="utf-8"))[
    "options"
]


def flatten_weights(summary):
    return [summary["intercept"], *summary["weights"].values()]


def test_gradient_descent_reaches_the_published_weights():
    _, summary = DATASET.fit_model(**TEXTBOOK_OPTIONS)
    assert flatten_weights(summary) == pytest.approx([-9.1733122, 0.8410079, 4.29242685], abs=1e-6)
    assert len(summary["loss"]) == 1 + TEXTBOOK_OPTIONS["iterations"]


def test_textbook_model_predicts_the_published_probabilities():
    scorer = DATASET.fit_scorer(**TEXTBOOK_OPTIONS)
    probabilities = scorer.predict_probabilities(np.array([[6, 1.2], [7, 1], [5, 0.5]]))
    assert probabilities == pytest.approx([0.735682, 0.732270, 0.056144], abs=1e-6)
    training_probabilities = scorer.predict_probabilities(DATASET.values)
    assert [(training_probabilities >= 0.5).sum(), (training_probabilities >= 0.8).sum()] == [10, 8]


def test_penalized_newton_reaches_the_published_weights():
    _, summary = DATASET.fit_model(shape="linear", l2=1, standardize=False)
    assert flatten_weights(summary) == pytest.approx([-6.4391, 0.6672, 2.0943], abs=1e-4)


def test_default_fit_is_increasing_in_both_features_and_not_overconfident():
    model, summary = DATASET.fit_model()
    assert not model.pairs
    for curve in summary["terms"].values():
        assert (np.diff(curve["log_odds"]) > 0).all()
    training_probabilities = DATASET.fit_scorer().predict_probabilities(DATASET.values)
    assert ((training_probabilities >= 0.5) == DATASET.good).mean() >= 0.9
    assert 0.02 < training_probabilities.min() < training_probabilities.max() < 0.98
