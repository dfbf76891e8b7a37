"""Activation of versions and policies, and its history."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from tests.api.calls import (
    SALARY_APPLICANT,
    SALARY_MODEL,
    SCORE_URL,
    activate_version,
    get_json,
)
from tests.api.messages import assert_error
from tests.harness import assert_problem, assert_status

MODEL_URL = f"/admin/models/{SALARY_MODEL}"
AGE_RULE = {"field": "age", "operator": "<", "value": 18, "decision": "decline", "code": "minor"}


def get_live_state(document):
    return document["version"], document["policy"], document["threshold"]


@pytest.mark.both_databases
def test_releases_apply_immediately_and_past_states_are_queryable(start_app):
    app = start_app()
    client = app.create_role_client("admin", "chief")
    timestamps, decisions = [], []
    for method, path, body in (
        ("POST", "activate", {"version": 2}),
        ("PUT", "policy", {"threshold": 0.8, "refer_from": 0.7}),
        ("POST", "activate", {"version": 1}),
        ("POST", "activate", {"policy": 1}),
    ):
        assert_status(client.request(method, f"{MODEL_URL}/{path}", json=body))
        decisions.append(app.score(SALARY_MODEL, SALARY_APPLICANT))
        timestamps.append(datetime.now(UTC).isoformat())
    expected_states = [(2, 1, 0.5), (2, 2, 0.8), (1, 2, 0.8), (1, 1, 0.5)]
    assert list(map(get_live_state, decisions)) == expected_states
    assert decisions[2]["decision"] == "refer"

    assert_status(client.post(f"{MODEL_URL}/retire"))
    assert_problem(client.post(SCORE_URL, json=SALARY_APPLICANT), 409, "model_not_live")
    history = [get_json(app, f"{MODEL_URL}/live", at=timestamp) for timestamp in timestamps]
    assert list(map(get_live_state, history)) == expected_states
    assert history[0]["version_activated_by"] == "chief"
    assert history[0]["policy_activated_by"] == "loandesk"
    assert get_json(app, f"{MODEL_URL}/live")["version"] is None
    assert get_json(app, f"{MODEL_URL}/live", at="2020-03-03T12:00:00Z")["version"] is None
    events = get_json(app, "/admin/events", model=SALARY_MODEL, limit=5)["items"]
    assert {event["actor"] for event in events} == {"chief"}
    expected_kinds = [*["version_activated", "policy_activated"] * 2, "model_retired"]
    assert [event["kind"] for event in reversed(events)] == expected_kinds


@pytest.mark.both_databases
def test_decision_during_activation_uses_exactly_one_version(start_app):
    app = start_app()
    expected = set()
    for version in (1, 2):
        activate_version(app, SALARY_MODEL, version)
        expected.add((version, app.score(SALARY_MODEL, SALARY_APPLICANT)["probability"]))
    decisions = []
    with ThreadPoolExecutor(8) as executor:
        for index in range(20):
            futures = [executor.submit(app.score, SALARY_MODEL, SALARY_APPLICANT) for _ in range(8)]
            activate_version(app, SALARY_MODEL, 1 + index % 2)
            decisions += [future.result() for future in futures]
            decisions.append(app.score(SALARY_MODEL, SALARY_APPLICANT))
    assert {(decision["version"], decision["probability"]) for decision in decisions} == expected


@pytest.mark.parametrize(
    ("changes", "code", "field"),
    [
        ({"threshold": 80}, "value_too_large", "threshold"),
        ({"threshold": True}, "value_not_number", "threshold"),
        ({"refer_from": 0.6}, "refer_from_above_threshold", None),
        ({"rules": [AGE_RULE | {"value": "18"}]}, "rule_operator_requires_number", None),
        ({"rules": [AGE_RULE | {"field": "lend"}]}, "rule_field_not_input", None),
        (
            {"rules": [AGE_RULE | {"operator": "==", "value": 10**18}]},
            "rule_number_loses_precision",
            None,
        ),
    ],
)
def test_invalid_policy_is_rejected(app, changes, code, field):
    response = app.admin.put(f"{MODEL_URL}/policy", json={"threshold": 0.5, **changes})
    assert_error(response, 422, code, field)


def test_policy_requires_a_threshold(app):
    assert_error(app.admin.put(f"{MODEL_URL}/policy", json={}), 422, "value_required", "threshold")


@pytest.mark.both_databases
def test_second_approver_must_use_another_key(start_app):
    app = start_app(require_second_approver=True)
    author_key = app.create_key("admin", "author")
    author = app.create_http_client(author_key["key"])
    approver = app.create_role_client("admin", "approver")

    def create_admin(creator, **body):
        response = creator.post("/admin/keys", json={"role": "admin", **body})
        return app.create_http_client(assert_status(response, 201)["key"])

    child = create_admin(author, name="child")
    rotated = create_admin(app.admin, name="author", replaces=author_key["id"])
    related_clients = [author, rotated, child, create_admin(child, name="grandchild"), app.admin]
    assert_problem(app.train(SALARY_MODEL, client=author, activate=True), 403)
    assert_status(app.train(SALARY_MODEL, client=author), 201)
    proposal = assert_status(author.put(f"{MODEL_URL}/policy", json={"threshold": 0.9}))
    assert (proposal["policy"], proposal["in_force"]) == (2, False)
    for change in ({"version": 3}, {"policy": 2}):
        expected_model = get_json(app, f"/models/{SALARY_MODEL}")
        for client in related_clients:
            response = client.post(f"{MODEL_URL}/activate", json=change)
            assert_problem(response, 403, "second_approver_required")
        assert get_json(app, f"/models/{SALARY_MODEL}") == expected_model
        assert_status(approver.post(f"{MODEL_URL}/activate", json=change))
    decision = app.score(SALARY_MODEL, SALARY_APPLICANT)
    assert (decision["version"], decision["threshold"]) == (3, 0.9)
    policies = get_json(app, f"{MODEL_URL}/policies")["items"]
    assert [(item["policy"], item["in_force"]) for item in policies] == [(2, True), (1, False)]


def test_second_approver_is_not_the_authors_creator_or_a_child_of_the_bootstrap_key(start_app):
    app = start_app(require_second_approver=True)
    creator = app.create_role_client("admin", "creator")
    key = assert_status(creator.post("/admin/keys", json={"name": "child", "role": "admin"}), 201)
    for index, author in enumerate((app.create_http_client(key["key"]), app.admin)):
        body = {"threshold": 0.7 + index / 10}
        change = {"policy": assert_status(author.put(f"{MODEL_URL}/policy", json=body))["policy"]}
        response = creator.post(f"{MODEL_URL}/activate", json=change)
        assert_problem(response, 403, "second_approver_required")
