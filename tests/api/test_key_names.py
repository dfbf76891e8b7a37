"""Events name their actor, so a name must identify one key family."""

import pytest

from tests.harness import assert_problem, assert_status


@pytest.mark.parametrize("name", ["Loandesk", "LOANDESK_ADMIN_KEY", "admin", " ADMIN"])
def test_reserved_or_existing_name_is_rejected(app, name):
    response = app.admin.post("/admin/keys", json={"name": name, "role": "client"})
    assert_problem(response, 409, "key_name_taken")


def test_revoked_name_is_available_only_to_its_replacement(app):
    key = app.create_key("client", "shop")
    assert_status(app.admin.delete(f"/admin/keys/{key['id']}"))
    body = {"name": "shop", "role": "client"}
    assert_problem(app.admin.post("/admin/keys", json=body), 409, "key_name_taken")
    assert_status(app.admin.post("/admin/keys", json=body | {"replaces": key["id"]}), 201)


def test_stored_duplicate_names_are_distinguished_in_events(start_app):
    app = start_app()
    key = app.create_key("admin", "second")
    app.execute_sql("UPDATE keys SET name = 'admin' WHERE id = :id", id=key["id"])
    body = {"name": "third", "role": "client"}
    assert_status(app.create_http_client(key["key"]).post("/admin/keys", json=body), 201)
    events = assert_status(app.admin.get("/admin/events?kind=key_created"))["items"]
    assert [event["actor"] for event in events[:2]] == [f"admin ({key['id'][-6:]})", "admin"]
