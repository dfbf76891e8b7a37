import math

import numpy as np
import pytest

from loandesk.inputs.columns import UNSEEN_CATEGORY
from loandesk.scoring.additive.model import (
    NO_BIN,
    Curve,
    Interaction,
    InteractionBins,
    Line,
    LogisticModel,
    ScoreBand,
    Term,
)
from loandesk.scoring.additive.scorer import LogisticScorer
from tests.learning.logistic.books import (
    build_categorical_column,
    build_numeric_column,
    compute_sigmoid,
    generate_bureau_dataset,
)

NAN = math.nan
FEATURES = (
    build_numeric_column("age", special=(35.0, -9.0)),
    build_categorical_column("home", 2),
    build_numeric_column("debt"),
)
AGE, HOME, DEBT = range(3)
MODEL = LogisticModel(
    intercept=0.5,
    terms=(
        Term(
            shape=Curve(knots=(20, 40, 60), heights=(-1, 1, -0.5)),
            levels=(-3, 2),
            blank=-0.25,
            bins=InteractionBins(edges=(30,), levels=(NO_BIN, 1), blank=0),
        ),
        Term(
            shape=None,
            levels=(0.3, -0.6),
            blank=0,
            bins=InteractionBins(edges=(), levels=(0, 1), blank=NO_BIN),
        ),
        Term(shape=Line(centre=10, scale=5, height=0, rise=-1), levels=(), blank=0),
    ),
    pairs=(Interaction(first=AGE, second=HOME, table=((0.1, -0.2), (-0.04, 0.08))),),
    bands=(
        ScoreBand(probability=0.5, contributions=(0, 0, 0)),
        ScoreBand(probability=0.8, contributions=(0.9, -0.2, 0.4)),
    ),
)
SCORER = LogisticScorer(MODEL, FEATURES)


@pytest.fixture(scope="module", params=["curves", "linear"])
def dataset_and_scorer(request):
    dataset = generate_bureau_dataset(4000)
    return dataset, dataset.fit_scorer(shape=request.param)


@pytest.mark.parametrize(
    ("row", "effects"),
    [
        pytest.param([25, 0, 10], [-0.5, 0.3, 0, 0.1], id="between knots"),
        pytest.param([30, 1, 20], [0, -0.6, -2, -0.2], id="edge belongs to the lower bin"),
        pytest.param([30.5, 1, 0], [0.05, -0.6, 2, 0.08], id="just above an edge"),
        pytest.param([1e308, 0, 10], [-0.5, 0.3, 0, -0.04], id="constant beyond the last knot"),
        pytest.param([35, 0, 10], [-3, 0.3, 0, 0], id="special code within the knots"),
        pytest.param(
            [math.nextafter(35, 0), 0, 10], [0.5, 0.3, 0, -0.04], id="adjacent to a special code"
        ),
        pytest.param([-9, 1, 10], [2, -0.6, 0, 0.08], id="special code outside the knots"),
        pytest.param([NAN, 0, NAN], [-0.25, 0.3, 0, 0.1], id="missing values"),
        pytest.param([20, UNSEEN_CATEGORY, 10], [-1, 0, 0, 0], id="unseen category"),
        pytest.param([20, NAN, 10], [-1, 0, 0, 0], id="missing value unseen in training"),
    ],
)
def test_probability_is_sigmoid_of_summed_terms(row, effects):
    row = np.array(row, float)
    assert SCORER.predict_probabilities(row[None]) == pytest.approx(
        compute_sigmoid(0.5 + sum(effects)), abs=1e-12
    )
    actual_effects = {
        (step.feature, step.paired_feature): step.log_odds for step in SCORER.trace_path(row)
    }
    terms = [(AGE, None), (HOME, None), (DEBT, None), (AGE, HOME)]
    assert actual_effects == pytest.approx(dict(zip(terms, effects, strict=True)))


def test_extreme_values_saturate_without_overflow():
    rows = np.array([[-1.7e308, 0, 1.7e308], [1.7e308, 0, -1.7e308]])
    assert SCORER.predict_probabilities(rows).tolist() == [0, 1]
    assert [SCORER.trace_path(row)[-1].probability for row in rows] == [0, 1]
    adverse = SCORER.find_adverse_features(rows[:1], 0.5)
    assert (adverse.features[0, 0], adverse.directions[0, 0]) == (DEBT, -1)


def test_empty_input_returns_empty_arrays():
    assert SCORER.predict_probabilities(np.empty((0, 3))).shape == (0,)
    assert SCORER.find_adverse_features(np.empty((0, 3)), 0.5).features.shape == (0, 4)


def test_breakpoints_are_knots_and_interaction_edges():
    assert SCORER.get_breakpoints(AGE).tolist() == [20, 30, 40, 60]
    assert SCORER.get_breakpoints(DEBT).tolist() == []


@pytest.mark.parametrize(
    ("row", "threshold", "reasons"),
    [
        pytest.param([31, 1, 11], 0.5, [(HOME, 0), (DEBT, -1)], id="near the threshold"),
        pytest.param([31, 1, 11], 0.8, [(AGE, 1), (DEBT, -1), (HOME, 0)], id="higher threshold"),
        pytest.param([20, 0, 10], 0.5, [(AGE, 1)], id="every higher age is better"),
        pytest.param([35, 0, 10], 0.5, [(AGE, 0)], id="special code has no direction"),
        pytest.param([40, 0, 12], 0.99, [(DEBT, -1)], id="threshold above every band"),
        pytest.param([-9, 0, 5], 0.99, [(DEBT, -1)], id="row above the top band"),
    ],
)
def test_reasons_use_the_score_band_above_the_threshold(row, threshold, reasons):
    adverse = SCORER.find_adverse_features(np.array([row], float), threshold)
    padded = reasons + [(-1, 0)] * (4 - len(reasons))
    assert list(zip(adverse.features[0], adverse.directions[0], strict=True)) == padded


def test_feature_at_its_best_value_is_not_a_reason():
    # Debt is at its minimum, and age at the peak of its curve. Only a special code is higher.
    features = (*FEATURES[:2], build_numeric_column("debt", min=10))
    adverse = LogisticScorer(MODEL, features).find_adverse_features(np.array([[40.0, 1, 10]]), 0.8)
    assert adverse.features.tolist() == [[HOME, -1, -1, -1]]


def test_no_reason_is_returned_if_no_change_raises_the_score():
    bounded_features = (*FEATURES[:2], build_numeric_column("debt", min=0))
    adverse = LogisticScorer(MODEL, bounded_features).find_adverse_features(
        np.array([[-9.0, 0, 0]]), 0.999
    )
    assert (adverse.features == -1).all()


@pytest.mark.parametrize("batch_size", [1, 3, 64])
def test_results_are_bit_identical_in_any_batch(dataset_and_scorer, batch_size):
    dataset, scorer = dataset_and_scorer
    probabilities, adverse = (
        scorer.predict_probabilities(dataset.values),
        scorer.find_adverse_features(dataset.values, 0.9),
    )
    for rows in np.random.default_rng(0).integers(0, len(probabilities), (100, batch_size)):
        batch = np.asfortranarray(dataset.values[rows])
        assert (scorer.predict_probabilities(batch) == probabilities[rows]).all()
        batch_adverse = scorer.find_adverse_features(batch, 0.9)
        assert (batch_adverse.features == adverse.features[rows]).all()
        assert (batch_adverse.directions == adverse.directions[rows]).all()


def test_path_accumulates_from_baseline_to_prediction(dataset_and_scorer):
    dataset, scorer = dataset_and_scorer
    baseline_log_odds = math.log(scorer.baseline / (1 - scorer.baseline))
    for row, probability in zip(
        dataset.values[:100], scorer.predict_probabilities(dataset.values), strict=False
    ):
        steps = scorer.trace_path(row)
        effects = np.array([step.log_odds for step in steps])
        assert (np.diff(np.abs(effects)) <= 0).all()
        step_probabilities = [step.probability for step in steps]
        assert step_probabilities == pytest.approx(
            compute_sigmoid(baseline_log_odds + effects.cumsum()), abs=1e-9
        )
        assert step_probabilities[-1] == probability


@pytest.mark.parametrize("threshold", [0.05, 0.5, 0.8, 0.95, 0.999999])
def test_rows_below_threshold_have_distinct_reasons(dataset_and_scorer, threshold):
    dataset, scorer = dataset_and_scorer
    declined = dataset.values[scorer.predict_probabilities(dataset.values) < threshold]
    reasons = scorer.find_adverse_features(declined, threshold).features
    assert (reasons[:, 0] >= 0).all()
    assert (np.diff((reasons >= 0).astype(int)) <= 0).all()
    ranked = np.sort(reasons)
    assert ((np.diff(ranked) > 0) | (ranked[:, 1:] == -1)).all()


def test_first_reason_matches_reference_computation(dataset_and_scorer):
    dataset, scorer = dataset_and_scorer
    probabilities = scorer.predict_probabilities(dataset.values)

    def compute_contributions(rows):
        totals = np.zeros((len(rows), len(dataset.features)))
        for row_totals, row in zip(totals, dataset.values[rows], strict=True):
            for step in scorer.trace_path(row):
                inputs = (
                    [step.feature]
                    if step.paired_feature is None
                    else [step.feature, step.paired_feature]
                )
                row_totals[inputs] += step.log_odds / len(inputs)
        return totals

    band_rows = np.argsort(np.where(probabilities >= 0.7, probabilities, 2))[:200]
    declined = np.flatnonzero(probabilities < 0.7)[:300]
    shortfalls = compute_contributions(band_rows).mean(axis=0) - compute_contributions(declined)
    first_reasons = scorer.find_adverse_features(dataset.values[declined], 0.7).features[:, 0]
    assert (shortfalls[np.arange(300), first_reasons] > shortfalls.max(axis=1) - 0.1).all()


def test_directions_are_confirmed_by_rescoring(dataset_and_scorer):
    dataset, scorer = dataset_and_scorer
    declined = dataset.values[scorer.predict_probabilities(dataset.values) < 0.7][:200]
    adverse = scorer.find_adverse_features(declined, 0.7)
    assert {-1, 1} <= set(adverse.directions.flat)
    for row, rank in np.argwhere(adverse.directions):
        feature, direction = adverse.features[row, rank], adverse.directions[row, rank]
        value, column = declined[row, feature], dataset.features[feature]
        assert column.type == "number"
        assert value not in column.special
        breakpoints = scorer.get_breakpoints(feature)
        probe_values = np.concatenate(
            (breakpoints, breakpoints + 1e-6, value + np.array([-1e4, -0.1, 0.1, 1e4]))
        )
        probe_values = probe_values[direction * (probe_values - value) > 0]
        modified_rows = np.tile(declined[row], (len(probe_values), 1))
        modified_rows[:, feature] = probe_values
        gains = scorer.predict_probabilities(modified_rows) - scorer.predict_probabilities(
            declined[[row]]
        )
        assert gains.max() > 0


def test_upper_bound_holds_for_any_single_feature_change(dataset_and_scorer):
    dataset, scorer = dataset_and_scorer
    for row in dataset.values[:20]:
        for feature, upper_bound in enumerate(scorer.compute_upper_bounds(row)):
            modified_rows = np.tile(row, (500, 1))
            modified_rows[:, feature] = dataset.values[:500, feature]
            assert scorer.predict_probabilities(modified_rows).max() <= upper_bound


def test_upper_bound_equals_maximum_attainable_probability():
    upper_bounds = SCORER.compute_upper_bounds(np.array([25.0, 1, 10]))
    assert upper_bounds[HOME] == pytest.approx(compute_sigmoid(0.5 - 0.5 + 0.3 + 0.1), abs=1e-6)


def test_stored_model_with_unknown_key_is_rejected():
    with pytest.raises(ValueError, match="triples"):
        LogisticModel.model_validate(MODEL.model_dump() | {"triples": []})
