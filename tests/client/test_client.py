import csv
import os
import re
import threading
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from pydantic import TypeAdapter

from loandesk import Client, problems
from loandesk.client import TrainingFailed
from loandesk.client.serialization import serialize_json
from loandesk.messages import Message
from loandesk.schemas.admin import ApiKey, CreatedApiKey
from loandesk.schemas.decisions import (
    DecisionDetail,
    DecisionResponse,
    Explanation,
    OutcomeSummary,
    RowError,
)
from loandesk.schemas.models import ModelSummary, ModelVersion, PolicyVersion, Release
from loandesk.schemas.monitoring import Comparison, MonitoringReport
from tests.harness import PROJECT_ROOT, find_free_port

MODEL = "salary-experience"
APPLICANT = {"salary": 7, "experience": 1}


def test_responses_match_their_declared_types(client):
    response = client.score({"salary": Decimal("7.125"), "experience": None}, model=MODEL)
    client.review(response["id"], {"decision": "approve", "reasons": ["Payslip verified."]})
    outcome_summary = client.report_outcomes([{"id": response["id"], "outcome": "bad"}])
    detail = client.decision(response["id"])
    valid_row, invalid_row = client.score_batch([APPLICANT, {"salary": "x"}], model=MODEL)
    for expected_type, result in [
        (DecisionResponse, response),
        (DecisionResponse, valid_row),
        (RowError, invalid_row),
        (Explanation, client.explain(APPLICANT, model=MODEL)),
        (Explanation, client.explain_decision(response["id"], language="vi")),
        (OutcomeSummary, outcome_summary),
        (DecisionDetail, detail),
        (DecisionDetail, next(client.decisions())),
        (ModelSummary, client.model(MODEL)),
        (ModelVersion, client.version(MODEL, 1)),
        (ModelVersion, next(client.versions(MODEL))),
        (PolicyVersion, client.policy(MODEL)),
        (Release, client.amend_policy(MODEL, {"threshold": 0.51})),
        (MonitoringReport, client.monitoring(MODEL)),
        (Comparison, client.compare(MODEL, policy={"threshold": 0.9})),
        (CreatedApiKey, client.create_key("typed", "client")),
        (ApiKey, next(client.keys())),
    ]:
        TypeAdapter(expected_type).validate_json(serialize_json(result), strict=True)
    for item in (response, valid_row, detail, detail["review"], *detail["outcome_history"]):
        assert item["created_at"].tzinfo == UTC
    assert detail["applicant"] == {"salary": 7.125, "experience": None}
    assert (detail["final_decision"], detail["outcome"]) == ("approve", "bad")


def test_applicant_field_named_created_at_is_not_parsed_as_timestamp(client, tmp_path):
    book = tmp_path / "book.csv"
    book.write_text("created_at,ok\n" + "branch,y\nbranch,y\nweb,n\nweb,y\nweb,n\nbranch,n\n" * 3)
    spec = {"algorithm": "logistic", "target": "ok", "good": "y"}
    progress_calls = []
    job_id = client.start_training(
        "channel", book, spec, activate=True, progress=lambda *call: progress_calls.append(call)
    )
    assert client.wait_for_training(job_id)["features"] == ["created_at"]
    assert ("Uploading", 1) in progress_calls
    response = client.score({"created_at": "web"}, model="channel")
    assert client.decision(response["id"])["applicant"] == {"created_at": "web"}


def test_error_responses_raise_the_matching_problem_class(client, create_client):
    with pytest.raises(problems.InvalidInput) as raised:
        client.score({"salary": float("nan"), "experience": 1}, model=MODEL)
    assert raised.value.code == "invalid_fields"
    assert [error.field for error in raised.value.errors] == ["salary"]
    with pytest.raises(problems.InvalidInput) as raised:
        client.score(APPLICANT, model=MODEL, treshold=0.9)
    assert (
        Message("name_suggestion", name="threshold") in raised.value.errors[0].parameters.values()
    )
    with pytest.raises(problems.TooLarge):
        client.score({"salary": "9" * 2**21}, model=MODEL)
    with pytest.raises(problems.NotFound):
        client.decision("a?b#c")
    with pytest.raises(problems.InvalidInput) as raised:
        client.decision("../admin/keys")
    assert raised.value.message == Message("invalid_path_segment", segment="../admin/keys")

    key = client.create_key("temporary", "client")
    restricted_client = create_client(key["key"])
    with pytest.raises(problems.Forbidden):
        list(restricted_client.keys())
    assert client.revoke_key(key["id"])["revoked_at"].tzinfo == UTC
    with pytest.raises(problems.Unauthenticated):
        restricted_client.model(MODEL)


def test_failed_or_cancelled_job_raises_training_failed(client):
    invalid_spec = {"algorithm": "c45", "target": "lent", "good": 1}
    failing_job_id = client.start_training(MODEL, spec=invalid_spec)
    cancelled_job_id = client.start_training(MODEL)
    client.cancel_training(cancelled_job_id)
    with pytest.raises(TrainingFailed) as raised:
        client.wait_for_training(failing_job_id)
    assert "'lent'" in repr(raised.value.parameters)
    with pytest.raises(TrainingFailed) as raised:
        client.wait_for_training(cancelled_job_id)
    assert raised.value.code == "training_job_cancelled"


def test_decisions_are_paginated_and_filtered(client):
    responses = client.score_batch([{**APPLICANT, "reference": "paged"}] * 7, model=MODEL)
    listed_ids = [detail["id"] for detail in client.decisions(reference="paged", page_size=3)]
    assert listed_ids == [response["id"] for response in reversed(responses)]
    timestamp = responses[0]["created_at"].astimezone(timezone(timedelta(hours=7)))
    assert len(list(client.decisions(reference="paged", since=timestamp))) == 7
    assert not list(client.decisions(reference="paged", until=timestamp))
    assert not list(client.decisions(since=datetime.now(UTC).date() + timedelta(days=2)))


def test_input_may_be_a_pipe_and_output_is_overwritten(client, tmp_path):
    pipe_path, output_path = tmp_path / "pipe", tmp_path / "results.csv"
    os.mkfifo(pipe_path)
    output_path.write_text("old\n" * 1000)
    threading.Thread(target=pipe_path.write_text, args=["7,125;1\nmuch;1\n"], daemon=True).start()
    file_options = {"header": ["salary", "experience"], "decimal": ","}
    client.score_file_to_csv(pipe_path, output_path, model=MODEL, file_options=file_options)
    valid_row, invalid_row = csv.DictReader(output_path.read_text("utf-8-sig").splitlines())
    assert client.decision(valid_row["id"])["applicant"]["salary"] == 7.125
    assert "salary" in invalid_row["error"]


@pytest.fixture
def input_path(tmp_path):
    path = tmp_path / "input.csv"
    path.write_text("reference,salary,experience\nunrecorded,7,1\n")
    return path


def test_failed_download_leaves_output_path_unchanged(client, input_path, tmp_path):
    existing_path, new_path = tmp_path / "existing.csv", tmp_path / "new.csv"
    existing_path.write_text("original")
    for output_path in (existing_path, new_path):
        with pytest.raises(problems.NotFound):
            client.score_file_to_csv(input_path, output_path, model="unknown")
    assert (existing_path.read_text(), new_path.exists()) == ("original", False)


def test_unwritable_output_path_records_no_decision(client, input_path, tmp_path):
    with pytest.raises(FileNotFoundError):
        client.score_file_to_csv(input_path, tmp_path / "missing" / "output.csv", model=MODEL)
    assert not list(client.decisions(reference="unrecorded"))


def test_loopback_url_ignores_http_proxy(create_client, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{find_free_port()}")
    assert create_client(retry_for=0).model(MODEL)["name"] == MODEL


@pytest.mark.parametrize(
    ("url", "key", "expected_code"),
    [
        ("127.0.0.1:1", "secret", "invalid_server_url"),
        ("http://127.0.0.1:99999", "secret", "invalid_server_url"),
        ("http://me:secret@127.0.0.1:1", "secret", "server_url_has_credentials_or_query"),
        ("http://127.0.0.1:1", "secret\nsecret", "api_key_not_ascii"),
        ("http://127.0.0.1:1", "secrét", "api_key_not_ascii"),
        ("http://127.0.0.1:1", " ", "api_key_not_ascii"),
    ],
)
def test_invalid_url_or_key_is_rejected_without_quoting_it(url, key, expected_code):
    with pytest.raises(problems.InvalidInput) as raised:
        Client(url, key)
    assert raised.value.message == Message(expected_code)
    assert "secr" not in str(raised.value)


def test_documented_examples_run_and_every_method_is_documented(server, tmp_path, monkeypatch):
    documentation = (PROJECT_ROOT / "docs/client.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOANDESK_URL", server.url)
    monkeypatch.setenv("LOANDESK_KEY", server.admin_key)
    exec("".join(re.findall(r"```python\n(.*?)```", documentation, re.S)), {})
    assert "B-2,decline" in (tmp_path / "answers.csv").read_text("utf-8")
    public_methods = [name for name in vars(Client) if not name.startswith("_")]
    assert not [name for name in public_methods if f"`{name}(" not in documentation]
