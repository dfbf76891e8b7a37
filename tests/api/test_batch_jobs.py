"""Background batches: results, repeats, access, cancellation, resumption, erasure and expiry."""

import threading
from compression import zstd
from contextlib import contextmanager
from datetime import timedelta
from unittest.mock import patch

import pytest

from loandesk.services.batch_jobs import execution
from loandesk.services.privacy import erasure
from loandesk.store.ids import get_utc_now
from tests.api.calls import SALARY_APPLICANT, SALARY_MODEL, start_slow_training
from tests.books import APPLICANT, FAST_SPEC, generate_book
from tests.harness import assert_problem, assert_status, wait_until

CSV_HEADERS = {"Accept": "text/csv"}


def build_rows(prefix, row_count=3):
    """Return `row_count` applicants, of which the second is invalid."""
    rows = [{**SALARY_APPLICANT, "reference": f"{prefix}-{n}"} for n in range(1, row_count + 1)]
    rows[1]["salary"] = f"{prefix}-invalid-cell"
    return rows


def post_batch(client, rows, key=None, headers=None, **query):
    body = {"files": {"data": ("batch.csv", rows)}} if isinstance(rows, str) else {"json": rows}
    headers = {**(headers or {}), **({"Idempotency-Key": key} if key else {})}
    query = {"model": SALARY_MODEL, "wait": False, **query}
    return client.post("/score/batch", params=query, headers=headers, **body)


def submit_batch(client, rows, key=None, **query):
    return assert_status(post_batch(client, rows, key, **query), 202)["id"]


def wait_for_batch(client, job_id, expected_state="succeeded"):
    def find_finished_job():
        job = assert_status(client.get(f"/jobs/{job_id}"))
        return job["finished_at"] and job

    job = wait_until(find_finished_job)
    assert job["state"] == expected_state, job
    return job


def get_results(client, job_id):
    wait_for_batch(client, job_id)
    return assert_status(client.get(f"/jobs/{job_id}/results"))["results"]


def count_decisions(app, prefix):
    query = "SELECT count(*) FROM decisions WHERE reference LIKE :pattern"
    return app.execute_sql(query, pattern=f"{prefix}-%")[0][0]


def read_chunks(app, kind):
    rows = app.execute_sql(f"SELECT content FROM batch_{kind}_chunks")
    return b"".join(zstd.decompress(content) for (content,) in rows)


def set_job_age(app, job_id, days):
    timestamp = (get_utc_now() - timedelta(days=days)).strftime("%Y-%m-%d %H:%M:%S.%f+00:00")
    statement = "UPDATE jobs SET created_at = :time{} WHERE id = :id"
    app.execute_sql(statement.format(""), time=timestamp, id=job_id)
    statement = statement.format(", finished_at = :time") + " AND finished_at IS NOT NULL"
    app.execute_sql(statement, time=timestamp, id=job_id)


@contextmanager
def pause_first_batch():
    """Block the first batch before it stores its second slice. Yield an event set at that point."""
    paused, released, encode_results = (
        threading.Event(),
        threading.Event(),
        execution.encode_results,
    )
    calls = []

    def encode_after_release(*arguments):
        calls.append(None)
        if len(calls) == 2:
            paused.set()
            released.wait(120)
        return encode_results(*arguments)

    with patch.object(execution, "encode_results", encode_after_release):
        try:
            yield paused
        finally:
            released.set()


@pytest.mark.both_databases
def test_results_equal_the_synchronous_response(app):
    file = "salary,experience\n" + "7,1\n" * 600 + "many,1\n5,0.5\n"
    response = post_batch(app.admin, file, "file", language="vi")
    job_id = assert_status(response, 202)["id"]
    assert response.headers["location"] == f"/jobs/{job_id}"
    job = wait_for_batch(app.admin, job_id)
    assert (job["rows"], job["scored_rows"], job["progress"]) == (602, 602, 1)
    for headers in ({}, CSV_HEADERS):
        actual = app.admin.get(f"/jobs/{job_id}/results", headers=headers)
        expected = post_batch(app.admin, file, "file", headers, language="vi", wait=True)
        assert (actual.status_code, actual.content) == (200, expected.content)
        assert actual.headers.get("loandesk-warnings") == expected.headers.get("loandesk-warnings")
    assert "reference_column_missing" in actual.headers["loandesk-warnings"]
    wait_until(lambda: not read_chunks(app, "upload"))


def test_dry_run_stores_results_and_no_decision(app):
    analyst, rows = app.create_role_client("analyst"), build_rows("dry")
    assert_problem(post_batch(analyst, rows), 403, "recorded_batch_forbidden")
    job_id = submit_batch(analyst, rows, record=False)
    actual = get_results(analyst, job_id)
    expected = assert_status(post_batch(analyst, rows, record=False, wait=True))["results"]
    assert actual[0]["created_at"].endswith("Z")
    assert [row | {"created_at": None} for row in actual] == [
        row | {"created_at": None} for row in expected
    ]
    assert len(analyst.get(f"/jobs/{job_id}/results", headers=CSV_HEADERS).text.splitlines()) == 4
    assert count_decisions(app, "dry") == 0
    assert get_results(analyst, submit_batch(analyst, [], record=False)) == []


@pytest.mark.both_databases
@pytest.mark.parametrize("record", [True, False])
@pytest.mark.parametrize("has_key", [True, False])
def test_repeat_returns_the_same_job(app, has_key, record):
    prefix = f"repeat{has_key}{record}"
    rows, key = build_rows(prefix), prefix if has_key else None
    job_id = submit_batch(app.admin, rows, key, record=record)
    assert submit_batch(app.admin, rows, key, record=record) == job_id
    wait_for_batch(app.admin, job_id)
    assert submit_batch(app.admin, rows, key, record=record) == job_id
    assert count_decisions(app, prefix) == 2 * record
    response = post_batch(app.admin, rows[:1], key, record=record)
    if has_key:
        assert assert_problem(response, 422)["errors"][0]["code"] == "idempotency_key_reused"
    else:
        assert assert_status(response, 202)["id"] != job_id


def test_dry_run_uses_a_candidate_without_a_policy(app):
    assert_status(app.train("candidate", generate_book(), FAST_SPEC), 201)
    query = {"model": "candidate", "version": 1, "record": False}
    [actual] = get_results(app.admin, submit_batch(app.admin, [APPLICANT], **query))
    [expected] = assert_status(post_batch(app.admin, [APPLICANT], wait=True, **query))["results"]
    assert actual | {"created_at": None} == expected | {"created_at": None}


def test_invalid_file_fails_with_the_synchronous_error(app):
    file = "salary,reference\n7,A\n"
    job_id = submit_batch(app.admin, file)
    job = wait_for_batch(app.admin, job_id, "failed")
    expected = assert_problem(post_batch(app.admin, file, wait=True), 422)
    assert assert_problem(app.admin.get(f"/jobs/{job_id}/results"), 422) == expected
    assert job["error"]["errors"] == expected["errors"]


def test_job_is_visible_only_to_its_sender_within_scope(app):
    key = app.create_key("client")
    job_id = submit_batch(app.create_http_client(key["key"]), build_rows("private"))

    def create_replacement(**limits):
        body = {"name": key["name"], "role": "client", "replaces": key["id"], **limits}
        created_key = assert_status(app.admin.post("/admin/keys", json=body), 201)
        return app.create_http_client(created_key["key"])

    assert len(get_results(create_replacement(), job_id)) == 3
    out_of_scope = create_replacement(models=["savings-assets-income"])
    assert_problem(post_batch(out_of_scope, build_rows("scope")), 403, "model_out_of_scope")
    for client in (app.create_role_client("client"), out_of_scope):
        for method, suffix in (("GET", ""), ("DELETE", ""), ("GET", "/results")):
            assert_problem(client.request(method, f"/jobs/{job_id}{suffix}"), 404, "job_not_found")
    wait_for_batch(app.admin, job_id)
    assert_problem(app.admin.get(f"/jobs/{job_id}/results"), 403, "job_results_forbidden")
    assert_problem(app.admin.get(f"/admin/jobs/{job_id}"), 404, "job_not_found")


def test_cancelled_batch_is_completed_by_a_repeat(app):
    rows = build_rows("cancel", 2600)
    with pause_first_batch() as paused:
        job_id = submit_batch(app.admin, rows)
        assert paused.wait(120)
        job = assert_status(app.admin.get(f"/jobs/{job_id}"))
        assert (job["state"], job["progress"]) == ("running", 500 / 2600)
        assert_problem(app.admin.get(f"/jobs/{job_id}/results"), 409, "job_not_finished")
        assert assert_status(app.admin.delete(f"/jobs/{job_id}"))["state"] == "cancelled"
        assert not read_chunks(app, "upload")
    assert_problem(app.admin.get(f"/jobs/{job_id}/results"), 409, "job_not_succeeded")
    wait_until(lambda: not app.services.spool.is_busy)
    assert 0 < count_decisions(app, "cancel") < 2599
    assert len(get_results(app.admin, submit_batch(app.admin, rows))) == 2600
    assert count_decisions(app, "cancel") == 2599


def test_trainings_and_batches_do_not_block_each_other(app):
    with pause_first_batch() as paused:
        job_id = submit_batch(app.admin, build_rows("parallel", 600))
        assert paused.wait(120)
        training_id = start_slow_training(app, "parallel")
    wait_for_batch(app.admin, job_id)
    assert assert_status(app.admin.delete(f"/admin/jobs/{training_id}"))["state"] == "cancelled"


def test_batch_is_resumed_three_times_by_its_original_policy(start_app):
    app, rows = start_app(), build_rows("resume", 2600)

    def interrupt_after_one_slice(job):
        if app.execute_sql("SELECT max(scored_row_count) FROM batch_jobs")[0][0] > job.lease * 500:
            job.cancel_event.set()
        check_cancelled(job)

    check_cancelled = execution.JobContext.check_cancelled
    with (
        patch("loandesk.services.jobs._HEARTBEAT_INTERVAL_SECONDS", 0.05),
        patch.object(execution.JobContext, "check_cancelled", interrupt_after_one_slice),
    ):
        job_id = submit_batch(app.restart().admin, rows, "resume")
        path = f"/admin/models/{SALARY_MODEL}/policy"
        assert_status(app.admin.put(path, json={"threshold": 0.99}))
        job = wait_for_batch(app.admin, job_id, "failed")
    assert (job["error"]["code"], job["resume_count"]) == ("job_resume_limit_exceeded", 3)
    assert job["scored_rows"] == 2000
    results = get_results(app.admin, submit_batch(app.admin, rows, "resume"))
    assert [row["reference"] for row in results] == [row["reference"] for row in rows]
    assert app.execute_sql("SELECT policy, count(*) FROM decisions GROUP BY policy") == [(1, 2599)]


@pytest.mark.both_databases
def test_stalled_server_cannot_write_after_a_takeover(start_app):
    app = start_app()
    with pause_first_batch() as paused:
        job_id = submit_batch(app.admin, build_rows("stall", 2600))
        assert paused.wait(120)
        # What another replica's takeover does. This server then takes the job over in turn.
        app.execute_sql("UPDATE jobs SET lease = lease + 1, heartbeat_at = '2020-01-01 00:00:00'")
    assert len(get_results(app.admin, job_id)) == 2600
    assert wait_for_batch(app.admin, job_id)["resume_count"] == 1
    assert count_decisions(app, "stall") == 2599


@pytest.mark.both_databases
def test_erasure_reaches_results_and_row_errors(app):
    rows, analyst = build_rows("erase"), app.create_role_client("analyst")
    jobs = [
        (app.admin, submit_batch(app.admin, rows)),
        (analyst, submit_batch(analyst, rows, record=False)),
    ]
    decision_id = get_results(*jobs[0])[0]["id"]
    wait_for_batch(*jobs[1])
    assert b"erase-invalid-cell" in read_chunks(app, "result")
    summary = assert_status(app.admin.post("/admin/erasures", json={"id": decision_id}))
    assert summary == {"decisions": 1, "book_rows": 0, "result_rows": 1}
    summary = assert_status(app.admin.post("/admin/erasures", json={"reference": "erase-2"}))
    assert summary == {"decisions": 0, "book_rows": 0, "result_rows": 2}
    for client, job_id in jobs:
        *erased_rows, kept_row = get_results(client, job_id)
        assert [(row["reference"], row["error"]["code"]) for row in erased_rows] == [
            (None, "batch_row_erased")
        ] * 2
        assert (kept_row["reference"], "decision" in kept_row) == ("erase-3", True)
        query = "SELECT repeat_hash, payload_hash FROM batch_jobs WHERE job_id = :id"
        assert app.execute_sql(query, id=job_id) == [(None, None)]
    stored = read_chunks(app, "result") + read_chunks(app, "upload")
    assert not any(text in stored for text in (b"erase-1", b"erase-2", b"erase-invalid-cell"))


def test_erasing_the_only_applicant_removes_the_batch_hashes(app):
    job_id = submit_batch(app.admin, build_rows("single")[:1], "single")
    wait_for_batch(app.admin, job_id)
    assert_status(app.admin.post("/admin/erasures", json={"reference": "single-1"}))
    query = "SELECT repeat_hash, request_hash, payload_hash FROM batch_jobs WHERE job_id = :id"
    assert app.execute_sql(query, id=job_id) == [(None, None, None)]


def test_stored_upload_blocks_erasure_and_is_deleted_by_retention(start_app):
    app = start_app(retention_days=2)
    finished_id = submit_batch(app.admin, build_rows("old"), record=False)
    wait_for_batch(app.admin, finished_id)
    with pause_first_batch() as paused, patch.object(erasure, "_UPLOAD_TIMEOUT_SECONDS", 0.1):
        job_id = submit_batch(app.admin, build_rows("stored", 1600))
        assert paused.wait(120)
        response = app.admin.post("/admin/erasures", json={"reference": "stored-1600"})
        problem = assert_problem(response, 409, "erasure_blocked_by_batch")
        assert problem["parameters"] == {"job_id": job_id}
        assert b"stored-1600" in read_chunks(app, "upload")
        for old_id in (finished_id, job_id):
            set_job_age(app, old_id, days=3)
        app.services.batch_expiry.delete_expired_data()
        assert read_chunks(app, "upload") + read_chunks(app, "result") == b""
    assert wait_for_batch(app.admin, job_id, "failed")["error"]["code"] == "batch_upload_expired"


@pytest.mark.both_databases
def test_results_expire_after_seven_days(app):
    job_id = submit_batch(app.admin, build_rows("expire"), record=False)
    wait_for_batch(app.admin, job_id)
    set_job_age(app, job_id, days=6.9)
    app.services.batch_expiry.delete_expired_data()
    assert len(get_results(app.admin, job_id)) == 3
    set_job_age(app, job_id, days=7.1)
    assert_problem(app.admin.get(f"/jobs/{job_id}/results"), 404, "job_results_expired")
    app.services.batch_expiry.delete_expired_data()
    assert b"expire-" not in read_chunks(app, "result")
    assert wait_for_batch(app.admin, job_id)["results_expire_at"] is None
