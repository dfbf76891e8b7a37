import json
from dataclasses import replace

import numpy as np
import orjson
import pytest
from pydantic import ValidationError

from loandesk.learning import training
from loandesk.learning.folds import plan_validation
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from tests.learning.books import (
    SPECS,
    build_dataset,
    build_numeric_column,
    fit_tree_model,
    generate_lender_dataset,
    load_starter,
    select_rows,
)

parametrize_algorithms = pytest.mark.parametrize("algorithm", ["c45", "logistic"])


def train_with_spec(dataset, algorithm="c45", progress=lambda fraction, stage: None, **spec_fields):
    spec = SPECS.validate_python({"algorithm": algorithm, "target": "t", "good": 1, **spec_fields})
    return training.train_model(dataset, spec, progress)


def get_warning_codes(result):
    return [warning["code"] for warning in result.warnings]


def add_dates(dataset, days):
    return replace(dataset, dates=np.datetime64("2020-01-01") + days.astype("timedelta64[D]"))


@parametrize_algorithms
def test_every_row_is_held_out_once_and_progress_is_monotonic(algorithm):
    fractions = []
    result = train_with_spec(
        generate_lender_dataset(800)[0],
        algorithm,
        lambda fraction, stage: fractions.append(fraction),
    )
    assert (result.validation["method"], result.validation["rows"]) == ("folds", 800)
    assert 0.65 < result.validation["auc"] < 0.85
    assert result.validation["importance"][0]["feature"] in ("income", "late")
    assert result.ranking.get_cutoff(0.8) in result.validation["cutoffs"]
    assert (result.warnings, result.constant) == ([], False)
    # Unlike json, orjson rejects NumPy floats.
    report = [result.summary, result.validation]
    assert orjson.loads(orjson.dumps(report)) == json.loads(json.dumps(report))
    assert fractions == sorted(fractions)
    assert (fractions[0], fractions[-1]) == (0, 1)


def test_final_model_is_fitted_on_all_rows():
    dataset, _ = generate_lender_dataset(300)
    result = train_with_spec(dataset, column_defaults={"monotonic": "none", "blank": "learned"})
    assert result.model == fit_tree_model(dataset)[0]


def test_metrics_are_invariant_to_row_order():
    dataset, _ = generate_lender_dataset(400)
    sorted_by_outcome = select_rows(dataset, np.argsort(dataset.good))
    assert train_with_spec(sorted_by_outcome).validation == train_with_spec(dataset).validation


@pytest.mark.parametrize(
    ("algorithm", "options"), [("c45", {}), ("c45", {"preset": "classic"}), ("logistic", {})]
)
def test_permuted_labels_give_auc_near_one_half(algorithm, options):
    dataset, _ = generate_lender_dataset(400)
    permuted_labels = [np.random.default_rng(seed).permutation(dataset.good) for seed in range(6)]
    results = [
        train_with_spec(replace(dataset, good=good), algorithm, options=options)
        for good in permuted_labels
    ]
    assert np.mean([result.validation["auc"] for result in results]) == pytest.approx(0.5, abs=0.04)


def test_duplicate_rows_do_not_bias_auc():
    rng = np.random.default_rng(0)
    datasets = [
        build_dataset(
            [build_numeric_column("x")], [rng.integers(12, size=300)], rng.random(300) < 0.5
        )
        for _ in range(20)
    ]
    aucs = [train_with_spec(dataset).validation["auc"] for dataset in datasets]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.025)


def test_dated_dataset_is_validated_out_of_time():
    rng = np.random.default_rng(0)
    days, values = rng.permutation(1000) // 10, rng.normal(size=1000)
    # The feature's effect reverses in the latest 20%, which only an out-of-time split detects.
    good = (values + rng.normal(size=1000) > 0) == (days < 80)
    validation = train_with_spec(
        add_dates(build_dataset([build_numeric_column("x")], [values], good), days)
    ).validation
    assert (validation["method"], validation["rows"]) == ("latest", 200)
    assert validation["auc"] < 0.3


def test_constant_dates_fall_back_to_folds_with_warning():
    result = train_with_spec(add_dates(generate_lender_dataset(300)[0], np.zeros(300, int)))
    assert (result.validation["method"], get_warning_codes(result)) == (
        "folds",
        ["not_validated_by_date"],
    )


@pytest.mark.parametrize(
    ("bad_count", "method", "fit_count"), [(6000, "holdout", 1), (100, "folds", 5)]
)
def test_large_dataset_uses_holdout_unless_one_class_is_rare(bad_count, method, fit_count):
    dataset = build_dataset(
        [build_numeric_column("x")], [np.arange(60_000)], np.arange(60_000) >= bad_count
    )
    plan = plan_validation(dataset)
    assert plan.method == method
    assert [(len(rows), (~dataset.good[rows]).sum()) for rows in plan.held_out_indices] == [
        (12_000, bad_count / 5)
    ] * fit_count


def test_undersized_dataset_has_warning_and_no_metrics():
    result = training.train_model(*load_starter("defaults"), lambda fraction, stage: None)
    assert (result.validation, result.ranking) == (None, None)
    assert get_warning_codes(result) == ["too_small_to_validate"]


def test_validation_can_be_disabled():
    result = train_with_spec(generate_lender_dataset(300)[0], validation="none")
    assert (result.validation, result.warnings) == (None, [])


def test_failed_fold_returns_model_without_metrics(monkeypatch):
    dataset, _ = generate_lender_dataset(300)

    def fit_or_fail_on_subset(features, values, good, options, progress, weights):
        if len(good) < 300:
            raise InvalidInput(Message("fit_perfect_separation"))
        return fit_tree_model(dataset)[:2]

    monkeypatch.setitem(training.TRAINERS, "c45", fit_or_fail_on_subset)
    result = train_with_spec(dataset)
    assert (result.validation, get_warning_codes(result)) == (None, ["not_validated"])
    assert result.warnings[0]["parameters"]["cause"]["code"] == "fit_perfect_separation"


@parametrize_algorithms
def test_target_leakage_warning_names_the_feature(algorithm):
    dataset, _ = generate_lender_dataset(300)
    dataset.values[:, 2] += 100 * dataset.good
    (warning,) = train_with_spec(dataset, algorithm).warnings
    assert (warning["code"], warning["field"]) == ("likely_leak", "debt")
    assert warning["parameters"] == {"auc": pytest.approx(1, abs=0.02), "feature": "debt"}


def test_constant_model_is_flagged():
    result = train_with_spec(
        build_dataset([build_numeric_column("x")], [np.ones(100)], np.arange(100) < 63)
    )
    assert (result.constant, get_warning_codes(result)) == (True, ["constant_model"])
    assert result.validation["auc"] == 0.5


def test_classic_tree_spec_rejects_monotonic_constraint():
    columns = {"income": {"monotonic": "increasing"}}
    spec = {"algorithm": "c45", "target": "t", "good": 1, "columns": columns}
    SPECS.validate_python(spec)
    with pytest.raises(ValidationError) as raised:
        SPECS.validate_python(spec | {"options": {"preset": "classic"}})
    message = raised.value.errors()[0]["ctx"]["error"].message
    assert message == Message("classic_constraint_unsupported", key="monotonic", column="income")
