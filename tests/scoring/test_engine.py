import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from loandesk.inputs.columns import Column, NumberRange
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.schemas.decisions import RESULT_FIELDS
from loandesk.scoring.counterfactuals import find_counterfactuals
from loandesk.scoring.engine import DecisionEngine, DecisionResults
from loandesk.scoring.policy import PointsScale, Policy
from loandesk.scoring.rules import FieldComparison
from loandesk.scoring.scorer import MAX_REASONS, AdverseFeatures

INCOME = Column(
    name="income",
    role="feature",
    type="number",
    special=(-9,),
    range=NumberRange(lowest=0, median=25, highest=100, small=2, large=90, whole=False),
)
HOME = Column(name="home", role="feature", type="category", categories=("own", "rent"))


class UnimodalScorer:
    """A fake scorer whose probability peaks at an income of 60, and is 0.1 lower for renters."""

    def predict_probabilities(self, values):
        probabilities = np.interp(np.nan_to_num(values[:, 0]), [0, 60, 100], [0.3, 0.9, 0.5])
        return (probabilities - 0.1 * (values[:, 1] == 1)).round(12)

    def find_adverse_features(self, values, threshold):
        features = np.full((len(values), MAX_REASONS), -1)
        features[:, 0] = np.where(values[:, 0] == 60, -1, 0)
        return AdverseFeatures(features, np.zeros_like(features))

    def compute_upper_bounds(self, row):
        return np.full(2, 0.9)

    def get_breakpoints(self, feature):
        return np.array([60.0])


def make_rule(field, operator, value, decision="decline"):
    return {
        "field": field,
        "operator": operator,
        "value": value,
        "decision": decision,
        "code": field,
    }


def create_engine(*rules, income=INCOME, home=HOME, **policy):
    validated_policy = Policy.model_validate({"threshold": 0.7, "rules": list(rules), **policy})
    return DecisionEngine([income, home], [income, home], UnimodalScorer(), 1000, validated_policy)


def decide_rows(engine, rows, threshold):
    return engine.decide_rows(rows, engine.encoder.encode(rows), threshold, "en")


def summarize_decision(engine, threshold=0.7, **row):
    results = decide_rows(engine, [{"income": 50.0, "home": "own", **row}], threshold)
    codes = [item["code"] for item in results.reasons[0] + results.warnings[0]]
    return " ".join([*results.decision, *codes])


@pytest.mark.parametrize(
    ("probability", "points"), [(50 / 51, 600), (100 / 101, 620), (0.95, 572), (0.5, 487)]
)
def test_points_follow_the_default_scale(probability, points):
    assert PointsScale().compute_points([probability]).tolist() == [points]


def test_probabilities_zero_and_one_have_finite_points():
    min_points, max_points = PointsScale().compute_points([0.0, 1.0])
    assert -1000 < min_points < max_points < 2000


@pytest.mark.parametrize(
    ("income", "threshold", "expected"),
    [
        (40, 0.7, "approve"),
        (39.9, 0.7, "refer income"),
        (30, 0.7, "refer income"),
        (29.9, 0.7, "decline income"),
        (30, 0.85, "refer income"),
        (60, 0.95, "refer below_threshold"),
    ],
)
def test_decision_bands_include_their_lower_bounds(income, threshold, expected):
    assert summarize_decision(create_engine(refer_from=0.6), threshold, income=income) == expected


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"income": 1801}, "refer no_basis"),
        ({"income": 1800}, "decline income outside_training_range"),
        ({"income": 0.099}, "refer no_basis"),
        ({"income": 0.1}, "decline income"),
        ({"income": 0}, "decline income"),
        ({"income": -1}, "refer no_basis"),
        ({"income": -9}, "decline income"),
        ({"income": None}, "refer no_basis"),
        ({"home": "boat"}, "refer no_basis"),
        ({"home": None}, "refer no_basis"),
    ],
)
def test_out_of_distribution_values_are_referred(row, expected):
    assert summarize_decision(create_engine(), **row) == expected


def test_missing_and_unseen_values_are_scored_if_training_had_them():
    engine = create_engine(
        income=INCOME.model_copy(update={"blanks": 3}),
        home=HOME.model_copy(update={"open_ended": True}),
    )
    assert summarize_decision(engine, income=None) == "decline income"
    assert summarize_decision(engine, home="boat") == "approve unseen_category"


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({}, "approve"),
        ({"age": 17, "job": "NONE", "home": "boat"}, "decline age"),
        ({"age": 17, "income": 5}, "decline age income"),
        ({"job": "None", "home": "boat"}, "refer job no_basis"),
        ({"job": "student", "income": 5}, "decline income"),
        ({"age": None, "income": 5}, "decline income"),
    ],
)
def test_highest_precedence_cause_decides_and_is_the_first_reason(row, expected):
    rules = make_rule("job", "in", ["none", "Student"], "refer"), make_rule("age", "<", 18)
    assert (
        summarize_decision(create_engine(*rules), **{"age": 30, "job": "nurse", **row}) == expected
    )


def test_ordering_rule_is_unchecked_for_a_special_code():
    assert (
        summarize_decision(create_engine(make_rule("income", "<", 5)), 0.1, income=-9)
        == "refer rule_unchecked"
    )
    assert (
        summarize_decision(create_engine(make_rule("income", "==", -9)), income=-9)
        == "decline income"
    )


@pytest.mark.parametrize(
    ("listed", "expected"),
    [("TRUE", "decline listed"), ("false", "approve"), ("1", "refer rule_unchecked")],
)
def test_boolean_rule_passes_only_false(listed, expected):
    assert (
        summarize_decision(create_engine(make_rule("listed", "==", True)), listed=listed)
        == expected
    )


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ("y", "decline listed"),
        ("N", "approve"),
        *[(other, "refer rule_unchecked") for other in ("true", "1", "Có", "x")],
    ],
)
def test_yes_no_rule_is_unchecked_for_other_literals(listed, expected):
    assert (
        summarize_decision(create_engine(make_rule("listed", "==", "Y")), listed=listed) == expected
    )


@pytest.mark.parametrize(
    ("categories", "value", "expected"),
    [(("Có", "Không"), "Có", np.nan), (("P", "Y"), "P", 0)],
)
def test_training_categories_extend_the_domain_only_if_they_include_the_operand(
    categories, value, expected
):
    column = Column(name="listed", role="monitor", type="category", categories=categories)
    results = FieldComparison(column, "==", ["Y"]).evaluate({"listed": [value]}, 1)
    np.testing.assert_array_equal(results, [expected])


def test_reasons_are_limited_to_four():
    engine = create_engine(*(make_rule(field, "==", True) for field in "abcde"))
    assert summarize_decision(engine, **dict.fromkeys("abcde", "true")) == "decline a b c d"


@pytest.mark.parametrize(
    ("invalid_rule", "field", "code"),
    [
        (make_rule("home", "<", 2), "rules.0.operator", "rule_field_unordered"),
        (make_rule("income", "==", "high"), "rules.0.value", "rule_value_not_numeric"),
        (make_rule("Reference", "==", "a"), "rules.0.field", "rule_field_not_input"),
    ],
)
def test_rule_incompatible_with_its_column_is_rejected(invalid_rule, field, code):
    with pytest.raises(InvalidInput) as raised:
        create_engine(invalid_rule)
    [error] = raised.value.errors
    assert (error.field, error.code) == (field, code)
    assert error.parameters["field"] == invalid_rule["field"]


def test_unseen_rule_operand_yields_a_warning_with_a_suggestion():
    [bound_rule] = create_engine(make_rule("home", "in", ["OWN", "rnet"])).bound_policy.rules
    [warning] = bound_rule.find_warnings()
    assert (warning["code"], warning["field"]) == ("unseen_rule_value", "home")
    assert warning["parameters"] == {
        "rule": "home",
        "value": "rnet",
        "suggestion": {"code": "name_suggestion", "parameters": {"name": "rent"}},
    }


@given(st.integers(0, 100), st.integers(31, 95), st.integers(0, 100))
def test_counterfactual_matches_exhaustive_search(income, percent, min_income):
    engine, threshold = create_engine(make_rule("income", "<", min_income)), percent / 100
    rows = [{"income": float(value), "home": "rent"} for value in range(101)]
    results = decide_rows(engine, rows, threshold)
    approved = [value for value, decision in enumerate(results.decision) if decision == "approve"]
    if income not in approved:
        counterfactuals = find_counterfactuals(engine, rows[income], threshold)
        distances = [
            abs(counterfactual["value"] - income)
            for counterfactual in counterfactuals
            if counterfactual["feature"] == "income"
        ]
        assert distances == sorted(abs(value - income) for value in approved)[:1]


def test_counterfactuals_exclude_unchangeable_features():
    row = {"income": 45.0, "home": "rent"}
    assert find_counterfactuals(create_engine(), row, 0.7) == [
        {"feature": "income", "value": 50, "probability": 0.7},
        {"feature": "home", "value": "own", "probability": 0.75},
    ]
    engine = create_engine(home=HOME.model_copy(update={"changeable": False}))
    assert [
        counterfactual["feature"] for counterfactual in find_counterfactuals(engine, row, 0.7)
    ] == ["income"]


def test_result_columns_match_the_response_schema():
    assert DecisionResults._fields == RESULT_FIELDS


@pytest.mark.parametrize("language", ["en", "vi"])
def test_reasons_and_warnings_are_rendered_once_and_have_no_parameters(language):
    engine, rows = create_engine(), [{"income": 1800.0, "home": "own"}] * 2
    results = engine.decide_rows(rows, engine.encoder.encode(rows), 0.7, language)
    reason = Message(
        "reason_adverse_category", label={"en": "Income", "vi": "Thu nhập"}[language]
    ).render(language)
    warning = Message(
        "outside_training_range",
        label={"en": "income", "vi": "thu nhập"}[language],
        minimum=0,
        maximum=100,
    )
    assert results.reasons[0] == [{"code": "income", "feature": "income", "text": reason}]
    assert results.warnings[0] == [
        {"code": warning.code, "field": "income", "text": warning.render(language)}
    ]
    assert results.reasons[0][0] is results.reasons[1][0]
    assert results.warnings[0][0] is results.warnings[1][0]


@pytest.mark.parametrize(
    ("policy", "code"),
    [
        ({"rules": [make_rule("age", "in", 18)]}, "rule_operator_requires_list"),
        ({"rules": [make_rule("age", "not in", [])]}, "rule_operator_requires_list"),
        ({"rules": [make_rule("age", "==", [18])]}, "rule_operator_requires_scalar"),
        ({"rules": [make_rule("age", "<", "18")]}, "rule_operator_requires_number"),
        ({"rules": [make_rule("card", "==", 2**53)]}, "rule_number_loses_precision"),
        ({"refer_from": 0.8}, "refer_from_above_threshold"),
    ],
)
def test_inconsistent_policy_is_rejected(policy, code):
    with pytest.raises(ValidationError) as raised:
        create_engine(**policy)
    [error] = raised.value.errors()
    assert error["ctx"]["error"].message.code == code
