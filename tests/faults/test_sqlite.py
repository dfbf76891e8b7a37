import resource
import secrets
import shutil
import subprocess
from contextlib import closing

import pytest

from tests.faults.load import IS_FULL_RUN, LoadGenerator
from tests.harness import Server, assert_problem, assert_status, wait_until

APPLICANT = {"salary": 7, "experience": 1}


def test_no_answered_decision_is_lost_when_the_server_is_killed(start_server):
    server = start_server()
    with LoadGenerator(server.url, server.admin_key) as load:
        for _ in range(50 if IS_FULL_RUN else 3):
            load.wait_for_responses()
            server.restart(kill=True)
    assert load.statuses["connection error"]
    load.assert_all_recorded(server)
    assert server.execute_sql("PRAGMA integrity_check") == [("ok",)]


def test_sigterm_drains_accepted_requests(start_server):
    server = start_server()
    with LoadGenerator(server.url, server.admin_key) as load:
        load.wait_for_responses()
        server.stop()
        assert server.process.returncode == 0
        stored = {
            reference for (reference,) in server.execute_sql("SELECT reference FROM decisions")
        }
        wait_until(lambda: stored == set(load.responses), timeout_seconds=10)
        server.start()


@pytest.fixture
def small_disk_server(first_start, tmp_path):
    """Yield a server, and a function that fills or frees its disk.

    The disk is a small tmpfs where one may be mounted. Otherwise RLIMIT_FSIZE simulates it.
    """
    data = tmp_path / "data"
    data.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", data]
    mounted = subprocess.run(mount, capture_output=True).returncode == 0
    if not mounted and not hasattr(resource, "prlimit"):
        pytest.skip("needs Linux")

    def set_disk_full(full):
        if not mounted:
            limit = 4096 if full else resource.RLIM_INFINITY
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (limit, -1))
        elif full:
            subprocess.run(["dd", "if=/dev/zero", f"of={data}/filler"], capture_output=True)
        else:
            (data / "filler").unlink()

    try:
        shutil.copytree(first_start("sqlite").directory / "data", data, dirs_exist_ok=True)
        with closing(Server(tmp_path)) as server:
            yield server.start(), set_disk_full
    finally:
        if mounted:
            subprocess.run(["umount", data], check=True)


def test_full_disk_returns_503_and_recovers_when_freed(small_disk_server):
    server, set_disk_full = small_disk_server
    with LoadGenerator(server.url, server.admin_key) as load:
        load.wait_for_responses()
        set_disk_full(True)
        wait_until(lambda: load.statuses[503] > 20)

        def get_error_response():
            # A commit of one decision may still fit where a larger one did not.
            response = server.admin.post(
                "/score", json={**APPLICANT, "reference": secrets.token_hex()}
            )
            return response.is_error and response

        rejected = wait_until(get_error_response)
        assert_problem(rejected, 503)
        assert rejected.headers["retry-after"] == "1"
        assert_problem(server.admin.get("/health/ready"), 503)
        assert_problem(server.admin.post("/score/batch", files={"data": "salary\n7\n" * 9000}), 503)
        assert_status(server.admin.get("/health/live"))
        set_disk_full(False)
        load.wait_for_responses()
        wait_until(lambda: server.admin.get("/health/ready").is_success)
    assert set(load.statuses) == {200, 503}
    load.assert_all_recorded(server)


def test_full_queue_returns_503_and_records_only_successes(start_server):
    server = start_server(max_waiting_decisions=1)
    with LoadGenerator(server.url, server.admin_key) as load:
        wait_until(lambda: load.statuses[503] > 5)
    assert server.execute_sql("SELECT count(*) FROM decisions") == [(len(load.responses),)]
