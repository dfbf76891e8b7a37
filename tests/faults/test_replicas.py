import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx
import pytest

from tests.books import LONG_BOOK, SLOW_SPEC
from tests.faults.load import IS_FULL_RUN, LoadGenerator
from tests.harness import (
    Server,
    assert_problem,
    assert_status,
    wait_until,
)
from tests.nginx import run_nginx

MODEL = "salary-experience"
MODEL_URL = f"/admin/models/{MODEL}"
APPLICANT = {"salary": 7, "experience": 1}


@pytest.fixture
def replicas(start_replica):
    first = start_replica()
    return first, start_replica(database_url=first.settings["database_url"])


def test_no_decision_is_lost_or_duplicated_in_crashes(replicas, cluster, tmp_path):
    with run_nginx(replicas, tmp_path) as url, LoadGenerator(url, replicas[0].admin_key) as load:
        for round_index in range(10 if IS_FULL_RUN else 1):
            killed, survivor = replicas[round_index % 2], replicas[1 - round_index % 2]
            load.wait_for_responses()
            assert_status(
                killed.admin.post(f"{MODEL_URL}/activate", json={"version": 2 - round_index % 2})
            )
            load.wait_for_responses()
            killed.stop(kill=True)
            assert_status(
                survivor.admin.put(
                    f"{MODEL_URL}/policy", json={"threshold": 0.6 + round_index / 100}
                )
            )
            load.wait_for_responses()
            killed.start()
            cluster.stop()
            try:
                rejected = survivor.admin.post("/score", json=APPLICANT)
                assert_problem(rejected, 503)
                assert rejected.headers["retry-after"] == "1"
                assert_problem(survivor.admin.get("/health/ready"), 503)
                assert_status(survivor.admin.get("/health/live"))
                assert 'status="503"' in survivor.admin.get("/metrics").text
            finally:
                cluster.start()
            for replica in replicas:
                wait_until(lambda replica=replica: replica.admin.get("/health/ready").is_success)
            load.wait_for_responses()
    assert 500 not in load.statuses
    assert (
        len({(decision["version"], decision["policy"]) for decision in load.responses.values()})
        >= 3
    )
    load.assert_all_recorded(replicas[0])


def test_a_change_reaches_every_replica_within_a_second(replicas):
    first, second = replicas
    created = first.create_key("client")
    caller = second.create_http_client(created["key"])
    assert assert_status(caller.post("/score", json=APPLICANT))["version"] == 1
    assert_status(first.admin.post(f"{MODEL_URL}/activate", json={"version": 2}))
    assert_status(first.admin.put(f"{MODEL_URL}/policy", json={"threshold": 0.9}))
    assert_status(first.admin.delete(f"/admin/keys/{created['id']}"))
    # The documented bound on cache staleness, which holds on a machine of any speed.
    time.sleep(1)
    assert_problem(caller.post("/score", json=APPLICANT), 401)
    decision = second.score(MODEL, APPLICANT)
    assert (decision["version"], decision["threshold"]) == (2, 0.9)


def test_replica_without_database_serves_nothing_from_cache(start_replica, cluster):
    replica = start_replica()
    assert_status(replica.admin.post("/explain", json=APPLICANT))
    cluster.stop()
    try:
        time.sleep(1)
        problem = assert_problem(replica.admin.post("/explain", json=APPLICANT), 503)
        assert problem["code"] == "cache_refresh_failed"
    finally:
        cluster.start()
    assert_status(replica.admin.post("/explain", json=APPLICANT))


def test_one_idempotency_key_makes_one_decision_across_replicas(replicas):
    def post_score(number):
        headers = {"Idempotency-Key": str(number // 4)}
        return replicas[number % 2].admin.post("/score", json=APPLICANT, headers=headers)

    with ThreadPoolExecutor(16) as pool:
        responses = list(pool.map(post_score, range(400)))
    assert {response.status_code for response in responses} <= {200, 409}
    stored = {id for (id,) in replicas[0].execute_sql("SELECT id FROM decisions")}
    assert len(stored) == 100
    assert {response.json()["id"] for response in responses if response.is_success} == stored


def test_simultaneous_first_starts_migrate_and_train_once(empty_settings, tmp_path_factory):
    settings = empty_settings("postgresql")
    with ExitStack() as running, ThreadPoolExecutor(3) as pool:
        servers = [
            running.enter_context(closing(Server(tmp_path_factory.mktemp("first"), **settings)))
            for _ in range(3)
        ]
        for server in pool.map(Server.start, servers):
            assert server.score(MODEL, APPLICANT)["version"] == 1
        for table, rows in {"versions": 4, "books": 2, "keys": 1, "installation": 1}.items():
            assert servers[0].execute_sql(f"SELECT count(*) FROM {table}") == [(rows,)]


def test_job_is_cancellable_from_another_replica_and_fails_if_its_replica_dies(replicas):
    first, second = replicas

    def get_state(job):
        return assert_status(second.admin.get(f"/admin/jobs/{job}"))["state"]

    cancelled, orphaned = (
        assert_status(first.train("long", LONG_BOOK, SLOW_SPEC, wait=False), 202)["id"]
        for _ in range(2)
    )
    wait_until(lambda: get_state(cancelled) == "running")
    assert_status(second.admin.delete(f"/admin/jobs/{cancelled}"))
    wait_until(lambda: get_state(orphaned) == "running")
    second.restart()
    assert get_state(orphaned) == "running"
    first.process.send_signal(signal.SIGKILL)
    wait_until(lambda: get_state(orphaned) == "failed")


def test_metrics_add_up_over_several_workers(start_replica):
    server = start_replica(workers=2)
    headers = {"Authorization": f"Bearer {server.admin_key}"}
    workers = set()

    def has_reached_both_workers():
        # A new connection each time, which either worker may take.
        response = httpx.post(
            f"{server.url}/score", json=APPLICANT, headers=headers, trust_env=False
        )
        workers.add(response.headers["x-request-id"].partition("-")[0])
        return assert_status(response) and len(workers) == 2

    wait_until(has_reached_both_workers)
    assert_status(server.train(MODEL), 201)
    [(decisions,)] = server.execute_sql("SELECT count(*) FROM decisions")
    labels = f'decision="approve",model="{MODEL}",version="1"'
    assert (
        f"loandesk_decisions_total{{{labels}}} {decisions}.0" in server.admin.get("/metrics").text
    )
    server.stop()
    assert server.process.returncode == 0
