"""Training with include_outcomes=true, which adds recorded loans to the book."""

import pytest

from tests.api.calls import (
    compare_candidate,
    get_json,
    post_erasure,
    report_outcomes,
    score_rows,
    train_version,
)
from tests.api.messages import assert_message
from tests.api.sample_books import (
    LINEAR_SAMPLE_SPEC,
    format_csv,
    generate_sample_book,
    generate_sample_rows,
    parse_csv,
)
from tests.books import FAST_SPEC, generate_book, scale_incomes
from tests.harness import assert_status


def get_feature_columns(version):
    return [column for column in version["columns"] if column["role"] == "feature"]


@pytest.mark.both_databases
def test_each_recorded_loan_is_used_once(app):
    spec = LINEAR_SAMPLE_SPEC | {"validation": "none"}
    old_rows, new_rows = generate_sample_rows(600), generate_sample_rows(300, seed=1)
    # The book contains the last loan, but not its outcome.
    open_loan = new_rows[-1] | {"outcome": ""}
    train_version(app, "lender", format_csv([*old_rows, open_loan]), spec, activate=True)
    rows_without_id = [{**row, "loan_id": None} for row in new_rows[:10]]
    decisions = score_rows(app, "lender", new_rows[10:])
    opposite = {"good": "bad", "bad": "good"}
    report_outcomes(app, [row | {"outcome": opposite[row["outcome"]]} for row in decisions])
    decisions += score_rows(app, "lender", rows_without_id + new_rows[10:30] + old_rows[:40])
    report_outcomes(app, decisions)
    score_rows(app, "lender", generate_sample_rows(50, seed=2))
    stored_row_count = app.execute_sql("SELECT sum(rows) FROM book_chunks")

    retrained = train_version(app, "lender", include_outcomes=True)
    assert retrained["rows"] == 900
    assert get_json(app, "/models/lender")["version"] == 1
    assert app.execute_sql("SELECT sum(rows) FROM book_chunks") == stored_row_count
    [warning] = [item for item in retrained["warnings"] if item["code"] == "outcomes_added"]
    assert_message(warning, "recorded_loans_added", count=300)
    assert_message(warning, "recorded_loans_duplicate", count=60)
    expected = train_version(app, "combined", format_csv(old_rows + new_rows), spec)
    assert get_feature_columns(retrained) == get_feature_columns(expected)
    for feature, weight in expected["summary"]["weights"].items():
        assert retrained["summary"]["weights"][feature] == pytest.approx(weight, rel=1e-5, abs=1e-9)

    # from_version reuses that version's recorded loans, without erased or later ones.
    assert_status(post_erasure(app, reference=new_rows[10]["loan_id"], all_matches=True))
    report_outcomes(app, score_rows(app, "lender", generate_sample_rows(5, seed=3)))
    assert train_version(app, "lender", from_version=2)["rows"] == 899
    assert train_version(app, "lender", from_version=2, include_outcomes=True)["rows"] == 904


def test_validation_is_not_restricted_to_approved_loans(app):
    spec = LINEAR_SAMPLE_SPEC | {"date": "applied_on"}
    train_version(app, "dated", generate_sample_book(2000), spec, activate=True)
    decisions = score_rows(app, "dated", generate_sample_rows(1500, seed=1))
    report_outcomes(app, [row for row in decisions if row["decision"] == "approve"])
    retrained = train_version(app, "dated", include_outcomes=True)
    assert retrained["validation"]["rows"] == retrained["rows"] > 2800
    assert retrained["at_threshold"]["approval_rate"] < 0.85


def test_loans_recorded_in_another_unit_are_excluded(app):
    train_version(app, "units", generate_book(), FAST_SPEC, activate=True)
    applicants = [row | {"loan_id": None} for row in parse_csv(generate_book(50, seed=1))]
    decisions = score_rows(app, "units", applicants)
    report_outcomes(app, [row | {"outcome": "good"} for row in decisions])
    retrained = train_version(app, "units", scale_incomes(generate_book()), include_outcomes=True)
    assert retrained["rows"] == 600
    assert_message(retrained["warnings"][0], "recorded_loans_invalid", count=50)
    assert_message(retrained["warnings"][0], "value_list", values=["income"])
    assert compare_candidate(app, "units", version=2)["skipped"]["inputs"] == {"income": 50}
