"""Related rows stay on one side of every split, and weights reach every validation figure."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics

from loandesk.learning.folds import plan_validation, select_training_rows
from loandesk.learning.validation import evaluate_folds
from tests.ingest.support import build_csv, parse_dataset
from tests.inputs.assertions import raises_field_error
from tests.learning.test_validation import FEATURES, build_fold, generate_scores

CUSTOMERS = np.arange(450) % 150


def generate_columns(*, has_copies):
    generator = np.random.default_rng(0)
    rows = CUSTOMERS if has_copies else np.arange(450)
    columns = {name: generator.integers(100, 9000, 450)[rows] for name in ("income", "amount")}
    return columns | {"repaid": generator.choice(["yes", "no"], 450)[rows]}


@pytest.mark.parametrize(
    ("identity", "spec_keys"),
    [
        ({}, {}),
        ({}, {"features": ["income"]}),
        ({"key": CUSTOMERS}, {"id": "key"}),
        ({"loan_id": np.arange(450), "customer_id": CUSTOMERS}, {}),
        ({"customer_id": CUSTOMERS}, {"exclude": ["customer_id"]}),
        ({"borrower_name": [f"Person {number}" for number in CUSTOMERS]}, {}),
    ],
)
def test_related_rows_share_a_fold(identity, spec_keys):
    columns = generate_columns(has_copies=not identity) | identity
    dataset = parse_dataset(build_csv(columns), **spec_keys)
    [warning] = [warning for warning in dataset.warnings if warning["code"] == "repeated_rows"]
    assert warning["parameters"]["row_count"] == 450
    folds = plan_validation(dataset).held_out_indices
    assert sum(len(set(CUSTOMERS[indices])) for indices in folds) == 150


def test_chance_matches_blank_ids_and_branches_are_not_repeats():
    generator = np.random.default_rng(0)
    columns = {name: generator.choice([*"abc"], 450) for name in ("job", "home", "purpose")}
    columns |= {"customer_id": ["" if row < 15 else row for row in range(450)]}
    dataset = parse_dataset(build_csv(columns | {"branch_id": CUSTOMERS % 30}))
    assert len(set(dataset.groups)) == 450


def test_start_date_holds_out_later_rows_and_omits_their_customers_from_the_fit():
    days = np.datetime64("2024-01-01") + np.arange(450).astype("timedelta64[D]")
    columns = generate_columns(has_copies=False) | {
        "day": days,
        "customer_id": np.arange(450) % 400,
    }
    dataset = parse_dataset(build_csv(columns), date="day")
    [held_out] = plan_validation(dataset, days[300].item()).held_out_indices
    assert sorted(held_out) == list(range(300, 450))
    assert np.flatnonzero(select_training_rows(dataset, held_out)).tolist() == list(range(50, 300))
    with raises_field_error("validation", "validation_date_too_few_rows", later_count=0):
        plan_validation(dataset, date(2030, 1, 1))


def test_weighted_metrics_match_scikit_learn_and_repeated_rows():
    scores, good = generate_scores(600, decimals=2)
    weights = np.random.default_rng(1).integers(1, 6, 600)
    fold = replace(build_fold(scores, good), weights=weights.astype(float))
    weighted, ranking = evaluate_folds("holdout", [fold], FEATURES)
    for key, function in (
        ("auc", sklearn_metrics.roc_auc_score),
        ("brier", sklearn_metrics.brier_score_loss),
        ("log_loss", sklearn_metrics.log_loss),
    ):
        assert weighted[key] == pytest.approx(function(good, scores, sample_weight=weights))
    assert ranking.rows[0] == pytest.approx(weights.sum() ** 2 / (weights**2).sum())

    rows = np.repeat(np.arange(600), weights)
    fold = replace(build_fold(scores[rows], good[rows]), groups=rows)
    repeated, _ = evaluate_folds("holdout", [fold], FEATURES)
    for key in ("ks", "calibration_slope", "auc_interval"):
        assert weighted[key] == pytest.approx(repeated[key], abs=1e-4)
    for cutoff, expected in zip(weighted["cutoffs"], repeated["cutoffs"], strict=True):
        assert cutoff == pytest.approx(expected)
