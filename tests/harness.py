"""Assertions, and the drivers of a Loandesk installation that tests call over HTTP."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
from sqlalchemy import create_engine, text

LOANDESK_COMMAND = str(Path(sys.executable).with_name("loandesk"))
PROJECT_ROOT = Path(__file__).parents[1]


def wait_until(condition, timeout_seconds=120):
    """Poll `condition` and return its first truthy result. The timeout only prevents a hang."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, (
            f"The condition is still false after {timeout_seconds} s"
        )
        time.sleep(0.02)
    return result


def assert_status(response, status=200):
    """Assert that `response` has `status`, and return its JSON body, if any."""
    assert response.status_code == status, response.text
    return response.json() if response.content else None


def assert_problem(response, status, code=None):
    """Assert that `response` is problem details with `status` and `code`, and return them."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert problem["status"] == status
    assert code is None or problem["code"] == code, problem
    return problem


def skip_or_fail(requirement):
    """Skip the test because `requirement` is missing, or fail if LOANDESK_TEST_NO_SKIPS is set."""
    abort_test = pytest.fail if os.environ.get("LOANDESK_TEST_NO_SKIPS") else pytest.skip
    abort_test(f"requires {requirement}")


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def build_environment(**settings):
    """Return this process's environment, with `settings` as its only LOANDESK_* variables."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("LOANDESK_")
    }
    return inherited | {f"LOANDESK_{name.upper()}": str(value) for name, value in settings.items()}


class Installation:
    """The interface that `Server` shares with `tests.in_process.InProcessApp`.

    Subclasses implement `start`, `stop`, `run_command` and `_build_http_client`.
    """

    def __init__(self, directory, settings):
        self.directory = directory
        self.settings = settings
        self._log_path = directory / "server.log"
        self._clients = []

    @property
    def log(self):
        return self._log_path.read_text() if self._log_path.exists() else ""

    @property
    def database_url(self):
        return self.settings.get("database_url", f"sqlite:///{self.directory}/data/loandesk.db")

    def restart(self, **settings):
        self.stop()
        self.settings |= settings
        return self.start()

    def close(self):
        for client in self._clients:
            client.close()
        self.stop()

    def create_http_client(self, key):
        """Return an HTTP client that sends the API key `key`, or no key if it is None."""
        client = self._build_http_client({"Authorization": f"Bearer {key}"} if key else {})
        self._clients.append(client)
        return client

    def create_key(self, role, name=None):
        if name is None:
            # Names are unique, so later keys of a role are numbered.
            keys = assert_status(self.admin.get("/admin/keys"))["items"]
            name = f"{role}-{len(keys)}" if role in (key["name"] for key in keys) else role
        body = {"name": name, "role": role}
        return assert_status(self.admin.post("/admin/keys", json=body), 201)

    def create_role_client(self, role, name=None):
        return self.create_http_client(self.create_key(role, name)["key"])

    def train(self, model, data=None, spec=None, client=None, **query):
        """Train `model` on `data` (a path, text or bytes), by default with wait=true."""
        parts = {"spec": (None, json.dumps(spec))} if spec else {}
        if data is not None:
            parts["data"] = ("book", data.read_bytes() if isinstance(data, Path) else data)
        return (client or self.admin).post(
            f"/admin/models/{model}/train", params={"wait": True, **query}, files=parts or None
        )

    def score(self, model, applicant, route="/score", **query):
        response = self.admin.post(route, params={"model": model, **query}, json=applicant)
        return assert_status(response)

    def execute_sql(self, statement, **parameters):
        """Run `statement` directly on the database. Return its rows, or else its row count."""
        engine = create_engine(self.database_url)
        try:
            with engine.begin() as connection:
                result = connection.execute(text(statement), parameters)
                return result.all() if result.returns_rows else result.rowcount
        finally:
            engine.dispose()

    def _connect_admin(self):
        key_path = self.directory / "data/admin.key"
        self.admin_key = self.settings.get("admin_key") or key_path.read_text()
        self.admin = self.create_http_client(self.admin_key)


class Server(Installation):
    """`loandesk serve` in a subprocess, with `directory` as its working directory."""

    def __init__(self, directory, workers=1, **settings):
        super().__init__(directory, settings)
        self.workers = workers
        self.port = 0
        self.process = None

    def start(self):
        """Start the process and wait until it serves. A restart reuses the port."""
        log_offset = len(self.log)
        options = ["--port", str(self.port), "--workers", str(self.workers)]
        with self._log_path.open("ab") as log_file:
            self.process = subprocess.Popen(
                [LOANDESK_COMMAND, "serve", *options],
                cwd=self.directory,
                env=build_environment(**self.settings),
                stdout=log_file,
                stderr=log_file,
            )

        def find_url():
            assert self.process.poll() is None, self.log
            return re.search(r"serving at (http://127.0.0.1:(\d+))", self.log[log_offset:])

        match = wait_until(find_url)
        self.url, self.port = match[1], int(match[2])
        self._connect_admin()
        assert_status(self.admin.get("/health/live"))
        return self

    def stop(self, kill=False):
        if self.process:
            self.process.kill() if kill else self.process.terminate()
            self.process.wait(60)

    def restart(self, kill=False, **settings):
        if kill:
            self.stop(kill=True)
        return super().restart(**settings)

    def run_command(self, *arguments, **settings):
        """Run `loandesk` in the server's directory, with `settings` overriding the server's."""
        return subprocess.run(
            [LOANDESK_COMMAND, *arguments],
            cwd=self.directory,
            env=build_environment(**self.settings | settings),
            capture_output=True,
            text=True,
            timeout=300,
        )

    def _build_http_client(self, headers):
        # Loading the CA bundle takes 20 ms per client, and the server has no TLS.
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=300, trust_env=False, verify=False
        )
