"""Invariants of a logistic fit on any dataset."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loandesk.learning.logistic.fit import fit_logistic
from loandesk.learning.logistic.options import LogisticOptions
from loandesk.scoring.additive.model import LogisticModel
from loandesk.scoring.additive.scorer import LogisticScorer
from tests.learning.logistic.books import (
    SyntheticDataset,
    build_categorical_column,
    build_numeric_column,
    generate_bureau_dataset,
    sample_outcomes,
)

parametrize_shapes = pytest.mark.parametrize("shape", ["curves", "linear"])
SEEDS = st.integers(0, 10_000)
ROW_COUNTS = st.sampled_from([12, 60, 400, 2500])


def rescale_and_permute(dataset, rng):
    """Return `dataset` with random units and permuted rows and columns, and the row permutation."""
    units = [1 if f.categories else 10 ** rng.uniform(-6, 6) for f in dataset.features]
    features = [
        f.model_copy(update={"special": tuple(code * unit for code in f.special)})
        for f, unit in zip(dataset.features, units, strict=True)
    ]
    row_order, columns = rng.permutation(len(dataset.good)), rng.permutation(len(features))
    values = (dataset.values * units)[row_order][:, columns]
    return SyntheticDataset(
        tuple(features[column] for column in columns), values, dataset.good[row_order]
    ), row_order


def assert_invariant(dataset, shape, seed):
    transformed, row_order = rescale_and_permute(dataset, np.random.default_rng(seed))
    before = dataset.fit_scorer(shape=shape).predict_probabilities(dataset.values)
    after = transformed.fit_scorer(shape=shape).predict_probabilities(transformed.values)
    assert np.abs(before[row_order] - after).max() < 1e-6


@parametrize_shapes
@settings(max_examples=12)
@given(seed=SEEDS, row_count=ROW_COUNTS, direction=st.sampled_from([None, "increasing"]))
def test_fit_is_invariant_to_units_and_row_and_column_order(shape, seed, row_count, direction):
    dataset = generate_bureau_dataset(row_count, seed).add_monotonic_constraints(age=direction)
    values_with_duplicate = np.column_stack((dataset.values, dataset.values[:, 2]))
    assert_invariant(
        SyntheticDataset(
            (*dataset.features, build_numeric_column("copy")), values_with_duplicate, dataset.good
        ),
        shape,
        seed,
    )


def test_subsampled_fit_is_invariant_to_units_and_row_and_column_order():
    assert_invariant(generate_bureau_dataset(110_000), "curves", 0)


@parametrize_shapes
@settings(max_examples=12)
@given(seed=SEEDS, row_count=ROW_COUNTS, direction=st.sampled_from(["increasing", "decreasing"]))
def test_monotonic_constraint_holds_for_every_applicant(shape, seed, row_count, direction):
    constrained_names = ["income", "age", "debt", "late", "months"]
    dataset = generate_bureau_dataset(row_count, seed).add_monotonic_constraints(
        **dict.fromkeys(constrained_names, direction)
    )
    scorer = dataset.fit_scorer(shape=shape)
    for feature in range(len(constrained_names)):
        grid = np.union1d(np.linspace(-20, 200, 111), scorer.get_breakpoints(feature))
        applicants = np.repeat(dataset.values[:10], len(grid), axis=0)
        applicants[:, feature] = np.tile(grid, 10)
        changes = np.diff(scorer.predict_probabilities(applicants).reshape(10, -1))
        assert ((changes if direction == "increasing" else -changes) >= 0).all()


def test_monotonic_constraint_keeps_increasing_part_of_unimodal_effect():
    curve = (
        generate_bureau_dataset(4000)
        .add_monotonic_constraints(age="increasing")
        .fit_model()[1]["terms"]["age"]
    )
    young, middle, old = np.interp([18, 50, 79], curve["knots"], curve["log_odds"])
    assert middle - young > 0.5
    assert old - middle == pytest.approx(0, abs=0.02)


EXTREME_VALUES = st.sampled_from(
    [0, 1, 2, 3, 0.5, -9, 98, np.nan, 1e308, -1e308, 5e-324, 1e-300, 1e17]
)


@st.composite
def draw_degenerate_dataset(draw):
    """Draw repeated rows of extreme values, which are often constant, missing or separable."""
    row = st.tuples(EXTREME_VALUES, EXTREME_VALUES, st.sampled_from([0, 2, np.nan]), st.booleans())
    table = np.array(draw(st.lists(row, min_size=1, max_size=25)), float)
    table = table.repeat(draw(st.sampled_from([1, 40])), axis=0)
    direction = draw(st.sampled_from([None, "decreasing"]))
    blank = draw(st.sampled_from(["learned", "capped"]))
    features = (
        build_numeric_column("a", special=(-9.0, 1e308), blank=blank),
        build_numeric_column("b", monotonic=direction, blank=blank),
        build_categorical_column("c", 3, blank=blank),
        build_numeric_column("b again"),
    )
    return SyntheticDataset(features, table[:, [0, 1, 2, 1]], table[:, 3] == 1)


@pytest.mark.parametrize(
    "options", [{}, {"shape": "linear"}, {"shape": "linear", "standardize": False}]
)
@given(dataset=draw_degenerate_dataset())
def test_degenerate_dataset_gives_finite_model_that_round_trips_exactly(options, dataset):
    model, summary = dataset.fit_model(**options)
    json.dumps(summary, allow_nan=False)
    reloaded = LogisticModel.model_validate_json(model.model_dump_json())
    assert reloaded == model
    scorer = LogisticScorer(model, dataset.features)
    probabilities = scorer.predict_probabilities(dataset.values)
    assert probabilities.mean() == pytest.approx(dataset.good.mean(), abs=0.01)
    assert (
        LogisticScorer(reloaded, dataset.features).predict_probabilities(dataset.values)
        == probabilities
    ).all()
    assert scorer.find_adverse_features(dataset.values, 1.0).features.shape == (
        len(probabilities),
        4,
    )


@parametrize_shapes
def test_separable_rows_are_ranked_and_finite(shape):
    values = np.arange(400.0)
    dataset = SyntheticDataset(
        (build_numeric_column("a"), build_categorical_column("b", 2)),
        np.column_stack((values, values >= 200)),
        values >= 200,
    )
    probabilities = dataset.fit_scorer(shape=shape).predict_probabilities(dataset.values)
    assert 0 < probabilities[:200].min() <= probabilities[:200].max() < 0.1
    assert 0.9 < probabilities[200:].min() <= probabilities[200:].max() < 1


@parametrize_shapes
def test_predictive_feature_ranks_first_with_more_columns_than_rows(shape):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(200, 150))
    dataset = sample_outcomes(
        rng, 3 * columns[7], *((build_numeric_column(f"x{n}"), x) for n, x in enumerate(columns))
    )
    applicant = np.zeros((1, 200)) - 0.5
    assert dataset.fit_scorer(shape=shape).trace_path(applicant[0])[0].feature == 7


@pytest.mark.parametrize(
    "options", [{}, {"shape": "linear"}, {"shape": "linear", "solver": "gradient_descent"}]
)
def test_progress_is_monotonic_and_input_is_not_mutated(options):
    dataset = generate_bureau_dataset(2500)
    dataset.values[0, 0] = 1e308
    before, fractions = replace(dataset, values=dataset.values.copy()), []
    fit_logistic(
        dataset.features, dataset.values, dataset.good, LogisticOptions(**options), fractions.append
    )
    assert fractions == sorted(fractions)
    assert 0 <= fractions[0] < fractions[-1] == 1
    assert np.array_equal(dataset.values, before.values, equal_nan=True)
