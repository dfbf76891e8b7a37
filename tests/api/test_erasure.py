"""Erasure, legal holds, book deletion and retention."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from loandesk.store.ids import generate_ids
from tests.api.calls import (
    ACCEPT_CSV,
    SALARY_APPLICANT,
    SALARY_MODEL,
    count_rows,
    get_json,
    list_decisions,
    post_erasure,
    train_version,
)
from tests.api.messages import assert_error
from tests.books import APPLICANT, FAST_SPEC, generate_book
from tests.harness import assert_problem, assert_status, wait_until

pytestmark = pytest.mark.both_databases

MARKERS = {
    "reference": "MARK-REFERENCE",
    "home": "MARK-HOME",
    "income": "31.41592653",
    "note": "MARK-NOTE",
    "reason": "MARK-REASON",
    "hold": "MARK-HOLD",
}


def read_all_files(app):
    """Return the concatenated bytes of the database files, the spool and the log."""
    return b"".join(path.read_bytes() for path in app.directory.rglob("*") if path.is_file())


def find_markers(data):
    return {name for name, marker in MARKERS.items() if marker.encode() in data}


def test_erased_applicant_is_absent_from_files_and_responses(start_app, database):
    app, reference = start_app(), MARKERS["reference"]
    book = generate_book().replace("L00007,", f"{reference},")
    book_id = train_version(app, "loans", book, FAST_SPEC, activate=True)["book"]
    applicant = APPLICANT | {
        "income": float(MARKERS["income"]),
        "home": MARKERS["home"],
        "reference": reference,
    }
    request = {"url": "/score?model=loans", "json": applicant, "headers": {"Idempotency-Key": "k"}}
    decision = assert_status(app.admin.post(**request))
    other_decision = app.score("loans", {**APPLICANT, "reference": "other"})
    app.score("loans", [applicant], "/score/batch")
    url = f"/decisions/{decision['id']}"
    review = {"decision": "decline", "reasons": [MARKERS["reason"]], "note": MARKERS["note"]}
    assert_status(app.admin.post(f"{url}/review", json=review), 201)
    invalid_book = book.replace(",0.5,", f",{MARKERS['home']},", 1)
    assert_problem(app.train("loans", invalid_book, FAST_SPEC), 422)
    app.admin.get("/decisions", params={"reference": reference}, headers=ACCEPT_CSV)

    hold_request = {"id": decision["id"], "note": MARKERS["hold"]}
    hold = assert_status(app.admin.post("/admin/holds", json=hold_request), 201)
    books = get_json(app, "/admin/books")["items"]
    assert [item["id"] for item in books if item["model"] == "loans"] == [book_id]
    response = post_erasure(app, reference=reference)
    assert_error(response, 409, "applicant_on_hold", hold_id=hold["id"])
    assert_problem(app.admin.delete(f"/admin/books/{book_id}"), 409, "book_on_hold")
    if database == "sqlite":
        assert find_markers(read_all_files(app)) == MARKERS.keys()
    assert_status(app.admin.delete(f"/admin/holds/{hold['id']}"), 204)
    assert assert_status(post_erasure(app, id=decision["id"])) == {"decisions": 2, "book_rows": 1}

    record = get_json(app, url)
    assert (record["erased"], record["applicant"], record["reference"]) == (True, None, None)
    assert (record["decision"], record["final_decision"]) == (decision["decision"], "decline")
    assert get_json(app, f"/decisions/{other_decision['id']}")["applicant"] == APPLICANT
    paths = ["/decisions", "/admin/events", "/admin/holds"] + [
        f"/admin/jobs/{event['details']['job']}"
        for event in get_json(app, "/admin/events")["items"]
        if "job" in event["details"]
    ]
    responses = [app.admin.get(path) for path in paths]
    responses += [app.admin.get("/decisions", headers=ACCEPT_CSV), app.admin.get(url)]
    assert not find_markers(b"".join(response.content for response in responses))
    assert not find_markers(read_all_files(app))

    assert_problem(app.admin.get(f"{url}/explanation"), 409, "erased_decision_not_explainable")
    assert list_decisions(app.admin, awaiting_review=True) == []
    expected_summary = "Replayed: 1. Erased, so not replayed: 2. Differences: 0"
    assert expected_summary in app.run_command("verify").stdout
    assert train_version(app, "loans")["rows"] == 599


def test_erasure_among_many_rows_leaves_no_copy_in_the_database_file(app):
    references = [f"MARK-{index:04}-" + "x" * (index * 37 % 150) for index in range(1500)]
    rows = [{**SALARY_APPLICANT, "reference": reference} for reference in references]
    assert_status(app.admin.post("/score/batch", json=rows))
    for reference in random.Random(0).sample(references, 60):
        assert assert_status(post_erasure(app, reference=reference))["decisions"] == 1
        assert reference[:10].encode() not in read_all_files(app)


def test_erasure_without_a_match_is_not_found_and_logs_no_event(app):
    event_count = count_rows(app, "events")
    assert_problem(post_erasure(app, reference="unknown"), 404, "erasure_no_match")
    assert count_rows(app, "events") == event_count
    assert_error(post_erasure(app, id="0", model="a"), 422, "erasure_filters_need_reference")
    assert_problem(post_erasure(app, id="0" * 32), 404, "decision_not_found")
    assert_error(post_erasure(app), 422, "id_or_reference_required")


def test_version_still_scores_after_its_book_is_deleted(app):
    book_id = train_version(app, "deleted", generate_book(), FAST_SPEC, activate=True)["book"]
    assert_status(app.admin.delete(f"/admin/books/{book_id}"), 204)
    chunk_query = "SELECT count(*) FROM book_chunks WHERE book = :book_id"
    assert app.execute_sql(chunk_query, book_id=book_id) == [(0,)]
    assert_problem(app.train("deleted"), 409, "book_deleted")
    assert app.score("deleted", APPLICANT)["version"] == 1


def test_retention_is_off_by_default_and_skips_recent_and_held_decisions(start_app):
    app = start_app()
    expired_time = datetime.now(UTC) - timedelta(days=40)
    decision_ids = {
        reference: app.score(SALARY_MODEL, {**SALARY_APPLICANT, "reference": reference})["id"]
        for reference in ("expired", "held", "recent")
    }
    # A decision's id encodes its creation time.
    for reference, new_id in zip(("expired", "held"), generate_ids(expired_time, 2), strict=True):
        statement = "UPDATE decisions SET id = :new_id WHERE id = :old_id"
        app.execute_sql(statement, new_id=new_id, old_id=decision_ids[reference])
        decision_ids[reference] = new_id
    statement = "UPDATE books SET created_at = :created_at WHERE model = :model"
    app.execute_sql(statement, created_at=str(expired_time), model=SALARY_MODEL)
    assert_status(app.admin.post("/admin/holds", json={"reference": "held"}), 201)

    def list_erased_references():
        return [
            reference
            for reference, decision_id in decision_ids.items()
            if get_json(app, f"/decisions/{decision_id}")["erased"]
        ]

    def count_books():
        return len(get_json(app, "/admin/books")["items"])

    app.restart()
    assert (list_erased_references(), count_books()) == ([], 2)
    app.restart(retention_days=30)
    wait_until(lambda: count_books() == 1)
    assert list_erased_references() == ["expired"]
