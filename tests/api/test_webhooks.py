"""Webhooks, delivered to receivers on loopback."""

import shutil
import ssl
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from loandesk.problems import InvalidInput
from loandesk.services.outbox import dispatching, sending
from loandesk.services.outbox.destinations import HostAllowlist, parse_destination
from loandesk.services.outbox.dispatching import compute_next_attempt
from loandesk.store.webhook_deliveries import lease_deliveries, update_leased_delivery
from tests.api.calls import (
    BATCH_URL,
    SALARY_APPLICANT,
    SALARY_MODEL,
    SAVINGS_MODEL,
    count_rows,
    get_json,
    post_review,
    score_rows,
    train_version,
)
from tests.books import APPLICANT, SPEC, generate_book
from tests.harness import assert_problem, assert_status, skip_or_fail, wait_until
from tests.webhook_receiver import Receiver

LONG_AGO = "2020-01-01 00:00:00.000000"


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def app(start_app, monkeypatch):
    monkeypatch.setattr(dispatching, "_POLL_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr(dispatching, "_MIN_RETRY_DELAY", timedelta(seconds=0.05))
    return start_app(webhook_hosts="127.0.0.1")


def create_review(app):
    post_review(app.admin, app.score(SALARY_MODEL, SALARY_APPLICANT)["id"])


def wait_for_delivery(app, webhook_path, **expected):
    """Return the newest delivery of `webhook_path` once it has the fields of `expected`."""

    def find_delivery():
        delivery = get_json(app, f"{webhook_path}/deliveries")["items"][0]
        return delivery if delivery.items() >= expected.items() else None

    return wait_until(find_delivery)


@pytest.mark.both_databases
def test_review_is_retried_until_delivered_and_can_be_resent(app, receiver):
    path = receiver.subscribe(app.admin, url=f"{receiver.url}?token=in-the-url")
    receiver.set_status(503)
    create_review(app)
    wait_for_delivery(app, path, state="pending", error="http_status", http_status=503)
    app.execute_sql(f"UPDATE webhook_deliveries SET queued_at = '{LONG_AGO}'")
    failed = wait_for_delivery(app, path, state="failed", next_attempt_at=None)
    assert get_json(app, f"{path}/deliveries", state="delivered")["items"] == []

    assert_status(app.admin.post(f"{path}/deliveries/{failed['id']}/resend"), 202)
    receiver.wait_for_messages(failed["attempts"] + 1)
    receiver.set_status(204)
    delivered = wait_for_delivery(app, path, state="delivered", error=None, http_status=204)
    assert receiver.messages == get_json(app, "/changes")["items"] * delivered["attempts"]

    events = app.admin.get("/admin/events").text
    assert failed["id"] in app.log
    assert "in-the-url" not in app.log + events
    assert receiver.secret[6:] not in app.log + events + app.admin.get("/admin/webhooks").text
    assert_problem(app.admin.post(f"{path}/deliveries/1/resend"), 404, "webhook_delivery_not_found")
    assert_status(app.admin.delete(path), 204)
    assert_problem(app.admin.get(f"{path}/deliveries"), 404, "webhook_not_found")
    kinds = [event["kind"] for event in get_json(app, "/admin/events", limit=2)["items"]]
    assert kinds == ["webhook_deleted", "webhook_created"]


@pytest.mark.both_databases
def test_jobs_releases_and_findings_are_published_once(app, receiver):
    path = receiver.subscribe(
        app.admin, "job.finished", "version.activated", "policy.activated", "monitoring.finding"
    )
    create_review(app)
    train_version(app, "loans", generate_book(), SPEC, activate=True)
    data = {item["type"]: item["data"] for item in receiver.wait_for_messages(3)}
    job = get_json(app, f"/admin/jobs/{data['job.finished']['job_id']}")
    assert (job["state"], job["model"]) == (data["job.finished"]["state"], "loans")
    assert data["version.activated"]["version"] == data["policy.activated"]["policy"] == 1

    def publish_findings():
        app.services.finding_publisher.publish_new_findings(threading.Event())
        deliveries = get_json(app, f"{path}/deliveries")["items"]
        return [item["data"] for item in deliveries if item["type"] == "monitoring.finding"]

    score_rows(app, "loans", [APPLICANT] * 300)
    findings = wait_until(publish_findings)
    assert {(item["code"], item["feature"]) for item in findings} == {
        (item["code"], item.get("feature"))
        for item in get_json(app, "/admin/models/loans/monitoring")["findings"]
    }
    assert findings[0].keys() == {"model", "version", "code", "feature"}
    assert len(receiver.wait_for_messages(3 + len(findings))) == 3 + len(findings)
    assert publish_findings() == findings
    app.execute_sql(f"UPDATE published_findings SET last_seen_at = '{LONG_AGO}'")
    assert len(publish_findings()) == 2 * len(findings)

    page = get_json(app, f"{path}/deliveries", limit=2)
    rest = get_json(app, f"{path}/deliveries", cursor=page["next"])
    assert [item["id"] for item in page["items"] + rest["items"]] == [
        item["id"] for item in get_json(app, f"{path}/deliveries")["items"]
    ]


@pytest.mark.both_databases
def test_lease_is_exclusive_until_it_ends(app, receiver):
    path = receiver.subscribe(app.admin)
    app.restart(webhook_hosts="")
    create_review(app)
    write = app.services.webhook_dispatcher._database.write

    def lease_all(seconds):
        lease_end = datetime.now(UTC) + timedelta(seconds=seconds)
        webhook_id = path.rpartition("/")[2]
        return write(lambda connection: lease_deliveries(connection, webhook_id, lease_end, 10))

    [expired], [current] = lease_all(-1), lease_all(600)
    assert lease_all(600) == []
    write(lambda connection: update_leased_delivery(connection, current, state="delivered"))
    write(lambda connection: update_leased_delivery(connection, expired, state="failed"))
    [delivery] = get_json(app, f"{path}/deliveries")["items"]
    assert (delivery["state"], delivery["attempts"]) == ("delivered", 2)


def test_end_of_a_background_batch_is_published(app, receiver):
    receiver.subscribe(app.admin, "job.finished")
    job = assert_status(app.admin.post(f"{BATCH_URL}&wait=false", json=[SALARY_APPLICANT]), 202)
    [message] = receiver.wait_for_messages(1)
    assert message["data"] == {
        "model": SALARY_MODEL,
        "job_id": job["id"],
        "kind": "batch",
        "state": "succeeded",
        "version": None,
    }


def test_old_deliveries_are_purged_and_the_feed_is_kept(app, receiver):
    receiver.subscribe(app.admin, "decision.reviewed", "policy.activated")
    create_review(app)
    assert_status(app.admin.put(f"/admin/models/{SALARY_MODEL}/policy", json={"threshold": 0.6}))
    receiver.wait_for_messages(2)
    app.stop()
    app.execute_sql(f"UPDATE webhook_deliveries SET last_attempt_at = '{LONG_AGO}'")
    app.start()
    wait_until(lambda: count_rows(app, "webhook_deliveries") == 0)
    assert app.execute_sql("SELECT event FROM outbox") == [("decision.reviewed",)]


def test_limited_key_manages_only_webhooks_within_its_models(app, receiver):
    body = {"name": "savings", "role": "admin", "models": [SAVINGS_MODEL]}
    key = assert_status(app.admin.post("/admin/keys", json=body), 201)
    limited = app.create_http_client(key["key"])
    own_path, other_path = receiver.subscribe(limited), receiver.subscribe(app.admin)
    create_review(app)
    assert get_json(app, f"{own_path}/deliveries")["items"] == []
    delivery = wait_for_delivery(app, other_path, state="delivered")
    [webhook] = assert_status(limited.get("/admin/webhooks"))["items"]
    assert webhook["models"] == [SAVINGS_MODEL]
    assert_problem(limited.get(f"{other_path}/deliveries"), 404)
    assert_problem(limited.post(f"{other_path}/deliveries/{delivery['id']}/resend"), 404)
    assert_problem(limited.delete(other_path), 404)
    body = {"url": receiver.url, "events": ["job.finished"], "models": [SALARY_MODEL]}
    assert_problem(limited.post("/admin/webhooks", json=body), 403, "model_out_of_scope")
    problem = assert_problem(app.admin.post("/admin/webhooks", json=body | {"models": ["x"]}), 422)
    assert problem["errors"][0]["code"] == "webhook_model_unknown"


def test_host_is_checked_at_creation_and_at_each_delivery(app, receiver):
    path = receiver.subscribe(app.admin)
    with Receiver() as other:
        app.restart(webhook_hosts=f"127.0.0.1:{other.server_port}")
        body = {"url": receiver.url, "events": ["job.finished"]}
        problem = assert_problem(app.admin.post("/admin/webhooks", json=body), 422)
        assert problem["errors"][0]["code"] == "webhook_host_not_allowed"
        create_review(app)
        wait_for_delivery(app, path, state="pending", error="host_not_allowed")
    assert receiver.request_count == 0


def test_no_host_is_allowed_and_no_thread_runs_by_default(start_app, receiver):
    body = {"url": receiver.url, "events": ["job.finished"]}
    assert_problem(start_app().admin.post("/admin/webhooks", json=body), 422)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("webhook")]


def test_redirects_and_proxy_variables_are_ignored(app, receiver, monkeypatch):
    with Receiver() as other:
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, other.url.removesuffix("/hook"))
        monkeypatch.setenv("no_proxy", "")
        receiver.set_status(307, f"Location: {other.url}\r\n")
        path = receiver.subscribe(app.admin)
        create_review(app)
        wait_for_delivery(app, path, state="pending", error="http_status", http_status=307)
        assert other.request_count == 0


@pytest.mark.parametrize(
    ("prefix", "chunk", "expected"),
    [
        (b"HTTP/1.1 200 OK\r\nX: ", b"x", {"error": "timeout"}),
        (b"HTTP/1.1 200 OK\r\nX: ", b"x" * 2**16, {"error": "connection_failed"}),
        (b"HTTP/1.1 200 OK\r\n\r\n", b"x" * 2**16, {"state": "delivered"}),
    ],
    ids=["slow headers", "unbounded headers", "unbounded body"],
)
def test_response_is_bounded_in_time_and_size(app, receiver, prefix, chunk, expected):
    def write_until_stopped(stream):
        stream.write(prefix)
        while not receiver.stop_event.wait(0.01):
            stream.write(chunk)

    app.restart(webhook_timeout_seconds=0.3)
    receiver.respond = write_until_stopped
    path = receiver.subscribe(app.admin)
    create_review(app)
    wait_for_delivery(app, path, **expected)


def test_unresponsive_receiver_delays_no_other_webhook(app, receiver):
    app.restart(webhook_timeout_seconds=60)
    with Receiver() as unresponsive:
        unresponsive.respond = lambda _: unresponsive.stop_event.wait()
        unresponsive_path = unresponsive.subscribe(app.admin)
        receiver.subscribe(app.admin)
        for decision in score_rows(app, SALARY_MODEL, [SALARY_APPLICANT] * 15):
            post_review(app.admin, decision["id"])
        unresponsive.wait_for_messages(1)
        receiver.wait_for_messages(15)
        deliveries = get_json(app, f"{unresponsive_path}/deliveries")["items"]
        assert [item["last_attempt_at"] for item in deliveries] == [None] * 15
        assert_status(app.admin.delete(unresponsive_path), 204)


def test_certificate_must_be_trusted(app, tmp_path, monkeypatch, request):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    options = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    openssl = shutil.which("openssl") or skip_or_fail("openssl")
    command = [openssl, *options.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    request.addfinalizer(sending._create_tls_context.cache_clear)
    with Receiver(tls_context=context) as receiver:
        path = receiver.subscribe(app.admin)
        create_review(app)
        wait_for_delivery(app, path, error="tls_failed")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        sending._create_tls_context.cache_clear()
        wait_for_delivery(app, path, state="delivered")


@pytest.mark.parametrize(
    "url",
    [
        "ftp://a.example/",
        "a.example/hook",
        "https://user:password@a.example/",
        "https://a.example\\@b.example/",
        "https://a.example/#fragment",
        "https://a.example/a b",
        "https://a.example/\n",
        "https://á.example/",
        "https://a.example:0/",
        "https://a.example:65536/",
        "https://[1]/",
    ],
)
def test_ambiguous_url_is_invalid(url):
    with pytest.raises(InvalidInput):
        parse_destination(url)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("http://A.example:81/hook?a=%20", True),
        ("https://b.example", True),
        ("http://[::1]:8080/", True),
        ("http://b.example", False),
        ("https://x.a.example/", False),
        ("https://a.example.c.example/", False),
    ],
)
def test_allowlist_matches_whole_hosts_and_ports(url, expected):
    allowlist = HostAllowlist("a.Example, b.example:443,[::1]:8080,")
    assert allowlist.is_allowed(parse_destination(url)) == expected


def test_retry_delay_doubles_up_to_an_hour_for_a_day():
    times = [datetime(2027, 1, 1, tzinfo=UTC)]
    while next_time := compute_next_attempt(times[0], times[-1]):
        times.append(next_time)
    delays = [(later - earlier).total_seconds() for earlier, later in pairwise(times)]
    assert (delays[:5], max(delays)) == ([1, 1, 2, 4, 8], 3600)
    assert timedelta(hours=24) <= times[-1] - times[0] < timedelta(hours=25)
