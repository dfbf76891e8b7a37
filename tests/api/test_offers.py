"""Grades, offers and counter-offers, from the answer to the record and the reports."""

import json
from collections import Counter

import pytest

from loandesk.sample_data import SAMPLE_SPEC
from tests.api.calls import (
    ACCEPT_CSV,
    compare_candidate,
    get_json,
    get_monitoring_report,
    post_erasure,
    report_outcomes,
    score_rows,
    train_version,
)
from tests.api.messages import assert_error
from tests.api.sample_books import generate_sample_book, generate_sample_rows, parse_csv
from tests.harness import assert_status

pytestmark = pytest.mark.both_databases

MODEL = "priced"
RATES = {"A": 0.11, "B": 0.16, "Hạng C": None}
POLICY = {
    "threshold": 0.8,
    # This rule makes approval non-monotonic in the amount.
    "rules": [
        {
            "when": "loan_amount BETWEEN 2 * income AND 3 * income",
            "decision": "refer",
            "code": "gap",
        }
    ],
    "grades": [
        {"name": "A", "from": 0.93, "rate": 0.11, "max_amount": "5 * income"},
        {"name": "B", "from": 0.8, "rate": 0.16, "max_amount": "2.5 * income"},
        {"name": "Hạng C", "from": 0},
    ],
    "offer": {
        "amount_field": "loan_amount",
        "min_amount": 1000,
        "step": 1000,
        "loss_given_default": 0.6,
    },
}


@pytest.fixture(scope="module")
def decisions(app):
    spec = {
        **SAMPLE_SPEC,
        "features": ["income", "loan_amount", "bureau_score", "housing", "employment"],
    }
    train_version(app, MODEL, generate_sample_book(1500), spec, activate=True)
    assert_status(app.admin.put(f"/admin/models/{MODEL}/policy", json=POLICY))
    return score_rows(app, MODEL, generate_sample_rows(80, seed=1))


def select_decisions(decisions, key):
    selected = [decision for decision in decisions if key in decision]
    assert len(selected) >= 5
    return selected


def test_approval_is_priced_by_its_grade(decisions):
    for item in decisions:
        probability = item["probability"]
        assert item["grade"] == next(
            g["name"] for g in POLICY["grades"] if probability >= g["from"]
        )
        assert ("offer" in item) == (item["decision"] == "approve")
        multiple = {"A": 5, "B": 2.5}.get(item["grade"])
        codes = [reason["code"] for reason in item["reasons"]]
        if multiple and item["income"] and "no_basis" not in codes:
            is_over_limit = float(item["loan_amount"]) > multiple * float(item["income"])
            assert (
                is_over_limit == ("amount_over_limit" in codes) == (item["decision"] == "decline")
            )
    for item in select_decisions(decisions, "offer"):
        amount = float(item["loan_amount"])
        expected_loss = pytest.approx((1 - item["probability"]) * 0.6 * amount)
        expected = {"amount": amount, "rate": RATES[item["grade"]], "expected_loss": expected_loss}
        assert item["offer"] == expected


def test_counter_offer_equals_a_brute_force_search(app, decisions):
    select_decisions(decisions, "counter_offer")
    for row, item in zip(generate_sample_rows(80, seed=1), decisions, strict=True):
        amounts = range(1000, int(float(row["loan_amount"])), 1000)
        expected = None
        if item["decision"] == "decline" and amounts:
            rows = [{**row, "loan_amount": amount} for amount in amounts]
            for result in app.score(MODEL, rows, "/score/batch", record=False)["results"]:
                if result["decision"] == "approve":
                    expected = result["offer"] | {k: result[k] for k in ("probability", "grade")}
        assert item.get("counter_offer") == expected


def test_record_and_exports_hold_the_pricing(app, decisions):
    export = app.admin.get("/decisions", params={"model": MODEL}, headers=ACCEPT_CSV)
    rows = {row["id"]: row for row in parse_csv(export.content.decode("utf-8-sig"))}
    for key in ("offer", "counter_offer"):
        item = select_decisions(decisions, key)[0]
        detail, row = get_json(app, f"/decisions/{item['id']}"), rows[item["id"]]
        assert detail.keys() & {"offer", "counter_offer"} == {key}
        assert (detail[key], detail["grade"], row["grade"]) == (item[key], *[item["grade"]] * 2)
        assert float(row[f"{key}_amount"]) == item[key]["amount"]
        assert float(row[f"{key}_expected_loss"]) == item[key]["expected_loss"]


def test_comparison_totals_match_the_decisions(app, decisions):
    comparison = compare_candidate(app, MODEL, policy=1)
    assert (comparison["candidate"]["grades"], comparison["candidate"]["offers"]) == ([], None)
    current = comparison["current"]
    counts = Counter(item["grade"] for item in decisions)
    actual_counts = [(grade["grade"], grade["decisions"]) for grade in current["grades"]]
    assert actual_counts == [(name, counts[name]) for name in RATES]
    offers = [item["offer"] for item in select_decisions(decisions, "offer")]
    counter_offers = [item["counter_offer"] for item in decisions if "counter_offer" in item]
    assert current["offers"] == pytest.approx(
        {
            "amount": sum(offer["amount"] for offer in offers),
            "expected_loss": sum(offer["expected_loss"] for offer in offers),
            "counter_offers": len(counter_offers),
            "counter_offer_amount": sum(offer["amount"] for offer in counter_offers),
        }
    )


def test_monitoring_gives_volumes_and_calibration_by_grade(app, decisions):
    loans = select_decisions(decisions, "offer")
    report_outcomes(app, loans)
    grades = get_monitoring_report(app, MODEL)["grades"]
    assert [grade["grade"] for grade in grades] == list(RATES)
    for grade in grades:
        grade_loans = [loan for loan in loans if loan["grade"] == grade["grade"]]
        assert grade["decisions"] == sum(item["grade"] == grade["grade"] for item in decisions)
        assert grade["approve"] == grade["loans"] == len(grade_loans)
        assert grade["bad"] == sum(loan["outcome"] == "bad" for loan in grade_loans)
        expected_bad_count = sum(1 - loan["probability"] for loan in grade_loans)
        assert (grade["predicted_bad_rate"] or 0) * grade["loans"] == pytest.approx(
            expected_bad_count
        )


def test_amounts_are_reviewed_erased_and_verified(app, decisions):
    erased, edited, *_ = select_decisions(decisions, "counter_offer")
    url, review = f"/decisions/{erased['id']}", {"amount": 1234.5, "reasons": ["A guarantor."]}
    response = app.admin.post(f"{url}/review", json={**review, "decision": "decline"})
    assert_error(response, 422, "review_amount_requires_approval")
    for item in (erased, edited):
        body = {**review, "decision": "approve"}
        response = app.admin.post(f"/decisions/{item['id']}/review", json=body)
        assert assert_status(response, 201)["review"]["amount"] == 1234.5
    assert_status(post_erasure(app, id=erased["id"]))
    detail = get_json(app, url)
    assert (detail["grade"], detail["review"]["amount"]) == (erased["grade"], None)
    assert "counter_offer" not in detail
    assert app.run_command("verify").returncode == 0

    offer = json.dumps({**edited["counter_offer"], "amount": 987654.0})
    statement = "UPDATE decisions SET counter_offer = :offer WHERE id = :id"
    app.execute_sql(statement, offer=offer, id=edited["id"])
    result = app.run_command("verify")
    assert result.returncode == 1
    assert f"{edited['id']}: The recorded `counter_offer`" in result.stdout
    assert "987654" not in result.stdout
