"""POST /admin/models/{name}/compare, which replays recorded decisions under a candidate."""

from collections import Counter

import pytest
from sklearn.metrics import roc_auc_score

from tests.api.calls import (
    SAVINGS_MODEL,
    activate_version,
    compare_candidate,
    count_rows,
    post_erasure,
    report_outcomes,
    score_rows,
    train_version,
)
from tests.api.sample_books import (
    LINEAR_SAMPLE_SPEC,
    format_csv,
    generate_sample_book,
    generate_sample_rows,
)
from tests.harness import assert_problem, assert_status

COMPARE_URL = "/admin/models/lender/compare"


@pytest.fixture(scope="module")
def decisions(app):
    """1,100 decisions. Version 2 trains on rows 0-199 from its book and 200-399 from outcomes."""
    book_rows, applicants = generate_sample_rows(1500), generate_sample_rows(1100, seed=1)
    spec = LINEAR_SAMPLE_SPEC | {"validation": "none"}
    train_version(app, "lender", format_csv(book_rows), spec, activate=True)
    decisions = score_rows(app, "lender", applicants)
    report_outcomes(app, decisions[200:400])
    tree_spec = {**spec, "algorithm": "c45", "options": {}}
    book = format_csv(book_rows + applicants[:200])
    train_version(app, "lender", book, tree_spec, include_outcomes=True)
    report_outcomes(app, decisions[:1000])
    return decisions


@pytest.mark.both_databases
def test_comparison_matches_the_activated_candidate(app, decisions):
    tables = ("decisions", "events", "policies")
    row_counts = [count_rows(app, table) for table in tables]
    comparison = compare_candidate(app, "lender", version=2)
    assert [count_rows(app, table) for table in tables] == row_counts

    activate_version(app, "lender", 2)
    upload = {"data": ("a.csv", generate_sample_book(1100, seed=1))}
    response = app.admin.post("/score/batch?model=lender&record=false", files=upload)
    activate_version(app, "lender", 1)
    candidate_results = assert_status(response)["results"]
    expected_moves = Counter(
        (current["decision"], candidate["decision"])
        for current, candidate in zip(decisions, candidate_results, strict=True)
        if current["decision"] != candidate["decision"]
    )
    moves = {
        (move["current"], move["candidate"]): move["applicants"] for move in comparison["moves"]
    }
    assert moves == expected_moves
    assert comparison["moved"] == sum(moves.values()) > 0

    assert (comparison["loans"]["trained_on"], comparison["loans"]["unseen"]) == (400, 600)
    is_good = [row["outcome"] == "good" for row in decisions[400:1000]]
    for side, rows in (("current", decisions), ("candidate", candidate_results)):
        expected_auc = roc_auc_score(is_good, [row["probability"] for row in rows[400:1000]])
        assert comparison[side]["auc"] == pytest.approx(expected_auc, abs=1e-12)
        approval_count = sum(row["decision"] == "approve" for row in rows)
        assert comparison[side]["approval_rate"] == approval_count / 1100


def test_candidate_policy_applies_its_rules(app, decisions):
    rule = {"field": "age", "operator": "<", "value": 30, "decision": "refer", "code": "young"}
    comparison = compare_candidate(app, "lender", policy={"threshold": 0, "rules": [rule]})
    matching_ids = {row["id"] for row in decisions if int(row["age"]) < 30}
    out_of_distribution_ids = {
        row["id"] for row in decisions for reason in row["reasons"] if reason["code"] == "no_basis"
    }
    assert comparison["candidate"]["refer"] == len(matching_ids | out_of_distribution_ids)
    assert (comparison["candidate"]["decline"], comparison["candidate"]["policy"]) == (0, None)
    move = next(move for move in comparison["moves"] if move["current"] == "approve")
    assert set(move["examples"]) <= matching_ids
    assert compare_candidate(app, "lender", policy=1)["moved"] == 0


@pytest.mark.both_databases
def test_period_and_limit_select_the_decisions(app, decisions):
    boundary = decisions[500]["created_at"]
    earlier_count = sum(row["created_at"] != boundary for row in decisions[:500])
    for period, expected_count in (
        ({"to": boundary}, earlier_count),
        ({"from": boundary}, 1100 - earlier_count),
    ):
        assert compare_candidate(app, "lender", version=2, **period)["replayed"] == expected_count
    limited = compare_candidate(app, "lender", version=2, limit=100)
    assert limited["replayed"] == 100
    assert [note["code"] for note in limited["notes"]] == ["limit_reached", "too_few_outcomes"]
    assert limited["candidate"]["auc"] is None
    assert compare_candidate(app, "lender", version=2, limit=1100)["notes"] == []


@pytest.mark.both_databases
def test_skipped_decisions_are_counted_by_cause(app):
    applicant = {"savings": "low", "assets": "high", "income": 50}
    erased, repaid, _ = score_rows(app, SAVINGS_MODEL, [applicant] * 3)
    assert_status(post_erasure(app, id=erased["id"]))
    report_outcomes(app, [repaid | {"outcome": "good"}])
    rule = {"field": "age", "operator": "<", "value": 18, "decision": "decline", "code": "minor"}
    comparison = compare_candidate(app, SAVINGS_MODEL, policy={"threshold": 0.5, "rules": [rule]})
    assert comparison["replayed"] == 0
    expected_counts = {"erased": 1, "lacking_input": 2, "refused_value": 0, "inputs": {"age": 2}}
    assert comparison["skipped"] == expected_counts
    assert compare_candidate(app, SAVINGS_MODEL, version=2)["replayed"] == 2


@pytest.mark.usefixtures("decisions")
@pytest.mark.parametrize(
    ("body", "expected_status"),
    [
        ({}, 422),
        ({"version": 9}, 404),
        ({"policy": 9}, 404),
        ({"policy": "1"}, 422),
        ({"version": 2, "from": "2025-02-01", "to": "2025-01-01"}, 422),
        ({"version": 2, "from": "yesterday"}, 422),
    ],
)
def test_invalid_request_is_rejected(app, body, expected_status):
    assert_problem(app.admin.post(COMPARE_URL, json=body), expected_status)


@pytest.mark.usefixtures("decisions")
def test_error_in_candidate_policy_names_its_field(app):
    problem = assert_problem(app.admin.post(COMPARE_URL, json={"policy": {"threshold": 2}}), 422)
    assert [error["field"] for error in problem["errors"]] == ["policy.threshold"]


@pytest.mark.usefixtures("decisions")
def test_comparison_requires_the_analyst_role(app):
    body = {"version": 2, "limit": 1}
    assert_problem(app.create_role_client("client").post(COMPARE_URL, json=body), 403)
    assert_status(app.create_role_client("analyst").post(COMPARE_URL, json=body))


@pytest.mark.both_databases
@pytest.mark.usefixtures("decisions")
def test_no_loan_is_unseen_if_the_candidates_book_is_deleted(app):
    book = generate_sample_book(300, seed=2)
    version = train_version(app, "lender", book, from_version=2)
    assert compare_candidate(app, "lender", version=version["version"])["loans"]["unseen"] > 0
    assert_status(app.admin.delete(f"/admin/books/{version['book']}"), 204)
    assert compare_candidate(app, "lender", version=version["version"])["loans"]["unseen"] == 0
