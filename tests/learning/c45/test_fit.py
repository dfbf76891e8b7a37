"""Properties of both tree presets."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from loandesk.learning.c45.options import TreeOptions
from loandesk.messages import Message
from loandesk.scoring.kinds import FittedModel, create_scorer
from tests.learning.books import (
    SPECS,
    build_categorical_column,
    build_dataset,
    build_numeric_column,
    fit_tree_model,
    generate_lender_dataset,
    generate_random_dataset,
    select_rows,
)

PRESETS = ["credit", "classic"]
SEEDS = st.integers(0, 10_000)
OPTIONS = st.fixed_dictionaries(
    {"preset": st.sampled_from(PRESETS)},
    optional={
        "criterion": st.sampled_from(["gain_ratio", "gain", "gini"]),
        "prune": st.booleans(),
        "laplace": st.booleans(),
        "max_leaves": st.integers(2, 9),
        "min_cases": st.integers(1, 6),
    },
)


@given(SEEDS, OPTIONS)
def test_predictions_are_invariant_to_row_order(seed, options):
    dataset = generate_random_dataset(seed)
    shuffled = select_rows(dataset, np.random.default_rng(seed).permutation(len(dataset.good)))
    before, after = (
        fit_tree_model(variant, **options)[2].predict_probabilities(dataset.values)
        for variant in (dataset, shuffled)
    )
    assert after == pytest.approx(before, abs=1e-9)


@given(SEEDS, OPTIONS)
def test_deserialized_model_scores_identically(seed, options):
    dataset = generate_random_dataset(seed)
    model, summary, scorer = fit_tree_model(dataset, **options)
    reloaded = create_scorer(
        TypeAdapter(FittedModel).validate_json(model.model_dump_json()), dataset.features
    )
    assert (
        reloaded.predict_probabilities(dataset.values)
        == scorer.predict_probabilities(dataset.values)
    ).all()
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary


@given(SEEDS, OPTIONS)
def test_summary_accounts_for_every_case_and_split(seed, options):
    dataset = generate_random_dataset(seed)
    _, summary, _ = fit_tree_model(dataset, **options)
    assert summary["leaves"] <= options.get("max_leaves", np.inf)
    assert sum(rule["cases"] for rule in summary["rules"]) == pytest.approx(len(dataset.good))
    for node in summary["tree"]:
        chosen = [candidate["feature"] for candidate in node["candidates"] if candidate["chosen"]]
        assert chosen == ([node["feature"]] if node["feature"] else [])


@given(SEEDS, st.sampled_from(PRESETS))
def test_split_chosen_by_gini_has_the_highest_gini_decrease(seed, preset):
    dataset = generate_random_dataset(seed)
    _, summary, _ = fit_tree_model(dataset, preset=preset, criterion="gini")
    for candidates in filter(None, (node["candidates"] for node in summary["tree"])):
        [chosen] = [item["gini_decrease"] for item in candidates if item["chosen"]]
        expected = max(item["gini_decrease"] for item in candidates if item["gain"] > 1e-6)
        assert chosen == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    "option",
    [
        {"min_cases": 40},
        {"prune": False},
        {"confidence": 0.001},
        {"laplace": True},
        {"max_leaves": 4},
        {"criterion": "gini"},
    ],
    ids=str,
)
def test_every_option_changes_the_model(preset, option):
    dataset, _ = generate_lender_dataset(1000)
    # With sixty regions to split on, `classic` prunes this dataset to a single leaf.
    dataset.values[:, 4] = 0
    assert (
        fit_tree_model(dataset, preset=preset, **option)[0]
        != fit_tree_model(dataset, preset=preset)[0]
    )


@pytest.mark.parametrize("preset", PRESETS)
def test_degenerate_columns_yield_a_finite_tree(preset):
    good = np.arange(40) % 2 == 0
    features = [
        build_numeric_column("extreme"),
        build_numeric_column("duplicate"),
        build_numeric_column("constant"),
        build_numeric_column("missing"),
        build_categorical_column("c", 0),
    ]
    extreme_values, missing_values = np.where(good, 1.7e308, -1.7e308), np.full(40, np.nan)
    dataset = build_dataset(
        features,
        [extreme_values, extreme_values, np.ones(40), missing_values, missing_values],
        good,
    )
    _, summary, scorer = fit_tree_model(dataset, preset=preset)
    assert summary["leaves"] == 2
    assert ((scorer.predict_probabilities(dataset.values) > 0.5) == good).all()


def test_rule_merges_conditions_on_one_feature_with_exact_thresholds():
    values = np.array([0.1 + 0.2, 1 / 3, 2.0]).repeat(20)
    summary = fit_tree_model(build_dataset([build_numeric_column("x")], [values], values == 1 / 3))[
        1
    ]
    assert {rule["when"] for rule in summary["rules"]} == {
        "x <= 0.30000000000000004",
        "0.30000000000000004 < x <= 0.3333333333333333",
        "x > 0.3333333333333333",
    }


@pytest.mark.parametrize(
    "options",
    [{"confidence": 0.9}, {"min_cases": 0}, {"depth": 3}],
    ids=str,
)
def test_invalid_option_is_rejected(options):
    with pytest.raises(ValidationError) as raised:
        TreeOptions(**options)
    assert [error["loc"] for error in raised.value.errors()] == [tuple(options)]


def test_classic_spec_rejects_monotonic_constraint():
    spec = {"algorithm": "c45", "target": "risk", "good": "good", "options": {"preset": "classic"}}
    with pytest.raises(ValidationError) as raised:
        SPECS.validate_python(spec | {"columns": {"income": {"monotonic": "increasing"}}})
    [error] = raised.value.errors()
    assert error["ctx"]["error"].message == Message(
        "classic_constraint_unsupported", key="monotonic", column="income"
    )


def test_confidence_without_pruning_is_rejected():
    with pytest.raises(ValidationError) as raised:
        TreeOptions(prune=False, confidence=0.1)
    [error] = raised.value.errors()
    assert error["ctx"]["error"].message.code == "confidence_requires_pruning"
