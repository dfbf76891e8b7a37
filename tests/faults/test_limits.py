"""Requests within the limits must not exhaust the server's memory, threads or TMPDIR."""

import errno
import re
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from loandesk.services.decisions.batches import BatchService
from tests.faults.load import IS_FULL_RUN
from tests.harness import assert_problem, assert_status, wait_until

BATCH_URL = "/score/batch?model=salary-experience"
BATCH = "salary,experience\n" + "5.5,0.5\n" * 10_000


def get_peak_megabytes(server):
    status_path = Path(f"/proc/{server.process.pid}/status")
    if not status_path.exists():
        pytest.skip("needs Linux")
    return int(re.search(r"VmHWM:\s+(\d+)", status_path.read_text())[1]) / 1024


def test_large_outcome_report_is_parsed_outside_the_server(start_server):
    server = start_server()
    # In the server, 2 million objects would take over 140 MB.
    object_count = 42_000_000 if IS_FULL_RUN else 2_000_000
    body = b"[" + b"{}," * object_count + b"{}]"
    assert_problem(server.admin.post("/outcomes", content=body), 413, "too_many_outcomes")
    row_count = 1_000_000 if IS_FULL_RUN else 10_000
    response = server.admin.post("/outcomes", content=b"[" + b"{}," * (row_count - 1) + b"{}]")
    assert [row["row"] for row in assert_status(response)["rejected"]] == [*range(1, row_count + 1)]
    assert get_peak_megabytes(server) < (300 if IS_FULL_RUN else 200)


def test_one_outcome_does_not_wait_behind_batches(app, monkeypatch):
    started, release = [], threading.Event()

    def block_batch(*_):
        started.append(True)
        release.wait(60)
        yield from ()

    monkeypatch.setattr(BatchService, "score_batch", block_batch)
    decision = app.score("salary-experience", {"salary": 7, "experience": 1})
    with ThreadPoolExecutor(5) as executor:
        try:
            batches = [
                executor.submit(app.admin.post, BATCH_URL, files={"data": BATCH}) for _ in range(5)
            ]
            wait_until(lambda: len(started) == 4)
            response = app.admin.post("/outcomes", json={"id": decision["id"], "outcome": "good"})
            assert not any(batch.done() for batch in batches)
        finally:
            release.set()
    assert assert_status(response)["recorded"] == 1


def test_batch_response_needs_no_temporary_file(app, monkeypatch):
    def fail_with_full_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", fail_with_full_disk)
    response = app.admin.post(BATCH_URL, files={"data": BATCH})
    assert len(assert_status(response)["results"]) == 10_000
