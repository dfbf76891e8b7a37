"""POST /score/batch."""

import gzip
import io
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import xlsxwriter
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from loandesk.messages import Message
from tests.api.calls import (
    ACCEPT_CSV,
    BATCH_URL,
    SALARY_APPLICANT,
    SALARY_MODEL,
    get_json,
    list_decisions,
    post_erasure,
    train_version,
)
from tests.api.sample_books import format_csv, parse_csv
from tests.books import APPLICANT, FAST_SPEC, SPEC, generate_book
from tests.harness import assert_problem, assert_status, wait_until

COMPARED_KEYS = ("reference", "decision", "probability", "points", "reasons", "warnings")
APPLICANT_STRATEGY = st.fixed_dictionaries(
    {
        "reference": st.from_regex(r"A0[0-9]{3}", fullmatch=True),
        "income": st.none() | st.integers(-5, 90_000).map(lambda tenths: tenths / 10),
        "debt": st.integers(0, 150).map(lambda hundredths: hundredths / 100),
        "home": st.sampled_from(["own", " RENT ", "Family", "thuyền", None]),
    }
)


def build_workbook(rows):
    output = io.BytesIO()
    with xlsxwriter.Workbook(output) as workbook:
        sheet = workbook.add_worksheet()
        for index, cells in enumerate([rows[0], *(map(row.get, rows[0]) for row in rows)]):
            sheet.write_row(index, 0, list(cells))
    return output.getvalue()


def select_compared_keys(results):
    return [[result[key] for key in COMPARED_KEYS] for result in results]


@pytest.fixture(scope="module", params=["logistic", "c45"])
def model(app, request):
    spec = {**SPEC, "algorithm": request.param, "validation": "none"}
    train_version(app, request.param, generate_book(), spec, activate=True)
    return request.param


@settings(max_examples=12, phases=[Phase.generate])
@given(rows=st.lists(APPLICANT_STRATEGY, min_size=1, max_size=6))
def test_decision_is_independent_of_the_input_format(app, model, rows):
    expected = select_compared_keys(app.score(model, dict(reversed(row.items()))) for row in rows)
    files = [format_csv(rows), build_workbook(rows), gzip.compress(json.dumps(rows).encode())]
    for body in [{"json": rows}, *({"files": {"data": file}} for file in files)]:
        response = app.admin.post("/score/batch", params={"model": model}, **body)
        assert select_compared_keys(assert_status(response)["results"]) == expected


@pytest.mark.both_databases
def test_invalid_row_does_not_affect_other_rows(app):
    client = app.create_role_client("client")
    rows = [
        {"salary": 7, "experience": 1, "reference": "first"},
        {"salary": "much", "experience": 1, "reference": "second"},
        "third",
        {"salary": 5, "experience": 0.5},
    ]
    first, second, third, fourth = assert_status(client.post(BATCH_URL, json=rows))["results"]
    assert (first["decision"], fourth["decision"]) == ("approve", "decline")
    assert (second["row"], second["reference"], third["row"]) == (2, "second", 3)
    assert (second["error"]["status"], second["error"]["errors"][0]["field"]) == (422, "salary")
    assert [record["id"] for record in list_decisions(client)] == [fourth["id"], first["id"]]


@pytest.mark.both_databases
def test_results_match_their_rows_across_slices(app):
    row_numbers = range(1, 1301)
    invalid_numbers = [number for number in row_numbers if 450 < number <= 1050 or number % 97 == 0]
    rows = [
        {
            "reference": f"S{number}" if number % 5 else None,
            "salary": -1 if number in invalid_numbers else number / 100,
            "experience": 1,
        }
        for number in row_numbers
    ]
    results = assert_status(app.admin.post(BATCH_URL, files={"data": format_csv(rows)}))["results"]
    assert [result["reference"] for result in results] == [row["reference"] for row in rows]
    assert [result["row"] for result in results if "error" in result] == invalid_numbers
    for index in (0, 449, 1050, 1299):
        record = get_json(app, f"/decisions/{results[index]['id']}")
        assert record["applicant"]["salary"] == rows[index]["salary"]
        assert {key: record[key] for key in results[index]} == results[index]


def test_csv_response_has_a_bom_and_escapes_formulas(app):
    data = "ghi chú;reference;salary;experience\nx;=1+1;5;0,5\ny;Nguyễn;nhiều;1\nz;C;7;1"
    response = app.admin.post("/score/batch?language=vi", files={"data": data}, headers=ACCEPT_CSV)
    assert response.content.startswith(b"\xef\xbb\xbf")
    declined, failed, approved = parse_csv(response.content.decode("utf-8-sig"))
    assert (declined["reference"], declined["decision"]) == ("'=1+1", "decline")
    reason = Message("reason_value_too_low", label="Kinh nghiệm làm việc")
    assert reason.render("vi") in declined["reasons"]
    assert (failed["row"], failed["reference"], failed["decision"]) == ("2", "Nguyễn", "")
    assert "nhiều" in failed["error"]
    assert float(approved["probability"]) == pytest.approx(0.73227)


@pytest.mark.parametrize(
    "options",
    [
        {"data": {"header": '["salary", "experience"]', "decimal": ","}},
        {"data": {"spec": '{"header": ["salary", "experience"], "decimal": ","}'}},
        {"params": {"header": "salary,experience", "decimal": ","}},
    ],
    ids=["form-fields", "spec", "query"],
)
def test_file_options_are_accepted_in_form_spec_or_query(app, options):
    response = app.admin.post("/score/batch", files={"data": "7,000;1,000\n"}, **options)
    assert assert_status(response)["results"][0]["probability"] == pytest.approx(0.73227)


def test_analyst_may_run_only_unrecorded_batches(app):
    analyst = app.create_role_client("analyst")
    rows = [{**SALARY_APPLICANT, "reference": "unrecorded"}]
    assert_problem(analyst.post(BATCH_URL, json=rows), 403)
    [result] = assert_status(analyst.post(f"{BATCH_URL}&record=false", json=rows))["results"]
    assert (result["recorded"], "id" in result) == (False, False)
    assert list_decisions(analyst, reference="unrecorded") == []


@pytest.mark.both_databases
def test_retry_completes_an_interrupted_batch_under_its_original_policy(app):
    train_version(app, "resumed", generate_book(), FAST_SPEC, activate=True)
    client = app.create_role_client("client")
    data = format_csv([{**APPLICANT, "reference": f"R{index}"} for index in range(1200)])

    def post_batch(file):
        headers = {"Idempotency-Key": "nightly"}
        return client.post("/score/batch?model=resumed", files={"data": file}, headers=headers)

    original_results = assert_status(post_batch(data))["results"]
    # An interruption leaves only the slices that were committed.
    rows = "FROM decisions WHERE model = 'resumed'"
    assert app.execute_sql(f"DELETE {rows} AND request_row > 400") == 800
    assert_status(app.admin.put("/admin/models/resumed/policy", json={"threshold": 0.99}))
    retry_results = assert_status(post_batch(data))["results"]
    assert retry_results[:400] == original_results[:400]
    assert {result["policy"] for result in retry_results} == {original_results[0]["policy"]}
    assert assert_status(post_batch(data))["results"] == retry_results
    assert app.execute_sql(f"SELECT count(*) {rows}") == [(1200,)]
    assert_problem(post_batch(data + "1,1,own,R\r\n"), 422)


def test_batch_over_a_limit_records_nothing(start_app):
    app = start_app(max_batch_rows=3, max_file_bytes=100_000)
    rows = [SALARY_APPLICANT] * 4
    gzip_bomb = gzip.compress(b"salary,experience\n7," + b"1" * 10_000_000)
    for body in (
        {"json": rows},
        *({"files": {"data": file}} for file in (format_csv(rows), gzip_bomb)),
    ):
        assert_problem(app.admin.post(BATCH_URL, **body), 413)
    assert list_decisions(app.admin) == []


@pytest.mark.both_databases
@pytest.mark.parametrize("action", ["retire", "revoke", "erase"])
def test_admin_action_applies_to_a_running_batch(start_app, action):
    app = start_app()
    key = app.create_key("client")
    client = app.create_http_client(key["key"])
    rows = [{**SALARY_APPLICANT, "reference": f"R{index}"} for index in range(40_000)]
    with ThreadPoolExecutor(1) as executor:
        batch = executor.submit(client.post, BATCH_URL, json=rows)
        wait_until(lambda: list_decisions(app.admin, limit=1))
        if action == "erase":
            erasure = assert_status(post_erasure(app, reference=rows[-1]["reference"]))
            assert erasure["decisions"] == 1
            assert batch.result().status_code == 200
        elif action == "retire":
            assert_status(app.admin.post(f"/admin/models/{SALARY_MODEL}/retire"))
            assert_problem(batch.result(), 409)
        else:
            assert_status(app.admin.delete(f"/admin/keys/{key['id']}"))
            assert_problem(batch.result(), 401)
