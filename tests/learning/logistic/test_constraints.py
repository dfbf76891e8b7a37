"""Directions, blank treatments and reasons hold for every applicant, on generated books."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.special import expit, logit

from loandesk.inputs.columns import UNSEEN_CATEGORY, NumberRange
from loandesk.learning.logistic import penalized_fit
from loandesk.scoring.additive.scorer import LogisticScorer
from tests.learning.logistic.books import (
    build_categorical_column,
    build_numeric_column,
    sample_outcomes,
)

SPECIAL_CODE = -9.0
DIRECTIONS = {"increasing": 1, "decreasing": -1, None: 0}
parametrize_books = pytest.mark.parametrize(
    ("seed", "options"),
    [
        *((seed, ()) for seed in range(3)),
        (0, (("shape", "linear"),)),
        (1, (("shape", "linear"), ("solver", "gradient_descent"), ("iterations", 100))),
    ],
)


def build_bounded_column(name, values, **column_fields):
    ordinary = values[~np.isnan(values) & (values != SPECIAL_CODE)]
    number_range = NumberRange(
        lowest=ordinary.min(),
        median=np.median(ordinary),
        highest=ordinary.max(),
        small=1,
        large=ordinary.max(),
        whole=bool((ordinary == ordinary.round()).all()),
    )
    return build_numeric_column(name, range=number_range, **column_fields)


def generate_adverse_dataset(seed, blank):
    """Return a dataset whose turns, interactions and low-risk blanks oppose the constraints."""
    rng, row_count = np.random.default_rng(seed), 3000
    income, debt, age, tenure = rng.normal(size=(4, row_count))
    late, home = rng.poisson(0.8, row_count), rng.integers(0, 4, row_count)
    no_income, no_late, no_home, is_code = rng.random((4, row_count)) < 0.12
    log_odds = (
        1
        + np.where(no_income, 1 + 1.5 * debt, income - 2 * (debt - income > 0.5))
        + np.where(no_late, 1, np.where(is_code, 2, -late * (0.6 + 0.8 * np.tanh(tenure))))
        + np.where(no_home, 1 + tenure, rng.normal(size=4)[home] * tenure)
        + 1.5 * (tenure > 0.3)
        + age * (np.sign(debt) - age / 2)
    )
    income = np.where(no_income, np.nan, np.exp(income))
    late = np.where(no_late, np.nan, np.where(is_code, SPECIAL_CODE, late))
    columns = [
        (build_bounded_column(name, values, blank=blank, **column_fields), values)
        for name, values, column_fields in (
            ("income", income, {"monotonic": "increasing"}),
            ("debt", np.exp(debt), {"monotonic": "decreasing"}),
            ("late", late, {"monotonic": "decreasing", "special": (SPECIAL_CODE,)}),
            ("tenure", tenure, {"monotonic": "increasing"}),
            ("age", (45 + 10 * age).round(), {}),
        )
    ]
    home_column = build_categorical_column("home", 4, blank=blank)
    return sample_outcomes(rng, log_odds, *columns, (home_column, np.where(no_home, np.nan, home)))


@cache
def fit_adverse_dataset(seed, options, blank="capped"):
    dataset = generate_adverse_dataset(seed, blank)
    model, _ = dataset.fit_model(**dict(options))
    assert options or len(model.pairs) >= 3
    return dataset, LogisticScorer(model, dataset.features)


def compute_log_odds(scorer, applicants, feature, values):
    """Return the log-odds (applicants, values) with `feature` set to each of `values`."""
    rows = np.repeat(applicants, len(values), axis=0)
    rows[:, feature] = np.tile(values, len(applicants))
    probabilities = scorer.predict_probabilities(rows).reshape(len(applicants), -1)
    return logit(probabilities.clip(1e-12, 1 - 1e-12))


def list_ordinary_values(dataset, scorer, feature):
    """Return sorted attainable values that include every extremum of the score."""
    column = dataset.features[feature]
    if column.categories:
        return np.arange(len(column.categories), dtype=float)
    lowest, highest = column.range.lowest, column.range.highest
    if column.range.whole:
        return np.arange(lowest, highest + 1)
    breakpoints = scorer.get_breakpoints(feature)
    values = np.concatenate((breakpoints, np.nextafter(breakpoints, np.inf), [lowest, highest]))
    return np.unique(values.clip(lowest, highest))


def select_moderate_applicants(dataset, scorer, count):
    """Return rows whose rounded probabilities determine their log-odds precisely."""
    return dataset.values[np.abs(scorer.predict_probabilities(dataset.values) - 0.5) < 0.4][:count]


@parametrize_books
@pytest.mark.parametrize("blank", ["capped", "worst"])
def test_score_is_monotonic_for_every_applicant(seed, options, blank):
    dataset, scorer = fit_adverse_dataset(seed, options, blank)
    for feature, column in enumerate(dataset.features):
        if column.monotonic:
            values = np.union1d(list_ordinary_values(dataset, scorer, feature), [-1e9, 0.5, 1e9])
            log_odds = compute_log_odds(scorer, dataset.values[:200], feature, values)
            assert (DIRECTIONS[column.monotonic] * np.diff(log_odds) >= 0).all(), column.name


@parametrize_books
def test_capped_blank_never_scores_above_the_average_value(seed, options):
    dataset, scorer = fit_adverse_dataset(seed, options)
    applicants = select_moderate_applicants(dataset, scorer, 25)
    for feature, column in enumerate(dataset.features):
        values = dataset.values[:, feature]
        averages = compute_log_odds(scorer, applicants, feature, values[~np.isnan(values)]).mean(1)
        blanks = compute_log_odds(scorer, applicants, feature, [np.nan])[:, 0]
        assert (blanks <= averages + 1e-6).all(), column.name


def test_learned_blank_and_special_code_can_score_above_every_value():
    for blank, value in (("learned", np.nan), ("capped", SPECIAL_CODE)):
        dataset, scorer = fit_adverse_dataset(0, (), blank)
        log_odds = compute_log_odds(scorer, dataset.values[:200], 2, [value, 0]).mean(axis=0)
        assert log_odds[0] > log_odds[1] + 0.3


@parametrize_books
def test_worst_blank_scores_as_the_worst_value(seed, options):
    dataset, scorer = fit_adverse_dataset(seed, options, "worst")
    applicants = select_moderate_applicants(dataset, scorer, 100)
    for feature, column in enumerate(dataset.features):
        values = list_ordinary_values(dataset, scorer, feature)
        minima = compute_log_odds(scorer, applicants, feature, values).min(axis=1)
        blanks = compute_log_odds(scorer, applicants, feature, [np.nan])[:, 0]
        assert (blanks <= minima + 1e-6).all(), column.name
        if column.monotonic:
            assert blanks == pytest.approx(minima, abs=1e-4), column.name


def test_unseen_category_scores_as_the_average_for_every_applicant():
    dataset, scorer = fit_adverse_dataset(0, ())
    applicants = select_moderate_applicants(dataset, scorer, 25)
    averages = compute_log_odds(scorer, applicants, 5, dataset.values[:, 5]).mean(axis=1)
    unseen = compute_log_odds(scorer, applicants, 5, [UNSEEN_CATEGORY])[:, 0]
    assert unseen == pytest.approx(averages, abs=1e-6)


@parametrize_books
@pytest.mark.parametrize("blank", ["capped", "worst"])
def test_reason_is_improvable_alone_in_its_direction(seed, options, blank):
    dataset, scorer = fit_adverse_dataset(seed, options, blank)
    applicants = select_moderate_applicants(dataset, scorer, 300)
    adverse = scorer.find_adverse_features(applicants, 0.9)
    current = logit(scorer.predict_probabilities(applicants))
    assert (adverse.features[:, 0] >= 0).all()
    for feature, column in enumerate(dataset.features):
        rows, ranks = np.nonzero(adverse.features == feature)
        values = list_ordinary_values(dataset, scorer, feature)
        gains = compute_log_odds(scorer, applicants, feature, values)[rows] - current[rows, None]
        assert (gains.max(axis=1) > 0).all(), column.name

        own_values, directions = applicants[rows, feature], adverse.directions[rows, ranks]
        is_ordinary = ~np.isnan(own_values) & (own_values != SPECIAL_CODE) & (not column.categories)
        best_directions = np.sign(values[gains.argmax(axis=1)] - own_values)
        assert (directions == np.where(is_ordinary, best_directions, 0)).all(), column.name


def test_monotonic_interaction_recovers_a_ratio():
    rng = np.random.default_rng(0)
    debt, income, tenure = rng.lognormal(size=(3, 14_000))
    dataset = sample_outcomes(
        rng,
        2 - 3 * (debt / income > 1.5) + np.log(tenure),
        (build_numeric_column("debt", monotonic="decreasing"), debt),
        (build_numeric_column("income", monotonic="increasing"), income),
        (build_numeric_column("tenure", monotonic="increasing"), tenure),
    )
    training = replace(dataset, values=dataset.values[:4000], good=dataset.good[:4000])
    additive_error, interaction_error = (
        np.abs(
            training.fit_scorer(pairs=pairs).predict_probabilities(dataset.values[4000:])
            - expit(dataset.log_odds[4000:])
        ).mean()
        for pairs in (0, 1)
    )
    assert interaction_error < 0.8 * additive_error


def test_term_is_the_average_effect_of_a_feature_in_interactions():
    dataset = generate_adverse_dataset(0, "capped")
    model, summary = dataset.fit_model()
    # Independent columns, as in the definition of an average effect.
    applicants = np.random.default_rng(0).permuted(dataset.values, axis=0)
    values, curve = [0.3, 1.0, 3.0], summary["terms"]["debt"]
    scorer = LogisticScorer(model, dataset.features)
    averages = compute_log_odds(scorer, applicants, 1, values).mean(axis=0)
    assert any("debt" in pair["features"] for pair in summary["pairs"])
    assert np.diff(np.interp(values, curve["knots"], curve["log_odds"])) == pytest.approx(
        np.diff(averages), abs=1e-4
    )


def test_monotonic_curve_keeps_a_jump():
    rng = np.random.default_rng(0)
    ratio = rng.integers(0, 200, 5000)
    column = build_numeric_column("ratio", monotonic="decreasing")
    scorer = sample_outcomes(rng, 2 - 3.0 * (ratio > 143), (column, ratio)).fit_scorer()
    log_odds = compute_log_odds(scorer, np.zeros((1, 1)), 0, [143, 144])[0]
    assert log_odds == pytest.approx([2, -1], abs=0.3)


def test_blank_is_capped_among_levels_outside_the_dense_hessian():
    rng = np.random.default_rng(0)
    street, is_blank = rng.integers(0, 900, 5000), rng.random(5000) < 0.2
    column = build_categorical_column("street", 900, blank="capped")
    log_odds = np.where(is_blank, 2, rng.normal(size=900)[street])
    dataset = sample_outcomes(rng, log_odds, (column, np.where(is_blank, np.nan, street)))
    for shape in ("curves", "linear"):
        model, summary = dataset.fit_model(shape=shape)
        probabilities = LogisticScorer(model, dataset.features).predict_probabilities(
            dataset.values
        )
        assert summary["converged"]
        assert model.terms[0].blank == pytest.approx(0, abs=1e-9)
        # Clipping the blank after the fit would lower the mean probability.
        assert probabilities.mean() == pytest.approx(dataset.good.mean(), abs=0.005)


def test_summary_reports_whether_the_fit_converged(monkeypatch):
    dataset = generate_adverse_dataset(0, "capped")
    assert dataset.fit_model(pairs=0)[1]["converged"] is True
    monkeypatch.setattr(penalized_fit, "_MAX_ITERATIONS", 1)
    assert dataset.fit_model(pairs=0)[1]["converged"] is False
