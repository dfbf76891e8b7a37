"""Trying a version before it is live: evaluation, dry runs and notes."""

from collections import Counter

import pytest
from sklearn.metrics import roc_auc_score

from tests.api.calls import activate_version, count_rows, get_json, train_version
from tests.books import APPLICANT, SPEC, generate_book
from tests.exchange.calls import format_rows, parse_rows, post_file, score_rows
from tests.harness import assert_status

EVALUATE_PATH = "/admin/models/candidate/versions/1/evaluate"


@pytest.fixture(scope="module", autouse=True)
def candidate(app):
    return train_version(app, "candidate", generate_book(), {**SPEC, "monitor": ["sex"]}, note="Q1")


def test_figures_agree_with_a_dry_batch_and_scikit_learn(app):
    loans = parse_rows(generate_book(seed=1, extra_column="weight"))
    applicants = [{name: loan[name] for name in APPLICANT} for loan in loans]
    results = score_rows(app, "candidate", applicants, version=1)
    good = [loan["status"] == "repaid" for loan in loans]
    probabilities = [result["probability"] for result in results]
    book = format_rows([*loans, {**loans[0], "income": "much"}, {**loans[1], "status": ""}])
    book_count = count_rows(app, "books")

    evaluation = assert_status(post_file(app.admin, EVALUATE_PATH, book))
    assert evaluation["auc"] == pytest.approx(roc_auc_score(good, probabilities))
    assert [evaluation[key] for key in ("rows", "invalid_rows", "rows_without_outcome")] == [
        600,
        1,
        1,
    ]
    assert evaluation["warnings"][-1]["parameters"]["row"] == 602
    assert not any(drift["shifted"] for drift in evaluation["drift"]["inputs"])
    approved = Counter(
        loan["sex"]
        for loan, each in zip(loans, results, strict=True)
        if each["decision"] == "approve"
    )
    assert {g["label"]: g["approved"] for g in evaluation["groups"][0]["groups"]} == approved

    weighted = assert_status(post_file(app.admin, EVALUATE_PATH, book, {"weight": "weight"}))
    weights = [int(loan["weight"]) for loan in loans]
    assert weighted["auc"] == pytest.approx(
        roc_auc_score(good, probabilities, sample_weight=weights)
    )
    assert (count_rows(app, "books"), count_rows(app, "decisions")) == (book_count, 0)


def test_shifted_input_has_the_largest_psi(app):
    loans = [loan for loan in parse_rows(generate_book(seed=1)) if float(loan["debt"]) > 0.5]
    drift = assert_status(post_file(app.admin, EVALUATE_PATH, format_rows(loans)))["drift"]
    assert [each["feature"] for each in drift["inputs"] if each["shifted"]] == ["debt"]


def test_training_file_gives_a_warning_and_no_drift(app):
    evaluation = assert_status(post_file(app.admin, EVALUATE_PATH, generate_book()))
    assert [warning["code"] for warning in evaluation["warnings"]] == [
        "evaluation_on_training_file"
    ]
    assert evaluation["drift"]["score"]["psi"] == 0


def test_candidate_needs_an_analyst_and_records_nothing(app):
    query = {"model": "candidate", "version": 1}
    analyst, client = app.create_role_client("analyst"), app.create_role_client("client")
    explanation = assert_status(analyst.post("/explain", params=query, json=APPLICANT))
    assert (explanation["version"], explanation["policy"]) == (1, 0)
    assert_status(client.post("/explain", params=query, json=APPLICANT), 403)
    dry_query = {**query, "record": False}
    assert_status(client.post("/score/batch", params=dry_query, json=[APPLICANT]), 403)
    assert_status(app.admin.post("/score/batch", params=query, json=[APPLICANT]), 422)
    assert_status(app.admin.post("/score", params=query, json=APPLICANT), 422)
    assert_status(analyst.post("/explain", params={**query, "version": 9}, json=APPLICANT), 404)


def test_notes_are_kept_with_the_version_and_the_activation(app, candidate):
    assert (
        candidate["note"] == get_json(app, "/admin/models/candidate/versions")["items"][0]["note"]
    )
    train_version(app, "noted", generate_book(), SPEC)
    activate_version(app, "noted", 1, note="Biên bản 12")
    event = get_json(app, "/admin/events", model="noted")["items"][0]
    assert (event["kind"], event["details"]["note"]) == ("version_activated", "Biên bản 12")
