"""Retries against a real server that is killed, then against a mock transport for proxy errors."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import httpx
import pytest

from loandesk import Client
from loandesk.client import ServerFault, TrainingFailed, Unconfirmed, Unreachable
from loandesk.messages import Message
from loandesk.problems import Conflict, InvalidInput, Unavailable
from tests.harness import find_free_port, wait_until

MODEL = "salary-experience"
APPLICANT = {"salary": 7, "experience": 1}
BATCH_ROW_COUNT = 15_000
PROBLEM_HEADERS = {"Content-Type": "application/problem+json"}
SUCCESS = httpx.Response(200, json={"id": "created"})
CONNECT_ERROR = httpx.ConnectError("refused")
READ_TIMEOUT = httpx.ReadTimeout("timed out")


class RecordingTransport(httpx.HTTPTransport):
    """Records each attempt's status or error class. Calls `on_first_response` once."""

    def __init__(self, on_first_response=None):
        super().__init__()
        self.attempt_results = []
        self._on_first_response = on_first_response

    def handle_request(self, request):
        try:
            response = super().handle_request(request)
            if callback := self._on_first_response:
                self._on_first_response = None
                callback(response)
        except httpx.TransportError as error:
            self.attempt_results.append(type(error))
            raise
        self.attempt_results.append(response.status_code)
        return response


def drop_response(response):
    response.read()
    raise httpx.ReadError("Connection reset by peer")


@pytest.fixture
def count_new_decisions(server):
    """Return a function that counts the decisions recorded since the test started."""

    def count_decisions():
        return server.execute_sql("SELECT count(*) FROM decisions")[0][0]

    initial_count = count_decisions()
    return lambda: count_decisions() - initial_count


@pytest.fixture
def batch_path(tmp_path):
    path = tmp_path / "batch.csv"
    rows = "".join(f"R{index},7,1\n" for index in range(BATCH_ROW_COUNT))
    path.write_text(f"reference,salary,experience\n{rows}")
    return path


def test_kill_between_commit_and_response_records_one_decision(
    server, create_client, count_new_decisions
):
    dropped_body = {}

    def kill_server(response):
        response.read()
        dropped_body.update(response.json())
        server.stop(kill=True)
        drop_response(response)

    transport = RecordingTransport(kill_server)
    client = create_client(transport=transport, retry_for=300)
    with ThreadPoolExecutor() as executor:
        future = executor.submit(client.score, APPLICANT, model=MODEL)
        wait_until(lambda: httpx.ConnectError in transport.attempt_results)
        server.start()
        assert future.result()["id"] == dropped_body["id"]
    assert count_new_decisions() == 1


def test_kill_during_batch_records_each_row_once(
    server, create_client, count_new_decisions, batch_path
):
    client = create_client(retry_for=300)
    with ThreadPoolExecutor() as executor:
        future = executor.submit(client.score_file, batch_path, model=MODEL)
        wait_until(count_new_decisions)
        server.stop(kill=True)
        count_at_kill = count_new_decisions()
        server.start()
        results = future.result()
    assert 0 < count_at_kill < BATCH_ROW_COUNT == count_new_decisions()
    expected_references = [f"R{index}" for index in range(BATCH_ROW_COUNT)]
    assert [result["reference"] for result in results] == expected_references


def test_duplicate_request_waits_for_the_request_in_progress(
    client, create_client, count_new_decisions, batch_path
):
    transport = RecordingTransport()
    second_client = create_client(transport=transport, retry_for=0.001)
    options = {"model": MODEL, "idempotency_key": "duplicate"}
    with ThreadPoolExecutor() as executor:
        future = executor.submit(client.score_file, batch_path, **options)
        wait_until(count_new_decisions)
        assert second_client.score_file(batch_path, **options) == future.result()
    assert transport.attempt_results[0] == 409
    assert count_new_decisions() == BATCH_ROW_COUNT


def test_training_is_started_once_when_its_response_is_lost(server, create_client):
    transport = RecordingTransport(drop_response)
    client = create_client(transport=transport)
    job_id = client.start_training(MODEL, idempotency_key="quarterly")
    assert transport.attempt_results == [httpx.ReadError, 202]
    assert client.start_training(MODEL, idempotency_key="quarterly") == job_id
    assert server.execute_sql("SELECT id FROM jobs") == [(job_id,)]


def test_key_is_created_once_when_its_response_is_lost(create_client):
    client = create_client(transport=RecordingTransport(drop_response))
    with pytest.raises(Conflict) as raised:
        client.create_key("lost", "client")
    [key] = [key for key in list(client.keys()) if key["name"] == "lost"]
    assert key["id"] in raised.value.parameters.values()


def test_stopped_server_raises_unreachable():
    url = f"http://127.0.0.1:{find_free_port()}"
    with Client(url, "key", retry_for=0) as client, pytest.raises(Unreachable) as raised:
        client.score(APPLICANT)
    assert (raised.value.code, raised.value.parameters["url"]) == ("connection_failed", url)


@pytest.fixture
def delays(monkeypatch):
    """Replace the client's clock with one that only `sleep` advances, and return its delays."""
    recorded_delays = []
    clock = SimpleNamespace(sleep=recorded_delays.append, monotonic=lambda: sum(recorded_delays))
    monkeypatch.setattr("loandesk.client.transport.time", clock)
    return recorded_delays


@pytest.fixture
def create_mock_client(delays):
    """Return a factory of (client, sent requests). The last of `responses` repeats indefinitely."""

    def create_client(*responses):
        requests = []

        def handle_request(request):
            requests.append(request)
            response = responses[min(len(requests), len(responses)) - 1]
            if isinstance(response, Exception):
                raise response
            return response

        transport = httpx.MockTransport(handle_request)
        return Client("http://loandesk.invalid/api", "key", transport=transport), requests

    return create_client


def build_retry_response(status=503, retry_after="1"):
    return httpx.Response(status, headers={"Retry-After": retry_after})


def test_retries_reuse_the_idempotency_key_and_honour_retry_after(create_mock_client, delays):
    future_date = format_datetime(datetime.now(UTC) + timedelta(seconds=1000), usegmt=True)
    client, requests = create_mock_client(
        build_retry_response(retry_after="7"),
        READ_TIMEOUT,
        build_retry_response(502, retry_after="invalid"),
        build_retry_response(retry_after=future_date),
    )
    with pytest.raises(Unconfirmed) as raised:
        client.score(APPLICANT)
    sent_keys = [request.headers["Idempotency-Key"] for request in requests]
    assert sent_keys == [raised.value.idempotency_key] * 4
    assert requests[0].url.path == "/api/score"
    assert 7 < delays[0] < 8
    assert max(delays[1:]) < 1


def test_backoff_is_exponential_with_jitter(create_mock_client, delays):
    client, _ = create_mock_client(*[CONNECT_ERROR] * 8, SUCCESS)
    client.score(APPLICANT)
    max_delays = [0.1, 0.2, 0.4, 0.8, 1.6, 2, 2, 2]
    for delay, max_delay in zip(delays, max_delays, strict=True):
        assert max_delay / 2 <= delay <= max_delay
    assert len(set(delays[-3:])) == 3


def test_lost_response_stays_unconfirmed_if_retries_cannot_connect(create_mock_client, delays):
    client, _ = create_mock_client(READ_TIMEOUT, CONNECT_ERROR)
    with pytest.raises(Unconfirmed) as raised:
        client.score(APPLICANT, idempotency_key="application-1")
    assert raised.value.code == "keyed_request_unconfirmed"
    assert raised.value.parameters["idempotency_key"] == "application-1"
    assert "--idempotency-key application-1" in raised.value.message.render("en", "cli")
    assert sum(delays) == pytest.approx(30)


def test_idempotent_request_without_key_is_retried_then_unconfirmed(create_mock_client):
    client, requests = create_mock_client(READ_TIMEOUT)
    with pytest.raises(Unconfirmed) as raised:
        client.revoke_key("1")
    assert raised.value.code == "idempotent_request_unconfirmed"
    assert len(requests) > 1


@pytest.mark.parametrize(
    ("failure", "expected_class"),
    [(READ_TIMEOUT, Unreachable), (build_retry_response(), Unavailable)],
)
def test_read_only_request_is_retried_and_never_unconfirmed(
    create_mock_client, failure, expected_class
):
    client, requests = create_mock_client(failure)
    with pytest.raises(Unavailable) as raised:
        client.score_batch([APPLICANT], record=False)
    assert type(raised.value) is expected_class
    assert len(requests) > 1


@pytest.mark.parametrize(
    "failure", [READ_TIMEOUT, build_retry_response(), build_retry_response(504)]
)
@pytest.mark.parametrize(
    "send_request",
    [
        lambda client: client.activate(MODEL, 1),
        lambda client: client.replace_policy(MODEL, {"threshold": 0.6}, based_on=1),
        lambda client: client.review("1", {"decision": "approve"}),
    ],
)
def test_non_idempotent_request_is_not_retried_once_it_may_be_applied(
    create_mock_client, send_request, failure
):
    client, requests = create_mock_client(
        CONNECT_ERROR, build_retry_response(429), failure, SUCCESS
    )
    with pytest.raises(Unconfirmed) as raised:
        send_request(client)
    assert raised.value.code == "non_idempotent_request_unconfirmed"
    assert len(requests) == 3


@pytest.mark.parametrize(
    ("response", "expected_class"),
    [
        (httpx.Response(409, headers=PROBLEM_HEADERS, json={"detail": "No version."}), Conflict),
        (httpx.Response(404, headers=PROBLEM_HEADERS, json={"title": "Not Found"}), ServerFault),
        (httpx.Response(500, text="Error"), ServerFault),
        (httpx.Response(404, html="<h1>Not found</h1>"), ServerFault),
        (httpx.Response(200, html="<h1>Sign in</h1>"), ServerFault),
        (httpx.Response(307, headers={"Location": "/other"}), ServerFault),
    ],
)
def test_permanent_error_is_not_retried(create_mock_client, response, expected_class):
    client, requests = create_mock_client(response, SUCCESS)
    with pytest.raises(expected_class):
        client.score(APPLICANT)
    assert len(requests) == 1


def test_training_gets_a_new_idempotency_key_per_call(create_mock_client):
    client, requests = create_mock_client(READ_TIMEOUT, SUCCESS)
    client.start_training(MODEL)
    client.start_training(MODEL)
    first_key, retry_key, second_key = (request.headers["Idempotency-Key"] for request in requests)
    assert first_key == retry_key != second_key


def test_unknown_error_members_are_ignored(create_mock_client):
    body = {"detail": "Invalid.", "errors": [{"field": "a", "detail": "b", "pointer": "#/a"}]}
    client, _ = create_mock_client(
        httpx.Response(422, headers=PROBLEM_HEADERS, json=body),
        httpx.Response(200, json={"state": "failed", "error": body}),
    )
    with pytest.raises(InvalidInput) as request_error:
        client.score(APPLICANT)
    with pytest.raises(TrainingFailed) as job_error:
        client.wait_for_training("1")
    for problem in (request_error.value, job_error.value):
        assert [(error.field, error.detail) for error in problem.errors] == [("a", "b")]


def test_unknown_error_code_keeps_its_parameters_and_text(create_mock_client):
    body = {"code": "added_in_later_release", "parameters": {"count": 2}, "detail": "Two errors."}
    client, _ = create_mock_client(httpx.Response(409, headers=PROBLEM_HEADERS, json=body))
    with pytest.raises(Conflict) as raised:
        client.score(APPLICANT)
    assert (raised.value.code, raised.value.parameters) == (body["code"], body["parameters"])
    assert raised.value.detail == raised.value.message.render("en", "cli") == body["detail"]


def test_truncated_download_restarts_from_the_beginning(create_mock_client, tmp_path):
    def generate_truncated_body():
        yield b"id\na much longer first attempt"
        raise READ_TIMEOUT

    headers = {"Content-Type": "text/csv"}
    client, _ = create_mock_client(
        httpx.Response(200, headers=headers, content=generate_truncated_body()),
        httpx.Response(200, headers=headers, content=b"id\n1\n"),
    )
    client.export_decisions(tmp_path / "output.csv")
    assert (tmp_path / "output.csv").read_text() == "id\n1\n"


def test_connection_failure_while_polling_a_job_raises_unconfirmed(create_mock_client):
    client, _ = create_mock_client(CONNECT_ERROR)
    with pytest.raises(Unconfirmed) as raised:
        client.wait_for_training("1")
    cause = Message("connection_failed", url="http://loandesk.invalid", cause="refused")
    assert raised.value.message == Message("training_status_unknown", cause=cause)
