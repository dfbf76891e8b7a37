"""The application runs without uvicorn and without the optional parts of ASGI."""

import asyncio
import json

from starlette.testclient import TestClient

from tests.api.calls import SALARY_APPLICANT


def test_test_client_with_lifespan_scores_and_uploads(app):
    with TestClient(app.asgi_app, headers=dict(app.admin.headers)) as client:
        decision = client.post("/score", json=SALARY_APPLICANT).json()
        assert decision["decision"] == "approve"
        assert client.get(f"/decisions/{decision['id']}").json()["applicant"] == SALARY_APPLICANT
        assert client.post("/explain", json=SALARY_APPLICANT).json()["path"]
        batch = client.post("/score/batch", files={"data": b"salary,experience\n7,1\n"})
        assert batch.json()["results"][0]["decision"] == "approve"
        assert client.post("/score").status_code == 400


def test_each_request_may_use_a_new_event_loop(app):
    # Outside a `with` block, TestClient starts an event loop per request.
    client = TestClient(app.asgi_app, headers=dict(app.admin.headers))
    statuses = [client.post("/score", json=SALARY_APPLICANT).status_code for _ in range(2)]
    assert statuses == [200, 200]


def test_optional_scope_and_message_keys_may_be_absent(app):
    scope = {
        "type": "http",
        "asgi": {"version": "3.0"},
        "http_version": "1.1",
        "method": "POST",
        "path": "/score",
        "query_string": b"",
        "headers": [(b"authorization", f"Bearer {app.admin_key}".encode())],
    }
    requests = [
        {"type": "http.request", "body": json.dumps(SALARY_APPLICANT).encode(), "more_body": True},
        {"type": "http.request"},
    ]
    responses = []

    async def receive_message():
        return requests.pop(0)

    async def send_message(message):
        responses.append(message)

    asyncio.run(app.asgi_app(scope, receive_message, send_message))
    assert responses[0]["status"] == 200
    assert json.loads(responses[1]["body"])["decision"] == "approve"
