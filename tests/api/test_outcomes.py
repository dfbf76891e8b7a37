"""POST /outcomes."""

import pytest

from tests.api.calls import ACCEPT_CSV, BATCH_URL, SALARY_MODEL, SAVINGS_MODEL, get_json
from tests.api.messages import assert_error, assert_message
from tests.console.browsing import ConsoleClient
from tests.harness import assert_problem, assert_status

EMPTY_RECEIPT = {"recorded": 0, "corrected": 0, "unchanged": 0, "warnings": [], "rejected": []}


def create_decision(client, reference, model=SALARY_MODEL, **applicant):
    """Score an applicant with `reference`, and return the decision's id."""
    body = (applicant or {"salary": 8, "experience": 2}) | {"reference": reference}
    return assert_status(client.post("/score", params={"model": model}, json=body))["id"]


def post_outcomes(client, rows, **query):
    return assert_status(client.post("/outcomes", json=rows, params=query))


def get_outcomes(app, *decision_ids):
    return [get_json(app, f"/decisions/{decision_id}")["outcome"] for decision_id in decision_ids]


def list_rejections(receipt):
    return [(rejection["row"], rejection["code"]) for rejection in receipt["rejected"]]


@pytest.mark.both_databases
def test_repeated_outcome_is_unchanged_and_correction_keeps_history(app):
    decision_id = create_decision(app.admin, "HISTORY")
    for rows, expected_counts in (
        ({"id": decision_id, "outcome": "good"}, {"recorded": 1}),
        ([{"reference": "HISTORY", "outcome": " Good "}] * 2, {"unchanged": 2}),
        ({"id": decision_id, "outcome": "bad"}, {"corrected": 1}),
    ):
        assert post_outcomes(app.admin, rows) == EMPTY_RECEIPT | expected_counts
    assert get_outcomes(app, decision_id) == ["bad"]
    history_query = "SELECT outcome FROM outcomes WHERE decision_id = :id ORDER BY number"
    assert app.execute_sql(history_query, id=decision_id) == [("good",), ("bad",)]


@pytest.mark.both_databases
def test_invalid_rows_are_rejected_and_valid_rows_are_recorded(app):
    valid_id, contradicted_id, ambiguous_id = (
        create_decision(app.admin, reference) for reference in ("1001", "D", "TWICE")
    )
    create_decision(app.admin, "TWICE", salary=8, experience=1)
    rows = [
        {"reference": 1001, "outcome": "bad"},
        {"reference": "UNKNOWN", "outcome": "bad"},
        {"reference": "TWICE", "outcome": "bad"},
        {"reference": "D", "outcome": "bad"},
        {"id": contradicted_id, "outcome": "good"},
        {"id": valid_id, "outcome": "late"},
        {"outcome": "good"},
        {"id": "\0", "outcome": "good"},
        "good",
        {"id": ambiguous_id, "reference": "1001", "outcome": "good"},
    ]
    codes = ["no_match", "several_matches", *["contradicted"] * 2, *["invalid"] * 4, "no_match"]
    assert list_rejections(post_outcomes(app.admin, rows)) == list(enumerate(codes, start=2))
    assert get_outcomes(app, valid_id, contradicted_id, ambiguous_id) == ["bad", None, None]


@pytest.mark.both_databases
def test_outcome_by_reference_goes_to_the_applications_one_approval(app):
    ids = [create_decision(app.admin, "ONE", salary=salary, experience=1) for salary in (5, 7, 5.1)]
    row = {"reference": "ONE", "outcome": "good"}

    def review_decision(decision_id, decision):
        review = {"decision": decision, "reasons": ["Checked."]}
        assert_status(app.admin.post(f"/decisions/{decision_id}/review", json=review), 201)

    post_outcomes(app.admin, row)
    assert get_outcomes(app, *ids) == [None, "good", None]
    review_decision(ids[0], "approve")
    assert list_rejections(post_outcomes(app.admin, row)) == [(1, "several_matches")]
    review_decision(ids[1], "decline")
    post_outcomes(app.admin, row | {"outcome": "bad"})
    assert get_outcomes(app, *ids) == ["bad", "good", None]
    # Another caller's decision may be about another person, even if it is a decline.
    create_decision(app.create_role_client("client"), "ONE", salary=5, experience=1)
    assert list_rejections(post_outcomes(app.admin, row)) == [(1, "several_matches")]


@pytest.mark.both_databases
def test_model_parameter_disambiguates_a_shared_reference(app):
    decision_id = create_decision(app.admin, "BOTH")
    create_decision(app.admin, "BOTH", SAVINGS_MODEL, savings="low", assets="high", income=50)
    row = {"reference": "BOTH", "outcome": "good"}
    assert list_rejections(post_outcomes(app.admin, row)) == [(1, "several_matches")]
    assert post_outcomes(app.admin, row, model=SALARY_MODEL)["recorded"] == 1
    assert get_outcomes(app, decision_id) == ["good"]
    response = app.admin.post("/outcomes", json=row, params={"model": "salary"})
    assert_problem(response, 404, "model_not_found")


@pytest.mark.both_databases
def test_client_cannot_report_on_another_clients_decisions(app):
    client, other_client = app.create_role_client("client"), app.create_role_client("client")
    other_id = create_decision(other_client, "SHARED")
    rows = [{"id": other_id, "outcome": "bad"}, {"reference": "SHARED", "outcome": "bad"}]
    assert list_rejections(post_outcomes(client, rows)) == [(1, "no_match"), (2, "no_match")]
    decision_id = create_decision(client, "SHARED")
    assert post_outcomes(client, rows[1])["recorded"] == 1
    assert get_outcomes(app, decision_id, other_id) == ["bad", None]
    for role in ("auditor", "reviewer", "monitor"):
        assert_problem(app.create_role_client(role).post("/outcomes", json=rows), 403)


@pytest.mark.parametrize(
    ("dialect", "template"),
    [
        ("plain", "reference,outcome\n{0},good\n{1},bad\n"),
        ("excel", "\ufeffClosed;Reference;Outcome\r\n1.2.24;{0};GOOD\r\n\r\n3.4.24;{1};Bad\r\n"),
    ],
)
def test_csv_dialect_is_detected(app, dialect, template):
    references = [f"00{dialect}-{index}" for index in range(2)]
    decision_ids = [create_decision(app.admin, reference) for reference in references]
    upload = {"data": ("outcomes.csv", template.format(*references).encode())}
    assert assert_status(app.admin.post("/outcomes", files=upload))["recorded"] == 2
    assert get_outcomes(app, *decision_ids) == ["good", "bad"]


def test_skipped_rows_of_a_file_are_reported(app):
    references = [f"skipped-{index}" for index in range(3)]
    for reference in references:
        create_decision(app.admin, reference)
    rows = "".join(f"{reference},good,100\n" for reference in references)
    file = f"reference,outcome,amount\n{rows}Total,,300\n"
    english, vietnamese = (
        assert_status(app.admin.post(f"/outcomes?language={language}", files={"data": file}))
        for language in ("en", "vi")
    )
    assert (english["recorded"], english["rejected"]) == (3, [])
    [warning] = english["warnings"]
    assert warning["parameters"]["first_row"] == 5
    assert vietnamese["warnings"][0]["text"] != warning["text"]
    page = ConsoleClient(app, app.admin_key).post("/console/outcomes", file=file)
    assert f'data-code="{warning["code"]}"' in page.text


def test_file_without_required_columns_is_rejected(app):
    response = app.admin.post("/outcomes", files={"data": ("a.csv", b"loan,status\nA,good\n")})
    problem = assert_error(response, 422, "no_expected_columns", "data")
    assert_message(problem, "value_list", values=["id", "reference", "outcome"])


def test_batch_csv_with_an_outcome_column_is_accepted(app):
    applicant = {"salary": 8, "experience": 2, "reference": "+84901234567"}
    header, row = app.admin.post(BATCH_URL, json=[applicant], headers=ACCEPT_CSV).text.splitlines()
    assert "'+849" in row
    upload = {"data": f"{header},outcome\n{row},good\n"}
    assert assert_status(app.admin.post("/outcomes", files=upload))["recorded"] == 1
