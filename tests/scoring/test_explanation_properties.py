"""Reasons and what-ifs of both learners on generated books, checked by exhaustive search."""

import numpy as np
import pytest
from scipy.special import expit

from loandesk.ingest.dataset import load_dataset
from loandesk.inputs.limits import Limits
from loandesk.learning.spec import TRAINING_SPEC_ADAPTER
from loandesk.learning.training import train_model
from loandesk.scoring.counterfactuals import find_counterfactuals
from loandesk.scoring.engine import DecisionEngine
from loandesk.scoring.extrapolation import ExtrapolationGuard
from loandesk.scoring.kinds import create_scorer
from loandesk.scoring.policy import Policy
from loandesk.scoring.reasons import AdverseCause, build_adverse_reason

ROW_COUNT = 1500
SPECIAL_CODE = -9.0
MIN_TENURE = 3
RULE = {"field": "tenure", "operator": "<", "value": MIN_TENURE, "decision": "decline", "code": "t"}


def generate_book(seed):
    """Return applicants, and whether each is good. All numbers are integers."""
    rng = np.random.default_rng(seed)
    income = rng.integers(5, 90, ROW_COUNT).astype(float)
    arrears = rng.poisson(0.8, ROW_COUNT).astype(float)
    term = rng.choice([12.0, 36.0, 60.0], ROW_COUNT)
    home = rng.choice(["own", "rent", "family"], ROW_COUNT)
    log_odds = 1 + 0.04 * income - 0.7 * arrears - 0.025 * term - 0.7 * (home == "rent")
    good = rng.random(ROW_COUNT) < expit(log_odds - 1.0 * ((income < 30) & (term == 60)))
    arrears[rng.random(ROW_COUNT) < 0.06] = SPECIAL_CODE
    incomes = np.where(rng.random(ROW_COUNT) < 0.08, None, income)
    columns = incomes.tolist(), arrears.tolist(), term.tolist(), home.tolist()
    names = "income", "arrears", "term", "home"
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)], good


@pytest.fixture(
    scope="module",
    params=[(algorithm, seed) for algorithm in ("logistic", "c45") for seed in range(3)],
    ids=str,
)
def case(request, tmp_path_factory):
    """Return an engine, and applicants that it declines."""
    algorithm, seed = request.param
    rows, good = generate_book(seed)
    lines = [
        ",".join("" if value is None else str(value) for value in (*row.values(), int(is_good)))
        for row, is_good in zip(rows, good, strict=True)
    ]
    path = tmp_path_factory.mktemp("explanations") / "book.csv"
    path.write_text("\n".join(["income,arrears,term,home,paid", *lines]))
    spec = TRAINING_SPEC_ADAPTER.validate_python(
        {
            "algorithm": algorithm,
            "target": "paid",
            "good": 1,
            "validation": "none",
            "columns": {"arrears": {"special": [SPECIAL_CODE]}, "term": {"type": "number"}},
        }
    )
    result = train_model(load_dataset(path, spec, Limits())[1], spec, lambda *_: None)
    columns, features = result.dataset.columns, result.dataset.features
    scorer = create_scorer(result.model, features)
    policy = Policy.model_validate({"threshold": 0.7 + 0.05 * seed, "rules": [RULE]})
    guard = ExtrapolationGuard(features, (), scorer, {})
    engine = DecisionEngine(columns, features, scorer, ROW_COUNT, policy, guard)
    rows = [row | {"tenure": float(index % 12)} for index, row in enumerate(rows[:120])]
    decisions = decide_rows(engine, rows).decision
    declined = [row for row, decision in zip(rows, decisions, strict=True) if decision == "decline"]
    assert len(declined) > 30
    return engine, declined


def decide_rows(engine, rows):
    return engine.decide_rows(rows, engine.encoder.encode(rows), engine.policy.threshold, "en")


def list_possible_values(column):
    if column.name == "term":
        return [12.0, 36.0, 60.0]
    if column.categories:
        return list(column.categories)
    lowest, highest = (column.range.lowest, column.range.highest) if column.range else (0, 11)
    return np.arange(lowest, highest + 1.0).tolist()


def decide_changes(engine, row, column):
    """Return (value, decision, probability) for each possible value of `column` in `row`."""
    values = list_possible_values(column)
    results = decide_rows(engine, [row | {column.name: value} for value in values])
    return list(zip(values, results.decision, results.probability, strict=True))


def is_ordinary_number(value):
    return isinstance(value, float) and value != SPECIAL_CODE


def test_each_reason_can_raise_the_score_in_its_stated_direction(case):
    engine, rows = case
    results = decide_rows(engine, rows)
    for row, probability, reasons in zip(rows, results.probability, results.reasons, strict=True):
        reasons_by_code = {reason["code"]: reason for reason in reasons}
        for column in engine.features:
            value = row[column.name]
            changes = decide_changes(engine, row, column)
            better_values = [changed for changed, _, score in changes if score > probability]
            assert not (better_values and "below_threshold" in reasons_by_code)
            if column.name not in reasons_by_code:
                continue
            assert better_values
            if is_ordinary_number(value):
                [is_too_low] = {better > value for better in better_values}
                cause = AdverseCause.TOO_LOW if is_too_low else AdverseCause.TOO_HIGH
            else:
                causes = {None: AdverseCause.MISSING, SPECIAL_CODE: AdverseCause.SPECIAL_CODE}
                cause = causes.get(value, AdverseCause.CATEGORY)
            assert reasons_by_code[column.name] == build_adverse_reason(column, cause, "en")


def test_what_ifs_are_the_nearest_approving_improvements(case):
    engine, rows = case
    changed_names = set()
    for row in rows:
        counterfactuals = find_counterfactuals(engine, row, engine.policy.threshold)
        values_by_name = {item["feature"]: item["value"] for item in counterfactuals}
        changed_names |= values_by_name.keys()
        for column in engine.inputs:
            changes = decide_changes(engine, row, column)
            approved = [value for value, decision, _ in changes if decision == "approve"]
            assert (column.name in values_by_name) == bool(approved)
            if not approved:
                continue
            current, suggested = row[column.name], values_by_name[column.name]
            assert suggested in approved
            if is_ordinary_number(current):
                assert suggested == min(approved, key=lambda value: abs(value - current))
                assert (suggested > current) == (column.name in ("income", "tenure"))
    assert changed_names >= {"income", "arrears", "term", "tenure"}
