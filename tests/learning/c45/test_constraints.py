"""Monotonic directions, missing-value policies and sampling weights."""

from functools import cache

import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.special import expit

from loandesk.inputs.columns import UNSEEN_CATEGORY
from loandesk.learning.c45.fit import fit_tree
from loandesk.learning.c45.isotonic import fit_isotonic
from loandesk.learning.c45.options import TreeOptions
from loandesk.problems import InvalidInput
from loandesk.scoring.tree.scorer import TreeScorer
from tests.learning.books import (
    build_categorical_column,
    build_dataset,
    build_numeric_column,
    fit_tree_model,
    generate_lender_dataset,
)
from tests.learning.c45.rescoring import (
    assert_reasons_match_rescoring,
    list_ordinary_values,
    score_replacements,
)

parametrize_seeds = pytest.mark.parametrize("seed", range(24))


def fit_weighted_tree(dataset, weights, **options):
    arguments = (dataset.features, dataset.values, dataset.good, TreeOptions(**options))
    model, _ = fit_tree(*arguments, lambda fraction: None, weights)
    return model, TreeScorer(model, dataset.features)


@cache
def fit_constrained_tree(seed):
    """Fit data that contradict the constraints. Return dataset, model, scorer and applicants."""
    rng = np.random.default_rng(seed)
    row_count = int(rng.choice([60, 400, 1500]))
    features, columns, effects, applicant_columns = [], [], [], []
    for index in range(5):
        constraints = {"blank": str(rng.choice(["capped", "capped", "refer", "worst", "learned"]))}
        if index < 3:
            column = build_numeric_column(f"x{index}", special=(-9.0, -8.0))
            constraints["monotonic"] = ["increasing", "decreasing", None][rng.integers(index + 1)]
            values = rng.normal(size=row_count).round(rng.integers(3))
            effect = np.sin(rng.uniform(1, 3) * values + rng.normal())
            irregular_values = [np.nan, -9, -8]
        else:
            column = build_categorical_column(f"c{index}", 7)
            values = rng.integers(6, size=row_count).astype(float)
            effect = rng.normal(size=6)[values.astype(int)]
            irregular_values = [np.nan, 6, UNSEEN_CATEGORY]
        for value in irregular_values[: 2 if index < 3 else 1]:
            is_replaced = rng.random(row_count) < rng.choice([0, 0.02, 0.2])
            values[is_replaced], effect[is_replaced] = value, rng.normal(0.5, 1)
        features.append(column.model_copy(update=constraints))
        columns.append(values)
        effects.append(effect)
        applicant_columns.append(
            np.where(
                rng.random(150) < 0.25, rng.choice(irregular_values, 150), rng.choice(values, 150)
            )
        )
    log_odds = sum(effects) + 2 * effects[0] * effects[3] + 2 * effects[1] * effects[2]
    dataset = build_dataset(features, columns, rng.random(row_count) < expit(log_odds))
    weights = rng.uniform(0.2, 5, row_count) if seed % 3 == 0 else None
    model, scorer = fit_weighted_tree(dataset, weights, prune=seed % 2 == 0, laplace=seed % 5 == 0)
    return dataset, model, scorer, np.column_stack(applicant_columns)


@parametrize_seeds
def test_probability_is_monotonic_for_every_applicant(seed):
    dataset, _, scorer, applicants = fit_constrained_tree(seed)
    for feature, column in enumerate(dataset.features):
        if column.monotonic:
            values = list_ordinary_values(scorer, dataset.features, feature)
            steps = np.diff(score_replacements(scorer, applicants, feature, values))
            assert (steps >= 0 if column.monotonic == "increasing" else steps <= 0).all()


@parametrize_seeds
def test_missing_value_is_bounded_by_its_policy(seed):
    dataset, _, scorer, applicants = fit_constrained_tree(seed)
    for feature, column in enumerate(dataset.features):
        values = dataset.values[:, feature]
        values = values[~np.isnan(values) & ~np.isin(values, column.special)]
        if column.blank == "learned":
            continue
        if column.blank == "worst":
            bounding_values = list_ordinary_values(scorer, dataset.features, feature)
        elif column.type == "number":
            bounding_values = [np.median(values)]
        else:
            bounding_values = [np.bincount(values.astype(int)).argmax()]
        scores = score_replacements(scorer, applicants, feature, [np.nan, *bounding_values])
        assert (scores[:, 0] <= scores[:, 1:].min(axis=1)).all()


@parametrize_seeds
def test_reasons_are_confirmed_by_rescoring(seed):
    dataset, _, scorer, applicants = fit_constrained_tree(seed)
    assert_reasons_match_rescoring(scorer, dataset.features, applicants)


@parametrize_seeds
def test_internal_node_is_the_mean_of_its_children_and_no_split_is_redundant(seed):
    _, model, _, _ = fit_constrained_tree(seed)
    for node in model.nodes:
        if children := [model.nodes[child] for child in {edge.child for edge in node.ways}]:
            left, right = children
            total = left.cases * left.probability + right.cases * right.probability
            assert node.probability == pytest.approx(total / node.cases)
            assert sum(edge.cases for edge in node.ways) == pytest.approx(node.cases)
            assert left.ways or right.ways or left.probability != right.probability


@pytest.mark.parametrize(
    ("blank", "good_rate", "expected"),
    [
        ("learned", 0.95, 0.95),
        ("capped", 0.95, 0.725),
        ("capped", 0.05, 0.05),
        ("worst", 0.5, 0.35),
    ],
)
def test_missing_value_scores_by_its_policy_and_special_code_is_free(blank, good_rate, expected):
    column = build_numeric_column("x", special=(-9.0,))
    column = column.model_copy(update={"monotonic": "increasing", "blank": blank})
    values = np.array([0, 1, 2, np.nan, -9]).repeat(2000)
    good_rates = np.array([0.2, 0.5, 0.8, good_rate, 0.99]).repeat(2000)
    dataset = build_dataset([column], [values], np.arange(10_000) % 100 < 100 * good_rates)
    scores = fit_tree_model(dataset)[2].predict_probabilities(np.array([[np.nan], [-9]]))
    assert scores == pytest.approx([expected, 0.99], abs=0.03)


@parametrize_seeds
def test_isotonic_regression_matches_the_dual_least_squares_solution(seed):
    rng = np.random.default_rng(seed)
    targets, weights = rng.random(20), rng.uniform(1, 100, 20)
    pairs = np.argwhere((rng.random((20, 20)) < 0.06) & ~np.eye(20, dtype=bool))
    fitted = fit_isotonic(targets, weights, pairs)
    differences = (np.eye(20)[pairs[:, 1]] - np.eye(20)[pairs[:, 0]]).T
    scales = np.sqrt(weights)
    multipliers, _ = nnls(differences / scales[:, None], -targets * scales)
    assert fitted == pytest.approx(targets + differences @ multipliers / weights, abs=1e-6)
    assert (fitted[pairs[:, 0]] <= fitted[pairs[:, 1]]).all()


def test_weights_restore_the_good_rate_of_an_oversampled_book():
    population, _ = generate_lender_dataset(9000)
    is_sampled = ~population.good | (np.arange(9000) % 4 == 0)
    sample = build_dataset(
        population.features, population.values[is_sampled].T, population.good[is_sampled]
    )
    weights = np.where(sample.good, 4.0, 1.0)
    weighted, rescaled, unweighted = (
        fit_weighted_tree(sample, variant)[1].predict_probabilities(population.values)
        for variant in (weights, 1024 * weights, None)
    )
    assert weighted.mean() == pytest.approx(population.good.mean(), abs=0.02)
    assert unweighted.mean() < population.good.mean() - 0.1
    assert (rescaled == weighted).all()


def test_rows_with_zero_weight_are_ignored():
    dataset, _ = generate_lender_dataset(600)
    subset = build_dataset(dataset.features, dataset.values[:400].T, dataset.good[:400])
    weights = (np.arange(600) < 400).astype(float)
    assert fit_weighted_tree(dataset, weights)[0] == fit_weighted_tree(subset, None)[0]


@pytest.mark.parametrize(
    ("constraints", "weights", "code"),
    [
        ({"monotonic": "increasing"}, None, "classic_constraint_unsupported"),
        ({"blank": "capped"}, None, "classic_constraint_unsupported"),
        ({}, np.arange(1.0, 11.0), "classic_weights_unsupported"),
    ],
)
def test_classic_preset_rejects_constraints_and_weights(constraints, weights, code):
    column = build_numeric_column("x").model_copy(update=constraints)
    dataset = build_dataset([column], [np.arange(10)], np.arange(10) > 4)
    with pytest.raises(InvalidInput) as raised:
        fit_weighted_tree(dataset, weights, preset="classic")
    assert [error.message.code for error in raised.value.errors] == [code]
