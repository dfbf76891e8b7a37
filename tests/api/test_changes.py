"""The change feed."""

import pytest

from loandesk.store import outbox
from tests.api.calls import (
    SALARY_APPLICANT,
    SALARY_MODEL,
    SAVINGS_MODEL,
    SCORE_URL,
    count_rows,
    get_json,
    post_erasure,
    post_review,
)
from tests.harness import assert_problem, assert_status

pytestmark = pytest.mark.both_databases


def score_applicant(client, **fields):
    return assert_status(client.post(SCORE_URL, json=SALARY_APPLICANT | fields))["id"]


def list_decision_ids(client):
    return [item["data"]["decision_id"] for item in assert_status(client.get("/changes"))["items"]]


def create_key_client(app, **body):
    key = assert_status(app.admin.post("/admin/keys", json=body), 201)
    return app.create_http_client(key["key"])


def test_cursor_yields_each_review_once_in_commit_order(start_app):
    app = start_app()
    empty = get_json(app, "/changes")
    assert (empty["items"], empty["has_more"]) == ([], False)
    first_id, second_id = score_applicant(app.admin), score_applicant(app.admin)
    post_review(app.admin, second_id)
    post_review(app.admin, first_id)
    post_review(app.admin, second_id, decision="approve", supersedes=1)

    page = get_json(app, "/changes", cursor=empty["next"], limit=2)
    last_page = get_json(app, "/changes", cursor=page["next"], limit=2)
    assert (page["has_more"], last_page["has_more"]) == (True, False)
    assert [
        (data["decision_id"], data["review_number"], data["final_decision"])
        for data in (item["data"] for item in page["items"] + last_page["items"])
    ] == [(second_id, 1, "decline"), (first_id, 1, "decline"), (second_id, 2, "approve")]
    expected = {"items": [], "next": last_page["next"], "has_more": False}
    assert get_json(app, "/changes", cursor=last_page["next"]) == expected
    # Without a webhook, the starters' activations have left no message.
    assert count_rows(app, "outbox") == 3


def test_key_reads_only_its_decisions_and_models(app):
    key = app.create_key("client")
    owner, other = app.create_http_client(key["key"]), app.create_role_client("client")
    decision_id = score_applicant(owner)
    post_review(app.admin, decision_id)
    successor = create_key_client(app, name="successor", role="client", replaces=key["id"])
    assert list_decision_ids(owner) == list_decision_ids(successor) == [decision_id]
    assert list_decision_ids(other) == []
    for model in (SALARY_MODEL, SAVINGS_MODEL):
        reviewer = create_key_client(app, name=model, role="reviewer", models=[model])
        assert (decision_id in list_decision_ids(reviewer)) == (model == SALARY_MODEL)


def test_item_holds_nothing_that_erasure_must_reach(app):
    key = app.create_key("client")
    client = app.create_http_client(key["key"])
    decision_id = score_applicant(client, reference="HS-77")
    post_review(app.admin, decision_id, decision="approve", amount=4321, note="Called Lan.")
    assert_status(post_erasure(app, reference="HS-77"))
    [item] = assert_status(client.get("/changes"))["items"]
    assert item["data"] == {
        "model": SALARY_MODEL,
        "decision_id": decision_id,
        "caller_key": key["id"],
        "review_number": 1,
        "original_decision": "approve",
        "final_decision": "approve",
    }


def test_review_is_rolled_back_if_its_message_is_not_stored(app, monkeypatch):
    decision_id = score_applicant(app.admin)
    monkeypatch.setattr(outbox, "insert_deliveries", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        post_review(app.admin, decision_id)
    assert get_json(app, f"/decisions/{decision_id}")["review"] is None
    assert decision_id not in list_decision_ids(app.admin)


def test_unknown_cursor_is_rejected(app):
    problem = assert_problem(app.admin.get("/changes?cursor=17"), 422)
    assert [error["code"] for error in problem["errors"]] == ["change_cursor_unknown"]
