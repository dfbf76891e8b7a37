"""Training and retraining requests, and file inspection."""

import pytest

from tests.api.calls import SALARY_MODEL, activate_version, get_json, train_version, wait_for_job
from tests.api.messages import assert_error, assert_message
from tests.books import APPLICANT, FAST_SPEC, SPEC, generate_book
from tests.harness import assert_problem, assert_status

BOOK = generate_book()


@pytest.mark.both_databases
def test_job_returns_a_version_that_is_not_live(app):
    analyst = app.create_role_client("analyst", "risk")
    response = app.train("job", BOOK, SPEC, client=analyst, wait=False)
    job_id = assert_status(response, 202)["id"]
    assert response.headers["location"] == f"/admin/jobs/{job_id}"
    job = wait_for_job(app, job_id, "succeeded", "failed")
    assert (job["state"], job["progress"], job["version"]) == ("succeeded", 1, 1)
    version = job["result"]
    assert version == get_json(app, "/admin/models/job/versions/1")
    assert (version["spec"], version["rows"], version["author"]) == (SPEC, 600, "risk")
    assert version["validation"]["auc"] > 0.7
    assert {column["name"]: column["role"] for column in version["columns"]} == {
        **dict.fromkeys(APPLICANT, "feature"),
        **{"loan_id": "id", "sex": "monitor", "status": "target"},
    }
    response = app.admin.post("/score?model=job", json=APPLICANT)
    assert_error(response, 409, "model_not_live", model="job")


def test_initial_threshold_is_the_books_good_rate(app):
    version = train_version(app, "threshold", BOOK, SPEC)
    release = activate_version(app, "threshold", 1)
    assert release["threshold"] == pytest.approx(BOOK.count("repaid") / 600)
    assert release["at_threshold"] == version["at_threshold"]
    assert version["at_threshold"]["points"] == 511
    assert release["at_threshold"]["bad_rate"] < 1 - release["threshold"]
    model = get_json(app, "/models/threshold")
    assert model["schema"]["required"] == list(APPLICANT)
    assert app.score("threshold", model["example"])["threshold"] == release["threshold"]


def test_non_input_columns_are_accepted_but_not_recorded(app):
    train_version(app, "columns", BOOK, FAST_SPEC, activate=True)
    row = {**APPLICANT, "loan_id": "007", "sex": "f", "status": "repaid"}
    record = get_json(app, f"/decisions/{app.score('columns', row)['id']}")
    assert (record["reference"], record["applicant"]) == ("007", {**APPLICANT, "sex": "F"})


@pytest.mark.both_databases
def test_retraining_reuses_the_stored_book_and_spec(app):
    first = train_version(app, "retrained", BOOK, SPEC, activate=True)
    repeated = train_version(app, "retrained")
    tree = train_version(app, "retrained", spec={**SPEC, "algorithm": "c45"})
    latest = train_version(app, "retrained", generate_book(400, seed=1), from_version=3)
    assert (repeated["summary"], repeated["data_hash"]) == (first["summary"], first["data_hash"])
    assert (tree["rows"], tree["book"]) == (600, first["book"])
    assert (latest["version"], latest["rows"], latest["spec"]["algorithm"]) == (4, 400, "c45")
    first_page = get_json(app, "/admin/models/retrained/versions", limit=3)
    last_page = get_json(app, "/admin/models/retrained/versions", cursor=first_page["next"])
    assert [item["version"] for item in first_page["items"] + last_page["items"]] == [4, 3, 2, 1]
    short_summary = {key: first["summary"][key] for key in ("shape", "intercept")}
    del first["characteristics"]
    assert (last_page["items"], last_page["next"]) == ([first | {"summary": short_summary}], None)


def test_starter_model_retrains_with_the_default_spec(app):
    assert "options" not in train_version(app, SALARY_MODEL)["spec"]


@pytest.mark.parametrize(
    ("data", "spec", "code", "field", "parameters"),
    [
        (None, SPEC, "new_model_needs_data_and_spec", None, {"model": "invalid"}),
        (BOOK, None, "new_model_needs_data_and_spec", None, {"model": "invalid"}),
        (
            BOOK,
            {**SPEC, "algorithm": "forest"},
            "value_not_in_choices",
            None,
            {"choices": ["c45", "logistic"]},
        ),
        (BOOK, {**SPEC, "exclued": ["sex"]}, "field_not_allowed", "exclued", {}),
        (BOOK, {**SPEC, "good": "paid"}, "value_list", "good", {"values": ["defaulted", "repaid"]}),
        (BOOK, {**SPEC, "target": "statis"}, "name_suggestion", "target", {"name": "status"}),
        (b"", SPEC, "empty_file", None, {}),
        (
            BOOK,
            {**SPEC, "columns": {"debt": {"label": {"en": "\ud800"}}}},
            "text_not_storable",
            None,
            {},
        ),
    ],
    ids=["no-data", "no-spec", "algorithm", "key", "good", "target", "empty", "surrogate"],
)
def test_invalid_training_creates_no_model(app, data, spec, code, field, parameters):
    assert_error(app.train("invalid", data, spec), 422, code, field, **parameters)
    assert_problem(app.admin.get("/models/invalid"), 404)


@pytest.mark.parametrize(
    ("body", "code", "field"),
    [
        ({"json": SPEC}, "multipart_form_required", None),
        ({"data": {"data": "book.csv"}}, "form_field_not_file", "data"),
        ({"files": {"file": BOOK}}, "unknown_form_field", "file"),
    ],
)
def test_wrongly_encoded_file_or_spec_is_rejected(app, body, code, field):
    assert_error(app.admin.post(f"/admin/models/{SALARY_MODEL}/train", **body), 422, code, field)


def test_training_with_activation_requires_an_admin(app):
    analyst = app.create_role_client("analyst")
    assert_problem(app.train("forbidden", BOOK, SPEC, client=analyst, activate=True), 403)
    assert get_json(app, "/admin/events", model="forbidden")["items"] == []


def test_constant_model_is_stored_but_not_activated(app):
    book = "x,status\n" + "1,repaid\n1,defaulted\n2,repaid\n2,defaulted\n" * 10
    response = app.train("constant", book, {**SPEC, "algorithm": "c45"}, activate=True)
    problem = assert_error(response, 409, "trained_but_not_activated", version=1)
    assert_message(problem, "constant_version")


def test_inspection_reports_column_types_and_possible_targets(app):
    analyst = app.create_role_client("analyst")
    inspection = assert_status(analyst.post("/admin/inspect", files={"data": BOOK}))
    assert inspection["rows"] == 600
    assert inspection["possible_targets"][0]["name"] == "status"
    column_types = {column["name"]: column["type"] for column in inspection["columns"]}
    assert (column_types["income"], column_types["home"]) == ("number", "category")
