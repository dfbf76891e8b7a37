"""A background batch whose server is killed, stopped or frozen."""

import csv
import signal
import time
from pathlib import Path

import pytest

from tests.faults.load import IS_FULL_RUN
from tests.harness import assert_status, wait_until

_ROW_COUNT = 1_000_000 if IS_FULL_RUN else 12_000
_TIMEOUT_SECONDS = 1800 if IS_FULL_RUN else 120
_MAX_MEMORY_GROWTH_BYTES = 150 * 2**20
_POLL_DELAY_SECONDS = 0.2 if IS_FULL_RUN else 0
_STALE_HEARTBEAT = "UPDATE jobs SET heartbeat_at = '2020-01-01 00:00:00'"


def submit_batch(server, row_count):
    lines = (f"R{n},{4 + n % 61 / 10:.1f},{n % 31 / 10}\n" for n in range(row_count))
    file = "reference,salary,experience\n" + "".join(lines)
    url = "/score/batch?model=salary-experience&wait=false"
    return assert_status(server.admin.post(url, files={"data": ("batch.csv", file)}), 202)["id"]


def wait_for_progress(server, job_id, resume_count, min_rows=None):
    """Return the job once it has `resume_count` and `min_rows` results, or else has succeeded."""

    def find_job():
        time.sleep(_POLL_DELAY_SECONDS)
        job = assert_status(server.admin.get(f"/jobs/{job_id}"))
        assert job["state"] in ("queued", "running", "succeeded"), job
        has_rows = min_rows and job["scored_rows"] >= min_rows
        has_progress = has_rows and job["resume_count"] == resume_count
        return (has_progress or job["state"] == "succeeded") and job

    job = wait_until(find_job, _TIMEOUT_SECONDS)
    assert job["resume_count"] == resume_count
    assert job["state"] == ("running" if min_rows else "succeeded")
    return job


def assert_one_decision_per_row(server, job_id, row_count):
    query = "SELECT count(*), count(DISTINCT reference) FROM decisions"
    assert server.execute_sql(query) == [(row_count, row_count)]
    path, headers = f"/jobs/{job_id}/results", {"Accept": "text/csv"}
    with server.admin.stream("GET", path, headers=headers) as response:
        rows = csv.DictReader(response.iter_lines())
        for number, row in zip(range(row_count), rows, strict=True):
            assert (row["reference"], row["error"]) == (f"R{number}", "")
    wait_until(lambda: server.execute_sql("SELECT count(*) FROM batch_upload_chunks") == [(0,)])


def read_peak_memory_bytes(server):
    """Return the peak resident memory of `server`, or 0 without Linux's /proc."""
    path = Path(f"/proc/{server.process.pid}/status")
    return int(path.read_text().split("VmHWM:")[1].split()[0]) * 1024 if path.exists() else 0


@pytest.mark.both_databases
def test_batch_survives_two_kills(start_server):
    server = start_server()
    idle_memory_bytes = read_peak_memory_bytes(server)
    job_id, memory_peaks, scored_count = submit_batch(server, _ROW_COUNT), [], 0
    for resume_count in range(2):
        min_rows = scored_count + _ROW_COUNT // 8
        scored_count = wait_for_progress(server, job_id, resume_count, min_rows)["scored_rows"]
        memory_peaks.append(read_peak_memory_bytes(server))
        server.stop(kill=True)
        if not IS_FULL_RUN:
            # Skips the heartbeat timeout of PostgreSQL replicas.
            server.execute_sql(_STALE_HEARTBEAT)
        server.start()
    wait_for_progress(server, job_id, resume_count=2)
    assert_one_decision_per_row(server, job_id, _ROW_COUNT)
    growth_bytes = max(*memory_peaks, read_peak_memory_bytes(server)) - idle_memory_bytes
    print(f"\n{_ROW_COUNT} rows; the server's peak memory grew by {growth_bytes >> 20} MiB")
    assert growth_bytes < _MAX_MEMORY_GROWTH_BYTES
    if not IS_FULL_RUN:
        # Replaying a million decisions can exceed the timeout of `run_command`.
        verified = server.run_command("verify")
        assert (verified.returncode, f"Replayed: {_ROW_COUNT}." in verified.stdout) == (0, True)


@pytest.mark.skipif(not IS_FULL_RUN, reason="waits for heartbeat timeouts")
def test_replica_takes_over_from_a_frozen_and_from_a_stopped_server(start_replica):
    first = start_replica()
    second = start_replica(database_url=first.database_url)
    row_count = 100_000
    job_id = submit_batch(first, row_count)
    wait_for_progress(first, job_id, 0, min_rows=1)
    first.process.send_signal(signal.SIGSTOP)
    try:
        job = wait_for_progress(second, job_id, 1, min_rows=1)
    finally:
        first.process.send_signal(signal.SIGCONT)
    wait_for_progress(second, job_id, 1, min_rows=job["scored_rows"] + 3000)
    second.stop()
    wait_for_progress(first, job_id, resume_count=2)
    assert_one_decision_per_row(first, job_id, row_count)
    assert first.run_command("verify").returncode == 0
