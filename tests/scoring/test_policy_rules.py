"""Expression rules, ranges, limits and counter-offer candidates, on a fake scorer."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loandesk.inputs.columns import Column, NumberRange
from loandesk.scoring.candidate_amounts import list_candidate_amounts
from loandesk.scoring.counterfactuals import find_counterfactuals
from loandesk.scoring.field_ranges import resolve_field_range
from loandesk.scoring.policy import FieldBounds
from loandesk.scoring.rules import FieldComparison
from tests.scoring.test_engine import create_engine, decide_rows, summarize_decision

OFFER = {"amount_field": "amount"}


def create_rule(when, decision="decline"):
    return {"when": when, "decision": decision, "code": "rule"}


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"amount": 101, "years": 0}, "decline rule"),
        ({"amount": 100, "years": 0}, "approve"),
        ({"amount": 100, "years": None}, "approve"),
        ({"amount": 101, "years": None}, "refer rule_unchecked"),
        ({"amount": -101, "years": 0}, "refer rule_unchecked"),
    ],
)
def test_compound_rule_uses_three_valued_logic(row, expected):
    engine = create_engine(create_rule("amount > 2 * income AND years < 1"))
    assert summarize_decision(engine, **row) == expected


def test_unchecked_reason_names_the_blank_field():
    engine = create_engine(create_rule("amount > 2 * income AND years < 1"))
    row = {"income": 50.0, "home": "own", "amount": 101.0, "years": None}
    assert decide_rows(engine, [row], 0.7).reasons[0][0]["feature"] == "years"


@pytest.mark.parametrize(("listed", "expected"), [("N", "approve"), ("1", "refer rule_unchecked")])
def test_yes_no_comparison_in_an_expression_passes_only_its_words(listed, expected):
    assert summarize_decision(create_engine(create_rule("listed = 'Y'")), listed=listed) == expected


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"amount": 30, "savings": 10}, "approve"),
        ({"amount": 31, "savings": 10}, "decline amount_over_limit"),
        ({"amount": 30, "savings": None}, "refer rule_unchecked"),
        ({"amount": None, "savings": 10}, "refer rule_unchecked"),
        ({"amount": 0, "savings": 10}, "refer rule_unchecked"),
        ({"amount": 31, "savings": 10, "home": "boat"}, "refer no_basis"),
        ({"amount": 30, "savings": None, "income": 5}, "decline income"),
    ],
)
def test_limit_declines_and_an_unknown_limit_never_approves(row, expected):
    engine = create_engine(
        offer=OFFER, grades=[{"name": "A", "from": 0, "max_amount": "3*savings"}]
    )
    assert summarize_decision(engine, **row) == expected


def test_counterfactuals_cover_the_fields_of_an_expression():
    engine = create_engine(create_rule("amount > 2 * income AND NOT secured"))
    row = {"income": 50.0, "home": "own", "amount": 140.0, "secured": "false"}
    values = {item["feature"]: item["value"] for item in find_counterfactuals(engine, row, 0.7)}
    assert values == {"income": 70, "amount": 100, "secured": "true"}


@pytest.mark.parametrize(
    ("book", "operator", "operand", "declared", "expected"),
    [
        ((20, 40, 70), "<", 18, None, (10, 85)),
        ((0, 0, 0), ">", 30, None, (0, 30)),
        ((0, 0, 0), "==", 1, None, (0, 1)),
        ((0, 2, 8), "==", 1, None, (0, 11)),
        ((20, 40, 70), "<", 18, {"max": 99}, (10, 99)),
        (None, "<", 1, None, (0, 1500)),
        (None, "<", 5000, None, (0, 5e6)),
        (None, "<", -5, None, (-1500, 1500)),
        (None, "==", 205, None, (0, 1e15)),
    ],
)
def test_range_is_declared_else_from_the_book_else_implied(
    book, operator, operand, declared, expected
):
    statistics = book and dict(zip(("lowest", "median", "highest"), book, strict=True))
    book_range = statistics and NumberRange(**statistics, small=1, large=1, whole=True)
    column = Column(name="value", role="monitor", type="number", range=book_range)
    comparisons = [FieldComparison(column, operator, [float(operand)])]
    field_range = resolve_field_range(column, comparisons, declared and FieldBounds(**declared))
    assert (field_range.min, field_range.max) == expected


@given(st.integers(1, 5000), st.integers(0, 300), st.integers(1, 9))
def test_candidates_are_evenly_spread_multiples_below_the_request(requested, min_amount, step):
    multiples = [n / 10 for n in range(step, requested, step) if n >= min_amount][::-1]
    amounts = list_candidate_amounts(requested / 10, min_amount / 10, step / 10)
    assert len(set(amounts)) == len(amounts) == min(len(multiples), 200)
    assert (amounts[:1], amounts[-1:]) == (multiples[:1], multiples[-1:])
    indices = list(map(multiples.index, amounts))
    gaps = {second - first for first, second in pairwise(indices)} or {1}
    assert 0 < min(gaps) >= max(gaps) - 1
