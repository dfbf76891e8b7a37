"""Ending console sessions on the server, and the keys page."""

from datetime import UTC, datetime

import pytest

from loandesk.console.session import SESSION_COOKIE
from tests.api.calls import SALARY_MODEL, SAVINGS_MODEL, get_json
from tests.console.browsing import ConsoleClient
from tests.harness import assert_status


def test_sign_out_invalidates_a_copy_of_the_cookie_and_no_other_session(app, admin):
    other_session, client = ConsoleClient(app, app.admin_key), app.create_http_client(None)
    headers = {"Cookie": f"{SESSION_COOKIE}={admin.http.cookies[SESSION_COOKIE]}"}
    assert client.get("/console/models", headers=headers).status_code == 200
    admin.post("/console/sign-out")
    assert client.get("/console/models", headers=headers).status_code == 303
    other_session.get_text("/console/models")


def test_stored_session_expires(app, admin, monkeypatch):
    later = datetime(2100, 1, 1, tzinfo=UTC)
    monkeypatch.setattr("loandesk.store.sessions.get_utc_now", lambda: later)
    admin.get_text("/console/models", 303)


@pytest.mark.both_databases
def test_admin_ends_sessions_on_every_replica(start_app, database):
    app = start_app()
    replica = start_app(database_url=app.database_url) if database == "postgresql" else app
    key = app.create_key("analyst")
    visitors = [ConsoleClient(installation, key["key"]) for installation in (app, replica)]
    assert assert_status(app.admin.delete(f"/admin/keys/{key['id']}/sessions")) == {"sessions": 2}
    for visitor in visitors:
        visitor.get_text("/console/models", 303)
    [event] = get_json(app, "/admin/events", kind="sessions_ended")["items"]
    assert event["details"]["id"] == key["id"]
    ConsoleClient(replica, key["key"]).get_text("/console/models")


def test_keys_page_creates_a_limited_key_and_is_read_only_for_an_auditor(app, admin):
    models = [SALARY_MODEL, SAVINGS_MODEL]
    fields = {"models": models, "expires_at": "2100-01-01T08:30", "rate_limit": "2.5"}
    assert admin.post("/console/keys", name="branch", role="client", **fields).status_code == 200
    key = get_json(app, "/admin/keys")["items"][-1]
    assert [key[name] for name in fields] == [models, "2100-01-01T08:30:00Z", 2.5]
    assert ", ".join(models) in admin.get_text("/console/events")
    html = ConsoleClient(app, app.create_key("auditor")["key"]).get_text("/console/keys")
    assert ", ".join(models) in html
    assert 'action="/console/keys' not in html
