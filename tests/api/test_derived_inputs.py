"""Derived inputs, from training to every route that decides."""

import csv
import io
from datetime import date, timedelta

import numpy as np
import pytest

from tests.api.calls import (
    activate_version,
    compare_candidate,
    get_json,
    get_monitoring_report,
    report_outcomes,
    score_rows,
    train_version,
)
from tests.harness import assert_status

SPEC = {
    "algorithm": "logistic",
    "target": "outcome",
    "good": "good",
    "validation": "none",
    "features": ["burden", "tenure"],
    "derived": {
        "burden": "payment / income",
        "payment": "PAYMENT(amount, 0.12, 24)",
        "tenure": "MONTHS_BETWEEN(hired_on, applied_on)",
        "years": "YEARS_BETWEEN(date_of_birth, applied_on)",
    },
}
APPLICANT = {"amount": 9000, "income": 3000, "hired_on": "2020-03-04", "applied_on": "2024-05-06"}
RISKY_APPLICANT = APPLICANT | {"amount": 28000, "income": 2000}


def generate_loans(row_count, seed=0):
    rng = np.random.default_rng(seed)
    loans = []
    for _ in range(row_count):
        amount, income = int(rng.integers(1000, 30000)), int(rng.integers(1500, 8000))
        applied_on, tenure_days = (
            date(2024, 1, 1) + timedelta(int(rng.integers(300))),
            int(rng.integers(30, 3000)),
        )
        log_odds = 2.5 - 0.45 * amount / income + tenure_days / 2000
        loans.append(
            {
                "amount": amount,
                "income": income,
                "hired_on": applied_on - timedelta(tenure_days),
                "applied_on": applied_on,
                "date_of_birth": applied_on - timedelta(int(rng.integers(8000, 22000))),
                "outcome": "good" if rng.logistic() < log_odds else "bad",
            }
        )
    return loans


def format_dates(loans, date_format="%Y-%m-%d"):
    return [
        {k: v.strftime(date_format) if isinstance(v, date) else v for k, v in loan.items()}
        for loan in loans
    ]


def write_csv(loans):
    output = io.StringIO()
    writer = csv.DictWriter(output, loans[0])
    writer.writeheader()
    writer.writerows(format_dates(loans, "%d/%m/%Y"))
    return output.getvalue().encode()


BOOK = write_csv(generate_loans(1200))


@pytest.fixture(scope="module")
def version(app):
    return train_version(app, "derived", BOOK, SPEC, activate=True)


def test_callers_send_only_raw_fields(app, version):
    columns = {column["name"]: column for column in version["columns"]}
    assert columns["burden"]["sources"] == ["amount", "income"]
    assert columns["years"]["reason_code"] == "derived_protected"
    model = get_json(app, "/models/derived")
    assert set(model["schema"]["required"]) == set(APPLICANT)
    assert set(model["schema"]["properties"]) >= {"date_of_birth"}
    assert app.score("derived", model["example"])["decision"] != "refer"
    decision = app.score("derived", APPLICANT | {"hired_on": "2020-03-04T23:30:00+07:00"})
    assert get_json(app, f"/decisions/{decision['id']}")["applicant"] == APPLICANT
    response = app.admin.post("/score?model=derived", json=APPLICANT | {"hired_on": "04/03/2020"})
    assert assert_status(response, 422)["errors"][0]["code"] == "date_not_iso"


def test_routes_agree_with_a_model_of_precomputed_inputs(app, version):
    def precompute_inputs(loan):
        start, end = loan["hired_on"], loan["applied_on"]
        months = 12 * (end.year - start.year) + end.month - start.month - (end.day < start.day)
        payment = loan["amount"] * 0.01 / (1 - 1.01**-24)
        return {"burden": payment / loan["income"], "tenure": months, "outcome": loan["outcome"]}

    book = write_csv(list(map(precompute_inputs, generate_loans(1200))))
    train_version(app, "precomputed", book, SPEC | {"derived": {}}, activate=True)
    loans = generate_loans(20, seed=1)
    expected = score_rows(app, "precomputed", list(map(precompute_inputs, loans)))
    single = [app.score("derived", row) for row in format_dates(loans)]
    response = app.admin.post("/score/batch?model=derived", files={"data": write_csv(loans)})
    json_batch = score_rows(app, "derived", format_dates(loans))
    for results in (single, json_batch, assert_status(response)["results"]):
        probabilities = [result["probability"] for result in results]
        assert probabilities == pytest.approx([row["probability"] for row in expected], abs=1e-6)


def test_ambiguous_dates_in_a_file_follow_the_book(app, version):
    data = b"amount,income,hired_on,applied_on\n9000,3000,01/12/2023,02/01/2024\n1,1,soon,\n"
    response = app.admin.post("/score/batch?model=derived", files={"data": data})
    valid, invalid = assert_status(response)["results"]
    assert get_json(app, f"/decisions/{valid['id']}")["applicant"]["hired_on"] == "2023-12-01"
    assert [error["field"] for error in invalid["error"]["errors"]] == ["hired_on"]


def test_reasons_name_derived_inputs_and_counterfactuals_change_raw_fields(app, version):
    applicant = APPLICANT | {"amount": 20000}
    explanation = app.score("derived", applicant, "/explain")
    assert (explanation["decision"], explanation["reasons"][0]["feature"]) == ("decline", "burden")
    assert {step["feature"]: step["value"] for step in explanation["path"]}["tenure"] == 50
    changes = {item["feature"]: item["value"] for item in explanation["what_if"]}
    assert changes.keys() == {"amount", "income"}
    assert changes["amount"] < 20000
    assert changes["income"] > 3000
    for name, step in (("amount", 1000), ("income", -100)):
        assert app.score("derived", applicant | {name: changes[name]})["decision"] == "approve"
        nearer = applicant | {name: changes[name] + step}
        assert app.score("derived", nearer)["decision"] == "decline"


@pytest.mark.parametrize(
    "changes", [{"income": 0}, {"income": None}, {"amount": -9000, "income": -3000}]
)
def test_unusable_sources_are_referred(app, version, changes):
    assert app.score("derived", APPLICANT | changes)["decision"] == "refer"


def test_rules_limits_and_counter_offers_read_derived_inputs(app):
    train_version(app, "limits", BOOK, SPEC, activate=True)
    policy = {
        "threshold": 0.05,
        "rules": [
            {"when": "years < 21", "decision": "decline", "code": "young"},
            {"when": "burden > 0.3", "decision": "decline", "code": "burden"},
        ],
        "grades": [{"name": "A", "from": 0, "max_amount": "tenure * 1000"}],
        "offer": {"amount_field": "amount", "min_amount": 1000, "step": 500},
    }
    url = "/admin/models/limits/policy"
    assert (
        assert_status(app.admin.put(url, json=policy), 409)["errors"][0]["field"] == "date_of_birth"
    )
    assert_status(app.admin.put(url, json=policy | {"accept_new_inputs": True}))
    applicant = RISKY_APPLICANT | {"date_of_birth": "1990-01-01"}
    burdened, young, new_hire = score_rows(
        app,
        "limits",
        [
            applicant,
            applicant | {"date_of_birth": "2003-05-07"},
            applicant | {"hired_on": "2024-01-01"},
        ],
    )
    # The payment is 4.707% of the amount, and at most 600.
    assert burdened["counter_offer"]["amount"] == 12500
    assert young["reasons"][0]["code"] == "young"
    assert "counter_offer" not in young
    assert new_hire["counter_offer"]["amount"] == 4000


def test_stored_book_recorded_loans_comparison_and_monitoring(app):
    first = train_version(app, "cycle", BOOK, SPEC, activate=True)
    decisions = score_rows(app, "cycle", format_dates(generate_loans(300, seed=2)))
    approved = [decision for decision in decisions if decision["decision"] == "approve"]
    report_outcomes(app, approved)
    report = get_monitoring_report(app, "cycle")
    assert {item["feature"] for item in report["drift"]["inputs"]} == {"burden", "tenure"}
    assert all(item["psi"] < 0.1 for item in report["drift"]["inputs"])
    assert train_version(app, "cycle")["columns"] == first["columns"]
    assert compare_candidate(app, "cycle", version=2)["moved"] == 0
    assert train_version(app, "cycle", include_outcomes=True)["rows"] == 1200 + len(approved)
    assert compare_candidate(app, "cycle", version=3)["replayed"] == 300


def test_activation_detects_a_new_raw_field(app):
    train_version(app, "growing", BOOK, SPEC | {"features": ["burden"]}, activate=True)
    train_version(app, "growing", None, SPEC)
    response = app.admin.post("/admin/models/growing/activate", json={"version": 2})
    fields = {error["field"] for error in assert_status(response, 409)["errors"]}
    assert fields == {"hired_on", "applied_on"}
    activate_version(app, "growing", 2, accept_new_inputs=True)
