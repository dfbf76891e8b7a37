"""Background batches, reviews, retiring, events and health, by the CLI and the client."""

from datetime import datetime
from pathlib import Path

import pytest

from loandesk import Client
from loandesk.client import BatchFailed

MODEL = "salary-experience"
FILE_CONTENT = "reference,salary,experience\nA-1,7,1\nA-2,many,1\n"


def test_background_batch_is_started_shown_and_fetched(run_cli):
    Path("batch.csv").write_text(FILE_CONTENT)
    job_id = run_cli("score", MODEL, "--file", "batch.csv", "--background").stdout.strip()
    counts = run_cli("jobs", "results", job_id, "--output", "out.csv", "--json", exit_code=1).json
    assert sorted(counts.values())[-2:] == [1, 1]
    results = run_cli("jobs", "results", job_id, "--json", exit_code=1).json
    assert results[0]["id"] in Path("out.csv").read_text("utf-8")
    assert "2 of 2" in run_cli("jobs", "show", job_id).stdout
    assert job_id in run_cli("jobs", "list", "--kind", "batch", "--state", "succeeded").stdout
    assert run_cli("jobs", "cancel", job_id, exit_code=5).error.code == "job_already_finished"


def test_unknown_job_is_not_found_for_any_role(run_cli, server):
    for key in (server.admin_key, server.create_key("client")["key"]):
        assert run_cli("jobs", "show", "1", key=key, exit_code=4).error.code == "job_not_found"


def test_client_returns_typed_batch_results_and_raises_on_failure(server, tmp_path):
    with Client(server.url, server.admin_key, timeout=300) as client:
        job = client.start_batch([{"salary": 7, "experience": 1}], model=MODEL, record=False)
        assert isinstance(client.wait_for_batch(job["id"])["results_expire_at"], datetime)
        [result] = client.get_batch_results(job["id"])
        assert (result["decision"], type(result["created_at"])) == ("approve", datetime)
        (tmp_path / "invalid.csv").write_text("salary,reference\n7,A\n")
        job = client.start_batch(tmp_path / "invalid.csv", model=MODEL)
        with pytest.raises(BatchFailed) as raised:
            client.wait_for_batch(job["id"])
        assert raised.value.errors[0].field == "experience"
        assert isinstance(client.get_live_state(MODEL)["at"], datetime)


def test_review_changes_the_final_decision(run_cli):
    decision_id = run_cli("score", MODEL, "salary=7", "experience=1", "--json").json["id"]
    run_cli("review", decision_id, "decline", exit_code=2)
    detail = run_cli("review", decision_id, "decline", "--reason", "No income proof", "--json").json
    assert (detail["decision"], detail["final_decision"]) == ("approve", "decline")


def test_retirement_appears_in_events_and_live_state(run_cli):
    model = "savings-assets-income"
    before = run_cli("live", model, "--json").json
    assert "Retired version" in run_cli("retire", model).stdout
    assert run_cli("live", model, "--json").json["version"] is None
    assert run_cli("live", model, "--at", before["at"], "--json").json == before
    [event] = run_cli("events", "--kind", "model_retired", "--json").json
    assert event["model"] == model
    result = run_cli("events", "--limit", 1)
    assert ("model_retired" in result.stdout, "--limit" in result.stderr) == (True, True)


def test_health_needs_no_key_and_metrics_do(run_cli):
    assert run_cli("health", key="").stdout == "ready\n"
    assert run_cli("health", "--live", key="").stdout == "live\n"
    run_cli("metrics", key="", exit_code=3)
    assert "# TYPE loandesk_" in run_cli("metrics").stdout
