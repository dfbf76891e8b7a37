"""The scorecard learner, and one against the rest, on a book with known effects."""

from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from loandesk.ingest.dataset import load_dataset
from loandesk.inputs.limits import Limits
from loandesk.learning.bin_edges import find_roundest_number
from loandesk.learning.spec import TRAINING_SPEC_ADAPTER
from loandesk.learning.training import train_model
from loandesk.problems import InvalidInput
from loandesk.scoring.kinds import create_scorer
from loandesk.scoring.outcome_classes import ClassPredictor
from tests.api.sample_books import format_csv
from tests.scorecards import SPEC, find_bin, generate_rows, list_bins


@pytest.fixture
def train(tmp_path):
    def train_card(rows=None, options=None, weights=None, **keys):
        spec = SPEC | {"validation": "none", "options": SPEC["options"] | (options or {})} | keys
        spec = TRAINING_SPEC_ADAPTER.validate_python(spec)
        (path := tmp_path / "book.csv").write_text(format_csv(rows or generate_rows()))
        dataset = replace(load_dataset(path, spec, Limits())[1], weights=weights)
        return train_model(dataset, spec, lambda *_: None)

    return train_card


def list_points(summary, feature, kind):
    return [row["points"] for row in list_bins(summary, feature, kind)]


@pytest.mark.parametrize(
    ("lower", "upper", "expected"),
    [(1, 2, 2), (0.37, 0.52, 0.5), (1234, 1299, 1250), (-17, -3, -10), (-2, 9, 0), (0.2, 0.3, 0.3)],
)
def test_roundest_number(lower, upper, expected):
    assert find_roundest_number(lower, upper) == expected


@pytest.mark.parametrize("double", [2, 20, 500])
def test_directions_and_caps_are_exact_after_rounding(train, double):
    summary = train(options={"max_bins": 5, "points": {"double": double}}).summary
    assert all(isinstance(row["points"], int) for row in summary["card"])
    income, arrears = (list_points(summary, name, "interval") for name in ("income", "arrears"))
    assert income == sorted(set(income))
    assert arrears == sorted(set(arrears), reverse=True)
    assert 3 <= len(income) <= 5
    bins = list_bins(summary, "income")
    assert all(row["high"] % 0.5 == 0 for row in bins if row.get("high"))
    points = [find_bin(bins, row["income"])["points"] for row in generate_rows() if row["income"]]
    assert np.mean(points) - 2 < find_bin(bins, None)["points"] <= np.mean(points)
    assert list_points(summary, "arrears", "special")[0] > arrears[0]


def test_each_input_left_out_has_a_reason(train):
    result = train(options={"max_features": 2}, validation="auto")
    reasons = {c.name: c.reason_code for c in result.dataset.columns if c.role == "left_out"}
    assert reasons == {"noise": "card_input_uninformative", "sector": "card_input_limit"}
    assert {item["feature"] for item in result.validation["importance"]} == {"arrears", "income"}
    assert result.validation["auc"] > 0.65


def test_declared_bins_are_kept_and_force_an_input_in(train):
    columns = {
        "income": {"bins": [10, 20.5, 900, 1000], "blank": "worst"},
        "sector": {"bins": [["TECH", "farm"], ["shop"]]},
        "noise": {"bins": [1.5]},
    }
    summary = train(options={"max_features": 3}, columns=columns).summary
    assert [row["high"] for row in list_bins(summary, "noise", "interval")] == [1.5, None]
    income = list_points(summary, "income", "interval")
    assert (len(income), income) == (5, sorted(income))
    assert list_points(summary, "income", "blank") == income[:1]
    groups = [row["values"] for row in list_bins(summary, "sector", "categories")]
    assert groups == [["tech", "farm"], ["shop"]]
    assert list_points(summary, "sector", "other")[0] > 5


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ({"columns": {"income": {"bins": [2, 2]}}}, "bins_not_ascending"),
        ({"columns": {"income": {"bins": [2, ["a"]]}}}, "bins_type_mismatch"),
        ({"columns": {"income": {"bins": [2], "type": "category"}}}, "bins_type_mismatch"),
        ({"columns": {"sector": {"bins": [["a"], ["A"]]}}}, "bins_groups_invalid"),
        ({"columns": {"income": {"bins": [2]}}, "options": {}}, "option_requires_scorecard"),
        ({"options": {"max_bins": 4}}, "option_requires_scorecard"),
        ({"options": {"shape": "scorecard", "pairs": 1}}, "pairs_require_curves"),
    ],
)
def test_invalid_spec_is_rejected(keys, code):
    with pytest.raises(ValidationError) as error:
        TRAINING_SPEC_ADAPTER.validate_python(SPEC | keys)
    assert error.value.errors()[0]["ctx"]["error"].message.code == code


def test_impossible_declarations_are_rejected(train):
    for columns, code in (
        ({"sector": {"bins": [["frm"]]}}, "bins_category_unknown"),
        ({"income": {"bins": [9]}, "noise": {"scored": True}}, "card_required_inputs_exceed_limit"),
    ):
        with pytest.raises(InvalidInput) as error:
            train(options={"max_features": 1}, columns=columns)
        assert error.value.errors[0].message.code == code


def test_weights_set_the_bad_rate_whatever_their_unit(train):
    weights = np.array([9.0 if row["status"] == "paid" else 1.0 for row in generate_rows()])
    result = train(weights=weights)
    dataset = result.dataset
    scores = create_scorer(result.model, dataset.features).predict_probabilities(dataset.values)
    expected = np.average(~dataset.good, weights=weights)
    assert np.average(1 - scores, weights=weights) == pytest.approx(expected, rel=0.05)
    assert train(weights=weights * 1024).summary == result.summary


def test_rare_categories_score_as_any_other(train):
    rows = [
        row | {"sector": f"person{index}"} if row["status"] == "lost" and index < 200 else row
        for index, row in enumerate(generate_rows())
    ]
    result = train(rows)
    assert "person" not in str(result.summary)
    assert "(rare)" not in str(result.summary)
    assert list_points(result.summary, "sector", "other")[0] < -10


def test_linear_classes_agree_with_scikit_learn(train):
    rows = [row for row in generate_rows(600) if row["income"]]
    options = {"shape": "linear", "standardize": False}
    result = train(
        rows, options, multiclass=True, bad=None, columns={}, features=["income", "arrears"]
    )
    values = result.dataset.values
    reference = OneVsRestClassifier(LogisticRegression(solver="newton-cholesky", tol=1e-12))
    reference.fit(values, [row["status"] for row in rows])
    assert [item.value for item in result.classes] == list(reference.classes_)
    log_odds = ClassPredictor(result.classes, result.dataset.features).predict_log_odds(values)
    assert expit(log_odds.T) == pytest.approx(expit(reference.decision_function(values)), abs=1e-7)
