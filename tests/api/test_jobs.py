"""Training jobs that are cancelled, killed or over a limit."""

import os
import signal
from pathlib import Path

import pytest

from tests.api.calls import (
    SALARY_APPLICANT,
    SALARY_MODEL,
    get_json,
    start_slow_training,
    train_version,
    wait_for_job,
)
from tests.api.messages import assert_error, assert_message
from tests.books import APPLICANT, FAST_SPEC, generate_book
from tests.harness import assert_problem, assert_status

BOOK = generate_book()


def find_worker_pid(server):
    task_directory = Path(f"/proc/{server.process.pid}/task")
    if not task_directory.exists():
        pytest.skip("requires Linux's /proc")
    child_pids = [
        pid for task in task_directory.iterdir() for pid in (task / "children").read_text().split()
    ]
    [pid] = [pid for pid in child_pids if "serve_tasks" in Path(f"/proc/{pid}/cmdline").read_text()]
    return int(pid)


def test_queued_job_does_not_activate_after_its_key_is_revoked(app):
    key = app.create_key("admin")
    blocking_id = start_slow_training(app, "blocking")
    client = app.create_http_client(key["key"])
    response = app.train("revoked", BOOK, FAST_SPEC, client=client, wait=False, activate=True)
    assert_status(app.admin.delete(f"/admin/keys/{key['id']}"))
    assert_status(app.admin.delete(f"/admin/jobs/{blocking_id}"))
    job = wait_for_job(app, assert_status(response, 202)["id"], "failed")
    assert_message(job["error"], "key_revoked_during_request")
    assert get_json(app, "/models/revoked")["version"] is None


@pytest.mark.both_databases
def test_cancelled_killed_and_interrupted_jobs_do_not_affect_the_live_model(start_server):
    server = start_server()
    train_version(server, "live", BOOK, FAST_SPEC, activate=True)
    expected_probability = server.score("live", APPLICANT)["probability"]

    running_id = start_slow_training(server, "live")
    queued_id = assert_status(server.train("live", wait=False), 202)["id"]
    response = server.create_role_client("analyst").delete(f"/admin/jobs/{running_id}")
    assert_problem(response, 403, "job_cancellation_forbidden")
    for job_id in (queued_id, running_id):
        assert assert_status(server.admin.delete(f"/admin/jobs/{job_id}"))["state"] == "cancelled"

    killed_id = start_slow_training(server, "live")
    os.kill(find_worker_pid(server), signal.SIGKILL)
    assert wait_for_job(server, killed_id, "failed")["error"]["code"] == "worker_killed"

    interrupted_id = start_slow_training(server, "live")
    server.restart(kill=True)
    assert wait_for_job(server, interrupted_id, "failed")["error"]["code"] == "job_interrupted"

    assert server.score("live", APPLICANT)["probability"] == expected_probability
    assert len(get_json(server, "/admin/models/live/versions")["items"]) == 1
    assert not list(server.directory.glob("data/*spool*/0*"))


def test_training_over_the_time_or_size_limit_does_not_affect_scoring(start_app):
    app = start_app(max_training_seconds=0.01, max_file_bytes=30_000)
    assert_error(app.train("slow", BOOK, FAST_SPEC), 422, "worker_timeout", seconds=0.01)
    assert_error(
        app.train("large", BOOK * 2, FAST_SPEC), 413, "request_body_too_large", max_bytes=30_000
    )
    assert app.score(SALARY_MODEL, SALARY_APPLICANT)["recorded"]
