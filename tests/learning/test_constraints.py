"""The inferred directions, and the report's findings about them."""

import json

import numpy as np
import pytest

from loandesk.ingest.dataset import load_dataset
from loandesk.inputs.limits import Limits
from loandesk.learning import training
from loandesk.learning.constraints import exclude_contradicted_features, resolve_constraints
from loandesk.scoring.blank_approvals import BlankApprovalTable
from loandesk.scoring.reversals import find_reversed_inputs
from tests.learning.synthetic import (
    ROW_COUNT,
    build_dataset,
    build_spec,
    draw_normal_columns,
    train_dataset,
)

ALGORITHMS = ["logistic", "c45"]


def resolve_directions(dataset, spec):
    return {c.name: c.monotonic for c in resolve_constraints(dataset, spec).dataset.features}


def list_warnings(result, code):
    return [warning for warning in result.warnings if warning["code"] == code]


def test_direction_comes_from_data_then_name_and_never_from_noise():
    signal, income, arrears, noise = draw_normal_columns(4)
    dataset = build_dataset(-signal, x1=signal, income=income, arrears=arrears, x2=noise)
    expected = {"x1": "decreasing", "income": "increasing", "arrears": "decreasing", "x2": None}
    assert resolve_directions(dataset, build_spec()) == expected
    for keys in ({"column_defaults": {"monotonic": "none"}}, {"options": {"shape": "linear"}}):
        assert resolve_directions(dataset, build_spec(**keys)) == dict.fromkeys(expected)


def test_inputs_that_matter_only_jointly_keep_their_directions():
    size, ratio = draw_normal_columns(2)
    # Only the difference matters, and the amount alone shows the opposite trend.
    log_odds = size / 3 + 2 * ratio
    for names in (("x1", "x2"), ("income", "loan_amount")):
        dataset = build_dataset(
            log_odds, **dict(zip(names, (size + ratio, size - ratio / 20), strict=True))
        )
        dataset = exclude_contradicted_features(dataset, build_spec())
        directions = resolve_directions(dataset, build_spec())
        assert directions == {names[0]: "increasing", names[1]: "decreasing"}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_undirected_input_acts_only_through_its_blanks(algorithm):
    signal, noise, selector = draw_normal_columns(3)
    is_blank = selector > 1
    dataset = build_dataset(signal - 2 * is_blank, x1=signal, x2=np.where(is_blank, np.nan, noise))
    _, scorer = train_dataset(dataset, algorithm=algorithm)
    low, high, blank = scorer.predict_probabilities(np.array([[20, 17], [20, 23], [20, np.nan]]))
    assert low == high > blank + 0.2


def test_contradicted_input_is_left_out_unless_the_analyst_chose_it():
    amount, limit = draw_normal_columns(2)
    dataset = build_dataset(amount + limit, loan_amount=amount, credit_limit=limit)
    selected = exclude_contradicted_features(dataset, build_spec())
    assert [column.name for column in selected.features] == ["credit_limit"]
    assert selected.columns[0].role == "left_out"
    assert [warning["code"] for warning in selected.warnings] == ["input_contradicts_name"]
    np.testing.assert_array_equal(selected.values, dataset.values[:, 1:])

    spec = build_spec(features=["loan_amount", "credit_limit"])
    assert exclude_contradicted_features(dataset, spec) is dataset
    assert resolve_directions(dataset, spec)["loan_amount"] == "decreasing"

    only_input = build_dataset(amount, loan_amount=amount)
    assert exclude_contradicted_features(only_input, build_spec()) is only_input


@pytest.mark.parametrize("row_count", [12, ROW_COUNT])
def test_dataset_without_evidence_keeps_its_inputs(row_count):
    first, second = draw_normal_columns(2, row_count)
    directions = resolve_directions(build_dataset(0, x1=first, x2=second), build_spec())
    assert None not in directions.values()


def test_each_fold_resolves_directions_from_its_own_rows(monkeypatch):
    calls = []

    def record_call(dataset, spec):
        calls.append((len(dataset.good), dataset.features[0].monotonic))
        return resolve_constraints(dataset, spec)

    monkeypatch.setattr(training, "resolve_constraints", record_call)
    [signal] = draw_normal_columns(1, 500)
    train_dataset(build_dataset(signal, x1=signal), algorithm="c45", validation="auto")
    assert calls == [(500, None)] + [(400, None)] * 5


def test_turn_warning_estimates_the_accuracy_of_allowing_it():
    signal, turning = draw_normal_columns(2)
    dataset = build_dataset(signal + 1 - turning**2, x1=signal, x2=turning)
    constrained, _ = train_dataset(dataset, validation="auto")
    free, scorer = train_dataset(dataset, validation="auto", columns={"x2": {"monotonic": "none"}})
    [warning] = list_warnings(constrained, "turn_adds_accuracy")
    actual_gain = free.validation["auc"] - constrained.validation["auc"]
    assert warning["field"] == "x2"
    assert warning["parameters"]["gain"] == pytest.approx(actual_gain, rel=0.5)
    assert not list_warnings(free, "turn_adds_accuracy")
    assert find_reversed_inputs(free.dataset.features, scorer) == ["x2"]


def test_near_duplicates_are_reported():
    first, second, noise = draw_normal_columns(3)
    dataset = build_dataset(first, x1=first, x2=second, x3=-np.exp(first + noise / 10))
    [warning] = list_warnings(train_dataset(dataset, algorithm="c45")[0], "near_duplicate_inputs")
    assert warning["parameters"]["names"]["parameters"]["values"] == ["x1", "x3"]


@pytest.mark.parametrize("converged", [True, False])
def test_fit_that_did_not_converge_is_reported(monkeypatch, converged):
    fit_tree = training.TRAINERS["c45"]

    def fit_with_flag(*arguments, **keywords):
        model, summary = fit_tree(*arguments, **keywords)
        return model, summary | {"converged": converged}

    monkeypatch.setitem(training.TRAINERS, "c45", fit_with_flag)
    [signal] = draw_normal_columns(1, 200)
    result, _ = train_dataset(build_dataset(signal, x1=signal), algorithm="c45")
    assert bool(list_warnings(result, "fit_not_converged")) != converged


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_blank_approval_shares_match_rescoring(algorithm):
    first, second = draw_normal_columns(2)
    result, scorer = train_dataset(
        build_dataset(first - second / 2, x1=first, x2=second), algorithm=algorithm
    )
    dataset = result.dataset
    table = BlankApprovalTable.from_dataset(dataset, scorer, 0.4321)
    # A column that had no blanks refers them, so its share would be 0.
    features = [column.model_copy(update={"blanks": 1}) for column in dataset.features]
    for threshold in (0.3, 0.4321, 0.6):
        declined = dataset.values[scorer.predict_probabilities(dataset.values) < threshold]
        inputs = table.get_approvals(features, threshold)["inputs"]
        for item in inputs:
            blanked = np.where([item["feature"] == n for n in ("x1", "x2")], np.nan, declined)
            expected = (scorer.predict_probabilities(blanked) >= threshold).mean()
            assert item["share"] == pytest.approx(expected, abs=1e-4)
        assert inputs[0]["share"] > 0


@pytest.mark.parametrize("name", ["hmeq", "heloc", "gmsc"])
def test_bureau_books_need_no_declarations(public_books_directory, name):
    entry = json.loads((public_books_directory / "bureau-books.json").read_bytes())[name]
    spec = build_spec(**entry["spec"])
    dataset = load_dataset(public_books_directory / entry["file"], spec, Limits())[1]
    directions = resolve_directions(dataset, spec)
    expected = entry["expected_directions"]
    assert {feature: directions[feature] for feature in expected} == expected
    codes = {code for column in dataset.features for code in column.special}
    assert codes == set(entry.get("expected_special_codes", ()))
    assert all(column.type == "number" for column in dataset.features if name != "hmeq")
