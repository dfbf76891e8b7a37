"""Which decisions and book rows an erasure or a hold matches, and what an erased row retains."""

from datetime import UTC, datetime, timedelta

import pytest

from loandesk.services.idempotency import IdempotencyGuard
from tests.api.calls import (
    BATCH_URL,
    SALARY_APPLICANT,
    SALARY_MODEL,
    SCORE_URL,
    get_json,
    list_decisions,
    post_erasure,
    train_version,
)
from tests.api.messages import assert_error
from tests.books import APPLICANT, FAST_SPEC, generate_book
from tests.harness import assert_problem, assert_status

pytestmark = pytest.mark.both_databases


@pytest.fixture(scope="module")
def callers(app):
    """Two clients, and the model `loans`, whose book has the references L00000 to L00599."""
    train_version(app, "loans", generate_book(), FAST_SPEC, activate=True)
    return [app.create_role_client("client") for _ in range(2)]


def score_reference(client, reference, model=SALARY_MODEL):
    body = (SALARY_APPLICANT if model == SALARY_MODEL else APPLICANT) | {"reference": reference}
    return assert_status(client.post(f"/score?model={model}", json=body))["id"]


def preview_erasure(app, **body):
    return assert_status(app.admin.post("/admin/erasures?dry_run=true", json=body))


def list_matching_ids(app, reference):
    return {item["id"] for item in list_decisions(app.admin, reference=reference)}


def test_erasure_by_id_reaches_one_application_and_its_models_books(app, callers):
    own_id, other_id = (score_reference(client, "L00001") for client in callers)
    loans_id = score_reference(callers[0], "L00001", "loans")
    assert assert_status(post_erasure(app, id=own_id)) == {"decisions": 1, "book_rows": 0}
    assert list_matching_ids(app, "L00001") == {other_id, loans_id}
    assert assert_status(post_erasure(app, id=loans_id)) == {"decisions": 1, "book_rows": 1}
    assert list_matching_ids(app, "L00001") == {other_id}
    assert_problem(post_erasure(app, id=loans_id), 404, "erasure_no_match")


def test_ambiguous_erasure_is_a_conflict_until_it_is_narrowed(app, callers):
    ids = [score_reference(client, "L00002") for client in callers]
    details = [get_json(app, f"/decisions/{id}") for id in ids]
    preview = preview_erasure(app, reference="L00002")
    assert (preview["decisions"], preview["book_rows"], preview["ambiguous"]) == (2, 1, True)
    assert {
        (match["model"], match["caller_key"], match["decisions"], match["book_rows"])
        for match in preview["matches"]
    } == {("loans", None, 0, 1), *((SALARY_MODEL, item["caller_key"], 1, 0) for item in details)}
    for filters in ({}, {"model": SALARY_MODEL}):
        response = post_erasure(app, reference="L00002", **filters)
        assert_error(response, 409, "erasure_ambiguous", caller_count=2)
    assert list_matching_ids(app, "L00002") == set(ids)

    assert_problem(post_erasure(app, reference="L00002", caller="absent"), 404, "erasure_no_match")
    response = post_erasure(app, reference="L00002", caller=details[0]["caller_key"])
    assert assert_status(response) == {"decisions": 1, "book_rows": 0}
    assert preview_erasure(app, reference="L00002", caller=details[1]["caller"])["decisions"] == 1
    assert_error(post_erasure(app, reference="L00002"), 409, "erasure_ambiguous", caller_count=1)
    response = post_erasure(app, reference="L00002", model="loans")
    assert assert_status(response) == {"decisions": 0, "book_rows": 1}
    assert list_matching_ids(app, "L00002") == {ids[1]}


def test_all_matches_erases_every_caller_and_model(app, callers):
    for client in callers:
        score_reference(client, "L00003")
    response = post_erasure(app, reference="L00003", all_matches=True)
    assert assert_status(response) == {"decisions": 2, "book_rows": 1}
    assert preview_erasure(app, reference="L00003")["matches"] == []


def test_hold_reports_its_match_counts(app, callers):
    score_reference(callers[0], "L00004")
    holds = [
        assert_status(app.admin.post("/admin/holds", json={"reference": reference}), 201)
        for reference in ("l00004", "L00004")
    ]
    assert [(hold["decisions"], hold["book_rows"]) for hold in holds] == [(0, 0), (1, 1)]
    assert get_json(app, "/admin/holds")["items"] == holds[::-1]
    assert preview_erasure(app, reference="L00004")["hold_id"] == holds[1]["id"]


@pytest.mark.parametrize("url", [SCORE_URL, BATCH_URL])
def test_erasure_leaves_no_hash_of_the_idempotency_key(app, url):
    applicant = SALARY_APPLICANT | {"reference": "KEYED"}
    body = applicant if url == SCORE_URL else [applicant] * 2
    assert_status(app.admin.post(url, json=body, headers={"Idempotency-Key": "KEYED"}))
    query = "SELECT request_hash FROM decisions WHERE reference = 'KEYED'"
    request_hash = bytes(app.execute_sql(query)[0][0])
    assert_status(post_erasure(app, reference="KEYED"))
    for table in ("decisions", "erased_batch_rows", "batch_secrets"):
        query = f"SELECT count(*) FROM {table} WHERE request_hash = :request_hash"
        assert app.execute_sql(query, request_hash=request_hash) == [(0,)]
    paths = (app.directory / "data").rglob("*")
    assert not any(request_hash in path.read_bytes() for path in paths if path.is_file())
    # With the key removed, a retry is a new decision.
    assert_status(app.admin.post(url, json=body, headers={"Idempotency-Key": "KEYED"}))
    assert_status(post_erasure(app, reference="KEYED"))


def test_repeated_batch_does_not_record_erased_rows(app):
    rows = [SALARY_APPLICANT | {"reference": reference} for reference in ("ROW-1", "ROW-2")]
    request = {"url": BATCH_URL, "json": rows, "headers": {"Idempotency-Key": "batch"}}
    expected = assert_status(app.admin.post(**request))["results"]
    assert_status(post_erasure(app, reference="ROW-1"))
    erased, kept = assert_status(app.admin.post(**request))["results"]
    assert (erased["error"]["code"], kept) == ("idempotent_decision_erased", expected[1])
    assert_status(post_erasure(app, reference="ROW-2"))
    assert_problem(app.admin.post(**request), 409, "idempotent_decision_erased")


@pytest.mark.parametrize("has_key", [True, False], ids=["key", "no-key"])
@pytest.mark.parametrize("is_recent", [True, False], ids=["recent", "old"])
def test_erasure_leaves_no_hash_of_a_batch_upload(app, monkeypatch, has_key, is_recent):
    upload_hashes, compute_hash = [], IdempotencyGuard._compute_hash

    def record_hash(guard, data):
        digest = compute_hash(guard, data)
        if data.startswith(b"["):
            upload_hashes.append(digest)
        return digest

    def advance_clock():
        now = datetime.now(UTC) + timedelta(hours=25)
        monkeypatch.setattr("loandesk.store.batch_secrets.get_utc_now", lambda: now)

    monkeypatch.setattr(IdempotencyGuard, "_compute_hash", record_hash)
    name = f"UPLOAD-{has_key}-{is_recent}"
    rows = [SALARY_APPLICANT | {"reference": f"{name}-{number}"} for number in (1, 2)]
    request = {"json": rows, "headers": {"Idempotency-Key": name} if has_key else {}}
    assert_status(app.admin.post(BATCH_URL, **request))
    [[salt]] = app.execute_sql("SELECT salt FROM batch_secrets ORDER BY created_at DESC LIMIT 1")
    assert upload_hashes
    assert bool(salt) == has_key

    if not is_recent:
        advance_clock()
    assert_status(post_erasure(app, reference=f"{name}-1"))
    if is_recent:
        advance_clock()
        app.services.batch_expiry.delete_expired_data()

    secrets = {*upload_hashes, salt} - {None}
    for table in ("decisions", "erased_batch_rows", "batch_secrets"):
        stored_rows = app.execute_sql(f"SELECT * FROM {table}")
        assert not [value for row in stored_rows for value in row if value in list(secrets)]
    files = [path.read_bytes() for path in (app.directory / "data").rglob("*") if path.is_file()]
    assert not any(secret in content for secret in secrets for content in files)
    if has_key:
        assert_problem(app.admin.post(BATCH_URL, **request), 409, "idempotent_decision_erased")
    assert app.run_command("verify").returncode == 0
