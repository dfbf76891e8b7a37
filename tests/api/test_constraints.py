"""What the report, the activation and their console pages say about constraints."""

import numpy as np
import pytest
from scipy.special import expit

from loandesk.cli.views.models import print_release, print_training_report
from tests.api.calls import activate_version, get_json, report_outcomes, score_rows, train_version
from tests.harness import assert_status

SPEC = {"algorithm": "logistic", "target": "y", "good": "paid", "validation": "none"}
APPLICANT = {"income": 5000, "arrears": 1, "job": 2, "court_case": "no"}


def generate_book(row_count=1500):
    """Return a book in which larger loans do better, and every court case went bad."""
    rng = np.random.default_rng(0)
    income, amount = rng.integers(1000, 9000, (2, row_count))
    arrears, job = rng.poisson(0.7, row_count), rng.integers(1, 5, row_count)
    good = rng.random(row_count) < expit((income + amount - 7000) / 2500 - arrears)
    good[:12], arrears[12:60] = False, -9
    income = np.where(np.arange(row_count) % 50 == 49, "", income.astype(str))
    rows = [
        f"{income[i]},{amount[i]},{arrears[i]},{job[i]},{'yes' if i < 12 else 'no'},"
        + ("paid" if good[i] else "lost")
        for i in range(row_count)
    ]
    return "\n".join(["income,loan_amount,arrears,job,court_case,y", *rows])


def get_codes(document):
    return [warning["code"] for warning in document["warnings"]]


@pytest.fixture
def model(app, request):
    train_version(app, request.node.name, generate_book(), SPEC, activate=True)
    return request.node.name


def test_report_states_the_applied_settings(app, model, capsys):
    version = get_json(app, f"/admin/models/{model}/versions/1", language="vi")
    columns = {column["name"]: column for column in version["columns"]}
    settings = [columns["arrears"][key] for key in ("monotonic", "blank", "special")]
    assert settings == ["decreasing", "capped", [-9]]
    reasons = {reason["key"]: reason for reason in columns["arrears"]["setting_reasons"]}
    assert reasons.keys() == {"monotonic", "blank", "special"}
    assert reasons["monotonic"]["text"].startswith("Giá trị cao hơn không bao giờ làm tăng điểm.")
    assert (columns["job"]["type"], columns["loan_amount"]["role"]) == ("category", "left_out")
    assert {"input_contradicts_name", "single_outcome_category"} <= set(get_codes(version))
    assert version["blank_approvals"]["choices"] == ["worst", "refer"]

    print_training_report(version)
    output = capsys.readouterr().out
    assert "income: A higher value never lowers the score." in output
    assert "Declines that a blank would turn into approvals" in output


def test_blank_approvals_exclude_blanks_that_are_referred(app, model):
    inputs = get_json(app, f"/admin/models/{model}/versions/1")["blank_approvals"]["inputs"]
    shares = {item["feature"]: item["share"] for item in inputs}
    applicant = {"income": 6000, "arrears": 5, "job": 1, "court_case": "no"}
    assert app.score(model, applicant)["decision"] == "decline"
    # The book has no blank in `arrears`.
    assert app.score(model, applicant | {"arrears": None})["decision"] == "refer"
    assert shares["income"] > shares["arrears"] == 0


def test_activation_reports_blanks_and_an_opposite_good_value(app, model, capsys):
    policy = assert_status(app.admin.put(f"/admin/models/{model}/policy", json={"threshold": 0.4}))
    assert policy["blank_approvals"]["threshold"] == 0.4
    assert all(item["share"] < 1 for item in policy["blank_approvals"]["inputs"])

    train_version(app, model, None, SPEC | {"columns": {"income": {"blank": "refer"}}})
    release = activate_version(app, model, 2)
    shares = {item["feature"]: item["share"] for item in release["blank_approvals"]["inputs"]}
    assert shares["income"] == 0
    assert get_codes(release) == []

    train_version(app, model, None, SPEC | {"good": "lost", "options": {"shape": "linear"}})
    release = activate_version(app, model, 3, accept_new_inputs=True)
    assert get_codes(release) == ["good_value_opposite"]
    print_release(release)
    assert "but the live version treats 'paid' as good" in capsys.readouterr().out


def test_recorded_loans_need_no_input_that_was_left_out(app, model):
    decisions = score_rows(app, model, [APPLICANT] * 3)
    report_outcomes(app, [decision | {"outcome": "good"} for decision in decisions])
    version = train_version(app, model, include_outcomes=True)
    assert (version["rows"], version["features"]) == (1503, list(APPLICANT))


def test_detected_category_is_not_an_input_change(app, model):
    train_version(app, model, None, SPEC | {"columns": {"job": {"type": "number"}}}, activate=True)
    assert activate_version(app, model, 1)["version"] == 1
