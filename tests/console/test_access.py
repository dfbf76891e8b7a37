"""Sessions, permissions, CSRF protection and the rejection of invalid requests."""

import time
from typing import get_args

import pytest

from loandesk.console.app import ROUTERS
from loandesk.console.session import SESSION_COOKIE, Session
from loandesk.schemas.common import Role
from loandesk.services.sessions import SESSION_LIFETIME_SECONDS
from tests.console.browsing import LOGISTIC_URL, TREE_URL, ConsoleClient, find_message_codes
from tests.harness import assert_status, wait_until

MODEL_PATH = "/admin/models/{name}"
# The console handlers that are equivalent to each API route.
HANDLERS_BY_API_ROUTE = {
    "GET /models": "redirect_to_home list_models",
    f"GET {MODEL_PATH}/versions": "show_model show_activation",
    f"GET {MODEL_PATH}/versions/{{number}}": (
        "show_report show_boundary show_node download_points_table"
    ),
    f"GET {MODEL_PATH}/policies": "show_policy show_stored_policy show_cutoff_effect",
    f"GET {MODEL_PATH}/monitoring": "show_monitoring",
    f"POST {MODEL_PATH}/compare": "compare_version compare_policy",
    f"POST {MODEL_PATH}/activate": "activate_version activate_policy",
    f"POST {MODEL_PATH}/retire": "retire_model",
    f"PUT {MODEL_PATH}/policy": "set_policy",
    f"POST {MODEL_PATH}/train": "show_training_form train_model retrain_model",
    f"POST {MODEL_PATH}/import": "show_import_form import_version",
    f"GET {MODEL_PATH}/versions/{{number}}/export": "show_exchange_forms export_version",
    f"POST {MODEL_PATH}/versions/{{number}}/evaluate": "evaluate_version",
    "POST /admin/inspect": "inspect_upload preview_training",
    "GET /admin/jobs/{id}": "show_job",
    "DELETE /admin/jobs/{id}": "cancel_job",
    "GET /jobs": "list_jobs show_job_state",
    "GET /jobs/{id}": "show_batch show_batch_form submit_batch",
    "GET /jobs/{id}/results": "show_batch_counts download_batch_results",
    "DELETE /jobs/{id}": "cancel_batch",
    f"POST {MODEL_PATH}/policy/preview": "preview_policy",
    "GET /admin/webhooks": "list_webhooks",
    "POST /admin/webhooks": "create_webhook",
    "DELETE /admin/webhooks/{id}": "delete_webhook",
    "GET /admin/webhooks/{id}/deliveries": "list_deliveries",
    "POST /admin/webhooks/{id}/deliveries/{delivery_id}/resend": "resend_delivery",
    "POST /explain": "show_applicant_form explain_applicant",
    "POST /score": "score_applicant",
    "POST /score/batch": "score_batch",
    "GET /decisions": "search_decisions show_review_queue export_decisions",
    "GET /decisions/{id}/explanation": "show_decision show_decline_notice",
    "POST /decisions/{id}/review": "review_decision",
    "POST /outcomes": "show_outcome_form report_outcomes",
    "POST /admin/erasures": "erase_applicant",
    "POST /admin/holds": "create_hold",
    "DELETE /admin/holds/{id}": "release_hold",
    "GET /admin/books": "show_privacy",
    "DELETE /admin/books/{id}": "delete_book",
    "GET /admin/keys": "list_keys",
    "POST /admin/keys": "create_key",
    "DELETE /admin/keys/{id}": "revoke_key",
    "DELETE /admin/keys/{id}/sessions": "end_sessions",
    "GET /admin/events": "list_events",
}
PUBLIC_HANDLERS = {
    "show_sign_in_form",
    "sign_in",
    "sign_out",
    "start_single_sign_on",
    "complete_single_sign_on",
    "set_language",
    "reject_unknown_path",
}
PROTECTED_ROUTES = [
    route for router in ROUTERS for route in router.routes if route.name not in PUBLIC_HANDLERS
]


def request_route(visitor, route):
    path = route.path.format(name="absent", number=1, id="0" * 32)
    return visitor.post(path) if "POST" in route.methods else visitor.http.get(path)


@pytest.mark.parametrize("role", [role for role in get_args(Role.__value__) if role != "monitor"])
def test_page_allows_the_same_roles_as_its_api_route(app, role):
    api_paths = assert_status(app.admin.get("/openapi.json"))["paths"]
    api_routes = {
        handler: api_route.split()
        for api_route, handlers in HANDLERS_BY_API_ROUTE.items()
        for handler in handlers.split()
    }
    assert {route.name for route in PROTECTED_ROUTES} == set(api_routes)
    visitor = ConsoleClient(app, app.create_key(role)["key"])
    for route in PROTECTED_ROUTES:
        method, path = api_routes[route.name]
        is_allowed = role in api_paths[path][method.lower()].get("x-roles", ["admin"])
        status = request_route(visitor, route).status_code
        assert status < 500, route.path
        assert (status != 403) == is_allowed, route.path
    assert not [path for path in api_paths if path.startswith("/console")]


def test_protected_pages_redirect_anonymous_requests_to_sign_in(app):
    visitor = ConsoleClient(app)
    for route in PROTECTED_ROUTES:
        assert request_route(visitor, route).headers["location"].startswith("/console/sign-in")


@pytest.mark.parametrize(
    ("next_url", "expected_location"),
    [(f"{TREE_URL}?cursor=2", f"{TREE_URL}?cursor=2"), ("//bank.invalid/console", "/console")],
)
def test_sign_in_redirects_only_within_the_console(app, next_url, expected_location):
    response = ConsoleClient(app).post("/console/sign-in", key=app.admin_key, next=next_url)
    assert response.headers["location"] == expected_location


def test_form_without_a_session_returns_to_its_page_after_sign_in(app):
    headers = {"Referer": "https://loans.invalid/console/queue?model=a"}
    response = ConsoleClient(app).http.post("/console/queue", headers=headers)
    assert response.headers["location"] == "/console/sign-in?next=%2Fconsole%2Fqueue%3Fmodel%3Da"


def test_unknown_key_and_monitor_key_cannot_sign_in(app):
    for key, status in (("unknown", 401), (app.create_key("monitor")["key"], 403)):
        visitor = ConsoleClient(app)
        assert visitor.post("/console/sign-in", key=key).status_code == status
        visitor.get_text("/console/models", 303)


def test_session_cookie_has_security_attributes_and_no_key(app):
    cookie = ConsoleClient(app).post("/console/sign-in", key=app.admin_key).headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax", "Path=/console"} <= set(cookie.split("; "))
    assert app.admin_key not in cookie
    assert "Secure" not in cookie
    headers = {"X-Forwarded-Proto": "https"}
    https_response = app.create_http_client(None).get("/console/sign-in", headers=headers)
    assert "; Secure" in https_response.headers["set-cookie"]


def test_expired_or_invalid_cookie_gives_an_anonymous_session(monkeypatch):
    cookie = Session("key").to_cookie(b"secret")
    assert Session.from_cookie(cookie, b"secret").token == "key"
    assert Session.from_cookie(cookie, b"another").token is None
    assert Session.from_cookie(f"é{cookie}", b"secret").token is None
    expired_timestamp = time.time() + SESSION_LIFETIME_SECONDS + 5
    monkeypatch.setattr(time, "time", lambda: expired_timestamp)
    assert Session.from_cookie(cookie, b"secret").token is None


def test_session_persists_across_restart_and_ends_on_revocation_or_sign_out(app, admin):
    key = app.create_key("analyst")
    analyst = ConsoleClient(app, key["key"])
    app.restart()
    analyst.get_text(LOGISTIC_URL)
    assert admin.post(f"/console/keys/{key['id']}/revoke").status_code == 303
    analyst.get_text(LOGISTIC_URL, 303)
    admin.post("/console/sign-out")
    admin.get_text(LOGISTIC_URL, 303)


def test_session_and_revocation_apply_on_another_replica(start_replica):
    first_replica = start_replica()
    second_replica = start_replica(database_url=first_replica.settings["database_url"])
    key = first_replica.create_key("analyst")
    analyst = ConsoleClient(second_replica, key["key"])
    analyst.http.base_url = first_replica.url
    fields = {"input:salary": "7", "input:experience": "1"}
    assert analyst.post(f"{LOGISTIC_URL}/try", **fields).status_code == 200
    assert_status(second_replica.admin.delete(f"/admin/keys/{key['id']}"))
    wait_until(lambda: analyst.http.get(LOGISTIC_URL).is_redirect)


def test_form_requires_same_origin_and_the_csrf_token_of_its_session(app, admin):
    url = f"{TREE_URL}/retire"
    for token in ("", "é", ConsoleClient(app, app.admin_key).csrf_token):
        response = admin.post(url, csrf_token=token)
        assert response.status_code == 403
        assert find_message_codes(response.text) == ["csrf_token_invalid"]
    headers = {"Sec-Fetch-Site": "same-site"}
    response = admin.http.post(url, data={"csrf_token": admin.csrf_token}, headers=headers)
    assert response.status_code == 403
    assert find_message_codes(response.text) == ["cross_site_form"]
    assert assert_status(app.admin.get("/models/savings-assets-income"))["version"] == 1
    response = app.create_http_client(None).post("/console/sign-in", data={"key": app.admin_key})
    assert response.status_code == 403


def test_api_rejects_the_session_cookie(app, admin):
    headers = {"Cookie": f"{SESSION_COOKIE}={admin.http.cookies[SESSION_COOKIE]}"}
    assert app.create_http_client(None).get("/models", headers=headers).status_code == 401


def test_client_cannot_read_other_decisions_or_the_tree(app, admin):
    fields = {"input:savings": "high", "input:assets": "medium", "input:income": "25"}
    client = ConsoleClient(app, app.create_key("client")["key"])
    client_decision_url, admin_decision_url = (
        visitor.post(f"{TREE_URL}/decide", **fields).headers["location"]
        for visitor in (client, admin)
    )
    client.get_text(admin_decision_url, 404)
    assert "decision-path" not in client.get_text(client_decision_url)
    assert "decision-path" in admin.get_text(client_decision_url)


def test_analyst_cannot_record_a_batch(app):
    analyst, file = ConsoleClient(app, app.create_key("analyst")["key"]), "salary,experience\n7,1\n"
    assert analyst.post(f"{LOGISTIC_URL}/batch", file).status_code == 200
    response = analyst.post(f"{LOGISTIC_URL}/batch", file, record="on")
    assert response.status_code == 403
    assert find_message_codes(response.text) == ["recorded_batch_forbidden"]


@pytest.mark.parametrize(
    ("path", "status", "code"),
    [
        ("/console/nowhere", 404, "page_not_found"),
        ("/console/models/absent", 404, "model_not_found"),
        ("/console/models/a%00b", 404, "page_not_found"),
        ("/console/decisions/not-an-id", 404, "page_not_found"),
        (f"{LOGISTIC_URL}/versions/99999999999999999999", 404, "page_not_found"),
        (f"{LOGISTIC_URL}/versions/1/tree", 404, "tree_node_not_found"),
        (f"{TREE_URL}/versions/1/tree?node=99", 404, "tree_node_not_found"),
        (f"{TREE_URL}/versions/1/points.csv", 404, "points_table_unavailable"),
        (f"{TREE_URL}/versions/1/boundary?threshold=0.5", 404, "boundary_unavailable"),
        (f"{LOGISTIC_URL}/policy/effect?threshold=nan", 422, "invalid_fields"),
        (f"{LOGISTIC_URL}/monitoring?from=2030-01-05&to=2030-01-01", 422, "period_reversed"),
        ("/console/decisions?from=2030-01-05&to=2030-01-01", 422, "period_reversed"),
        ("/console/events?from=2030-01-05&to=2030-01-01", 422, "period_reversed"),
        ("/console/decisions?to=9999-12-31", 422, "invalid_fields"),
        ("/console/decisions?model=%00", 422, "text_not_storable"),
        ("/console/events?timestamp=yesterday", 422, "invalid_fields"),
    ],
)
def test_invalid_url_renders_an_error_page(admin, path, status, code):
    response = admin.http.get(path)
    assert response.status_code == status
    assert 'role="alert"' in response.text
    assert code in find_message_codes(response.text)
    assert "GET /" not in response.text
    assert "default-src 'none'" in response.headers["content-security-policy"]


def test_invalid_forms_are_rejected_and_their_values_are_not_logged(app, admin):
    marker = "private-4471"
    for status, path, fields in (
        (422, f"{LOGISTIC_URL}/try", {"input:salary": marker}),
        (422, f"{LOGISTIC_URL}/decide", {"input:salary": "inf", "reference": marker}),
        (422, f"{LOGISTIC_URL}/decide", {"input:salary": "7"}),
        (422, f"{LOGISTIC_URL}/policy", {"threshold": "0.5", "refer_from": "0.6"}),
        (400, f"{LOGISTIC_URL}/policy", {"threshold": "0.5", "rule_field": marker}),
        (422, "/console/keys", {"name": "a\0b", "role": "client"}),
        (422, "/console/train", {"model": "new", "extra_spec": "[]"}),
        (413, f"{LOGISTIC_URL}/try", {"reference": marker * 100_000}),
    ):
        assert admin.post(path, **fields).status_code == status, fields.keys()
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    assert admin.http.post("/console/train", content=marker, headers=headers).status_code == 400
    admin.get_text("/console/decisions", reference=marker)
    assert "/console/decisions" in app.log
    assert marker not in app.log
