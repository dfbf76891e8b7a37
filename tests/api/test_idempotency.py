"""Idempotency-Key on scoring, training and API key creation."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api.calls import (
    BATCH_URL,
    SALARY_APPLICANT,
    SALARY_MODEL,
    SCORE_URL,
    count_rows,
    list_decisions,
    train_version,
    wait_for_job,
)
from tests.api.messages import assert_error
from tests.books import APPLICANT, FAST_SPEC, LONG_BOOK, SLOW_SPEC, generate_book
from tests.harness import assert_problem, assert_status

pytestmark = pytest.mark.both_databases

INTEGER_BODY, FLOAT_BODY = '{"experience":1,"salary":7}', '{"experience":1.0,"salary":7.0}'
BOOK = generate_book()


def post_json(client, path, body, key):
    return client.post(path, content=body, headers={"Idempotency-Key": key})


def post_training(client, model, key, book=BOOK, spec=FAST_SPEC, **query):
    return client.post(
        f"/admin/models/{model}/train",
        params=query,
        files={"data": ("book", book), "spec": (None, json.dumps(spec))},
        headers={"Idempotency-Key": key},
    )


def store_legacy_hashes(app, decision_id, key, payload, row=0):
    """Give a decision the hashes that schema 0001 stored: of `key` and `payload` as sent."""
    [[secret]] = app.execute_sql("SELECT secret FROM installation")
    [[caller]] = app.execute_sql("SELECT caller_key FROM decisions WHERE id = :id", id=decision_id)
    request_hash, payload_hash = (
        hashlib.blake2b(text.encode(), key=bytes(secret), digest_size=16, person=b"retry").digest()
        for text in (f"{caller} {key}", payload)
    )
    if row:
        # As migration 0015 leaves a batch.
        payload_hash = hashlib.blake2b(payload_hash, key=b"salt", digest_size=16).digest()
        statement = "INSERT INTO batch_secrets VALUES (:request, '2020-01-01', false, NULL, :salt)"
        app.execute_sql(statement, request=request_hash, salt=b"salt")
    app.execute_sql(
        "UPDATE decisions SET request_hash = :request, payload_hash = :payload, request_row = :row "
        "WHERE id = :id",
        request=request_hash,
        payload=payload_hash,
        row=row,
        id=decision_id,
    )


@pytest.mark.parametrize(
    ("first_key", "retry_key"),
    [("a", '"a"'), ('"b"', "b"), (r'"c\"\\"', 'c"\\'), ("d" * 255, f'"{"d" * 255}"')],
    ids=["bare-first", "quoted-first", "escapes", "maximum-length"],
)
def test_quoted_and_bare_keys_are_equal(app, first_key, retry_key):
    expected = assert_status(post_json(app.admin, SCORE_URL, INTEGER_BODY, first_key))
    assert assert_status(post_json(app.admin, SCORE_URL, INTEGER_BODY, retry_key)) == expected
    assert_problem(post_json(app.admin, SCORE_URL, INTEGER_BODY.replace("7", "8"), retry_key), 422)


@pytest.mark.parametrize("key", ["", '""', "e" * 256], ids=["empty", "quoted-empty", "too-long"])
def test_invalid_key_length_is_rejected(app, key):
    for response in (
        post_json(app.admin, SCORE_URL, INTEGER_BODY, key),
        post_json(app.admin, "/admin/keys", '{"name": "x", "role": "client"}', key),
        post_training(app.admin, "invalid", key),
    ):
        assert_error(response, 422, "idempotency_key_length", "Idempotency-Key", max_length=255)


@pytest.mark.parametrize(
    ("path", "template"),
    [(SCORE_URL, "%s"), (BATCH_URL, "[%s]"), (BATCH_URL, "[%s]" + " " * 2**20)],
    ids=["score", "batch", "large-batch"],
)
def test_number_notation_does_not_change_the_payload(app, path, template):
    client = app.create_role_client("client")
    expected = assert_status(post_json(client, path, template % FLOAT_BODY, "numbers"))
    for body in (INTEGER_BODY, '{"salary": 70e-1, "experience": 1}'):
        assert assert_status(post_json(client, path, template % body, "numbers")) == expected
    for body in ('{"salary": 7.5, "experience": 1}', '{"salary": 7, "experience": true}'):
        response = post_json(client, path, template % body, "numbers")
        assert_error(response, 422, "idempotency_key_reused")


def test_deeply_nested_value_is_invalid_input(app):
    body = '{"experience": 1, "salary": ' + "[" * 2000 + "]" * 2000 + "}"
    assert assert_problem(post_json(app.admin, SCORE_URL, body, "nested"), 422)["errors"]


@pytest.mark.parametrize("stored_key", ["old", '"old"'])
@pytest.mark.parametrize("body", [INTEGER_BODY, FLOAT_BODY])
def test_retry_matches_a_legacy_decision(app, stored_key, body):
    client = app.create_role_client("client")
    expected = assert_status(client.post(SCORE_URL, content=body))
    store_legacy_hashes(app, expected["id"], stored_key, f'["{SALARY_MODEL}",null,"en",{body}]')
    for key in ("old", '"old"'):
        assert assert_status(post_json(client, SCORE_URL, body, key)) == expected
        assert_problem(post_json(client, SCORE_URL, body.replace("7", "8"), key), 422)


def test_legacy_decisions_under_quoted_and_bare_keys_remain_distinct(app):
    client = app.create_role_client("client")
    decisions = {
        key: assert_status(client.post(SCORE_URL, content=INTEGER_BODY)) for key in ("old", '"old"')
    }
    for key, decision in decisions.items():
        store_legacy_hashes(
            app, decision["id"], key, f'["{SALARY_MODEL}",null,"en",{INTEGER_BODY}]'
        )
    assert {
        key: assert_status(post_json(client, SCORE_URL, INTEGER_BODY, key)) for key in decisions
    } == decisions


def test_interrupted_legacy_batch_is_completed_once(app):
    client, body = app.create_role_client("client"), f"[{FLOAT_BODY}, {FLOAT_BODY}]"
    first_row = assert_status(client.post(SCORE_URL, content=FLOAT_BODY))
    payload = f'["batch","{SALARY_MODEL}",null,"en","{hashlib.sha256(body.encode()).hexdigest()}"]'
    store_legacy_hashes(app, first_row["id"], '"old"', payload, row=1)
    decision_count = count_rows(app, "decisions")
    results = assert_status(post_json(client, BATCH_URL, body, '"old"'))["results"]
    assert results[0] == first_row
    assert assert_status(post_json(client, BATCH_URL, body, "old"))["results"] == results
    assert count_rows(app, "decisions") == decision_count + 1


def test_concurrent_training_retries_create_one_job(app):
    job_count = count_rows(app, "jobs")
    with ThreadPoolExecutor(4) as executor:
        futures = [
            executor.submit(post_training, app.admin, "once", "train", wait=True) for _ in range(4)
        ]
    versions = [assert_status(future.result(), 201) for future in futures]
    assert versions == [versions[0]] * 4
    reordered_spec = dict(reversed(FAST_SPEC.items()))
    response = post_training(app.admin, "once", '"train"', spec=reordered_spec)
    job = assert_status(response, 202)
    assert (job["state"], job["result"]) == ("succeeded", versions[0])
    assert response.headers["location"] == f"/admin/jobs/{job['id']}"

    for changes in (
        {"book": generate_book(seed=1)},
        {"spec": FAST_SPEC | {"exclude": ["home"]}},
        {"activate": True},
        {"model": "other"},
    ):
        response = post_training(app.admin, key="train", **{"model": "once", **changes})
        assert_error(response, 422, "idempotency_key_reused")
    assert count_rows(app, "jobs") == job_count + 1
    response = post_training(app.create_role_client("analyst"), "once", "train")
    assert assert_status(response, 202)["id"] != job["id"]


def test_failed_training_is_replayed_with_its_status(app):
    options = {"spec": FAST_SPEC | {"target": "absent"}, "wait": True}
    expected = assert_problem(post_training(app.admin, "failed", "failed", **options), 422)
    job_count = count_rows(app, "jobs")
    assert assert_problem(post_training(app.admin, "failed", "failed", **options), 422) == expected
    assert count_rows(app, "jobs") == job_count


def test_cancelled_training_is_not_restarted(app):
    arguments = (app.admin, "cancelled", "cancelled", LONG_BOOK, SLOW_SPEC)
    job_id = assert_status(post_training(*arguments), 202)["id"]
    assert_status(app.admin.delete(f"/admin/jobs/{job_id}"))
    assert assert_status(post_training(*arguments), 202)["id"] == job_id
    assert_error(post_training(*arguments, wait=True), 409, "job_not_succeeded", state="cancelled")


def test_training_interrupted_by_a_shutdown_restarts_under_its_key(start_app):
    app = start_app()
    arguments = ("interrupted", "interrupted", LONG_BOOK, SLOW_SPEC)
    job_id = assert_status(post_training(app.admin, *arguments), 202)["id"]
    app.restart()
    wait_for_job(app, job_id, "failed")
    assert assert_status(post_training(app.admin, *arguments), 202)["id"] != job_id


def test_repeated_key_creation_is_a_conflict(app):
    key_count, body = count_rows(app, "keys"), '{"name": "branch", "role": "client"}'
    with ThreadPoolExecutor(4) as executor:
        futures = [
            executor.submit(post_json, app.admin, "/admin/keys", body, "key") for _ in range(4)
        ]
    responses = [future.result() for future in futures]
    first, *repeats = sorted(responses, key=lambda response: response.status_code)
    created = assert_status(first, 201)
    for response in repeats:
        assert_error(response, 409, "key_already_created", key_id=created["id"])
        assert created["key"] not in response.text
        assert "retry-after" not in response.headers
    assert_problem(post_json(app.admin, "/admin/keys", body.replace("client", "admin"), "key"), 422)
    assert count_rows(app, "keys") == key_count + 1


def test_concurrent_retries_create_one_decision(app):
    client = app.create_role_client("client")
    with ThreadPoolExecutor(50) as executor:
        futures = [
            executor.submit(post_json, client, SCORE_URL, INTEGER_BODY, "one") for _ in range(50)
        ]
    responses = [future.result() for future in futures]
    assert {response.status_code for response in responses} <= {200, 409}
    [record] = list_decisions(client)
    returned_ids = {response.json()["id"] for response in responses if response.is_success}
    assert returned_ids == {record["id"]}


def test_retries_do_not_fail_concurrent_new_requests(app):
    client = app.create_role_client("client")

    def post_score(index):
        headers = {"Idempotency-Key": f"mixed-{index}"} if index % 3 else {}
        body = {**SALARY_APPLICANT, "reference": f"M{index}"}
        return assert_status(client.post(SCORE_URL, json=body, headers=headers))

    originals = [post_score(index) for index in range(1, 90, 3)]
    with ThreadPoolExecutor(30) as executor:
        decisions = list(executor.map(post_score, range(90)))
    assert decisions[1::3] == originals
    recorded_ids = sorted(record["id"] for record in list_decisions(client))
    assert recorded_ids == sorted(decision["id"] for decision in decisions)


def test_retry_returns_the_original_decision_after_a_release(app):
    train_version(app, "retry", BOOK, FAST_SPEC, activate=True)
    client = app.create_role_client("client")

    def post_score(applicant, client=client):
        return post_json(client, "/score?model=retry", json.dumps(applicant), "k")

    original = assert_status(post_score(APPLICANT))
    assert assert_status(post_score(dict(reversed(APPLICANT.items())))) == original
    assert_error(post_score({**APPLICANT, "income": 31}), 422, "idempotency_key_reused")
    other_client = app.create_role_client("client")
    assert assert_status(post_score(APPLICANT, other_client))["id"] != original["id"]
    extended_book = generate_book(extra_column="children")
    train_version(app, "retry", extended_book, activate=True, accept_new_inputs=True)
    assert assert_status(post_score(APPLICANT)) == original
    assert_status(app.admin.post("/admin/models/retry/retire"))
    assert assert_status(post_score(APPLICANT)) == original
