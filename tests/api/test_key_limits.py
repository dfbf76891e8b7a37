"""Expiry, rate limits and last use of API keys, and their coverage by `verify`."""

from datetime import UTC, datetime, timedelta

import pytest

from loandesk.problems import RateLimited
from loandesk.services.rate_limits import RateLimiter
from tests.api.calls import SALARY_APPLICANT, SALARY_MODEL, SCORE_URL, get_json
from tests.console.browsing import LOGISTIC_URL, ConsoleClient
from tests.harness import assert_problem, assert_status


def create_key(app, name, **limits):
    body = {"name": name, "role": "client", **limits}
    return assert_status(app.admin.post("/admin/keys", json=body), 201)


def get_listed_key(app, key_id):
    return next(key for key in get_json(app, "/admin/keys")["items"] if key["id"] == key_id)


def test_expiry_rejects_the_key_and_ends_its_session(app, monkeypatch):
    key = create_key(app, "expiring", expires_at="2100-01-01T07:00:00+07:00")
    assert key["expires_at"] == "2100-01-01T00:00:00Z"
    client, visitor = app.create_http_client(key["key"]), ConsoleClient(app, key["key"])
    assert_status(client.post(SCORE_URL, json=SALARY_APPLICANT))
    expiry = datetime(2100, 1, 1, tzinfo=UTC)
    monkeypatch.setattr("loandesk.services.access.get_utc_now", lambda: expiry)
    assert_problem(client.post(SCORE_URL, json=SALARY_APPLICANT), 401, "key_expired")
    visitor.get_text("/console/models", 303)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("models", []),
        ("models", ["absent"]),
        ("expires_at", "2020-01-01T00:00:00Z"),
        ("expires_at", "0001-01-01T00:00:00+07:00"),
        ("expires_at", "tomorrow"),
        ("rate_limit", 0),
        ("rate_limit", "5"),
    ],
)
def test_invalid_limit_is_rejected(app, field, value):
    response = app.admin.post("/admin/keys", json={"name": "x", "role": "client", field: value})
    assert [error["field"] for error in assert_problem(response, 422)["errors"]] == [field]


def test_replacement_inherits_each_limit_that_it_does_not_set(app, monkeypatch):
    limits = {"models": [SALARY_MODEL], "expires_at": "2100-01-01T00:00:00Z", "rate_limit": 50}
    old_key = create_key(app, "rotating", **limits)
    rotated_at = datetime.fromisoformat(get_listed_key(app, old_key["id"])["created_at"])
    rotated_at += timedelta(days=10)
    monkeypatch.setattr("loandesk.services.key_requests.get_utc_now", lambda: rotated_at)

    def get_replacement_limits(**fields):
        key = create_key(app, "rotating", replaces=old_key["id"], **fields)
        return {name: get_listed_key(app, key["id"])[name] for name in limits}

    inherited_limits = limits | {"expires_at": "2100-01-11T00:00:00Z"}
    assert get_replacement_limits() == inherited_limits
    assert get_replacement_limits(models=None, rate_limit=5) == inherited_limits | {"rate_limit": 5}
    assert get_replacement_limits(inherit_limits=False) == dict.fromkeys(limits)


def test_short_environment_admin_key_is_rejected(app):
    result = app.run_command("verify", admin_key="hunter2")
    assert result.returncode == 2
    assert "LOANDESK_ADMIN_KEY" in result.stderr
    assert "hunter2" not in result.stderr


def test_rate_limit_gives_429_with_retry_after(app):
    token = create_key(app, "throttled", rate_limit=0.001)["key"]
    client = app.create_http_client(token)
    assert_status(client.post(SCORE_URL, json=SALARY_APPLICANT))
    for response in (client.post(SCORE_URL, json=SALARY_APPLICANT), client.get("/models")):
        assert_problem(response, 429, "rate_limit_exceeded")
        assert 0 < int(response.headers["retry-after"]) <= 1000
    assert ConsoleClient(app, token).post(f"{LOGISTIC_URL}/decide").status_code == 429
    assert_status(app.admin.get("/models"))


def test_token_bucket_refills_at_the_rate_up_to_one_second_of_requests():
    now = 0
    limiter = RateLimiter(lambda: now)
    for elapsed_seconds, expected_count in ((0, 4), (0.5, 2), (0.125, 0), (0.125, 1), (60, 4)):
        now += elapsed_seconds
        for _ in range(expected_count):
            limiter.consume_token("key", 4)
        with pytest.raises(RateLimited):
            limiter.consume_token("key", 4)


@pytest.mark.both_databases
def test_last_use_is_stored_lazily_and_limits_are_verified(start_app):
    app = start_app()
    limits = {"models": [SALARY_MODEL], "expires_at": "2100-01-01T00:00:00Z", "rate_limit": 2.5}
    key = create_key(app, "limited", **limits)
    assert get_listed_key(app, key["id"])["last_used_at"] is None
    assert_status(app.create_http_client(key["key"]).get("/models"))
    listed_key = get_listed_key(app, key["id"])
    assert listed_key["last_used_at"]
    assert listed_key.items() >= limits.items()
    assert app.execute_sql("SELECT last_used_at FROM keys WHERE name = 'limited'") == [(None,)]
    assert get_listed_key(app.restart(), key["id"]) == listed_key
    assert app.run_command("verify").returncode == 0

    cleared_columns = ", ".join(f"{name} = NULL" for name in limits)
    app.execute_sql(f"UPDATE keys SET {cleared_columns} WHERE name = 'limited'")
    lines = [line for line in app.run_command("verify").stdout.splitlines() if key["id"] in line]
    # One difference from the hash chain, and one for each limit from the key's event.
    assert len(lines) == 1 + len(limits)


def test_analyst_reports_outcomes(app):
    outcome = {"id": app.score(SALARY_MODEL, SALARY_APPLICANT)["id"], "outcome": "good"}
    response = app.create_role_client("analyst").post("/outcomes", json=outcome)
    assert assert_status(response)["recorded"] == 1
