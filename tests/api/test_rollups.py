"""Monitoring reports stay exact when decisions change after their segment is rolled up."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from loandesk.services.monitoring.rollups import SEGMENT_SIZE
from tests.api.calls import (
    SALARY_MODEL,
    activate_version,
    get_monitoring_report,
    post_erasure,
    report_outcomes,
    score_rows,
    wait_for_segments,
)
from tests.harness import assert_status

APPROVED_APPLICANT = {"salary": 8, "experience": 2}
DECLINED_APPLICANT = {"salary": 4, "experience": 0.1}


def insert_late_decline(app, source_id, new_id):
    """Copy the decision `source_id` as a decline, which simulates a late commit by a replica."""
    columns = (
        "created_at, caller_key, model, version, policy, language, probability, threshold, "
        "points, reasons, warnings, applicant, seal"
    )
    app.execute_sql(
        f"INSERT INTO decisions (id, decision, {columns}) "
        f"SELECT :new_id, 'decline', {columns} FROM decisions WHERE id = :source_id",
        new_id=new_id,
        source_id=source_id,
    )


@pytest.mark.both_databases
def test_late_decisions_outcomes_and_reviews_are_counted(start_app):
    app = start_app()
    rows = [{**APPROVED_APPLICANT, "reference": f"A{index}"} for index in range(SEGMENT_SIZE - 10)]
    decisions = score_rows(app, SALARY_MODEL, rows)
    activate_version(app, SALARY_MODEL, 2)
    score_rows(app, SALARY_MODEL, [DECLINED_APPLICANT] * 50)
    wait_for_segments(app, SALARY_MODEL, 1)
    assert get_monitoring_report(app, SALARY_MODEL)["volumes"]["decline"] == 50

    # An id starts with its timestamp. These are in January 2020, inside the stored segment.
    for index in range(3):
        insert_late_decline(app, decisions[0]["id"], f"{1_579_000_000_000_000:015x}{index:017x}")
    for _ in range(2):
        report = get_monitoring_report(app, SALARY_MODEL, version=1)
        assert report["versions"] == [
            {"version": 2, "decisions": 50},
            {"version": 1, "decisions": SEGMENT_SIZE - 7},
        ]
    assert (report["months"][0]["month"], report["months"][0]["decline"]) == ("2020-01", 3)
    report = get_monitoring_report(app, SALARY_MODEL, version=1, to="2020-02-01")
    assert report["volumes"]["decisions"] == 3

    for outcome in ("bad", "good", "bad"):
        report_outcomes(app, [decisions[0] | {"outcome": outcome}])
    for outcome in ("bad", "good"):
        report_outcomes(
            app, [decisions[1] | {"outcome": outcome}, decisions[2] | {"outcome": "good"}]
        )
    decline = {"decision": "decline", "reasons": ["Checked."]}
    correction = decline | {"decision": "approve", "supersedes": 1}
    for index, review in [(3, decline), (4, decline), (4, correction)]:
        url = f"/decisions/{decisions[index]['id']}/review"
        assert_status(app.admin.post(url, json=review), 201)
    report = get_monitoring_report(app, SALARY_MODEL, version=1)
    assert (report["calibration"]["loans"], report["calibration"]["bad"]) == (3, 1)
    assert (report["volumes"]["reviewed"], report["volumes"]["overridden"]) == (2, 1)
    assert report["volumes"]["final_approval_rate"] == (SEGMENT_SIZE - 11) / (SEGMENT_SIZE - 7)

    app.execute_sql("DELETE FROM rollup_segments")
    assert get_monitoring_report(app, SALARY_MODEL, version=1) == report


def test_concurrent_replicas_count_each_decision_once(start_replica):
    first_replica = start_replica()
    replicas = [first_replica, start_replica(database_url=first_replica.database_url)]
    row_count = SEGMENT_SIZE * 8 // 5
    # Identical batches would be one batch and its repeats.
    batches = [[APPROVED_APPLICANT | {"salary": 8 + index / 10}] * row_count for index in range(4)]
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(score_rows, replicas * 2, [SALARY_MODEL] * 4, batches))
    wait_for_segments(first_replica, SALARY_MODEL, 6)
    for replica in replicas:
        assert get_monitoring_report(replica, SALARY_MODEL)["volumes"]["approve"] == 4 * row_count


@pytest.mark.both_databases
def test_erasure_removes_the_applicants_bins_from_rollups(start_app):
    app = start_app()

    def read_first_bin_indices():
        wait_for_segments(app, SALARY_MODEL, 1)
        return app.execute_sql("SELECT bin_indices FROM rollup_segments")[0][0][:2]

    outlier = {"salary": 10, "experience": 3, "reference": "ERASED"}
    score_rows(app, SALARY_MODEL, [outlier] + [DECLINED_APPLICANT] * SEGMENT_SIZE)
    assert any(read_first_bin_indices())
    assert_status(post_erasure(app, reference="ERASED"))
    assert not any(read_first_bin_indices())
    report = get_monitoring_report(app, SALARY_MODEL)
    assert (report["volumes"]["approve"], report["volumes"]["erased"]) == (1, 1)
    for drift in report["drift"]["inputs"]:
        assert [item["decisions"] for item in drift["bins"] if item["decisions"]] == [SEGMENT_SIZE]
