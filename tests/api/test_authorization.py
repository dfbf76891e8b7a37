"""The roles that may call each route."""

import re

from fastapi.routing import iter_route_contexts

from loandesk.server.app import create_fastapi_app
from tests.harness import assert_problem, assert_status

PUBLIC_PATH_PATTERN = re.compile(r"/$|/health/|/docs|/openapi\.json|/console")
READER_ROLES = {"client", "reviewer", "analyst", "auditor"}
# The roles other than admin that may call each route. Unlisted routes are admin-only.
ALLOWED_ROLES = {
    "POST /score": {"client"},
    "POST /explain": {"client", "analyst"},
    "POST /score/batch": {"client"},
    "POST /score/batch/file": {"client"},
    "GET /jobs": {"client", "analyst", "auditor"},
    "GET /jobs/{id}": {"client", "analyst"},
    "DELETE /jobs/{id}": {"client", "analyst"},
    "GET /jobs/{id}/results": {"client", "analyst"},
    "POST /outcomes": {"client", "analyst"},
    "POST /outcomes/file": {"client", "analyst"},
    "GET /changes": READER_ROLES,
    "GET /decisions": READER_ROLES,
    "GET /decisions/{id}": READER_ROLES,
    "GET /decisions/{id}/explanation": READER_ROLES,
    "POST /decisions/{id}/review": {"reviewer"},
    "GET /models": READER_ROLES,
    "GET /models/{name}": READER_ROLES,
    "POST /admin/inspect": {"analyst"},
    "POST /admin/models/{name}/train": {"analyst"},
    "POST /admin/models/{name}/import": {"analyst"},
    "POST /admin/models/{name}/versions/{number}/evaluate": {"analyst"},
    "DELETE /admin/jobs/{id}": {"analyst"},
    "GET /admin/keys": {"auditor"},
    "GET /metrics": {"monitor"},
    **dict.fromkeys(
        [
            "POST /admin/models/{name}/compare",
            "POST /admin/models/{name}/policy/preview",
            "GET /admin/models/{name}/monitoring",
            "GET /admin/models/{name}/versions",
            "GET /admin/models/{name}/versions/{number}",
            "GET /admin/models/{name}/versions/{number}/export",
            "GET /admin/models/{name}/policies",
            "GET /admin/models/{name}/live",
            "GET /admin/jobs/{id}",
            "GET /admin/events",
            "GET /admin/holds",
            "GET /admin/books",
        ],
        frozenset({"analyst", "auditor"}),
    ),
}


def list_protected_routes():
    return [
        (method, route.path)
        for route in iter_route_contexts(create_fastapi_app().routes)
        if not PUBLIC_PATH_PATTERN.match(route.path)
        for method in route.methods
    ]


def test_every_route_requires_a_key_with_an_allowed_role(app):
    routes = list_protected_routes()
    assert {" ".join(route) for route in routes} > ALLOWED_ROLES.keys()
    clients_by_role = {role: app.create_role_client(role) for role in (*READER_ROLES, "monitor")}
    unauthenticated_clients = [app.create_http_client(key) for key in (None, "ld_unknown")]
    for method, path in routes:
        url = re.sub(r"\{\w+\}", "1", path)
        for client in unauthenticated_clients:
            response = client.request(method, url, content=b"{malformed")
            assert_problem(response, 401)
            assert response.headers["www-authenticate"].startswith('Bearer realm="loandesk"')
        authorized_roles = {
            role
            for role, client in clients_by_role.items()
            if client.request(method, url, content=b"{malformed").status_code != 403
        }
        assert authorized_roles == ALLOWED_ROLES.get(f"{method} {path}", set()), (method, path)
        assert app.admin.request(method, url).status_code not in (401, 403, 500)


def test_health_and_docs_require_no_key_and_no_external_assets(app):
    client = app.create_http_client(None)
    assert_status(client.get("/health/live"))
    assert_status(client.get("/health/ready"))
    page = client.get("/docs").text
    assert "http://" not in page
    assert "https://" not in page
    asset_urls = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert [client.get(url).status_code for url in asset_urls] == [200, 200, 200]
