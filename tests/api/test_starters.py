"""The starter models that a first start trains."""

import pytest

from tests.api.calls import (
    SALARY_APPLICANT,
    SALARY_MODEL,
    SAVINGS_MODEL,
    activate_version,
    get_json,
)
from tests.harness import assert_status


def test_version_one_has_the_published_weights(app):
    summary = get_json(app, f"/admin/models/{SALARY_MODEL}/versions/1")["summary"]
    assert summary["intercept"] == pytest.approx(-9.1733122, abs=1e-6)
    expected_weights = {"salary": 0.8410079, "experience": 4.29242685}
    assert summary["weights"] == pytest.approx(expected_weights, abs=1e-6)


@pytest.mark.both_databases
def test_stricter_threshold_declines_an_approved_applicant(app):
    default = assert_status(app.admin.post("/score", json=SALARY_APPLICANT))
    strict = app.score(SALARY_MODEL, SALARY_APPLICANT, threshold=0.8)
    assert (default["decision"], default["reasons"], default["points"]) == ("approve", [], 516)
    assert default["probability"] == strict["probability"] == pytest.approx(0.732270, abs=5e-7)
    assert (strict["decision"], strict["threshold"]) == ("decline", 0.8)
    assert strict["reasons"][0]["code"] == "experience"
    assert [warning["code"] for warning in strict["warnings"]] == ["few_training_rows"]


def test_textbook_tree_splits_on_assets_and_then_savings(app):
    applicant = {"savings": "high", "assets": "medium", "income": 25}
    explanation = assert_status(app.admin.post("/explain", json=applicant))
    assert (explanation["decision"], explanation["recorded"]) == ("decline", False)
    assert "id" not in explanation
    path = explanation["path"]
    splits = [(step["feature"], step["operator"], step["operand"], step["cases"]) for step in path]
    assert splits == [("assets", "==", "medium", 4), ("savings", "==", "high", 1)]
    assert path[-1]["probability"] == explanation["probability"]


@pytest.mark.parametrize(
    ("salary", "experience", "expected_decision", "expected_reasons"),
    [
        (6_000_000, 1, "refer", ["no_basis"]),
        (0.007, 1, "refer", ["no_basis"]),
        (None, 1, "refer", ["rule_unchecked"]),
        (0, 3, "decline", ["no_salary"]),
        (0, 6_000_000, "decline", ["no_salary"]),
        (25, 12, "approve", []),
    ],
)
def test_out_of_distribution_salary_is_referred(
    app, salary, experience, expected_decision, expected_reasons
):
    result = app.score(SALARY_MODEL, {"salary": salary, "experience": experience})
    assert result["decision"] == expected_decision
    assert [reason["code"] for reason in result["reasons"][:1]] == expected_reasons


def test_number_outside_the_training_range_gets_a_warning(app):
    _, warning = app.score(SALARY_MODEL, {"salary": 25, "experience": 1})["warnings"]
    assert (warning["code"], warning["field"]) == ("outside_training_range", "salary")


def test_default_spec_versions_separate_good_from_bad_applicants(start_app):
    app = start_app()
    for model in (SALARY_MODEL, SAVINGS_MODEL):
        assert get_json(app, f"/models/{model}")["version"] == 1
        activate_version(app, model, 2)
    risky_applicant = {"savings": "low", "assets": "low", "income": 50}
    assert app.score(SAVINGS_MODEL, risky_applicant)["decision"] == "decline"
    assert app.score(SALARY_MODEL, {"salary": 5, "experience": 0.5})["decision"] == "decline"
    assert app.score(SALARY_MODEL, {"salary": 8, "experience": 2})["decision"] == "approve"
