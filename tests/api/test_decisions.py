"""Reading, searching, exporting and reviewing recorded decisions."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api.calls import (
    ACCEPT_CSV,
    SALARY_APPLICANT,
    SAVINGS_MODEL,
    SCORE_URL,
    get_json,
    list_decisions,
)
from tests.api.sample_books import parse_csv
from tests.harness import assert_problem, assert_status

pytestmark = pytest.mark.both_databases

REFERRED_APPLICANT = {"salary": 6_000_000, "experience": 1}
DECLINED_APPLICANT = {"salary": 5, "experience": 0.5}


def test_recorded_decision_equals_the_scoring_response(app):
    client = app.create_role_client("client", "branch")
    applicant = {**SALARY_APPLICANT, "reference": "Hồ sơ 1"}
    decision = assert_status(client.post(f"{SCORE_URL}&threshold=0.8", json=applicant))
    record = assert_status(client.get(f"/decisions/{decision['id']}"))
    assert record.items() >= decision.items()
    assert record["applicant"] == SALARY_APPLICANT
    assert (record["caller"], record["review"]) == ("branch", None)


def test_explain_records_nothing(app):
    client = app.create_role_client("client")
    assert_status(client.post("/explain", json=SALARY_APPLICANT))
    assert list_decisions(client) == []


def test_client_cannot_read_another_clients_decisions(app):
    client, other_client = app.create_role_client("client"), app.create_role_client("client")
    applicant = {**SALARY_APPLICANT, "reference": "PRIVATE"}
    decision_id = assert_status(client.post(SCORE_URL, json=applicant))["id"]
    for suffix in ("", "/explanation"):
        assert_problem(other_client.get(f"/decisions/{decision_id}{suffix}"), 404)
    assert list_decisions(other_client, reference="PRIVATE") == []
    assert decision_id not in other_client.get("/decisions", headers=ACCEPT_CSV).text
    assert len(list_decisions(app.create_role_client("reviewer"), reference="PRIVATE")) == 1


def test_search_filters_and_paginates(app):
    client = app.create_role_client("client")
    applicants = [SALARY_APPLICANT, REFERRED_APPLICANT, DECLINED_APPLICANT] * 3
    decisions = [
        assert_status(client.post(SCORE_URL, json=applicant | {"reference": index}))
        for index, applicant in enumerate(applicants)
    ]
    pages, cursor_query = [], {}
    while cursor_query is not None:
        page = assert_status(client.get("/decisions", params={"limit": 4, **cursor_query}))
        pages.append([record["reference"] for record in page["items"]])
        cursor_query = page["next"] and {"cursor": page["next"]}
    assert pages == [list("8765"), list("4321"), ["0"]]

    def search_references(**query):
        return "".join(record["reference"] for record in list_decisions(client, **query))

    assert search_references(decision="decline") == "852"
    assert search_references(decision="refer") == search_references(awaiting_review=True) == "741"
    assert search_references(reference="3") == "3"
    assert search_references(model=SAVINGS_MODEL) == ""
    period = {"from": decisions[2]["created_at"], "to": decisions[5]["created_at"]}
    assert search_references(**period) == "432"


def test_export_is_complete_formula_escaped_and_audited(app):
    client = app.create_role_client("client", "exporter")
    references = [f"=HYPERLINK({index})" for index in range(1201)]
    rows = [{**SALARY_APPLICANT, "reference": reference} for reference in references]
    assert_status(client.post("/score/batch", json=rows))
    response = client.get("/decisions", headers=ACCEPT_CSV)
    exported_rows = parse_csv(response.content.decode("utf-8-sig"))
    expected_references = [f"'{reference}" for reference in reversed(references)]
    assert [row["reference"] for row in exported_rows] == expected_references
    assert exported_rows[0]["applicant"] == '{"salary":7.0,"experience":1.0}'
    assert get_json(app, "/admin/events", kind="export")["items"][0]["actor"] == "exporter"


def test_one_concurrent_review_succeeds_and_the_decision_is_unchanged(app):
    client = app.create_role_client("client")
    decision = assert_status(client.post(SCORE_URL, json=REFERRED_APPLICANT))
    url, review = f"/decisions/{decision['id']}", {"decision": "approve", "reasons": ["In đồng."]}
    reviewers = [app.create_role_client("reviewer", f"reviewer {index}") for index in range(8)]
    assert_problem(reviewers[0].post(f"{url}/review", json={"decision": "decline"}), 422)
    with ThreadPoolExecutor(8) as executor:
        futures = [
            executor.submit(reviewer.post, f"{url}/review", json=review) for reviewer in reviewers
        ]
    assert sorted(future.result().status_code for future in futures) == [201] + [409] * 7
    record = assert_status(client.get(url))
    assert record.items() >= decision.items()
    assert (record["final_decision"], record["review"]["reasons"]) == ("approve", ["In đồng."])
    assert list_decisions(client, awaiting_review=True) == []

    correction = {"decision": "decline", "reasons": ["Forged payslip."], "supersedes": 1}
    corrected = assert_status(reviewers[0].post(f"{url}/review", json=correction), 201)
    assert corrected["final_decision"] == "decline"
    assert corrected["earlier_reviews"] == [record["review"]]
