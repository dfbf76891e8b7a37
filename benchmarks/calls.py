"""The routes, client methods, console pages and commands to time against the model `m`."""

import json
import os
from functools import partial
from uuid import uuid4

from loandesk import Client
from tests.console.browsing import ConsoleClient
from tests.harness import assert_status

ADMIN_PATH = "/admin/models/m"
VERSION_PATH = f"{ADMIN_PATH}/versions/1"
# The number of applicants in a batch.
BATCH_ROWS = 5000


class OperationCatalog:
    """Builds callables by title, from the DataFrame `applicants`. Each can be repeated."""

    def __init__(self, server, applicants):
        self.server, self.http = server, server.admin
        self.rows, self.file = (
            applicants.head(BATCH_ROWS).to_dicts(),
            applicants.head(BATCH_ROWS).write_csv(),
        )
        [declined] = self._search_decisions(decision="decline", limit=1)
        self.id, self.applicant = declined["id"], declined["applicant"]
        self.unused_ids = (
            item["id"] for item in self._search_decisions(decision="approve", limit=30)
        )
        self.outcomes = [
            {"id": item["id"], "outcome": "good"} for item in self._search_decisions(limit=1000)
        ]
        (server.directory / "applicant.json").write_text(json.dumps(self.applicant))
        (server.directory / "applicants.csv").write_text(self.file)
        lines = (f"{outcome['id']},bad\n" for outcome in self.outcomes)
        (server.directory / "outcomes.csv").write_text("id,outcome\n" + "".join(lines))

    def _search_decisions(self, **filters):
        return assert_status(self.http.get("/decisions", params={"model": "m", **filters}))["items"]

    def build_operations(self):
        operations = (
            self._build_route_operations()
            | self._build_client_operations()
            | self._build_page_operations()
            | self._build_command_operations()
        )
        return {title.replace(self.id, "ID"): operation for title, operation in operations.items()}

    def _build_route_operations(self):
        http, decision_path = self.http, f"/decisions/{self.id}"
        suffixes = ("versions", "versions/1", "policies", "monitoring", "live")
        reads = [
            "/models",
            "/models/m",
            "/decisions",
            decision_path,
            f"{decision_path}/explanation",
        ]
        reads += [
            *(f"{ADMIN_PATH}/{suffix}" for suffix in suffixes),
            "/admin/events",
            "/admin/keys",
        ]
        reads += ["/admin/books", "/admin/holds", "/metrics", "/health/ready", "/openapi.json"]
        reads += ["/jobs", "/changes", "/admin/webhooks"]
        reads += [f"{VERSION_PATH}/export?format={name}" for name in ("json", "pmml")]
        writes = {
            "/score?model=m": self.applicant,
            "/explain?model=m": self.applicant,
            "/score/batch?model=m": self.rows,
            "/outcomes": self.outcomes,
            f"{ADMIN_PATH}/activate": {"version": 1},
            f"{ADMIN_PATH}/compare": {"version": 2},
            f"{ADMIN_PATH}/policy/preview": {"policy": {"threshold": 0.8}},
            "/admin/holds": {"id": self.id},
        }
        file, review = {"data": self.file}, {"decision": "approve", "note": "Timed."}
        document = {"data": http.get(f"{VERSION_PATH}/export?format=json").content}
        return {
            **{f"GET {path}": partial(http.get, path) for path in reads},
            **{f"POST {path}": partial(http.post, path, json=writes[path]) for path in writes},
            "POST /score/batch, a file": partial(http.post, "/score/batch?model=m", files=file),
            "POST /score/batch, a dry file": partial(
                http.post, "/score/batch?model=m&record=false", files=file
            ),
            f"POST {VERSION_PATH}/evaluate": partial(
                http.post, f"{VERSION_PATH}/evaluate", files=file
            ),
            "POST /admin/models/copy/import": partial(
                http.post, "/admin/models/copy/import", files=document
            ),
            "POST /admin/keys": lambda: http.post(
                "/admin/keys", json={"name": f"timed-{uuid4()}", "role": "client"}
            ),
            "POST /admin/inspect": partial(http.post, "/admin/inspect", files=file),
            f"PUT {ADMIN_PATH}/policy": partial(
                http.put, f"{ADMIN_PATH}/policy", json={"threshold": 0.9}
            ),
            "POST /decisions/ID/review": lambda: http.post(
                f"/decisions/{next(self.unused_ids)}/review", json=review
            ),
            "POST /admin/erasures": lambda: http.post(
                "/admin/erasures", json={"id": next(self.unused_ids)}
            ),
        }

    def _build_client_operations(self):
        client = Client(self.server.url, self.server.admin_key)
        return {
            "client.score": partial(client.score, self.applicant, model="m"),
            "client.score_batch": partial(client.score_batch, self.rows, model="m"),
            "client.decision": partial(client.decision, self.id),
            "client.preview_policy": partial(client.preview_policy, "m", {"threshold": 0.8}),
            "client.evaluate": partial(
                client.evaluate, "m", 1, self.server.directory / "applicants.csv"
            ),
            "client.versions": lambda: list(client.versions("m")),
        }

    def _build_page_operations(self):
        session = ConsoleClient(self.server, self.server.admin_key)
        suffixes = ("", "/versions/1", "/versions/2/activation", "/versions/2/replay", "/policy")
        suffixes += ("/policy/effect?threshold=0.8", "/try", "/monitoring")
        pages = ["/models", *(f"/models/m{suffix}" for suffix in suffixes), f"/decisions/{self.id}"]
        pages += ["/decisions", "/queue", "/keys", "/events", "/train", "/jobs", "/webhooks"]
        pages += ["/privacy", f"/decisions/{self.id}/notice", "/train?model=m&from_version=1"]
        input_fields = {
            f"input:{name}": "" if value is None else str(value)
            for name, value in self.applicant.items()
        }
        forms = {"/models/m/try": input_fields, "/models/m/batch": {"file": self.file}}
        forms["/train/inspect"] = {"file": self.file}
        return {
            **{f"Console {path}": partial(session.http.get, f"/console{path}") for path in pages},
            **{
                f"Console POST {path}": partial(session.post, f"/console{path}", **forms[path])
                for path in forms
            },
        }

    def _build_command_operations(self):
        run_command = partial(self.server.run_command, url=self.server.url)
        lines = ["--help", "models", "models m", "models m 1", "models m --history", "policy m"]
        lines += ["activate m 1", "decisions", "monitor m", "compare m 2", "keys list"]
        lines += ["score m --applicant applicant.json", "explain m --applicant applicant.json"]
        lines += ["score m --file applicants.csv --output answers.csv", "outcomes outcomes.csv"]
        lines += ["evaluate m 1 applicants.csv", "export-model m 1 model.json"]
        lines += ["jobs list"]
        lines += [f"sample {os.devnull}"]
        return {f"loandesk {line}": partial(run_command, *line.split()) for line in lines}
