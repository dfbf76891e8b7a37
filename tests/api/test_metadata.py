"""An applicant's `metadata`: validation, recording, filtering, export and erasure."""

import csv
import io
import json

import pytest

from loandesk.inputs.applicants import ApplicantValidator
from loandesk.inputs.columns import Column
from tests.api.calls import (
    ACCEPT_CSV,
    BATCH_URL,
    SALARY_APPLICANT,
    SALARY_MODEL,
    SCORE_URL,
    get_json,
    list_decisions,
    post_erasure,
)
from tests.harness import assert_status


@pytest.mark.both_databases
def test_metadata_is_returned_filtered_exported_and_erased(app):
    metadata = {"chi nhánh": "Hà Nội: 01", "channel": "web"}
    decision = app.score(SALARY_MODEL, SALARY_APPLICANT | {"reference": "M1", "metadata": metadata})
    plain = app.score(SALARY_MODEL, SALARY_APPLICANT)
    other = app.score(SALARY_MODEL, SALARY_APPLICANT | {"metadata": {"channel": "web"}})
    assert (decision["metadata"], decision["probability"]) == (metadata, plain["probability"])
    assert "metadata" not in plain

    def find_ids(*filters):
        return [item["id"] for item in list_decisions(app.admin, metadata=list(filters))]

    assert find_ids("channel:web") == [other["id"], decision["id"]]
    assert find_ids("channel:web", "chi nhánh:Hà Nội: 01") == [decision["id"]]
    assert find_ids("channel:w") == []
    query = {"metadata": "chi nhánh:Hà Nội: 01"}
    export = app.admin.get("/decisions", params=query, headers=ACCEPT_CSV)
    [row] = csv.DictReader(io.StringIO(export.text))
    assert json.loads(row["metadata"]) == metadata
    assert "Hà Nội" not in str(app.execute_sql("SELECT details FROM events"))

    assert post_erasure(app, reference="M1").is_success
    assert "metadata" not in get_json(app, f"/decisions/{decision['id']}")
    assert find_ids("channel:web") == [other["id"]]


def test_batches_have_metadata_per_row(app):
    rows = [SALARY_APPLICANT | {"metadata": {"branch": "007"}}, SALARY_APPLICANT]
    data = b"salary,experience,Metadata.branch\n7,1,007\n7,1,\n"
    for arguments in ({"json": rows}, {"files": {"data": data}}):
        results = assert_status(app.admin.post(BATCH_URL, **arguments))["results"]
        stored = [get_json(app, f"/decisions/{result['id']}") for result in results]
        for items in (results, stored):
            assert [item.get("metadata") for item in items] == [{"branch": "007"}, None]


@pytest.mark.parametrize(
    ("metadata", "code"),
    [
        ("web", "metadata_invalid"),
        (dict.fromkeys(map(str, range(21)), "x"), "metadata_invalid"),
        ({"branch": 7}, "metadata_value_not_text"),
        ({"branch": {"id": "7"}}, "metadata_value_not_text"),
        ({'a"b': "x"}, "metadata_key_invalid"),
        ({"branch": "x" * 201}, "text_too_long"),
        ({"branch": "a\0"}, "text_not_storable"),
    ],
)
def test_invalid_metadata_is_rejected(app, metadata, code):
    response = app.admin.post(SCORE_URL, json=SALARY_APPLICANT | {"metadata": metadata})
    assert [error["code"] for error in assert_status(response, 422)["errors"]] == [code]


@pytest.mark.parametrize("text", ["branch", "branch:", 'a"b:x', "a:\0"])
def test_invalid_filter_is_rejected(app, text):
    assert_status(app.admin.get("/decisions", params={"metadata": text}), 422)


def test_input_of_the_same_name_remains_an_input():
    def validate_body(input_name, body, ignored=()):
        column = Column(name=input_name, role="feature", type="category")
        applicant = ApplicantValidator([column], (), ignored, None).validate(body)
        return applicant.values, applicant.metadata

    assert validate_body("metadata", {"metadata": "x"}) == ({"metadata": "x"}, None)
    body = {"metadata": {"a": "x", "b": "y"}}
    expected = {"metadata.a": "x"}, {"b": "y"}
    assert validate_body("metadata.a", body, ["metadata.b"]) == expected
    assert validate_body("a", {"a": "x", "metadata": "y"}, ["metadata"]) == ({"a": "x"}, None)
