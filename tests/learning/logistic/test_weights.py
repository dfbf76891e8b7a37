from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from tests.learning.logistic.books import (
    build_numeric_column,
    compute_sigmoid,
    generate_bureau_dataset,
    sample_outcomes,
)


@pytest.mark.parametrize("solver", ["newton", "gradient_descent"])
def test_integer_weight_equals_repeated_rows_in_a_linear_fit(solver):
    dataset = generate_bureau_dataset(500).add_monotonic_constraints(swing="increasing")
    features = tuple(column.model_copy(update={"blank": "capped"}) for column in dataset.features)
    counts = np.random.default_rng(0).integers(0, 4, 500)
    weighted = replace(dataset, features=features, weights=counts.astype(float))
    repeated = replace(
        dataset,
        features=features,
        values=dataset.values.repeat(counts, axis=0),
        good=dataset.good.repeat(counts),
    )
    actual, expected = (
        book.fit_scorer(shape="linear", solver=solver).predict_probabilities(dataset.values)
        for book in (weighted, repeated)
    )
    assert actual == pytest.approx(expected, abs=1e-8)


def test_weighted_linear_fit_matches_scikit_learn():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 400))
    columns = (build_numeric_column("a"), a), (build_numeric_column("b"), 5 * b)
    dataset = replace(sample_outcomes(rng, 1 + a - b, *columns), weights=rng.lognormal(size=400))
    reference = LogisticRegression(alpha=3, solver="newton-cholesky", tol=1e-13)
    reference.fit(dataset.values, dataset.good, sample_weight=dataset.weights)
    _, summary = dataset.fit_model(shape="linear", l2=3, standardize=False)
    assert list(summary["weights"].values()) == pytest.approx(reference.coef_[0], abs=1e-7)
    assert summary["intercept"] == pytest.approx(reference.intercept_[0], abs=1e-7)


def test_curves_do_not_depend_on_the_unit_of_the_weights():
    dataset = generate_bureau_dataset(1000)
    actual, expected = (
        replace(dataset, weights=weights).fit_scorer().predict_probabilities(dataset.values)
        for weights in (np.full(1000, 250.0), None)
    )
    assert actual == pytest.approx(expected, abs=1e-8)


def test_weights_restore_the_population_probabilities_of_an_oversampled_book():
    rng = np.random.default_rng(0)
    income = rng.normal(size=40_000)
    column = build_numeric_column("income", monotonic="increasing")
    population = sample_outcomes(rng, 3.5 + income, (column, income))
    rows = ~population.good | (rng.random(40_000) < 0.1)
    good = population.good[rows]
    sample = replace(
        population, values=population.values[rows], good=good, weights=np.where(good, 10.0, 1.0)
    )
    probabilities = sample.fit_scorer().predict_probabilities(population.values)
    assert np.abs(probabilities - compute_sigmoid(population.log_odds)).mean() < 0.004
