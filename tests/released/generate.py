"""Write the fixture files by driving a released server over HTTP and its CLI.

    python -m tests.released.generate PATH_OF_THE_RELEASED_LOANDESK_EXECUTABLE

The committed files come from commit 8543873 on Python 3.13 with its own constraints.txt.
Never regenerate them with later code: they stand for the data that users already have.
"""

import base64
import json
import lzma
import random
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

from tests import harness
from tests.harness import Server, assert_status, wait_until
from tests.released import fixture
from tests.released import synthetic_data as data

STARTER_APPLICANTS = {
    "salary-experience": [{"salary": 7, "experience": 1}, {"salary": 4.5, "experience": 0.1}],
    "savings-assets-income": [
        {"savings": "high", "assets": "medium", "income": 25},
        {"savings": "low", "assets": "low", "income": 25},
    ],
}
# More than one 1,000-decision row of `tallies`, and more than two 500-row commits.
LARGE_BATCH_SIZE = 1050
ACCEPT_CSV = {"Accept": "text/csv"}


def build_request(api_key, method, url, headers=None, **arguments):
    request = httpx.Request(method, url, headers=headers, **arguments)
    recorded_headers = {"Authorization": f"Bearer {api_key}", **(headers or {})}
    if content_type := request.headers.get("content-type"):
        recorded_headers["Content-Type"] = content_type
    return {
        "method": method,
        "url": str(request.url),
        "headers": recorded_headers,
        "body_base64": base64.b64encode(request.read()).decode(),
    }


def build_applicants(model):
    return STARTER_APPLICANTS.get(model) or data.generate_edge_cases()


class DatabaseBuilder:
    def __init__(self, server):
        self.server = server
        self.rng = random.Random(1)
        self.keys = {
            role: server.create_key(role, f"{role} – Chi nhánh Hà Nội")
            for role in ("client", "reviewer", "analyst", "monitor", "admin")
        }
        self.idempotent_requests = []
        self.decision_ids = []
        self.job_ids = []

    def call_api(self, key_name, method, url, status=200, **arguments):
        request = build_request(self.keys[key_name]["key"], method, url, **arguments)
        if "Idempotency-Key" in request["headers"]:
            self.idempotent_requests.append(request)
        return assert_status(fixture.send_request(self.server.admin, request), status)

    def score_applicant(self, model, applicant, idempotency_key=None, key_name="client", **query):
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        params = {"model": model, **query}
        decision = self.call_api(
            key_name, "POST", "/score", params=params, json=applicant, headers=headers
        )
        self.decision_ids.append(decision["id"])
        return decision["id"]

    def run_job(self, model, expected_state, *arguments, **query):
        job_id = assert_status(self.server.train(model, *arguments, wait=False, **query), 202)["id"]
        self.job_ids.append(job_id)
        url = f"/admin/jobs/{job_id}"
        if expected_state == "cancelled":
            assert_status(self.server.admin.delete(url))
        wait_until(lambda: assert_status(self.server.admin.get(url))["finished_at"], 600)
        job = assert_status(self.server.admin.get(url))
        assert job["state"] == expected_state, job

    def add_models(self):
        for model, spec in data.SPECS.items():
            dataset = data.generate_training_csv(
                self.rng, model, 1500 if model == "curves" else 500
            )
            self.run_job(model, "succeeded", dataset, spec, activate=True)
            policy = data.POLICY | {"accept_new_inputs": True}
            self.call_api("admin", "PUT", f"/admin/models/{model}/policy", json=policy)
        summary = self.call_api("admin", "GET", "/admin/models/curves/versions/1")["summary"]
        assert summary["pairs"], "Model 'curves' must have an interaction term."
        dataset = data.generate_training_csv(self.rng, "retired", 120)
        self.run_job("retired", "succeeded", dataset, data.TREE_SPEC, activate=True)
        self.score_applicant("retired", data.generate_applicant(self.rng), "retired-model")
        self.call_api("admin", "POST", "/admin/models/retired/retire")
        datasets = self.call_api("admin", "GET", "/admin/books")["items"]
        (dataset_id,) = (item["id"] for item in datasets if item["model"] == "retired")
        self.call_api("admin", "DELETE", f"/admin/books/{dataset_id}", 204)
        self.run_job("cancelled", "cancelled", dataset, data.LOGISTIC_SPEC)

    def add_decisions(self):
        for model in [*STARTER_APPLICANTS, *data.SPECS]:
            for index, applicant in enumerate(build_applicants(model)):
                body = applicant | {"reference": f"Hồ sơ {model}/{index}"}
                language = "vi" if index % 2 else "en"
                self.score_applicant(model, body, f"{model}-{index}", language=language)
        applicant = STARTER_APPLICANTS["salary-experience"][0]
        self.score_applicant("salary-experience", applicant)
        self.score_applicant("salary-experience", applicant | {"reference": "=SUM(A1)"})
        self.score_applicant("salary-experience", applicant, '"quoted-key"')
        self.score_applicant("salary-experience", applicant, "strict", threshold=0.99)
        headers = {"Idempotency-Key": "raw-bytes", "Content-Type": "application/json"}
        body = b'{ "salary": 7.0,\n"experience": 1e0, "reference": "\\u0110-1" }'
        self.call_api(
            "client", "POST", "/score", content=body, headers=headers | {"Accept-Language": "vi"}
        )

    def add_batches(self):
        applicants = [
            data.generate_applicant(self.rng)
            | data.generate_rule_fields(self.rng)
            | {"reference": f"B-{index}"}
            for index in range(LARGE_BATCH_SIZE)
        ]
        edge_cases = data.generate_edge_cases()
        batches = {
            "curves": {"files": {"data": ("hồ sơ.csv", data.encode_csv(applicants))}},
            "credit-tree": {"json": [*edge_cases, edge_cases[0] | {"age": "không rõ"}]},
        }
        for model, body in batches.items():
            headers = {"Idempotency-Key": f"batch-{model}"}
            self.call_api("client", "POST", f"/score/batch?model={model}", headers=headers, **body)
        json_request = self.idempotent_requests[-1]
        self.idempotent_requests.append(
            json_request | {"headers": json_request["headers"] | ACCEPT_CSV}
        )
        outcomes = [
            {
                "reference": applicant["reference"],
                "outcome": "good" if data.sample_is_good(self.rng, applicant) else "bad",
            }
            for applicant in applicants[:300]
        ]
        self.call_api("client", "POST", "/outcomes", json=outcomes)
        for outcome in ("good", "bad"):
            correction = {"id": self.decision_ids[1], "outcome": outcome}
            self.call_api("client", "POST", "/outcomes", json=[correction])

    def add_reviews_holds_and_erasures(self):
        referred = data.generate_edge_cases()[0] | {"region": "Huế"}
        reviewed_id = self.score_applicant("curves", referred | {"reference": "reviewed"})
        # The reference is also the id of a training row, which the erasure removes.
        erased_id = self.score_applicant("linear", referred | {"reference": "linear-7"}, "erased")
        approval = {"decision": "approve", "reasons": ["Đã xác minh lương."], "note": "Gọi\nlại"}
        decline = {"decision": "decline", "reasons": ["Payslip altered."], "supersedes": 1}
        for decision_id, review in [
            (reviewed_id, approval),
            (reviewed_id, decline),
            (erased_id, approval),
        ]:
            self.call_api("reviewer", "POST", f"/decisions/{decision_id}/review", 201, json=review)
        self.call_api("client", "POST", "/outcomes", json=[{"id": erased_id, "outcome": "bad"}])
        for hold in ({"id": reviewed_id}, {"reference": "B-2", "note": "Đang khiếu nại."}):
            self.call_api("admin", "POST", "/admin/holds", 201, json=hold)
        hold = self.call_api("admin", "POST", "/admin/holds", 201, json={"reference": "B-3"})
        self.call_api("admin", "DELETE", f"/admin/holds/{hold['id']}", 204)
        # An erasure clears the errors of earlier failed jobs, so one fails on either side of it.
        invalid_job = ("failed", "failed", b"a,b\n1,2\n3,4\n", data.TREE_SPEC)
        self.run_job(*invalid_job)
        erasure = self.call_api("admin", "POST", "/admin/erasures", json={"id": erased_id})
        assert (erasure["decisions"], erasure["book_rows"]) == (1, 1), erasure
        self.run_job(*invalid_job)

    def add_key_history(self):
        applicant = STARTER_APPLICANTS["salary-experience"][1]
        self.keys["revoked"] = self.server.create_key("client", "revoked")
        self.score_applicant("salary-experience", applicant, "rotated", key_name="revoked")
        rotation = {"name": "rotated", "role": "client", "replaces": self.keys["revoked"]["id"]}
        self.keys["rotated"] = self.call_api("admin", "POST", "/admin/keys", 201, json=rotation)
        self.call_api("admin", "DELETE", f"/admin/keys/{self.keys['revoked']['id']}")
        self.score_applicant("salary-experience", applicant, "rotated", key_name="rotated")

    def add_release_history(self):
        self.run_job("curves", "succeeded", include_outcomes=True, activate=True)
        self.score_applicant("curves", data.generate_edge_cases()[1], "second-version")
        self.call_api("admin", "POST", "/admin/models/curves/activate", json={"version": 1})
        self.call_api("analyst", "GET", "/decisions?model=retired")
        self.server.admin.get("/decisions?model=retired", headers=ACCEPT_CSV).raise_for_status()
        self.server.restart(admin_key=fixture.ENVIRONMENT_ADMIN_KEY, require_second_approver=True)
        proposal = data.POLICY | {"threshold": 0.9}
        self.call_api("admin", "PUT", "/admin/models/linear/policy", json=proposal)
        wait_until(
            lambda: self.server.execute_sql("SELECT model FROM tallies WHERE places IS NOT NULL")
        )


class ExchangeRecorder:
    """Records in replay order: requests that only read come before those that write."""

    def __init__(self, server, builder):
        self.server = server
        self.builder = builder
        self.exchanges = []

    def record_request(self, group, request):
        response = fixture.send_request(self.server.admin, request)
        assert response.status_code < 500, response.text
        media_type = response.headers["content-type"].partition(";")[0]
        body = response.content.decode() if media_type == "text/csv" else response.json()
        expected = {"status": response.status_code, "media_type": media_type, "body": body}
        self.exchanges.append({"group": group, "request": request, "response": expected})
        return expected

    def record_call(self, group, method, url, status=200, key_name="admin", **arguments):
        request = build_request(self.builder.keys[key_name]["key"], method, url, **arguments)
        response = self.record_request(group, request)
        assert response["status"] == status, (url, response)
        return response["body"]

    def record_models(self):
        now = datetime.now(UTC)
        period = {"from": (now - timedelta(hours=1)).isoformat(), "to": now.isoformat()}
        models = self.record_call("models", "GET", "/models")["items"]
        for model in models:
            url = f"/admin/models/{model['name']}"
            self.record_call("models", "GET", f"/models/{model['name']}")
            self.record_call("models", "GET", f"{url}/policies")
            self.record_call("models", "GET", f"{url}/live", params={"at": now.isoformat()})
            for version in self.record_call("models", "GET", f"{url}/versions")["items"]:
                self.record_call("versions", "GET", f"{url}/versions/{version['version']}")
        for model in ("curves", "credit-tree"):
            url = f"/admin/models/{model}/monitoring"
            self.record_call("monitoring", "GET", url, params=period)

    def record_administration(self):
        job_paths = [f"jobs/{job_id}" for job_id in self.builder.job_ids]
        for path in ["keys", "holds", "books", "events?limit=1000", *job_paths]:
            self.record_call("administration", "GET", f"/admin/{path}")
        for key_name, status in [("revoked", 401), ("monitor", 403), ("rotated", 200)]:
            self.record_call("administration", "GET", "/decisions", status, key_name)
        for key_name in ("client", "reviewer", "analyst"):
            self.record_call("administration", "GET", "/decisions?limit=1", key_name=key_name)

    def record_decisions(self):
        page = self.record_call("decisions", "GET", "/decisions?limit=1000")
        self.record_call("decisions", "GET", f"/decisions?limit=1000&cursor={page['next']}")
        for query in ("awaiting_review=true", "reference=Hồ sơ curves/1", "reference=linear-7"):
            self.record_call("decisions", "GET", f"/decisions?{query}")
        for decision_id in dict.fromkeys(self.builder.decision_ids):
            url = f"/decisions/{decision_id}"
            if not self.record_call("decisions", "GET", url)["erased"]:
                self.record_call("explanations", "GET", f"{url}/explanation")
        for request in self.builder.idempotent_requests:
            self.record_request("replays", request)
        self.record_call("exports", "GET", "/decisions", headers=ACCEPT_CSV)

    def record_scoring(self):
        for model, version in [
            *((model, None) for model in [*STARTER_APPLICANTS, *data.SPECS]),
            *((model, 2) for model in [*STARTER_APPLICANTS, "curves"]),
        ]:
            if version:
                url = f"/admin/models/{model}/activate"
                self.record_call("scoring", "POST", url, json={"version": version})
            for applicant in build_applicants(model):
                for route in ("/score", "/explain"):
                    self.record_call("scoring", "POST", f"{route}?model={model}", json=applicant)
        applicant = STARTER_APPLICANTS["salary-experience"][0]
        self.record_call("scoring", "POST", "/score?model=retired", 409, json=applicant)
        self.record_call("scoring", "POST", "/admin/erasures", 409, json={"reference": "B-2"})

    def record_retraining(self):
        for model in [*STARTER_APPLICANTS, *data.SPECS]:
            self.record_call("retraining", "POST", f"/admin/models/{model}/train?wait=true", 201)
        self.record_call("retraining", "POST", "/admin/models/retired/train?wait=true", 409)


def generate_fixture(work_directory):
    source_directory, replay_directory = work_directory / "source", work_directory / "replay"
    source_directory.mkdir()
    with closing(Server(source_directory)) as server:
        builder = DatabaseBuilder(server.start())
        builder.add_models()
        builder.add_decisions()
        builder.add_batches()
        builder.add_reviews_holds_and_erasures()
        builder.add_key_history()
        builder.add_release_history()
        server.run_command("backup", "backup.db").check_returncode()
    fixture.DATABASE_PATH.write_bytes(lzma.compress((source_directory / "backup.db").read_bytes()))

    fixture.extract_database(replay_directory / "data/loandesk.db")
    with closing(Server(replay_directory, admin_key=fixture.ENVIRONMENT_ADMIN_KEY)) as server:
        recorder = ExchangeRecorder(server.start(), builder)
        recorder.record_models()
        recorder.record_administration()
        recorder.record_decisions()
        recorder.record_scoring()
        recorder.record_retraining()
    serialized = json.dumps(recorder.exchanges, ensure_ascii=False).encode()
    fixture.EXCHANGES_PATH.write_bytes(lzma.compress(serialized))


if __name__ == "__main__":
    harness.LOANDESK_COMMAND = str(Path(sys.argv[1]).absolute())
    with tempfile.TemporaryDirectory() as directory:
        generate_fixture(Path(directory))
