"""Referrals for lack of evidence, and what-ifs for inputs that the model does not score."""

import numpy as np
import pytest

from loandesk.inputs.columns import Column, NumberRange
from loandesk.scoring.counterfactuals import find_counterfactuals
from loandesk.scoring.engine import DecisionEngine
from loandesk.scoring.extrapolation import ExtrapolationGuard
from loandesk.scoring.policy import Policy
from loandesk.scoring.scorer import MAX_REASONS, AdverseFeatures

RANGE = NumberRange(lowest=10, median=50, highest=100, small=10, large=100, whole=True)
INCOME = Column(
    name="income", role="feature", type="number", range=RANGE, monotonic="increasing", blanks=1
)
DEBT = INCOME.model_copy(update={"name": "debt", "monotonic": "decreasing"})
AMOUNT = Column(name="amount", role="left_out", type="number", range=RANGE, special=(999,))
APPLICANT = {"income": 80.0, "debt": 20.0}


class LinearScorer:
    """A fake scorer that reaches 0.5 where income equals debt. Values are clipped to 0..100."""

    def predict_probabilities(self, values):
        income, debt = np.nan_to_num(values, nan=50).clip(0, 100).T
        return 0.5 + (income - debt) / 200

    def find_adverse_features(self, values, threshold):
        features = np.full((len(values), MAX_REASONS), -1)
        return AdverseFeatures(features, np.zeros_like(features))

    def compute_upper_bounds(self, row):
        return np.ones(2)

    def get_breakpoints(self, feature):
        return np.array([])


def create_engine(*rules, income=INCOME, is_guarded=True):
    features, scorer = [income, DEBT], LinearScorer()
    guard = ExtrapolationGuard(features, [AMOUNT], scorer, {}) if is_guarded else None
    rules = [
        {"field": field, "operator": operator, "value": value, "decision": "decline", "code": "x"}
        for field, operator, value in rules
    ]
    policy = Policy.model_validate({"threshold": 0.5, "rules": rules})
    return DecisionEngine([*features, AMOUNT], features, scorer, 1000, policy, guard)


def summarize_decision(engine, changes, **options):
    rows = [APPLICANT | changes]
    results = engine.decide_rows(rows, engine.encoder.encode(rows), 0.5, "en", **options)
    features = [reason["feature"] for reason in results.reasons[0] if reason["code"] == "no_basis"]
    return " ".join([*results.decision, *features])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"income": 900.0}, "approve"),
        ({"income": 101.0, "debt": 60.0}, "refer income"),
        ({"income": 100.0, "debt": 60.0}, "approve"),
        ({"income": 100.0, "debt": 125.0}, "approve"),
        ({"income": 100.0, "debt": 126.0}, "refer debt"),
        ({"income": 50.0, "debt": 126.0}, "decline"),
        ({"income": 0.0, "debt": 0.0}, "refer income debt"),
        ({"amount": 125.0}, "approve"),
        ({"amount": 126.0}, "refer amount"),
        ({"amount": 4.0}, "refer amount"),
        ({"amount": 999.0}, "approve"),
        ({"amount": None}, "approve"),
    ],
)
def test_only_a_guarded_version_refers_an_unsupported_approval(changes, expected):
    assert summarize_decision(create_engine(), changes) == expected
    unguarded_decision = "decline" if expected == "decline" else "approve"
    assert summarize_decision(create_engine(is_guarded=False), changes) == unguarded_decision


@pytest.mark.parametrize(("debt", "expected"), [(0.1, "refer debt"), (20.0, "refer income")])
def test_suspected_wrong_unit_is_referred_if_it_could_matter(debt, expected):
    income = INCOME.model_copy(update={"range": RANGE.model_copy(update={"lowest": 0})})
    changes = {"income": 80.0 if debt < 1 else 0.1, "debt": debt}
    assert summarize_decision(create_engine(income=income), changes) == expected


def test_suspected_wrong_unit_in_range_keeps_a_decision_that_its_correction_confirms():
    update = {"range": RANGE.model_copy(update={"lowest": 0}), "monotonic": "decreasing"}
    income, changes = INCOME.model_copy(update=update), {"income": 0.1}
    assert summarize_decision(create_engine(income=income), changes) == "decline"
    unguarded_engine = create_engine(income=income, is_guarded=False)
    assert summarize_decision(unguarded_engine, changes) == "refer income"


def test_blank_treatment_refer_refers():
    income = INCOME.model_copy(update={"blank": "refer"})
    assert summarize_decision(create_engine(), {"income": None}) == "approve"
    assert summarize_decision(create_engine(income=income), {"income": None}) == "refer income"


def test_all_blank_applicant_is_referred_except_in_a_replay_of_revision_1():
    engine, changes = create_engine(is_guarded=False), dict.fromkeys(APPLICANT)
    assert summarize_decision(engine, changes) == "refer income debt"
    assert summarize_decision(engine, changes, revision=1) == "approve"


@pytest.mark.parametrize(
    ("rules", "changes", "expected"),
    [
        ([], {"amount": 5000.0}, {"amount": 100}),
        # A lower income would also approve.
        ([], {"income": 101.0, "debt": 60.0}, {"debt": 50}),
        ([("debt", "<", 30)], {}, {"debt": 30}),
        ([("age", "<", 18)], {"age": 16.0}, {"age": 18}),
        ([("age", "<", 18)], {"age": None}, {"age": 18}),
        ([("age", "<", 18)], {"age": 16.0, "debt": 90.0}, {}),
        ([("ratio", ">=", 0.45)], {"ratio": 3.0}, {"ratio": 0.44}),
        ([("flag", "==", 1)], {"flag": 1.0}, {"flag": 0}),
        ([("listed", "==", True)], {"listed": "true"}, {"listed": "false"}),
        ([("job", "not in", ["Nurse"])], {"job": "none"}, {"job": "Nurse"}),
    ],
)
def test_what_ifs_cover_unscored_inputs(rules, changes, expected):
    counterfactuals = find_counterfactuals(create_engine(*rules), APPLICANT | changes, 0.5)
    assert {item["feature"]: item["value"] for item in counterfactuals} == expected
