"""Scorecards, characteristics and outcome classes, from training to the record."""

import json

import pytest

from tests.api.calls import ACCEPT_CSV, get_json, report_outcomes, train_version
from tests.api.messages import assert_error, assert_message
from tests.api.sample_books import format_csv, parse_csv
from tests.harness import assert_status
from tests.scorecards import INPUTS, SPEC, add_points, generate_book, generate_rows, list_bins

SCALE = {"base": 500, "odds": 10, "double": 40}
CARD_SPEC = SPEC | {"options": {"shape": "scorecard", "points": SCALE}, "validation": "none"}


def list_applicants(names, count=60):
    return [{name: row[name] for name in names} for row in generate_rows()[:count]]


@pytest.fixture(scope="module")
def version(app):
    return train_version(app, "card", generate_book(), CARD_SPEC, activate=True)


def test_points_are_the_sum_of_the_rows_on_the_cards_scale(app, version):
    summary, applicants = version["summary"], list_applicants(version["features"])
    edges = [row["high"] for row in list_bins(summary, "income") if row.get("high")]
    applicants += [applicants[0] | {"income": edge, "sector": "unseen"} for edge in edges]
    results = app.score("card", applicants, "/score/batch")["results"]
    for applicant, result in zip(applicants, results, strict=True):
        assert result["points"] == add_points(summary, applicant)
        odds = 10 * 2 ** ((result["points"] - 500) / 40)
        assert result["probability"] == pytest.approx(odds / (1 + odds), abs=1e-12)


def test_left_out_input_is_optional(app, version):
    assert version["features"] == ["income", "arrears", "sector"]
    [column] = [column for column in version["columns"] if column["name"] == "noise"]
    assert (column["role"], column["reason_code"]) == ("left_out", "card_input_uninformative")
    with_noise, without = (list_applicants(names)[0] for names in (INPUTS, version["features"]))
    assert app.score("card", with_noise)["points"] == app.score("card", without)["points"]


def test_what_if_names_the_first_approved_whole_number(app, version):
    applicant = {"income": 8, "arrears": 0, "sector": "shop"}
    explanation = app.score("card", applicant, "/explain")
    assert explanation["reasons"][0]["feature"] == "income"
    assert explanation["path"][-1]["probability"] == explanation["probability"]
    [income] = [item["value"] for item in explanation["what_if"] if item["feature"] == "income"]
    results = [app.score("card", applicant | {"income": each}) for each in (income - 1, income)]
    assert [result["decision"] for result in results] == ["decline", "approve"]


def test_retraining_adds_outcomes_that_lack_left_out_inputs(app):
    features = train_version(app, "again", generate_book(), CARD_SPEC, activate=True)["features"]
    results = app.score("again", list_applicants(features), "/score/batch")["results"]
    approved = [item | {"outcome": "good"} for item in results if item["decision"] == "approve"]
    report_outcomes(app, approved)
    retrained = train_version(app, "again", include_outcomes=True)
    assert_message(retrained["warnings"], "recorded_loans_added", count=len(approved))
    spec = CARD_SPEC | {"columns": {"noise": {"bins": [1.5]}}}
    assert "noise" in train_version(app, "again", None, spec)["features"]


def test_inspection_has_the_characteristics_of_the_version(app, version):
    def post_inspection(spec, book=None):
        files, fields = {"data": book or generate_book()}, {"spec": json.dumps(spec)}
        return app.admin.post("/admin/inspect", files=files, data=fields)

    spec = {key: SPEC[key] for key in ("target", "good", "bad", "columns")}
    characteristics = assert_status(post_inspection(spec))["characteristics"]
    assert characteristics == version["characteristics"]
    assert characteristics[-1]["feature"] == "noise"
    assert "characteristics" not in version["summary"]
    assert "characteristics" not in assert_status(post_inspection({}))
    assert "weight_of_evidence" not in str(get_json(app, "/admin/models/card/versions"))
    assert_error(post_inspection(spec | {"target": "absent"}), 422, "spec_column_not_found")

    leaky_book = format_csv(
        [row | {"flag": int(row["status"] == "paid")} for row in generate_rows()]
    )
    strongest = assert_status(post_inspection(spec, leaky_book))["characteristics"][0]
    assert strongest["feature"] == "flag"


@pytest.mark.both_databases
def test_class_probabilities_are_rescaled_recorded_and_verified(app):
    spec = CARD_SPEC | {"multiclass": True}
    features = train_version(app, "classes", generate_book(600), spec, activate=True)["features"]
    applicants = list_applicants(features)
    results = app.score("classes", applicants, "/score/batch")["results"]
    for result in results:
        probabilities = result["class_probabilities"]
        assert probabilities["paid"] == result["probability"]
        assert sum(probabilities.values()) == pytest.approx(1, abs=1e-11)
        assert result["predicted_class"] == max(probabilities, key=probabilities.get)
    assert {result["predicted_class"] for result in results} >= {"paid", "lost"}
    expected = results[0]["class_probabilities"]
    assert app.score("classes", applicants[0])["class_probabilities"] == expected
    assert get_json(app, f"/decisions/{results[0]['id']}")["class_probabilities"] == expected
    response = app.admin.post("/score/batch?model=classes", json=applicants[:1], headers=ACCEPT_CSV)
    assert json.loads(parse_csv(response.text)[0]["class_probabilities"]) == expected
    assert app.run_command("verify").returncode == 0
