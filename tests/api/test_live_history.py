"""`/live?at=` a decision's own time names that decision's version and policy."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from loandesk.scoring.batches import SliceDecider
from loandesk.services.decisions import pipeline
from tests.api.calls import SALARY_APPLICANT, SALARY_MODEL, activate_version, get_json, score_rows
from tests.harness import assert_status

MODEL_URL = f"/admin/models/{SALARY_MODEL}"


def change_release(app, index):
    activate_version(app, SALARY_MODEL, 2 - index % 2)
    assert_status(app.admin.put(f"{MODEL_URL}/policy", json={"threshold": 0.6 + index / 100}))


def assert_live_state_matches(app, decisions):
    for decision in decisions:
        live = get_json(app, f"{MODEL_URL}/live", at=decision["created_at"])
        for name in ("version", "policy", "threshold"):
            assert live[name] == decision[name]


@pytest.mark.both_databases
def test_decisions_during_changes_agree_with_the_live_state(
    start_app, database, create_in_process_app, tmp_path
):
    apps = [start_app()]
    with closing(create_in_process_app(tmp_path, **apps[0].settings)) as replica:
        if database == "postgresql":
            apps.append(replica.start())
        decisions = []
        with ThreadPoolExecutor(4) as executor:
            for index in range(5):
                futures = [
                    executor.submit(apps[number % len(apps)].score, SALARY_MODEL, SALARY_APPLICANT)
                    for number in range(12)
                ]
                change_release(apps[0], index)
                decisions += [future.result() for future in futures]
    assert len({decision["policy"] for decision in decisions}) > 1
    assert_live_state_matches(apps[0], decisions)
    # Both replicas have chained rows concurrently.
    assert apps[0].run_command("verify").returncode == 0


def test_batch_that_outlives_an_activation_agrees_with_the_live_state(start_app, monkeypatch):
    app = start_app()

    decide_slice = SliceDecider.decide_slice

    def decide_after_change(*arguments):
        change_release(app, 0)
        return decide_slice(*arguments)

    monkeypatch.setattr(SliceDecider, "decide_slice", decide_after_change)
    [decision] = score_rows(app, SALARY_MODEL, [SALARY_APPLICANT])
    assert (decision["version"], decision["policy"]) == (1, 1)
    assert_live_state_matches(app, [decision])
    assert get_json(app, f"{MODEL_URL}/live")["version"] == 2


def test_simultaneous_decisions_of_two_releases_have_different_times(start_app, monkeypatch):
    app = start_app()
    # Before every event, as on a replica whose clock is behind.
    frozen_time = datetime.now(UTC) - timedelta(hours=1)
    monkeypatch.setattr(pipeline, "get_utc_now", lambda: frozen_time)
    decisions = []
    for index in range(3):
        change_release(app, index)
        decisions.append(app.score(SALARY_MODEL, SALARY_APPLICANT))
    assert_live_state_matches(app, decisions)
