"""A batch's warnings about its file, and the columns that hold its references."""

import json
from functools import partialmethod

import pytest

from loandesk.services.decisions.batch_sources import FileSource, Fingerprints
from tests.api.calls import ACCEPT_CSV, BATCH_URL, get_json, train_version
from tests.harness import assert_status

REPORT = "reference,salary,experience\nI. North,,\nA1,7,1\nII. South,,\nA2,5,2\n"


def post_file(app, text, url=BATCH_URL, **options):
    return app.admin.post(url, files={"data": text.encode()}, **options)


def list_codes(warnings):
    return [warning["code"] for warning in warnings]


def test_json_and_csv_responses_have_the_same_warnings(app):
    url = f"{BATCH_URL}&record=false&language=vi"
    response = assert_status(post_file(app, REPORT, url))
    assert [result["reference"] for result in response["results"]] == ["A1", "A2"]
    [warning] = response["warnings"]
    assert warning["parameters"] == {"row_count": 2, "rows": "2, 4"}
    assert warning["text"].startswith("Đã bỏ qua 2 dòng")
    header = post_file(app, REPORT, url, headers=ACCEPT_CSV).headers["Loandesk-Warnings"]
    assert json.loads(header) == [warning]


@pytest.fixture(scope="module")
def percent_model(app):
    rows = (
        f"L{row},{row * 7 % 100}%,{'bad' if row % 9 < row * 7 % 100 / 14 else 'good'}\n"
        for row in range(100)
    )
    spec = {"algorithm": "logistic", "target": "status", "good": "good", "id": "loan_id"}
    book = "loan_id,share,status\n" + "".join(rows)
    train_version(app, "percent", book.encode(), spec, activate=True)
    return "percent"


def test_schema_states_the_unit(app, percent_model):
    assert get_json(app, f"/models/{percent_model}")["schema"]["properties"]["share"]["unit"] == "%"


@pytest.mark.parametrize(
    ("text", "reference", "codes"),
    [
        ("Loan ID,share\nA1,30\n", "A1", []),
        ("loan_id,reference,share\nA2,A2,30\n", "A2", []),
        ("loan_id,reference,share\nA3,B3,30\n", "B3", ["reference_columns_ambiguous"]),
        ("LoanID,loan_id,share\nA4,B4,30\n", "B4", ["reference_columns_ambiguous"]),
        ("number,share\nA5,30\n", None, ["reference_column_missing"]),
    ],
)
def test_reference_column_is_matched_or_reported(app, percent_model, text, reference, codes):
    response = assert_status(post_file(app, text, f"/score/batch?model={percent_model}"))
    assert response["results"][0]["reference"] == reference
    assert list_codes(response["warnings"]) == codes


def test_retry_matches_batch_whose_row_numbers_counted_headings(app, monkeypatch):
    headers = {"Idempotency-Key": "first-release"}
    with monkeypatch.context() as patch:
        patch.setattr(
            FileSource,
            "compute_fingerprints",
            lambda source: Fingerprints(source.hash_content(), source.hash_content()),
        )
        initialize = partialmethod(FileSource.__init__, counts_label_rows=True)
        patch.setattr(FileSource, "__init__", initialize)
        original = assert_status(post_file(app, REPORT, headers=headers))["results"]
    assert [result["reference"] for result in original] == [None, "A1", None, "A2"]
    assert assert_status(post_file(app, REPORT, headers=headers))["results"] == original
