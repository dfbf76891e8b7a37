"""Policy previews, expected profit, and thresholds in points."""

import csv
import io

import pytest

from loandesk.inputs.columns import Column
from loandesk.scoring.cutoffs import LoanEconomics, build_cutoff_table
from loandesk.scoring.policy import PointsScale, Rule
from loandesk.scoring.policy_binding import PolicyBinder
from loandesk.scoring.ranking import Ranking
from loandesk.scoring.rule_analysis import is_unsatisfiable
from tests.api.calls import get_json, score_rows, train_version
from tests.api.test_derived_inputs import BOOK, SPEC, format_dates, generate_loans
from tests.harness import assert_status

POLICY_URL = "/admin/models/preview/policy"
APPLICANTS = format_dates(generate_loans(200, seed=3))


@pytest.fixture(scope="module")
def decisions(app):
    train_version(app, "preview", BOOK, SPEC | {"validation": "auto"}, activate=True)
    return score_rows(app, "preview", APPLICANTS)


def post_preview(app, status=200, **body):
    return assert_status(app.admin.post(f"{POLICY_URL}/preview", json=body), status)


def test_most_profitable_threshold_excludes_the_losing_band():
    # Three bands of 100 loans, with 50, 20 and 5 bad ones.
    ranking = Ranking(probabilities=[0.5, 0.81, 0.83], rows=[300, 200, 100], bad=[75, 25, 5])
    table = build_cutoff_table(ranking, PointsScale(), 0.5, LoanEconomics(0.1, 0.6))
    [best] = [cutoff for cutoff in table if cutoff["most_profitable"]]
    assert 0.81 < best["threshold"] <= 0.83
    assert best["expected_profit"] == pytest.approx((95 * 0.1 - 5 * 0.6) / 300)
    assert table[0]["expected_profit"] == pytest.approx((225 * 0.1 - 75 * 0.6) / 300)
    assert table[0]["points"] == 487


def test_preview_counts_rules_and_stores_nothing(app, decisions):
    conditions = {
        "large": "payment > 1000",
        "absent": "amount > 100 * income",
        "contradiction": "amount > 5000 AND amount < 4000",
        "new_field": "days_past_due > 30",
    }
    rules = [{"when": when, "decision": "refer", "code": code} for code, when in conditions.items()]
    policies = get_json(app, "/admin/models/preview/policies")
    preview = post_preview(app, policy={"rules": rules}, margin=0.1, loss_given_default=0.6)
    assert get_json(app, "/admin/models/preview/policies") == policies
    large, *_, new_field = preview["rules"]
    min_amount = 1000 * (1 - 1.01**-24) / 0.01
    book = list(csv.DictReader(io.StringIO(BOOK.decode())))
    for counts, rows in ((large["book"], book), (large["recorded"], APPLICANTS)):
        expected_count = sum(float(row["amount"]) > min_amount for row in rows)
        assert counts == {"applicants": len(rows), "matched": expected_count, "unchecked": 0}
    assert new_field["book"]["applicants"] == new_field["recorded"]["applicants"] == 0
    codes = {w["parameters"].get("rule") or w["code"]: w["code"] for w in preview["warnings"]}
    assert codes["absent"] == "rule_matched_none"
    assert codes["contradiction"] == "rule_unsatisfiable"
    assert codes.keys() & {"large", "new_field", "input_added"} == {"input_added"}
    assert sum(cutoff["most_profitable"] for cutoff in preview["cutoffs"]) == 1


def test_profit_requires_both_terms(app, decisions):
    assert "expected_profit" not in post_preview(app)["cutoffs"][0]
    assert post_preview(app, 422, margin=0.1)["errors"][0]["field"] == "loss_given_default"
    assert post_preview(app, 422, loss_given_default=0.5)["errors"][0]["field"] == "margin"


def test_threshold_in_points_approves_exactly_those_points(app, decisions):
    points = sorted(decision["points"] for decision in decisions)[100]
    body = {"threshold_points": points, "refer_from_points": points - 5}
    assert assert_status(app.admin.put(POLICY_URL, json=body))["at_threshold"]["points"] == points
    results = app.score("preview", APPLICANTS, "/score/batch")["results"]
    for result in results:
        if all(reason["code"] != "no_basis" for reason in result["reasons"]):
            margin = result["points"] - points
            expected = "approve" if margin >= 0 else "refer" if margin >= -5 else "decline"
            assert result["decision"] == expected
    assert_status(app.admin.put(POLICY_URL, json=body | {"threshold": 0.5}), 422)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("x > 5 AND x < 5", True),
        ("x > 5 AND x < 5.001", False),
        ("x < 0", True),
        ("x = -9", False),
        ("x > 100", True),
        ("x IS NULL AND x > 1", True),
        ("x IS NULL", False),
        ("x * 2 = 7", False),
        ("x > y AND y > 50", False),
        ("city = 'a' AND city = 'b'", True),
        ("city NOT IN ('a', 'true', 'false')", False),
        ("flag AND NOT flag", True),
        ("flag AND y < -3", False),
    ],
)
def test_unsatisfiable_conditions_are_proved(condition, expected):
    column = Column(name="x", role="feature", type="number", min=0, max=100, special=(-9,))
    [rule] = PolicyBinder([column]).bind_rules([Rule(when=condition, decision="refer", code="c")])
    assert is_unsatisfiable(rule) == expected
