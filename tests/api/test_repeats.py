"""Repeated requests without an Idempotency-Key, and later decisions on an application."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import cycle
from uuid import uuid4

import pytest

from tests.api.calls import (
    BATCH_URL,
    SALARY_APPLICANT,
    SALARY_MODEL,
    SCORE_URL,
    get_json,
    list_decisions,
    post_erasure,
)
from tests.harness import assert_status

both_databases = pytest.mark.both_databases
POLICY_URL = f"/admin/models/{SALARY_MODEL}/policy"


@pytest.fixture
def client(app):
    return app.create_role_client("client")


@pytest.fixture
def applicant():
    return SALARY_APPLICANT | {"reference": uuid4().hex}


def post_score(client, body, query="", **options):
    return assert_status(client.post(SCORE_URL + query, json=body, **options))


def post_batch(client, rows, query=""):
    return assert_status(client.post(BATCH_URL + query, json=rows))["results"]


def build_rows(row_count):
    prefix = uuid4().hex
    return [SALARY_APPLICANT | {"reference": f"{prefix}-{index}"} for index in range(row_count)]


def count_decisions(app, decision):
    """Return the number of decisions of the caller of `decision`."""
    query = "SELECT count(*) FROM decisions WHERE caller_key = :caller_key"
    caller_key = get_json(app, f"/decisions/{decision['id']}")["caller_key"]
    return app.execute_sql(query, caller_key=caller_key)[0][0]


def advance_clock(monkeypatch, hours):
    now = datetime.now(UTC) + timedelta(hours=hours)
    for module in ("store.repeats", "services.idempotency"):
        monkeypatch.setattr(f"loandesk.{module}.get_utc_now", lambda: now)


@both_databases
def test_repeat_gets_the_first_response(client, applicant):
    expected = post_score(client, applicant, headers={"Idempotency-Key": "first"})
    assert post_score(client, applicant) == expected
    assert post_score(client, applicant | {"salary": 7.0}) == expected
    assert len(list_decisions(client)) == 1


@both_databases
def test_request_that_differs_from_the_latest_is_a_new_decision(app, client, applicant):
    responses = []
    for body, query in (
        (applicant | {"salary": 8}, ""),
        (applicant, "&threshold=0.99"),
        (applicant, "&language=vi"),
    ):
        responses += [post_score(client, applicant), post_score(client, body, query)]
    responses += [post_score(client, applicant, headers={"Idempotency-Key": key}) for key in "ab"]
    responses += [post_score(client, SALARY_APPLICANT) for _ in range(2)]
    responses.append(post_score(app.admin, applicant))
    assert len({response["id"] for response in responses}) == 11


def test_replacement_key_repeats_the_decisions_of_its_family(app, client, applicant):
    expected = post_score(client, applicant)
    old_key = list_decisions(client)[0]["caller_key"]
    body = {"name": "rotated", "role": "client", "replaces": old_key}
    new_key = assert_status(app.admin.post("/admin/keys", json=body), 201)["key"]
    headers = {"Authorization": f"Bearer {new_key}"}
    assert post_score(client, applicant, headers=headers) == expected
    later = post_score(client, applicant | {"salary": 8}, headers=headers)
    assert get_json(app, f"/decisions/{later['id']}")["supersedes"] == expected["id"]


@both_databases
def test_repeats_end_after_24_hours(client, applicant, monkeypatch):
    rows = build_rows(2)
    single, batch = post_score(client, applicant), post_batch(client, rows)
    advance_clock(monkeypatch, 23.9)
    assert (post_score(client, applicant), post_batch(client, rows)) == (single, batch)
    advance_clock(monkeypatch, 24.1)
    assert post_score(client, applicant)["id"] != single["id"]
    assert post_batch(client, rows)[0]["id"] != batch[0]["id"]


@both_databases
def test_erased_decision_is_not_repeated(app, client, applicant):
    erased_id = post_score(client, applicant)["id"]
    assert_status(post_erasure(app, id=erased_id))
    new_id = post_score(client, applicant)["id"]
    assert new_id != erased_id
    assert get_json(app, f"/decisions/{new_id}")["supersedes"] is None


def assert_concurrent_repeats_are_merged(app, clients):
    applicants, rows = build_rows(10), build_rows(1100)
    with ThreadPoolExecutor(12) as executor:
        bodies = [body for body in applicants for _ in range(6)]
        singles = list(executor.map(post_score, cycle(clients), bodies))
        batches = list(executor.map(post_batch, cycle(clients), [rows] * 2))
    assert singles == [response for response in singles[::6] for _ in range(6)]
    assert [response["reference"] for response in singles] == [body["reference"] for body in bodies]
    assert batches[0] == batches[1]
    assert count_decisions(app, singles[0]) == 1110


def test_concurrent_repeats_are_recorded_once(app, client):
    assert_concurrent_repeats_are_merged(app, [client])


def test_concurrent_repeats_on_two_replicas_are_recorded_once(start_replica):
    first = start_replica()
    second = start_replica(database_url=first.database_url)
    assert_concurrent_repeats_are_merged(first, [first.admin, second.admin])


@both_databases
def test_interrupted_batch_is_completed_without_its_erased_row(app, client):
    rows = build_rows(502)
    expected = post_batch(client, rows)
    # The state after a crash between the first and the second slice.
    app.execute_sql("DELETE FROM decisions WHERE id > :id", id=expected[499]["id"])
    assert_status(post_erasure(app, id=expected[499]["id"]))
    results = post_batch(client, rows)
    assert results[:499] == expected[:499]
    assert results[499]["error"]["code"] == "idempotent_decision_erased"
    assert [result["recorded"] for result in results[500:]] == [True, True]
    assert count_decisions(app, results[0]) == 502


def test_file_is_repeated_only_with_the_same_caller_bytes_and_options(app, client):
    def post_file(sender, text="salary,experience\n7,1\n7,1\n", query=""):
        response = sender.post(BATCH_URL + query, files={"data": ("rows.csv", text)})
        return [result["id"] for result in assert_status(response)["results"]]

    ids = post_file(client)
    assert post_file(client) == ids
    ids += post_file(app.admin) + post_file(client, "salary,experience\n7,1\n7,2\n")
    ids += post_file(client, query="&language=vi") + post_file(client, query="&decimal=,")
    assert len(set(ids)) == 10


@both_databases
def test_later_decision_removes_a_referral_from_the_queue(start_app, applicant):
    app, rows = start_app(), build_rows(2)
    client = app.create_role_client("client")
    assert_status(app.admin.put(POLICY_URL, json={"threshold": 0.9, "refer_from": 0.5}))
    referral, batch = post_score(client, applicant), post_batch(client, rows)
    other_referral = post_score(app.admin, applicant)
    queue = list_decisions(app.admin, awaiting_review=True, reference=applicant["reference"])
    assert [item["id"] for item in queue] == [other_referral["id"], referral["id"]]

    assert_status(app.admin.put(POLICY_URL, json={"threshold": 0.6, "refer_from": 0.5}))
    approval = post_score(client, applicant)
    assert post_batch(client, rows)[0]["policy"] > batch[0]["policy"]
    queue = list_decisions(app.admin, awaiting_review=True)
    assert [item["id"] for item in queue] == [other_referral["id"]]
    links = [
        (item["supersedes"], item["superseded_by"])
        for item in list_decisions(app.admin, reference=applicant["reference"])
    ]
    assert links == [(referral["id"], None), (None, None), (None, approval["id"])]
