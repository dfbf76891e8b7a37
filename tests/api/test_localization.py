"""Coded texts are rendered in the caller's language, with the same codes and parameters."""

import csv
import io

import pytest
from pydantic import TypeAdapter, ValidationError

from loandesk.messages import Message
from loandesk.web.errors import convert_validation_errors
from loandesk.web.localization import localize_job, localize_version
from tests.harness import assert_problem, assert_status, wait_until

MODEL = "salary-experience"
APPLICANT = {"salary": 7, "experience": 1}
VIETNAMESE = {"Accept-Language": "vi"}
SPEC = {"algorithm": "logistic", "target": "repaid", "good": "yes"}
# Training leaves out the constant column `branch`.
BOOK = "income,branch,repaid\n" + "".join(
    f"{index % 17},north,{'yes' if index % 17 + index % 5 > 8 else 'no'}\n" for index in range(80)
)


def assert_vietnamese(items, text_key="text", prefix=""):
    """Assert that there are `items`, and that each has the Vietnamese text of its code."""
    assert items
    for item in items:
        document = {"code": item[f"{prefix}code"], "parameters": item[f"{prefix}parameters"]}
        message = Message.from_json(document)
        assert item[text_key] == message.render("vi") != message.render("en")


def assert_vietnamese_columns(columns):
    assert_vietnamese([column for column in columns if column["reason"]], "reason", "reason_")


@pytest.mark.parametrize(
    ("query", "accept_language", "expected"),
    [
        ("", "", "en"),
        ("", "fr", "en"),
        ("", "vi-VN, en;q=0.8", "vi"),
        ("", "vi;q=0.5, en", "en"),
        ("", "vi, en", "vi"),
        ("", "vi;q=0", "en"),
        ("?language=vi", "en", "vi"),
        ("?language=en", "vi", "en"),
    ],
)
def test_query_parameter_overrides_accept_language(app, query, accept_language, expected):
    response = app.admin.get(f"/models/absent{query}", headers={"Accept-Language": accept_language})
    problem = assert_problem(response, 404, "model_not_found")
    assert response.headers["content-language"] == expected
    assert problem["detail"] == Message.from_json(problem).render(expected)


@pytest.mark.parametrize(
    ("method", "url", "status", "code"),
    [
        ("GET", "/absent", 404, "route_not_found"),
        ("GET", "/score", 405, "method_not_allowed"),
        ("POST", "/score", 400, "malformed_json"),
        ("POST", "/admin/inspect", 422, "invalid_fields"),
        ("GET", "/decisions/%00", 422, "url_contains_nul"),
    ],
)
def test_problem_has_a_code_and_localized_detail(app, method, url, status, code):
    problem = assert_problem(app.admin.request(method, url, headers=VIETNAMESE), status, code)
    assert_vietnamese([problem, *problem.get("errors", [])], "detail")


def test_authentication_error_is_localized(app):
    response = app.create_http_client(None).post("/score?language=vi")
    assert_vietnamese([assert_problem(response, 401, "bearer_token_missing")], "detail")


@pytest.mark.parametrize(
    ("url", "field", "code", "parameters"),
    [
        ("/decisions?limit=0", "limit", "value_too_small", {"limit": 1}),
        ("/decisions?limit=1001", "limit", "value_too_large", {"limit": 1000}),
        ("/decisions?limit=SECRET", "limit", "value_not_integer", {}),
        ("/decisions?from=SECRET", "from", "value_not_timestamp", {}),
        ("/decisions?awaiting_review=SECRET", "awaiting_review", "value_not_boolean", {}),
        ("/decisions?limit=1&limit=2", "limit", "duplicate_query_parameter", {}),
        ("/models?language=SECRET", "language", "value_not_in_choices", {"choices": ["en", "vi"]}),
        (
            "/decisions?decision=SECRET",
            "decision",
            "value_not_in_choices",
            {"choices": ["approve", "refer", "decline"]},
        ),
        (
            "/decisions?to=1900-01-01",
            "to",
            "year_out_of_range",
            {"min_year": 1970, "max_year": 9998},
        ),
    ],
)
def test_invalid_parameter_is_coded_and_not_echoed(app, url, field, code, parameters):
    response = app.admin.get(url, headers=VIETNAMESE)
    [error] = assert_problem(response, 422, "invalid_fields")["errors"]
    assert (error["field"], error["code"], error["parameters"]) == (field, code, parameters)
    assert_vietnamese([error], "detail")
    assert "SECRET" not in response.text


def test_invalid_body_has_one_coded_error_per_field(app):
    response = app.admin.post("/admin/keys", json={"name": "", "extra": 1}, headers=VIETNAMESE)
    errors = assert_problem(response, 422)["errors"]
    assert {error["field"]: error["code"] for error in errors} == {
        "name": "string_too_short",
        "role": "value_required",
        "extra": "field_not_allowed",
    }
    assert_vietnamese(errors, "detail")


def test_unknown_algorithm_lists_the_choices(app):
    [error] = assert_problem(app.train("m", BOOK, SPEC | {"algorithm": "svm"}), 422)["errors"]
    assert (error["field"], error["code"]) == ("algorithm", "value_not_in_choices")
    assert sorted(error["parameters"]["choices"]) == ["c45", "logistic"]


def test_unmapped_pydantic_error_has_the_fallback_code():
    with pytest.raises(ValidationError) as caught:
        TypeAdapter(None).validate_python("SECRET")
    [error] = convert_validation_errors(caught.value.errors(), "body").errors
    assert error.field == "body"
    assert error.message == Message("value_invalid", error_type="none_required")


def test_batch_row_error_is_localized_in_json_and_csv(app):
    url, rows = f"/score/batch?model={MODEL}&language=vi", [{"salary": 7}]
    [result] = assert_status(app.admin.post(url, json=rows))["results"]
    assert_vietnamese([result["error"], *result["error"]["errors"]], "detail")
    response = app.admin.post(url, json=rows, headers={"Accept": "text/csv"})
    [row] = csv.DictReader(io.StringIO(response.text))
    assert row["error"] == result["error"]["detail"]


def test_rejected_outcome_is_localized(app):
    rows = [{"reference": "absent", "outcome": "good"}, {"reference": "absent"}]
    summary = assert_status(app.admin.post("/outcomes?language=vi", json=rows))
    assert_vietnamese(summary["rejected"], "detail")


def test_inspection_is_localized(app):
    response = app.admin.post("/admin/inspect?language=vi", files={"data": BOOK})
    assert_vietnamese_columns(assert_status(response)["columns"])


def test_version_is_localized_on_every_route(app):
    trained = assert_status(app.train("localized", BOOK, SPEC, language="vi"), 201)
    url = "/admin/models/localized"
    fetched = assert_status(app.admin.get(f"{url}/versions/1", headers=VIETNAMESE))
    [listed] = assert_status(app.admin.get(f"{url}/versions", headers=VIETNAMESE))["items"]
    for version in (trained, fetched, listed):
        assert_vietnamese(version["warnings"])
        assert_vietnamese_columns(version["columns"])


def test_release_warning_is_localized(app):
    rule = {"field": "savings", "operator": "==", "value": "hihg", "decision": "refer", "code": "r"}
    policy = {"threshold": 0.5, "rules": [rule]}
    url = "/admin/models/savings-assets-income"
    release = assert_status(app.admin.put(f"{url}/policy?language=vi", json=policy))
    assert_vietnamese(release["warnings"])
    release = assert_status(app.admin.post(f"{url}/activate?language=vi", json={"version": 2}))
    assert_vietnamese(release["warnings"])


def test_job_error_is_localized_when_it_is_read(app):
    job = assert_status(app.train("failing", BOOK, SPEC | {"target": "absent"}, wait=False), 202)
    url = f"/admin/jobs/{job['id']}?language=vi"
    error = wait_until(lambda: assert_status(app.admin.get(url))["error"])
    assert_vietnamese([error, *error["errors"]], "detail")


def test_monitoring_and_comparison_notes_are_localized(app):
    for _ in range(2):
        app.score(MODEL, APPLICANT)
    url = f"/admin/models/{MODEL}"
    report = assert_status(app.admin.get(f"{url}/monitoring?language=vi"))
    assert_vietnamese(report["notes"] + report["findings"])
    comparison = app.admin.post(f"{url}/compare?language=vi", json={"version": 2, "limit": 1})
    assert_vietnamese(assert_status(comparison)["notes"])


def test_texts_stored_without_parameters_are_unchanged():
    version = {
        "warnings": [{"code": "few_training_rows", "field": None, "text": "Stored warning."}],
        "columns": [{"name": "branch", "reason": "Stored reason."}],
    }
    assert localize_version(version, "vi") == version
    job = {"result": version, "error": {"detail": "Stored error."}}
    assert localize_job(job, "vi")["error"]["detail"] == "Stored error."
