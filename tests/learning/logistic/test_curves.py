from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from loandesk.scoring.additive.scorer import LogisticScorer
from tests.learning.logistic.books import (
    build_categorical_column,
    build_numeric_column,
    compute_sigmoid,
    generate_bureau_dataset,
    sample_outcomes,
)

DATASET = generate_bureau_dataset(6000)
HELD_OUT_DATASET = generate_bureau_dataset(20_000, seed=1)


@pytest.fixture(scope="module")
def default_fit():
    return DATASET.fit_model()


def evaluate_curve(curve, values):
    return np.interp(values, curve["knots"], curve["log_odds"])


def test_default_fit_approximates_true_probabilities(default_fit):
    probabilities = LogisticScorer(default_fit[0], DATASET.features).predict_probabilities(
        HELD_OUT_DATASET.values
    )
    optimal_auc = roc_auc_score(HELD_OUT_DATASET.good, HELD_OUT_DATASET.log_odds)
    assert roc_auc_score(HELD_OUT_DATASET.good, probabilities) > optimal_auc - 0.008
    assert np.abs(probabilities - compute_sigmoid(HELD_OUT_DATASET.log_odds)).mean() < 0.04


def test_true_interactions_are_selected_up_to_the_limit(default_fit):
    selected_pairs = [set(pair["features"]) for pair in default_fit[1]["pairs"]]
    assert selected_pairs == [{"debt", "swing"}, {"home", "income"}]
    assert [len(DATASET.fit_model(pairs=max_pairs)[0].pairs) for max_pairs in (0, 1)] == [0, 1]


def test_summary_reproduces_predictions(default_fit):
    model, summary = default_fit

    def find_bin_index(bins, value):
        matches = [
            index
            for index, bin_summary in enumerate(bins)
            if value in bin_summary.get("values", [])
        ]
        return matches[0] if matches else sum(value > b["up_to"] for b in bins if b.get("up_to"))

    scorer = LogisticScorer(model, DATASET.features)
    for row in DATASET.values[:200]:
        applicant = {
            f.name: None if np.isnan(x) else f.categories[int(x)] if f.categories else x
            for f, x in zip(DATASET.features, row, strict=True)
        }
        log_odds = summary["intercept"]
        for name, term in summary["terms"].items():
            levels = {code["value"]: code["log_odds"] for code in term.get("special", [])}
            levels |= term.get("levels", {}) | {None: term.get("blank")}
            log_odds += (
                levels[applicant[name]]
                if applicant[name] in levels
                else evaluate_curve(term, applicant[name])
            )
        for pair in summary["pairs"]:
            first, second = (applicant[name] for name in pair["features"])
            log_odds += pair["log_odds"][find_bin_index(pair["rows"], first)][
                find_bin_index(pair["columns"], second)
            ]
        probability = scorer.predict_probabilities(row[None])
        assert probability == pytest.approx(compute_sigmoid(log_odds), abs=1e-9)


def test_loss_history_runs_from_base_rate_to_final_model(default_fit):
    model, summary = default_fit
    probabilities = LogisticScorer(model, DATASET.features).predict_probabilities(DATASET.values)
    for loss, p in (
        (summary["loss"][0], DATASET.good.mean()),
        (summary["loss"][-1], probabilities),
    ):
        assert loss == pytest.approx(-np.log(np.where(DATASET.good, p, 1 - p)).mean(), abs=1e-6)


def test_undeclared_boundary_codes_are_not_smoothed(default_fit):
    months, late = (default_fit[1]["terms"][name] for name in ("months", "late"))
    assert evaluate_curve(months, -9) - evaluate_curve(months, 0) == pytest.approx(2.1, abs=0.5)
    assert evaluate_curve(late, 98) - evaluate_curve(late, 3) == pytest.approx(2.8, abs=0.6)


def test_undeclared_interior_code_is_detected():
    rng = np.random.default_rng(0)
    is_code = rng.random(6000) < 0.03
    months = np.where(is_code, 98, rng.integers(0, 300, 6000))
    dataset = sample_outcomes(
        rng, 1 + months / 300 - 2.5 * (months == 98), (build_numeric_column("months"), months)
    )
    curve = dataset.fit_model()[1]["terms"]["months"]
    assert evaluate_curve(curve, [97, 99]) - evaluate_curve(curve, 98) == pytest.approx(
        [2.5, 2.5], abs=0.5
    )


def generate_round_amounts(rng, row_count):
    amounts = rng.lognormal(7.7, 0.8, row_count)
    return np.where(rng.random(row_count) < 0.5, amounts.round(-2), amounts.round())


@pytest.mark.parametrize("row_count", [3000, 30_000])
@pytest.mark.parametrize("amount", [1600, 3700])
def test_round_amount_with_outlying_bad_rate_is_smoothed(row_count, amount):
    rng = np.random.default_rng(0)
    paid = generate_round_amounts(rng, row_count)
    dataset = sample_outcomes(
        rng, 1 + paid / 10_000 - 1.5 * (paid == amount), (build_numeric_column("paid"), paid)
    )
    curve = dataset.fit_model()[1]["terms"]["paid"]
    assert np.abs(np.diff(evaluate_curve(curve, np.arange(500, 10_000)))).max() < 0.02


def test_code_more_frequent_than_round_amounts_is_detected():
    rng = np.random.default_rng(0)
    paid = np.where(rng.random(6000) < 0.15, 999, generate_round_amounts(rng, 6000))
    dataset = sample_outcomes(rng, 1 - 2.0 * (paid == 999), (build_numeric_column("paid"), paid))
    curve = dataset.fit_model()[1]["terms"]["paid"]
    assert evaluate_curve(curve, [990, 1010]) - evaluate_curve(curve, 999) == pytest.approx(
        [2, 2], abs=0.5
    )


def test_discontinuity_is_fitted_as_jump():
    rng = np.random.default_rng(0)
    ratio = rng.integers(0, 200, 5000).astype(float)
    is_missing = rng.random(5000) < 0.1
    log_odds = np.where(is_missing, 0, 2 - 3 * (ratio > 143))
    dataset = sample_outcomes(
        rng, log_odds, (build_numeric_column("ratio"), np.where(is_missing, np.nan, ratio))
    )
    probabilities = dataset.fit_scorer().predict_probabilities(np.array([[143], [144], [np.nan]]))
    assert probabilities == pytest.approx(compute_sigmoid(np.array([2, -1, 0])), abs=0.05)


def test_permuted_outcomes_give_near_constant_model_without_interactions():
    shuffled = replace(DATASET, good=np.random.default_rng(0).permutation(DATASET.good))
    model, _ = shuffled.fit_model()
    assert not model.pairs
    assert (
        LogisticScorer(model, DATASET.features).predict_probabilities(DATASET.values).std() < 0.03
    )


def test_larger_l2_reduces_prediction_variance():
    dataset = generate_bureau_dataset(800)
    standard_deviations = [
        dataset.fit_scorer(l2=l2).predict_probabilities(dataset.values).std()
        for l2 in (0.1, 10, 1e5)
    ]
    assert standard_deviations == sorted(standard_deviations, reverse=True)
    assert standard_deviations[-1] < 0.01


def test_high_cardinality_feature_is_fitted_with_shrinkage_of_rare_levels():
    rng = np.random.default_rng(0)
    effects = rng.normal(size=3000)
    postcode = (3000 * rng.random(20_000) ** 2).astype(int)
    dataset = sample_outcomes(
        rng, 1 + effects[postcode], (build_categorical_column("postcode", 3000), postcode)
    )
    levels = np.array(dataset.fit_model()[0].terms[0].levels)
    counts = np.bincount(postcode, minlength=3000)
    assert np.corrcoef(levels[1000:], effects[1000:])[0, 1] > 0.5
    assert levels[counts == 1].std() < 0.6 * levels[counts > 20].std()
    assert not levels[counts == 0].any()
