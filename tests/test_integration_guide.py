"""The curl, Python and Java examples of docs/integration.md, run against one server."""

import csv
import json
import os
import re
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from tests.api.calls import SALARY_MODEL, get_json, list_decisions, post_review
from tests.generated_clients.programs import find_program, run_program
from tests.harness import (
    LOANDESK_COMMAND,
    PROJECT_ROOT,
    assert_status,
    build_environment,
    find_free_port,
    wait_until,
)

PAGE = (PROJECT_ROOT / "docs/integration.md").read_text("utf-8")
CODE_BLOCK_PATTERN = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
REFERENCES = ["APP-1", "APP-2", "APP-3"]


class Examples:
    """Runs the page's code blocks in `directory`, and tracks those that have not been used."""

    def __init__(self, directory, environment):
        self.directory, self.environment = directory, environment
        self.unused_blocks = set(CODE_BLOCK_PATTERN.findall(PAGE))

    def get_code(self, heading, language, index=0):
        section = re.split(rf"^#+ {heading}\n", PAGE, flags=re.MULTILINE)[1]
        blocks = [block for block in CODE_BLOCK_PATTERN.findall(section) if block[0] == language]
        self.unused_blocks.discard(blocks[index])
        return blocks[index][1]

    def run_command(self, *command):
        return run_program(*command, cwd=self.directory, env=self.environment)

    def run_shell(self, heading):
        script = self.get_code("Get a key", "sh", 1) + self.get_code(heading, "sh")
        return self.run_command("bash", "-euo", "pipefail", "-c", script)

    def run_python(self, heading):
        script = self.get_code("Get a key", "python") + self.get_code(heading, "python")
        return self.run_command(sys.executable, "-c", script)

    def run_java(self, command):
        return self.run_command("java", "-XX:TieredStopAtLevel=1", "LoanSystem", command)


@contextmanager
def run_lossy_proxy(server):
    """Yield the URL of a proxy that replaces the first response to each POST body with a 504."""
    seen_bodies = set()
    upstream = server.create_http_client(None)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            names = ("authorization", "content-type", "idempotency-key")
            headers = {name: self.headers[name] for name in names}
            response = upstream.post(self.path, content=body, headers=headers)
            self.send_response(response.status_code if body in seen_bodies else 504)
            content = response.content if body in seen_bodies else b"Gateway timeout"
            seen_bodies.add(body)
            self.send_header("content-type", response.headers["content-type"])
            self.send_header("content-length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


def check_scoring(server, examples):
    with run_lossy_proxy(server) as proxy_url:
        examples.environment["LOANDESK_URL"] = proxy_url
        assert examples.run_shell("Score with retries") == "APP-1: refer\n"
        assert examples.run_python("Score with retries") == "APP-2: refer\n"
        assert json.loads(examples.run_java("score"))["decision"] == "refer"
    examples.environment["LOANDESK_URL"] = server.url
    assert sorted(item["reference"] for item in list_decisions(server.admin)) == REFERENCES


def check_feed(server, examples):
    for decision in reversed(list_decisions(server.admin, awaiting_review=True)):
        post_review(server.admin, decision["id"], decision="approve")
    approvals = "".join(f"{reference}: approve\n" for reference in REFERENCES)
    changes = get_json(server, "/changes")["items"]
    # The second poll continues from the stored cursor.
    for expected_output, expected_items in ((approvals, changes), ("", [])):
        assert examples.run_shell("By the feed") == expected_output
        assert examples.run_python("By the feed") == expected_output
        assert json.loads(examples.run_java("changes"))["items"] == expected_items


def check_webhook(server, examples):
    [webhook] = get_json(server, "/admin/webhooks")["items"]
    path = f"/admin/webhooks/{webhook['id']}/deliveries"
    wait_until(lambda: len(get_json(server, path, state="delivered")["items"]) == len(REFERENCES))
    assert httpx.post(webhook["url"], json={"id": "unsigned"}, trust_env=False).status_code == 401
    with closing(sqlite3.connect(examples.directory / "inbox.db")) as inbox:
        bodies = inbox.execute("SELECT body FROM messages ORDER BY id").fetchall()
    assert [json.loads(body) for (body,) in bodies] == get_json(server, "/changes")["items"]


def check_batch(server, examples):
    applicants = "reference,salary,experience\nB-1,9,3\nB-2,4,0.2\nB-3,plenty,1\n"
    (examples.directory / "applicants.csv").write_text(applicants)
    results_path = examples.directory / "results.csv"
    for run_example, name in (
        (examples.run_shell, "Send a nightly batch"),
        (examples.run_python, "Send a nightly batch"),
        (examples.run_java, "batch"),
    ):
        run_example(name)
        rows = csv.DictReader(results_path.read_text("utf-8-sig").splitlines())
        actual = [(row["decision"], bool(row["error"])) for row in rows]
        assert actual == [("approve", False), ("decline", False), ("", True)]
        results_path.unlink()
    # The three examples share an idempotency key.
    assert len(list_decisions(server.admin)) == len(REFERENCES) + 2


def check_outcomes(server, examples):
    assert examples.run_shell("Report outcomes") == '{"recorded":1,"rejected":[]}\n'
    assert examples.run_python("Report outcomes") == "1 []\n"
    assert json.loads(examples.run_java("outcomes"))["recorded"] == 1
    outcomes = [list_decisions(server.admin, reference=name)[0]["outcome"] for name in REFERENCES]
    assert outcomes == ["good", "bad", "good"]


def test_examples_run(start_server, tmp_path):
    for program in ("bash", "curl", "jq", "javac"):
        find_program(program, program)
    server = start_server(webhook_hosts="127.0.0.1")
    policy = {"threshold": 0.8, "refer_from": 0.6}
    assert_status(server.admin.put(f"/admin/models/{SALARY_MODEL}/policy", json=policy))
    port = find_free_port()
    environment = build_environment(url=server.url, key=server.admin_key) | {
        "PATH": f"{Path(LOANDESK_COMMAND).parent}{os.pathsep}{os.environ['PATH']}",
        "no_proxy": "127.0.0.1",
        "RECEIVER_PORT": str(port),
        "RECEIVER_URL": f"http://127.0.0.1:{port}/",
    }
    examples = Examples(tmp_path, environment)
    examples.run_shell("Get a key")
    examples.run_shell("By a webhook")
    environment["LOANDESK_KEY"] = (tmp_path / "loan-system.key").read_text().strip()
    (tmp_path / "LoanSystem.java").write_text(examples.get_code("In Java", "java"))
    examples.run_command("javac", "LoanSystem.java")

    command = [sys.executable, "-c", examples.get_code("By a webhook", "python")]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as receiver:
        try:
            for check in (check_scoring, check_feed, check_webhook, check_batch, check_outcomes):
                check(server, examples)
        finally:
            receiver.kill()
    assert not examples.unused_blocks
