"""Invalid JSON bodies and query strings are rejected with a specific message code."""

import pytest

from tests.api.calls import SALARY_APPLICANT, SALARY_MODEL
from tests.api.messages import assert_error, assert_message


@pytest.mark.parametrize("route", ["/score", "/explain"])
@pytest.mark.parametrize(
    ("members", "field", "code", "parameters"),
    [
        ('"salary": NaN', "salary", "number_not_finite", {}),
        ('"salary": -Infinity', "salary", "number_not_finite", {}),
        ('"salary": 1e999', "salary", "number_not_finite", {}),
        ('"salary": true', "salary", "number_type_invalid", {}),
        ('"salary": [7]', "salary", "number_type_invalid", {}),
        ('"salary": "seven"', "salary", "text_not_numeric", {"value": "seven"}),
        ('"salary": "1,234"', "salary", "number_ambiguous", {"value": "1,234"}),
        ('"salary": -1', "salary", "number_below_min", {"min": 0}),
        ('"salry": 7', "salry", "name_suggestion", {"name": "salary"}),
        ('"reference": "A"', "salary", "required_input_missing", {}),
        ('"salary": 7, "salary": 70', "salary", "json_key_duplicated", {}),
        (r'"salary": 7, "\ud800": 1', None, "unknown_input", {}),
        (r'"salary": 7, "reference": "\u0000"', "reference", "text_not_storable", {}),
    ],
)
def test_invalid_applicant_field_is_rejected(app, route, members, field, code, parameters):
    body = f'{{{members}, "experience": 1}}'
    response = app.admin.post(route, params={"model": SALARY_MODEL}, content=body)
    assert_error(response, 422, code, field, **parameters)


@pytest.mark.parametrize("route", ["/score", "/explain"])
@pytest.mark.parametrize(
    ("body", "status", "code", "parameters"),
    [
        ('[{"salary": 7, "experience": 1}]', 422, "single_applicant_required", {}),
        ('{"salary": 7, "experience": ', 400, "json_cause_syntax", {"column": 29}),
        ("", 400, "json_cause_empty", {}),
        ("[" * 100_000, 400, "json_cause_nesting", {}),
        ('{"salary": ' + "9" * 5000 + "}", 400, "json_cause_number_length", {}),
        (b'{"salary": "\xff\xfe\xfa"}', 400, "json_cause_encoding", {}),
        (" " * 2**20 + "{}", 413, "request_body_too_large", {"max_bytes": 2**20}),
    ],
    ids=["array", "truncated", "empty", "nested", "long-number", "encoding", "oversized"],
)
def test_invalid_applicant_body_is_rejected(app, route, body, status, code, parameters):
    response = app.admin.post(route, params={"model": SALARY_MODEL}, content=body)
    assert_error(response, status, code, **parameters)


@pytest.mark.parametrize(
    ("query", "status", "code", "field", "parameters"),
    [
        ("treshold=0.8", 422, "name_suggestion", "treshold", {"name": "threshold"}),
        ("threshold=0.8&threshold=0.5", 422, "duplicate_query_parameter", "threshold", {}),
        ("threshold=0.4", 422, "threshold_below_policy", "threshold", {"policy_threshold": 0.5}),
        ("threshold=80", 422, "value_too_large", "threshold", {"limit": 1}),
        ("threshold=nan", 422, "value_not_finite", "threshold", {}),
        ("language=fr", 422, "value_not_in_choices", "language", {"choices": ["en", "vi"]}),
        ("model=salary-experiense", 404, "name_suggestion", None, {"name": SALARY_MODEL}),
        ("model=%00", 422, "url_contains_nul", None, {}),
    ],
)
def test_invalid_query_is_rejected(app, query, status, code, field, parameters):
    response = app.admin.post(f"/score?{query}", json=SALARY_APPLICANT)
    assert_error(response, status, code, field, **parameters)


def test_applicant_matching_no_model_gets_a_list_of_models_and_inputs(app):
    response = app.admin.post("/score", json={"salry": 7, "experience": 1})
    inputs = ["salary", "experience"]
    problem = assert_error(response, 422, "model_inputs", model=SALARY_MODEL, inputs=inputs)
    assert_message(problem["errors"][1], "name_suggestion", name="salary")


@pytest.mark.parametrize(
    ("body", "status", "code", "field"),
    [
        ('{"name": "x", "role": "owner"}', 422, "value_not_in_choices", "role"),
        ('{"name": "x", "role": "client", "rol": 1}', 422, "field_not_allowed", "rol"),
        ('{"name": NaN, "role": "client"}', 422, "value_not_string", "name"),
        (r'{"name": "\ud800", "role": "client"}', 422, "text_not_storable", None),
        (r'{"name": "a\u0000", "role": "client"}', 422, "text_not_storable", None),
        ('{"name": ', 400, "json_cause_syntax", None),
    ],
)
def test_invalid_admin_request_is_rejected(app, body, status, code, field):
    assert_error(app.admin.post("/admin/keys", content=body), status, code, field)
