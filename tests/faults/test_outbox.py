"""Reviews reach the feed once and a webhook at least once, while processes are killed."""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count

import httpx
import pytest

from tests.api.calls import SALARY_APPLICANT, SALARY_MODEL, get_json, post_review, score_rows
from tests.faults.load import IS_FULL_RUN
from tests.harness import PROJECT_ROOT, assert_status, find_free_port, wait_until
from tests.webhook_receiver import Receiver

SETTINGS = {"webhook_hosts": "127.0.0.1", "webhook_timeout_seconds": 1}
REVIEW_COUNT, KILL_ROUND_COUNT = (1000, 4) if IS_FULL_RUN else (48, 1)
REVIEWER_COUNT = 4
MAX_ATTEMPTS = 2000


class ReceiverProcess:
    def __init__(self, port, secret, output_path):
        self._command = [sys.executable, "-m", "tests.webhook_receiver", str(port), secret]
        self._output_path = output_path
        output_path.touch()
        self.start()

    def start(self):
        self._process = subprocess.Popen([*self._command, self._output_path], cwd=PROJECT_ROOT)

    def stop(self, kill=True):
        self._process.kill()
        self._process.wait()

    def read_messages(self):
        return list(map(json.loads, self._output_path.read_text().split("\n")[:-1]))


def send_with_failover(clients, first_index, method, url, **options):
    """Send a request to each of `clients` in turn until one responds with a status below 500."""
    for index in range(first_index, first_index + MAX_ATTEMPTS):
        try:
            response = clients[index % len(clients)].request(method, url, **options)
            if response.status_code < 500:
                return response
        except httpx.TransportError:
            time.sleep(0.02)
    raise TimeoutError(f"{method} {url} failed {MAX_ATTEMPTS} times")


def test_reviews_survive_kills_of_both_replicas_and_the_receiver(start_replica, tmp_path):
    first = start_replica(**SETTINGS)
    second = start_replica(database_url=first.database_url, **SETTINGS)
    clients = [replica.create_http_client(first.admin_key) for replica in (first, second)]
    decisions = score_rows(first, SALARY_MODEL, [SALARY_APPLICANT] * REVIEW_COUNT)
    port = find_free_port()
    body = {"url": f"http://127.0.0.1:{port}/", "events": ["decision.reviewed"]}
    webhook = assert_status(first.admin.post("/admin/webhooks", json=body), 201)
    receiver = ReceiverProcess(port, webhook["secret"], tmp_path / "messages.jsonl")
    reviewed_ids, feed_items, stop_event = [], [], threading.Event()

    def review_decision(index):
        url = f"/decisions/{decisions[index]['id']}/review"
        review = {"decision": "decline", "reasons": ["Unverified income."]}
        response = send_with_failover(clients, index, "POST", url, json=review)
        # A retry conflicts if the killed replica had committed the review.
        assert response.status_code == 201 or response.json()["code"] == "decision_already_reviewed"
        reviewed_ids.append(decisions[index]["id"])

    def poll_feed():
        query = {}
        for index in count():
            is_last_poll = stop_event.wait(0.01)
            feed = assert_status(
                send_with_failover(clients, index, "GET", "/changes", params=query)
            )
            feed_items.extend(feed["items"])
            query = {"cursor": feed["next"]}
            if is_last_poll and not feed["has_more"]:
                return

    with ExitStack() as resources:
        resources.callback(receiver.stop)
        pool = resources.enter_context(ThreadPoolExecutor(REVIEWER_COUNT + 1))
        resources.callback(stop_event.set)
        polling = pool.submit(poll_feed)
        killed_processes = [first, receiver, second] * KILL_ROUND_COUNT
        for offset, process in enumerate(killed_processes):
            # Each kill happens halfway through its own share of the reviews.
            indices = range(offset, REVIEW_COUNT, len(killed_processes))
            expected_count = len(reviewed_ids) + len(indices) // 2
            results = pool.map(review_decision, indices)
            wait_until(lambda expected_count=expected_count: len(reviewed_ids) >= expected_count)
            process.stop(kill=True)
            list(results)
            process.start()
        stop_event.set()
        polling.result()
        deliveries_path = f"/admin/webhooks/{webhook['id']}/deliveries"
        wait_until(lambda: not get_json(first, deliveries_path, state="pending", limit=1)["items"])

    feed_ids = [item["data"]["decision_id"] for item in feed_items]
    assert sorted(feed_ids) == [decision["id"] for decision in decisions]
    assert feed_items == get_json(second, "/changes", limit=1000)["items"]
    messages = receiver.read_messages()
    assert {item["id"]: item for item in messages} == {item["id"]: item for item in feed_items}
    [(attempt_count,)] = first.execute_sql("SELECT sum(attempts) FROM webhook_deliveries")
    print(f"\n{len(feed_items)} in the feed, {len(messages)} received, {attempt_count} attempts")


@pytest.mark.skipif(not IS_FULL_RUN, reason="runs under `make faults`")
def test_lease_of_a_killed_replica_is_taken_over(start_replica):
    first = start_replica(**SETTINGS)
    with Receiver() as receiver:
        path = receiver.subscribe(first.admin)
        # The sender dies after the receiver has the request, and before it has the response.
        receiver.respond = lambda _: first.stop(kill=True)
        post_review(first.admin, first.score(SALARY_MODEL, SALARY_APPLICANT)["id"])
        wait_until(lambda: first.process.poll() is not None)
        receiver.set_status(204)
        second = start_replica(database_url=first.database_url, **SETTINGS)
        wait_until(lambda: get_json(second, f"{path}/deliveries", state="delivered")["items"])
        assert receiver.messages == get_json(second, "/changes")["items"] * 2
