"""Form framing, content negotiation, and the headers of error responses."""

import pytest

from loandesk.messages import Message
from tests.api.calls import SALARY_APPLICANT, SCORE_URL, count_rows
from tests.api.messages import assert_error
from tests.harness import assert_problem, assert_status

TRAIN_URL = "/admin/models/salary-experience/train"
MULTIPART_HEADERS = {"Content-Type": "multipart/form-data; boundary=boundary"}
SPEC_PART = b'--boundary\r\nContent-Disposition: form-data; name="spec"\r\n\r\n'


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize(
    ("headers", "body", "expected_status"),
    [
        (MULTIPART_HEADERS, b"", 422),
        (MULTIPART_HEADERS, b"--boundary--\r\n", 422),
        (MULTIPART_HEADERS, SPEC_PART + b"\r\n--boundary\r\nContent-Disp", 400),
        ({"Content-Type": "text/csv"}, b"salary,experience,lend\n7,1,1\n", 422),
        ({"Content-Type": "application/x-www-form-urlencoded"}, b"&", 422),
    ],
    ids=["no-bytes", "no-fields", "truncated", "raw-csv", "urlencoded"],
)
def test_unusable_form_does_not_retrain(app, headers, body, expected_status, is_chunked):
    job_count = count_rows(app, "jobs")
    content = iter([body]) if is_chunked else body
    assert_problem(app.admin.post(TRAIN_URL, content=content, headers=headers), expected_status)
    assert count_rows(app, "jobs") == job_count


@pytest.mark.parametrize("path", ["/score/batch", "/outcomes", "/admin/inspect"])
def test_empty_form_is_rejected_by_other_upload_routes(app, path):
    assert_error(app.admin.post(path, headers=MULTIPART_HEADERS), 422, "multipart_form_empty")


def test_request_without_body_or_with_blank_field_retrains(app):
    blank_form = SPEC_PART + b"\r\n--boundary--\r\n"
    for options in (
        {},
        {"content": iter([])},
        {"content": blank_form, "headers": MULTIPART_HEADERS},
    ):
        assert_status(app.admin.post(TRAIN_URL, params={"wait": True}, **options), 201)


@pytest.mark.parametrize(
    ("accept", "expected_type"),
    [
        ("text/csv", "text/csv"),
        ("TEXT/CSV; charset=utf-8", "text/csv"),
        ("text/*", "text/csv"),
        ("application/json, text/csv", "text/csv"),
        ("text/csv, */*", "text/csv"),
        ("application/json;q=0.1, text/csv;q=0.2", "text/csv"),
        ("application/json;q=0, */*", "text/csv"),
        ("text/csv;q=0", "application/json"),
        ("text/csv ; Q=0.000, text/*", "application/json"),
        ('text/csv;note="a,b;q=1";q=0', "application/json"),
        ("text/csv;q=0.5, application/json", "application/json"),
        ("text/csv;q=0.5, */*", "application/json"),
        ("text/csv-schema", "application/json"),
        ("text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2", "application/json"),
        ("*/*", "application/json"),
        ("", "application/json"),
    ],
)
def test_accept_selects_the_media_type(app, accept, expected_type):
    headers = {"Accept": accept}
    for response in (
        app.admin.get("/decisions", headers=headers),
        app.admin.post("/score/batch?record=false", json=[SALARY_APPLICANT], headers=headers),
    ):
        assert response.status_code == 200
        assert response.headers["content-type"].partition(";")[0] == expected_type


@pytest.mark.parametrize(
    ("path", "expected_methods"),
    [
        ("/score", "POST"),
        ("/admin/keys", "GET, POST"),
        ("/admin/jobs/1", "DELETE, GET"),
        ("/admin/holds", "GET, POST"),
        ("/console/sign-in", "GET, POST"),
        ("/console/static/console.js", "GET, HEAD"),
    ],
)
def test_405_lists_every_allowed_method(app, path, expected_methods):
    response = app.admin.patch(path)
    assert_problem(response, 405)
    assert response.headers["allow"] == expected_methods


@pytest.mark.parametrize("path", ["/score", "/explain"])
def test_www_authenticate_follows_rfc_6750(app, path):
    for client, status, error in (
        (app.create_http_client(None), 401, ""),
        (app.create_http_client("ld_unknown"), 401, ', error="invalid_token"'),
        (app.create_role_client("monitor"), 403, ', error="insufficient_scope"'),
    ):
        response = client.post(path, json=SALARY_APPLICANT)
        assert_problem(response, status)
        assert response.headers["www-authenticate"] == f'Bearer realm="loandesk"{error}'


def test_unknown_route_and_method_return_problem_details(app):
    assert_problem(app.admin.get("/scores"), 404)
    assert_problem(app.admin.get("/score"), 405)


def test_json_body_is_accepted_with_curls_default_content_type(app):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    body = r'{"name": "C:\\u0000", "role": "client"}'
    key = assert_status(app.admin.post("/admin/keys", content=body, headers=headers), 201)
    assert key["name"] == r"C:\u0000"


@pytest.mark.parametrize(
    ("query", "accept_language", "expected_language"),
    [
        ("&language=vi", "en", "vi"),
        ("&language=en", "vi", "en"),
        ("", "vi-VN,vi;q=0.9,en;q=0.8", "vi"),
        ("", "fr, en;q=0.2, vi;q=0.5", "vi"),
        ("", "en, vi", "en"),
        ("", "vi;q=0, *", "en"),
    ],
)
def test_reasons_use_the_negotiated_language(app, query, accept_language, expected_language):
    response = app.admin.post(
        f"{SCORE_URL}&threshold=0.8{query}",
        json=SALARY_APPLICANT,
        headers={"Accept-Language": accept_language},
    )
    label = {"en": "Work experience", "vi": "Kinh nghiệm làm việc"}[expected_language]
    expected_text = Message("reason_too_low", label=label).render(expected_language)
    assert assert_status(response)["reasons"][0]["text"] == expected_text
