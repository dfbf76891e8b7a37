"""Replay of recorded decisions, by the explanation route and by `loandesk verify`."""

import pytest

from loandesk.services.decisions import verification
from loandesk.services.decisions.pipeline import DecisionContext
from tests.api.calls import (
    SALARY_APPLICANT,
    SALARY_MODEL,
    activate_version,
    get_json,
    post_erasure,
    train_version,
)
from tests.api.messages import render_cli_message
from tests.books import APPLICANT, FAST_SPEC, SPEC, generate_book
from tests.harness import assert_status

pytestmark = pytest.mark.both_databases


def update_decision(app, decision_id, column, value):
    statement = f"UPDATE decisions SET {column} = :value WHERE id = :id"
    assert app.execute_sql(statement, value=value, id=decision_id) == 1


def assert_difference(result, decision_id, code, **parameters):
    assert f"{decision_id}: {render_cli_message(code, **parameters)}" in result.stdout


def test_past_decisions_replay_identically_until_a_row_is_altered(start_app):
    app = start_app()
    train_version(app, "past", generate_book(), {**SPEC, "algorithm": "c45"}, activate=True)
    applicant = {**APPLICANT, "debt": 0.9}
    expected = app.score("past", applicant, "/explain", threshold=0.9)
    decision_ids = [app.score("past", applicant, threshold=0.9)["id"] for _ in range(3)]
    train_version(app, "past", generate_book(seed=1), FAST_SPEC, activate=True)
    assert_status(app.admin.put("/admin/models/past/policy", json={"threshold": 0.3}))
    app.score("past", applicant)
    activate_version(app, "past", 1)

    explanation = get_json(app, f"/decisions/{decision_ids[0]}/explanation")
    assert explanation.pop("id") == decision_ids[0]
    assert explanation | {"created_at": expected["created_at"], "recorded": False} == expected
    result = app.run_command("verify")
    assert result.returncode == 0
    assert result.stdout == "Replayed: 4. Erased, so not replayed: 0. Differences: 0.\n"

    update_decision(app, decision_ids[0], "decision", "approve")
    # The applicant stays in the same leaf, so only the seal can detect this change.
    update_decision(app, decision_ids[1], "applicant", '{"income":30.0001,"debt":0.9,"home":"own"}')
    update_decision(app, decision_ids[2], "applicant", "{}")
    result = app.run_command("verify", "--model", "past")
    assert result.returncode == 1
    mismatch = {"field": "decision", "recorded": "'approve'", "replayed": "'decline'"}
    assert_difference(result, decision_ids[0], "replay_mismatch", **mismatch)
    assert_difference(result, decision_ids[1], "seal_mismatch")
    assert_difference(result, decision_ids[2], "replay_failed", error_type="KeyError")
    assert "Replayed: 0." in app.run_command("verify", "--to", "2020-01-01").stdout


def test_verify_reports_an_unreadable_row_and_a_removed_reference_hash(start_app):
    app = start_app()
    unreadable_id, unindexed_id = (
        app.score(SALARY_MODEL, {**SALARY_APPLICANT, "reference": reference})["id"]
        for reference in ("a", "b")
    )
    update_decision(app, unindexed_id, "reference_hash", None)
    update_decision(app, unreadable_id, "applicant", "[1e999]")
    result = app.run_command("verify")
    assert_difference(result, unreadable_id, "row_unreadable")
    assert_difference(result, unindexed_id, "seal_mismatch")


def test_erasure_keeps_a_seal_valid_or_invalid(start_app):
    app = start_app()
    intact_id, edited_id = (app.score(SALARY_MODEL, SALARY_APPLICANT)["id"] for _ in range(2))
    update_decision(app, edited_id, "applicant", "{}")
    for decision_id in (intact_id, edited_id):
        assert_status(post_erasure(app, id=decision_id))
    result = app.run_command("verify")
    assert_difference(result, edited_id, "seal_mismatch")
    assert intact_id not in result.stdout


def test_replay_allows_one_unit_in_the_twelfth_place(start_app, monkeypatch):
    app = start_app()
    app.score(SALARY_MODEL, SALARY_APPLICANT)
    replay_applicants = DecisionContext.replay_applicants
    for error, expected_exit_code in ((1e-12, 0), (-1e-12, 0), (2e-12, 1)):

        def replay_with_error(context, applicants, error=error):
            results = replay_applicants(context, applicants)
            return results._replace(probability=[round(results.probability[0] + error, 12)])

        monkeypatch.setattr(DecisionContext, "replay_applicants", replay_with_error)
        assert app.run_command("verify").returncode == expected_exit_code


def test_worker_process_reports_the_same_differences(start_app, monkeypatch):
    app = start_app()
    decision_id = app.score(SALARY_MODEL, SALARY_APPLICANT)["id"]
    app.stop()
    update_decision(app, decision_id, "grade", "A")
    expected = app.run_command("verify", "--checkpoint", "0" * 64)
    assert_difference(expected, decision_id, "row_edited")
    monkeypatch.setattr(verification, "_MIN_DECISIONS_FOR_WORKER", 1)
    monkeypatch.delattr(verification, "verify_chain")
    assert app.run_command("verify", "--checkpoint", "0" * 64).stdout == expected.stdout
