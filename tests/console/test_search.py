"""The search of decisions, and the links between an application's decisions."""

import re

import pytest

from tests.api.calls import SALARY_MODEL
from tests.console.browsing import ConsoleClient, parse_csv
from tests.harness import assert_status

REFERENCE = "MARK-REFERENCE"


def find_decision_ids(html):
    return re.findall(r'href="/console/decisions/(\w{32})"', html)


def test_reference_appears_in_no_url(app, admin):
    rows = [{"salary": 7, "experience": 1, "reference": REFERENCE}] * 51
    ids = [result["id"] for result in app.score(SALARY_MODEL, rows, "/score/batch")["results"]]
    app.score(SALARY_MODEL, {"salary": 7, "experience": 1, "reference": "OTHER"})
    for path in ("/console/decisions", "/console/queue"):
        assert f'role="search" method="post" action="{path}"' in admin.get_text(path)

    first_page = admin.post("/console/decisions", reference=REFERENCE).text
    [cursor] = re.findall(r'name="cursor" value="(\w+)"', first_page)
    last_page = admin.post("/console/decisions", reference=REFERENCE, cursor=cursor).text
    assert find_decision_ids(first_page + last_page) == ids[::-1]
    assert not re.search(f'(href|action)="[^"]*{REFERENCE}', first_page + last_page)
    # The export form and the pager each submit the reference.
    assert first_page.count(f'type="hidden" name="reference" value="{REFERENCE}"') == 2
    assert len(parse_csv(admin.post("/console/decisions/export", reference=REFERENCE).text)) == 51


def test_search_without_a_reference_redirects_to_its_url(admin):
    response = admin.post("/console/decisions", reference="", decision="refer", to="2030-01-01")
    assert response.headers["location"] == "/console/decisions?decision=refer&to=2030-01-01"


def test_decisions_of_an_application_link_to_each_other(app, admin):
    earlier_id, later_id = (
        app.score(SALARY_MODEL, {"salary": salary, "experience": 1, "reference": "LINKED"})["id"]
        for salary in (6, 7)
    )
    assert later_id in find_decision_ids(admin.get_text(f"/console/decisions/{earlier_id}"))
    assert earlier_id in find_decision_ids(admin.get_text(f"/console/decisions/{later_id}"))


def test_search_finds_another_letter_case_and_an_id(app, admin):
    applicant = {"salary": 7, "experience": 1, "reference": "CASE-7"}
    decision_id = app.score(SALARY_MODEL, applicant)["id"]
    html = admin.post("/console/decisions", reference="case-7").text
    assert find_decision_ids(html) == [decision_id]
    response = admin.post("/console/decisions", reference=decision_id)
    assert response.headers["location"] == f"/console/decisions/{decision_id}"


@pytest.mark.both_databases
def test_queue_is_counted_oldest_first_and_a_ruling_changes_the_filters(start_app):
    app = start_app()
    admin = ConsoleClient(app, app.admin_key)
    policy = {"threshold": 1, "refer_from": 0}
    assert_status(app.admin.put(f"/admin/models/{SALARY_MODEL}/policy", json=policy))
    rows = [{"salary": 5, "experience": 1}] * 52
    ids = [result["id"] for result in app.score(SALARY_MODEL, rows, "/score/batch")["results"]]
    admin.post(f"/console/decisions/{ids[0]}/review", decision="approve", note="Payslips seen.")
    html = admin.get_text("/console/queue")
    assert "Waiting: 51," in html
    assert find_decision_ids(html + admin.get_text("/console/queue", cursor=ids[50])) == ids[1:]
    assert find_decision_ids(admin.get_text("/console/decisions", decision="approve")) == ids[:1]
    policy_url = re.search(r'href="([^"]*/policies/2)"', admin.get_text("/console/events"))[1]
    assert "100%" in admin.get_text(policy_url)
