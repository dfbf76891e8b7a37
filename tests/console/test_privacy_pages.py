"""The pages for outcomes, erasure, holds and stored books."""

import re

from tests.api.calls import SALARY_APPLICANT, SALARY_MODEL, get_json, post_erasure, wait_for_job
from tests.books import FAST_SPEC
from tests.console.browsing import find_message_codes
from tests.harness import assert_status

ERASURE_URL = "/console/privacy/erasures"


def score_reference(app, reference, **values):
    return app.score(SALARY_MODEL, {**SALARY_APPLICANT, **values, "reference": reference})["id"]


def test_outcome_file_is_recorded_and_its_rejected_rows_are_listed(app, admin):
    decision_id = score_reference(app, "LOAN-1")
    html = admin.post("/console/outcomes", "reference,outcome\nLOAN-1,bad\nLOAN-2,good\n").text
    assert re.findall(r"<dd>(\d+)", html) == ["1", "0", "0", "1"]
    assert find_message_codes(html) == ["no_match"]
    assert get_json(app, f"/decisions/{decision_id}")["outcome"] == "bad"


def test_erasure_requires_a_current_preview_and_no_hold(app, admin):
    def is_erased():
        return get_json(app, f"/decisions/{decision_id}")["erased"]

    decision_id = score_reference(app, "ERASE-1")
    html = admin.post(ERASURE_URL, reference="ERASE-1").text
    [digest] = re.findall(r'name="confirmation" value="(\w+)"', html)
    score_reference(app, "ERASE-1", salary=9)
    assert admin.post(ERASURE_URL, reference="ERASE-1", confirmation=digest).status_code == 200
    assert not is_erased()

    admin.post("/console/privacy/holds", reference="ERASE-1", note="In dispute.")
    assert "A hold prevents" in admin.post(ERASURE_URL, reference="ERASE-1").text
    [release_url] = re.findall(r'action="([^"]*/release)"', admin.get_text("/console/privacy"))
    admin.post(release_url)
    admin.post_confirmed(ERASURE_URL, reference="ERASE-1")
    assert is_erased()


def test_stored_book_is_deleted(app, admin):
    first_book, *other_books = get_json(app, "/admin/books")["items"]
    url = f"/console/privacy/books/{first_book['id']}/delete"
    assert url in admin.get_text("/console/privacy")
    admin.post(url)
    assert get_json(app, "/admin/books")["items"] == other_books


def test_failed_jobs_page_opens_after_an_erasure_has_cleared_its_error(app, admin):
    job_id = assert_status(app.train("failed", "a,b\n1,2\n", FAST_SPEC, wait=False), 202)["id"]
    assert wait_for_job(app, job_id, "failed")["error"]
    assert_status(post_erasure(app, id=score_reference(app, "CLEARS-ERRORS")))
    assert get_json(app, f"/admin/jobs/{job_id}")["error"] is None
    admin.get_text(f"/console/jobs/{job_id}", status=200)
