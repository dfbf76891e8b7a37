"""A key that is limited to one model must neither see nor change another model on any route."""

import re

import pytest

from loandesk.console.app import ROUTERS
from tests.api.calls import SALARY_APPLICANT, SALARY_MODEL, SAVINGS_MODEL, get_json, wait_for_job
from tests.api.messages import assert_error
from tests.api.test_authorization import list_protected_routes
from tests.console.browsing import ConsoleClient
from tests.harness import assert_problem, assert_status, find_free_port

HIDDEN_APPLICANT = {"savings": "high", "assets": "medium", "income": 25}
HIDDEN_REFERENCE = "HIDDEN-REFERENCE"


def create_scoped_key(app, name, role="admin", **fields):
    body = {"name": name, "role": role, "models": [SALARY_MODEL], **fields}
    return assert_status(app.admin.post("/admin/keys", json=body), 201)


@pytest.fixture(scope="module")
def hidden_ids(app):
    """The ids of one resource of each kind that belongs to SAVINGS_MODEL."""
    app.restart(webhook_hosts="127.0.0.1")
    decision_id = app.score(SAVINGS_MODEL, HIDDEN_APPLICANT | {"reference": HIDDEN_REFERENCE})["id"]
    review = {"decision": "decline", "reasons": ["Forged payslip."]}
    assert_status(app.admin.post(f"/decisions/{decision_id}/review", json=review), 201)
    job_id = assert_status(app.admin.post(f"/admin/models/{SAVINGS_MODEL}/train"), 202)["id"]
    # No test causes this event, so nothing is delivered.
    webhook = {
        "url": f"http://127.0.0.1:{find_free_port()}/",
        "events": ["policy.activated"],
        "models": [SAVINGS_MODEL],
    }
    response = app.admin.post("/score/batch?wait=false", json=[HIDDEN_APPLICANT])
    return {
        "batch": assert_status(response, 202)["id"],
        "webhook": assert_status(app.admin.post("/admin/webhooks", json=webhook), 201)["id"],
        "decision": decision_id,
        "job": job_id,
        "book": wait_for_job(app, job_id, "succeeded")["result"]["book"],
        "hold": assert_status(app.admin.post("/admin/holds", json={"id": decision_id}), 201)["id"],
        "key": create_scoped_key(app, "other-scope", models=[SAVINGS_MODEL])["id"],
    }


@pytest.fixture(scope="module")
def scoped_token(app):
    return create_scoped_key(app, "scoped")["key"]


def check_routes(routes, send_request, hidden_ids):
    """Call each of `routes` on hidden resources, and assert that none is exposed."""
    hidden_values = [SAVINGS_MODEL, HIDDEN_REFERENCE, *hidden_ids.values()]
    for method, path in routes:
        if "{name}" in path:
            url = re.sub(r"\{.+?\}", "1", path.replace("{name}", SAVINGS_MODEL))
            assert send_request(method, url).status_code == 403, (method, path)
        elif "{" in path:
            for resource_id in hidden_ids.values():
                response = send_request(method, re.sub(r"\{.+?\}", resource_id, path))
                assert response.status_code in (403, 404, 422), (method, path)
                assert SAVINGS_MODEL not in response.text, (method, path)
        else:
            response = send_request(method, path)
            assert response.status_code < 500, (method, path)
            assert not [value for value in hidden_values if value in response.text], (method, path)
            response = send_request(method, f"{path}?model={SAVINGS_MODEL}")
            assert response.status_code in (403, 422), (method, path)


@pytest.mark.both_databases
@pytest.mark.parametrize("media_type", ["application/json", "text/csv"])
def test_scope_holds_on_every_api_route(app, hidden_ids, scoped_token, media_type):
    client = app.create_http_client(scoped_token)

    def send_request(method, url):
        body = {"decision": "approve", "reasons": ["x"]} if url.endswith("/review") else {}
        return client.request(method, url, json=body, headers={"Accept": media_type})

    check_routes(list_protected_routes(), send_request, hidden_ids)


def test_scope_holds_on_every_console_page(app, hidden_ids, scoped_token):
    visitor = ConsoleClient(app, scoped_token)
    routes = [
        (method, route.path)
        for router in ROUTERS
        for route in router.routes
        for method in route.methods
        if not re.search("/sign-|/sso/|/language|{path", route.path)
    ]

    def send_request(method, url):
        if method == "POST":
            return visitor.post(url, decision="approve", reasons="x")
        return visitor.http.get(url)

    check_routes(routes, send_request, hidden_ids)
    assert visitor.post("/console/retrain", model=SAVINGS_MODEL).status_code == 403
    assert SAVINGS_MODEL not in visitor.get_text("/console/events", timestamp="2100-01-01T00:00")


def test_scoped_key_can_use_its_own_model(app, scoped_token):
    client = app.create_http_client(scoped_token)
    decision_id = assert_status(client.post("/score", json=SALARY_APPLICANT))["id"]
    assert decision_id in client.get("/decisions").text
    for path in ("/models", "/admin/events", "/admin/books", "/metrics"):
        assert SALARY_MODEL in client.get(path).text, path


def test_inference_and_suggestions_omit_other_models(app, scoped_token):
    client = app.create_http_client(scoped_token)
    for response in (
        client.post("/score", json=HIDDEN_APPLICANT),
        client.post("/explain", json={"savingz": "high"}),
        client.post("/score/batch", json=[HIDDEN_APPLICANT]),
        client.post("/score/batch", files={"data": "savings,assets,income\nhigh,medium,25\n"}),
    ):
        assert_problem(response, 422, "no_model_matches")
        assert "savings" not in response.text
    for url in (f"/models/{SAVINGS_MODEL[:-1]}", f"/decisions?model={SAVINGS_MODEL[:-1]}"):
        assert "savings" not in assert_problem(client.get(url), 403, "model_out_of_scope")["detail"]


def test_outcomes_and_erasure_do_not_reach_other_models(app, hidden_ids, scoped_token):
    client = app.create_http_client(scoped_token)
    rows = [{"id": hidden_ids["decision"]}, {"reference": HIDDEN_REFERENCE}]
    response = client.post("/outcomes", json=[row | {"outcome": "bad"} for row in rows])
    assert [row["code"] for row in assert_status(response)["rejected"]] == ["no_match"] * 2
    assert_problem(client.post("/admin/erasures", json=rows[0]), 403, "unscoped_key_required")


@pytest.mark.parametrize(
    ("url", "body"), [("/score", HIDDEN_APPLICANT), ("/score/batch", [HIDDEN_APPLICANT])]
)
def test_narrower_replacement_cannot_replay_a_request_on_another_model(app, url, body):
    old_key = app.create_key("client")
    request = {"url": url, "json": body, "headers": {"Idempotency-Key": "k"}}
    assert_status(app.create_http_client(old_key["key"]).post(**request))
    new_key = create_scoped_key(app, old_key["name"], "client", replaces=old_key["id"])
    response = app.create_http_client(new_key["key"]).post(**request)
    assert_problem(response, 403, "model_out_of_scope")


def test_limited_admin_cannot_create_or_replace_a_wider_key(app):
    limits = {"models": [SALARY_MODEL], "expires_at": "2100-01-01T00:00:00Z", "rate_limit": 1000}
    client = app.create_http_client(create_scoped_key(app, "limited", **limits)["key"])
    body = {"name": "child", "role": "admin", **limits}
    for field, value in (
        *dict.fromkeys(limits).items(),
        ("models", [SALARY_MODEL, SAVINGS_MODEL]),
        ("expires_at", "2100-01-02T00:00:00Z"),
        ("rate_limit", 1001),
    ):
        response = client.post("/admin/keys", json=body | {field: value})
        problem = assert_problem(response, 403, "key_wider_than_creator")
        assert problem["parameters"] == {"field": field}
    unscoped_id = get_json(app, "/admin/keys")["items"][0]["id"]
    response = client.post("/admin/keys", json=body | {"replaces": unscoped_id})
    assert_error(response, 422, "replaced_key_invalid")
    assert_status(client.post("/admin/keys", json=body), 201)
    # A limited admin could not restore access, so the unlimited one is still the last.
    assert_problem(app.admin.delete(f"/admin/keys/{unscoped_id}"), 409, "last_admin_key")
