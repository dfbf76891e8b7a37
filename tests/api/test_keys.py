"""Revocation and rotation of API keys."""

import pytest

from tests.api.calls import SALARY_APPLICANT, SCORE_URL, get_json, list_decisions
from tests.api.messages import assert_error
from tests.harness import assert_problem, assert_status

pytestmark = pytest.mark.both_databases


def test_revocation_is_immediate_and_listings_omit_the_token(app):
    key = app.create_key("client", "branch")
    client = app.create_http_client(key["key"])
    assert_status(client.get("/models"))
    assert assert_status(app.admin.delete(f"/admin/keys/{key['id']}"))["revoked_at"]
    assert_problem(client.get("/models"), 401)
    for path in ("/admin/keys", "/admin/events"):
        listing = app.admin.get(path).text
        assert key["id"] in listing
        assert key["key"] not in listing


def test_last_admin_key_cannot_be_revoked(app):
    [admin_key] = [key for key in get_json(app, "/admin/keys")["items"] if key["role"] == "admin"]
    assert_problem(app.admin.delete(f"/admin/keys/{admin_key['id']}"), 409)


def test_environment_key_is_valid_only_while_it_is_set(start_app):
    app = start_app(admin_key="the-first-key-that-was-set")
    app.restart(admin_key="the-second-key-that-was-set")
    assert_status(app.admin.get("/admin/keys"))
    assert_problem(app.create_http_client("the-first-key-that-was-set").get("/admin/keys"), 401)


def test_replacement_key_inherits_decisions_and_idempotency_keys(app):
    old_key = app.create_key("client")
    request = {"url": SCORE_URL, "json": SALARY_APPLICANT, "headers": {"Idempotency-Key": "k"}}
    decision = assert_status(app.create_http_client(old_key["key"]).post(**request))
    body = {"name": "rotated", "role": "client", "replaces": old_key["id"]}
    response = app.admin.post("/admin/keys", json={**body, "role": "reviewer"})
    assert_error(response, 422, "replaced_key_invalid")
    new_key = assert_status(app.admin.post("/admin/keys", json=body), 201)
    client = app.create_http_client(new_key["key"])
    assert_status(app.admin.delete(f"/admin/keys/{old_key['id']}"))
    assert assert_status(client.post(**request)) == decision
    outcome = {"id": decision["id"], "outcome": "good"}
    assert assert_status(client.post("/outcomes", json=outcome))["recorded"] == 1
    assert [record["id"] for record in list_decisions(client)] == [decision["id"]]
