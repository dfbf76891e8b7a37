"""Every route of the OpenAPI document has a CLI command, which calls it by a `Client` method."""

import inspect
import re
import shlex
from annotationlib import Format, get_annotations
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
import typer

from loandesk import Client
from loandesk.cli.main import app as cli_app
from loandesk.server.app import create_fastapi_app

# They run against a mock server, so the names and ids need not exist.
COMMANDS = """
score m a=1
score m --file data.json
explain m a=1
explain --decision 1
decisions
decisions 1
review 1 approve --note ok
outcomes --good 1
changes
jobs list
jobs show 1
jobs cancel 1
jobs results 1
jobs show training
jobs cancel training
inspect data.json
train m
models
models m
models m 1
models m --history
export-model m 1 out.json
import-model m data.json
evaluate m 1 data.json
activate m 1
retire m
policy m --history
policy m --replace data.json --based-on 1
preview m
monitor m
compare m 1
events
live m
erase --reference 1
holds list
holds create --reference 1
holds release 1
books list
books delete 1
keys list
keys create name --role client
keys revoke 1
keys end-sessions 1
webhooks list
webhooks create http://127.0.0.1/hook --event job.finished
webhooks delete 1
webhooks deliveries 1
webhooks resend 1 1
health
health --live
metrics
"""
# The responses that a command needs before its last request. Any other request gets 404.
RESPONSES = {
    "GET /jobs/1": {
        "finished_at": "2026-01-01",
        "state": "succeeded",
        "error": None,
        "record": True,
    },
    "GET /models/m": {},
}
NOT_FOUND = {"code": "job_not_found", "parameters": {}, "detail": "Not found."}
PUBLIC_METHODS = {name: item for name, item in vars(Client).items() if not name.startswith("_")}


def list_routes():
    """Return a pattern for each route. A `/file` route is an alias for generated clients."""
    return {
        f"{method.upper()} " + re.sub(r"\{\w+\}", "[^/]+", path.removesuffix("/file"))
        for path, operations in create_fastapi_app().openapi()["paths"].items()
        for method in operations
    }


@pytest.fixture
def sent_requests(monkeypatch, tmp_path):
    """The method and path of each request that a `Client` sends. None reaches a socket."""
    requests = []

    def respond(_transport, request):
        requests.append(route := f"{request.method} {request.url.path}")
        if route in RESPONSES:
            return httpx.Response(200, json=RESPONSES[route])
        headers = {"Content-Type": "application/problem+json"}
        return httpx.Response(404, json=NOT_FOUND, headers=headers)

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", respond)
    # Loading the CA bundle for each command would take most of the time.
    monkeypatch.setattr(httpx.HTTPTransport, "__init__", lambda *_, **__: None)
    monkeypatch.setattr(httpx.HTTPTransport, "close", lambda _: None)
    monkeypatch.setenv("LOANDESK_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("LOANDESK_KEY", "key")
    monkeypatch.chdir(tmp_path)
    Path("data.json").write_text("{}")
    return requests


def test_every_route_has_a_command_and_a_client_method(sent_requests):
    command = typer.main.get_command(cli_app)
    for line in COMMANDS.strip().splitlines():
        request_count = len(sent_requests)
        # A mock response lacks the fields that a command prints.
        with suppress(KeyError):
            command.main(shlex.split(line), standalone_mode=False)
        assert len(sent_requests) > request_count, line
    uncovered_routes = {
        route
        for route in list_routes()
        if not any(re.fullmatch(route, request) for request in sent_requests)
    }
    assert not uncovered_routes, "Add a Client method and a CLI command, and list it in COMMANDS."


def test_cli_sends_requests_only_by_public_client_methods():
    for path in Path(inspect.getfile(Client)).parents[1].glob("cli/**/*.py"):
        assert not re.search(r"httpx|urllib|Transport|client\._", path.read_text("utf-8")), path


def test_every_client_method_has_a_typed_result():
    for name, method in PUBLIC_METHODS.items():
        result_type = get_annotations(method, format=Format.STRING)["return"]
        assert not re.search(r"\b(Any|JsonObject|object|dict)\b", result_type), name
