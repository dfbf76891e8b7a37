from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from loandesk.learning.logistic import linear
from loandesk.messages import Message
from loandesk.problems import FieldError, InvalidInput
from loandesk.scoring.additive.scorer import LogisticScorer
from tests.learning.logistic.books import (
    SyntheticDataset,
    build_categorical_column,
    build_numeric_column,
    compute_sigmoid,
    generate_bureau_dataset,
    sample_outcomes,
)

GRADIENT_DESCENT_OPTIONS = {"shape": "linear", "solver": "gradient_descent"}


def generate_linear_dataset(row_count=500, level_count=3):
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(2, row_count))
    kind = rng.permutation(row_count) % level_count
    log_odds = 0.5 + a - 0.7 * b + rng.normal(size=level_count)[kind]
    columns = (
        (build_numeric_column("a"), 40 + 9 * a),
        (build_numeric_column("b"), b / 5),
        (build_categorical_column("kind", level_count), kind),
    )
    return sample_outcomes(rng, log_odds, *columns)


def fit_reference_model(columns, good, l2):
    solver = LogisticRegression(alpha=l2, solver="newton-cholesky", tol=1e-13)
    return solver.fit(columns, good)


def flatten_weights(summary):
    weights = summary["weights"]
    return [weights["a"], weights["b"], *weights.get("kind", {}).values()]


@pytest.mark.parametrize(
    ("row_count", "level_count", "l2", "standardize"),
    [
        (500, 3, 1, False),
        (500, 3, 25, True),
        pytest.param(3000, 700, 1, True, id="rare levels outside the dense Hessian"),
        pytest.param(130_000, 3, 1, False, id="warm start from a subsample"),
    ],
)
def test_newton_matches_scikit_learn(row_count, level_count, l2, standardize):
    dataset = generate_linear_dataset(row_count, level_count)
    columns = np.column_stack(
        (dataset.values[:, :2], np.eye(level_count)[dataset.values[:, 2].astype(int)])
    )
    scales = np.ones(2 + level_count)
    if standardize:
        scales[:2] = columns[:, :2].std(axis=0)
    reference = fit_reference_model(columns / scales, dataset.good, l2)
    model, summary = dataset.fit_model(shape="linear", l2=l2, standardize=standardize)
    scorer = LogisticScorer(model, dataset.features)

    weights = reference.coef_[0] / scales
    # The summary centers a categorical feature's levels, and adds their mean to the intercept.
    mean = columns[:, 2:].mean(axis=0) @ weights[2:]
    weights[2:] -= mean
    assert flatten_weights(summary) == pytest.approx(weights, abs=1e-6)
    assert summary["intercept"] == pytest.approx(reference.intercept_[0] + mean, abs=1e-6)
    expected = reference.predict_proba(columns / scales)[:, 1]
    assert np.abs(scorer.predict_probabilities(dataset.values) - expected).max() < 1e-6


def test_rare_levels_with_weak_penalty_converge_to_optimum():
    rng = np.random.default_rng(0)
    street = rng.integers(0, 3000, 8000)
    columns = (
        (build_categorical_column("street", 3000), street),
        (build_categorical_column("district", 1500), street // 2),
    )
    dataset, l2 = sample_outcomes(rng, 1 + rng.normal(size=3000)[street], *columns), 1e-3
    model, _ = dataset.fit_model(shape="linear", l2=l2)
    level_weights = np.array(model.terms[0].levels)
    probabilities = LogisticScorer(model, dataset.features).predict_probabilities(dataset.values)
    residuals = dataset.good - probabilities
    # At the optimum, each level's weight is the sum of its residuals over l2.
    differences = level_weights - np.bincount(street, residuals, 3000) / l2
    assert np.ptp(differences[street]) < 1e-4


def test_exceeding_max_iterations_raises_not_converged(monkeypatch):
    monkeypatch.setattr(linear, "_MAX_ITERATIONS", 2)
    with pytest.raises(InvalidInput) as raised:
        generate_linear_dataset().fit_model(shape="linear")
    expected = FieldError("options.l2", Message("fit_not_converged", max_iterations=2))
    assert raised.value.errors == (expected,)


def test_unpenalized_fit_with_collinear_levels_matches_scikit_learn():
    dataset = generate_linear_dataset()
    columns = np.column_stack((dataset.values[:, :2], dataset.values[:, 2:] == [1, 2]))
    _, summary = dataset.fit_model(shape="linear", l2=0)
    expected = fit_reference_model(columns, dataset.good, 0).coef_[0][:2]
    assert flatten_weights(summary)[:2] == pytest.approx(expected, abs=1e-6)


def test_gradient_descent_converges_to_newton_optimum():
    dataset = generate_linear_dataset()
    _, descent_summary = dataset.fit_model(
        **GRADIENT_DESCENT_OPTIONS, learning_rate=2.0, iterations=4000
    )
    _, newton_summary = dataset.fit_model(shape="linear")
    assert flatten_weights(descent_summary) == pytest.approx(
        flatten_weights(newton_summary), abs=1e-5
    )


def test_initial_weights_are_in_the_units_of_the_data():
    dataset = generate_linear_dataset()
    initial_weights = [-2, 0.05, -1, 0.3, 0, -0.3]
    scorer = dataset.fit_scorer(
        **GRADIENT_DESCENT_OPTIONS,
        initial_weights=initial_weights,
        learning_rate=1e-12,
        iterations=1,
    )
    a, b, kind = dataset.values.T
    expected = compute_sigmoid(-2 + 0.05 * a - b + 0.3 * (1 - kind))
    assert scorer.predict_probabilities(dataset.values) == pytest.approx(expected, abs=1e-9)


def test_summary_reproduces_predictions():
    dataset = generate_bureau_dataset(600)
    _, summary = dataset.fit_model(shape="linear")
    log_odds = np.full(600, summary["intercept"])
    for column, values in zip(dataset.features, dataset.values.T, strict=True):
        weight, special_levels = (
            summary["weights"][column.name],
            summary["set_apart"].get(column.name, {}),
        )
        if column.categories:
            log_odds += [weight[column.categories[int(value)]] for value in values]
            continue
        term = np.where(np.isnan(values), special_levels.get("blank", 0), weight * values)
        for code in special_levels.get("special", []):
            term[values == code["value"]] = code["log_odds"]
        log_odds += term
    probabilities = dataset.fit_scorer(shape="linear").predict_probabilities(dataset.values)
    assert probabilities == pytest.approx(compute_sigmoid(log_odds), abs=1e-9)


@pytest.mark.parametrize("solver", ["newton", "gradient_descent"])
def test_active_monotonic_constraint_gives_zero_weight(solver):
    dataset = generate_linear_dataset().add_monotonic_constraints(a="increasing", b="increasing")
    _, summary = dataset.fit_model(shape="linear", solver=solver)
    reduced_dataset = replace(
        dataset, features=dataset.features[::2], values=dataset.values[:, ::2]
    )
    expected = reduced_dataset.fit_model(shape="linear", solver=solver)[1]["weights"]["a"]
    assert summary["weights"]["b"] == pytest.approx(0, abs=1e-12)
    assert summary["weights"]["a"] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("options", "field", "code", "parameters"),
    [
        (
            {"standardize": False, "learning_rate": 5.0},
            "learning_rate",
            "descent_loss_increased",
            {"remedy": Message("lower_learning_rate_or_standardize", learning_rate=5)},
        ),
        (
            {"learning_rate": 1e6},
            "learning_rate",
            "descent_weights_overflowed",
            {"remedy": Message("lower_learning_rate", learning_rate=1e6)},
        ),
        ({"initial_weights": [1e308] * 6}, "initial_weights", "initial_weights_too_large", {}),
        (
            {"initial_weights": [0, 0]},
            "initial_weights",
            "initial_weight_count_mismatch",
            {"expected": 6, "actual": 2},
        ),
    ],
)
def test_gradient_descent_failure_reports_its_cause(options, field, code, parameters):
    with pytest.raises(InvalidInput) as raised:
        generate_linear_dataset().fit_model(**GRADIENT_DESCENT_OPTIONS, **options)
    (error,) = raised.value.errors
    assert (error.field, error.code) == (f"options.{field}", code)
    assert parameters.items() <= error.parameters.items()


@pytest.mark.parametrize("tied", [False, True])
def test_separable_data_without_penalty_raises_perfect_separation(tied):
    values = np.arange(20.0)
    values[10] -= tied
    dataset = SyntheticDataset((build_numeric_column("a"),), values[:, None], np.arange(20) >= 10)
    with pytest.raises(InvalidInput) as raised:
        dataset.fit_model(shape="linear", l2=0)
    assert raised.value.errors[0].code == "fit_perfect_separation"
