"""Referrals of approvals that the training data does not support, on every route."""

import numpy as np
from scipy.special import expit

from tests.api.calls import get_json, train_version


def generate_book(row_count=2000):
    """Return a CSV book in which a larger loan is safer, which contradicts the column's name."""
    rng = np.random.default_rng(0)
    income, amount = rng.integers(10, 100, (2, row_count))
    good = rng.random(row_count) < expit(0.04 * (income + amount) - 3.5)
    rows = zip(income, amount, good.astype(int), strict=True)
    return "\n".join(
        ["income,loan_amount,paid", *(",".join(map(str, row)) for row in rows)]
    ).encode()


def test_left_out_amount_is_optional_and_range_checked(start_app):
    app = start_app()
    spec = {"algorithm": "logistic", "target": "paid", "good": 1, "validation": "none"}
    assert train_version(app, "m", generate_book(), spec, activate=True)["features"] == ["income"]
    applicants = [
        {"income": 95} | extra for extra in ({}, {"loan_amount": 50}, {"loan_amount": 1300})
    ]

    singles = [app.score("m", applicant) for applicant in applicants]
    batch = app.score("m", applicants, "/score/batch")["results"]
    for results in (singles, batch):
        assert [result["decision"] for result in results] == ["approve", "approve", "refer"]
        [reason] = results[2]["reasons"]
        assert (reason["code"], reason["feature"]) == ("no_basis", "loan_amount")
    explanation = get_json(app, f"/decisions/{singles[2]['id']}/explanation")
    assert [(item["feature"], item["value"]) for item in explanation["what_if"]] == [
        ("loan_amount", 99)
    ]
    assert app.run_command("verify").returncode == 0
