import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from loandesk.learning.metrics import compute_calibration_slope
from tests.learning.books import (
    build_categorical_column,
    build_dataset,
    build_numeric_column,
    fit_tree_model,
    generate_lender_dataset,
    get_published_folds,
    load_public_dataset,
    load_starter,
    select_rows,
)


def test_public_datasets_yield_small_calibrated_trees_with_high_auc(public_books_directory):
    aucs, slopes = {}, {}
    for name in ("german", "crx", "taiwan"):
        dataset = load_public_dataset(public_books_directory, name)
        folds = get_published_folds(len(dataset.good))
        out_of_fold = np.empty(len(folds))
        for fold in range(5):
            model, summary, scorer = fit_tree_model(select_rows(dataset, folds != fold))
            assert summary["leaves"] <= 64
            assert all(0 < node.probability < 1 for node in model.nodes)
            out_of_fold[folds == fold] = scorer.predict_probabilities(dataset.values[folds == fold])
        aucs[name] = [
            roc_auc_score(dataset.good[folds == f], out_of_fold[folds == f]) for f in range(5)
        ]
        slopes[name] = compute_calibration_slope(out_of_fold, dataset.good, np.ones(len(folds)))
    assert np.mean(list(aucs.values())) >= 0.805
    assert 0.9 <= slopes["taiwan"] <= 1.1


def test_auc_approaches_true_model_and_exceeds_cart():
    dataset, (holdout, true_probabilities) = (
        generate_lender_dataset(8000)[0],
        generate_lender_dataset(20_000, seed=1),
    )
    predictions = fit_tree_model(dataset)[2].predict_probabilities(holdout.values)
    cart = DecisionTreeClassifier(max_leaf_nodes=64, min_samples_leaf=50, random_state=0)
    cart_predictions = cart.fit(dataset.values, dataset.good).predict_proba(holdout.values)[:, 1]
    assert roc_auc_score(holdout.good, predictions) > roc_auc_score(holdout.good, cart_predictions)
    assert (
        roc_auc_score(holdout.good, predictions)
        > roc_auc_score(holdout.good, true_probabilities) - 0.035
    )
    weights = np.ones(len(predictions))
    assert 0.9 < compute_calibration_slope(predictions, holdout.good, weights) < 1.1


def test_split_between_low_and_high_risk_is_kept_unlike_classic():
    group = np.arange(2000) // 1000
    dataset = build_dataset(
        [build_numeric_column("x")], [group], np.arange(2000) % 100 >= np.where(group, 20, 2)
    )
    assert fit_tree_model(dataset, preset="classic")[1]["leaves"] == 1
    risks = 1 - fit_tree_model(dataset)[2].predict_probabilities(np.array([[0.0], [1.0]]))
    assert risks == pytest.approx([0.02, 0.2], abs=0.01)


@pytest.mark.parametrize(
    ("special_value", "operator", "operand", "rule"),
    [(np.nan, "is blank", None, "x is blank"), (5.5, "==", 5.5, "x == 5.5")],
)
def test_informative_missing_value_or_special_code_gets_a_branch(
    special_value, operator, operand, rule
):
    row = np.arange(1000)
    values = np.where(row < 200, special_value, row // 5 % 10)
    dataset = build_dataset(
        [build_numeric_column("x", special=(5.5,))], [values], (row % 5 == 0) == (row < 200)
    )
    _, summary, scorer = fit_tree_model(dataset)
    (step,) = scorer.trace_path(np.array([special_value]))
    assert (step.operator, step.operand, step.cases) == (operator, operand, 200)
    assert step.probability < 0.3
    assert [rule["when"] for rule in summary["rules"]] == ["x is a number", rule]
    assert (scorer.predict_probabilities(np.array([[-1e9], [5.0], [6.0], [1e9]])) > 0.75).all()


def test_high_cardinality_noise_feature_is_not_selected():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=3000)
    columns = [rng.integers(200, size=3000), signal]
    good = signal + rng.normal(0, 4, 3000) > 0
    summary = fit_tree_model(
        build_dataset(
            [build_categorical_column("postcode", 200), build_numeric_column("x")], columns, good
        )
    )[1]
    assert summary["tree"][0]["feature"] == "x"


def test_xor_interaction_is_learned():
    first, second = np.random.default_rng(0).integers(2, size=(2, 1000))
    dataset = build_dataset(
        [build_numeric_column("a"), build_numeric_column("b")], [first, second], first != second
    )
    assert (
        (fit_tree_model(dataset)[2].predict_probabilities(dataset.values) > 0.5) == dataset.good
    ).all()


def test_leaf_probabilities_exclude_zero_and_one_on_separable_data():
    dataset = build_dataset([build_numeric_column("x")], [np.arange(5000)], np.arange(5000) >= 2500)
    probabilities = fit_tree_model(dataset)[2].predict_probabilities(dataset.values)
    assert 0 < probabilities.min() < 0.05
    assert 0.95 < probabilities.max() < 1


def test_starter_model_declines_low_assets():
    dataset, _ = load_starter("defaults")
    has_low_assets = dataset.values[:, 1] == dataset.features[1].categories.index("low")
    applicants = dataset.values.copy()
    applicants[:, 1] = dataset.values[has_low_assets][0, 1]
    assert (fit_tree_model(dataset)[2].predict_probabilities(applicants) < 0.5).all()


def test_predictions_are_invariant_to_scale_and_column_order():
    dataset, _ = generate_lender_dataset(1500)
    scales = np.array([1e-9, 1, 1e6, 1, 1, 1])
    transformed = build_dataset(
        dataset.features[::-1], (dataset.values * scales).T[::-1], dataset.good
    )
    expected = fit_tree_model(dataset)[2].predict_probabilities(dataset.values)
    assert (
        fit_tree_model(transformed)[2].predict_probabilities(transformed.values) == expected
    ).all()
