"""Changing a policy, and the precedence of its rules, ranges and score."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api.calls import BATCH_URL, SALARY_APPLICANT, SALARY_MODEL, SCORE_URL, get_json
from tests.api.messages import assert_error, assert_message
from tests.harness import assert_status

MODEL_URL = f"/admin/models/{SALARY_MODEL}"
KNOCK_OUT_RULES = [
    {"field": field, "operator": operator, "value": value, "decision": "decline", "code": field}
    for field, operator, value in [
        ("age", "<", 18),
        ("days_past_due", ">", 30),
        ("sanctioned", "==", 1),
    ]
]
APPLICANT = {**SALARY_APPLICANT, "age": 30, "days_past_due": 0, "sanctioned": 0}
REFERRING_RULE = {"field": "age", "operator": ">", "value": 25, "decision": "refer", "code": "old"}


def put_policy(app, query="", **terms):
    return app.admin.put(f"{MODEL_URL}/policy?{query}", json=terms)


def replace_policy(app, **terms):
    response = put_policy(app, "replace=true&accept_new_inputs=true", **{"threshold": 0.5, **terms})
    return assert_status(response)


def get_terms(app):
    return get_json(app, f"{MODEL_URL}/policies")["items"][0]["terms"]


def summarize_decision(app, applicant):
    result = app.score(SALARY_MODEL, applicant)
    return " ".join([result["decision"], *(reason["code"] for reason in result["reasons"])])


def test_absent_keys_keep_their_values(app):
    replace_policy(app, rules=KNOCK_OUT_RULES, refer_from=0.4, points={"base": 500})
    expected = get_terms(app)
    assert_status(put_policy(app, threshold=0.6))
    assert get_terms(app) == {**expected, "threshold": 0.6}
    assert summarize_decision(app, {**APPLICANT, "age": 16}) == "decline age"
    assert_status(put_policy(app, points={"double": 40}))
    assert get_terms(app)["points"] == {"base": 500, "odds": 50, "double": 40}


def test_null_and_replace_remove_values(app):
    expected = replace_policy(app) and get_terms(app)
    terms = {"rules": KNOCK_OUT_RULES, "refer_from": 0.4, "fields": {"age": {"max": 99}}}
    replace_policy(app, **terms)
    assert_status(put_policy(app, rules=[], refer_from=None))
    assert get_terms(app) == expected
    replace_policy(app, **terms)
    replace_policy(app)
    assert get_terms(app) == expected


def test_kept_value_that_conflicts_with_the_update_is_rejected(app):
    replace_policy(app, refer_from=0.4)
    assert_error(put_policy(app, threshold=0.3), 422, "refer_from_above_threshold")
    assert_error(put_policy(app, threshold=None), 422, "value_required", "threshold")


@pytest.mark.both_databases
def test_only_one_of_concurrent_edits_is_stored(app):
    based_on = replace_policy(app, rules=KNOCK_OUT_RULES)["policy"]

    def add_rule(code):
        rules = [*KNOCK_OUT_RULES, {**REFERRING_RULE, "code": code}]
        return put_policy(app, threshold=0.5, rules=rules, based_on=based_on)

    with ThreadPoolExecutor(4) as executor:
        responses = dict(zip("abcd", executor.map(add_rule, "abcd"), strict=True))
    assert sorted(response.status_code for response in responses.values()) == [200, 409, 409, 409]
    assert responses[get_terms(app)["rules"][-1]["code"]].status_code == 200
    assert_error(add_rule("e"), 409, "policy_changed", based_on=based_on, policy=based_on + 1)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"age": 95, "days_past_due": 30}, "approve"),
        ({"age": 2011}, "refer rule_unchecked"),
        ({"age": 1e308}, "refer rule_unchecked"),
        ({"days_past_due": -90}, "refer rule_unchecked"),
        *[({"sanctioned": value}, "refer rule_unchecked") for value in (2, -1, 0.5)],
        ({"age": -1}, "decline age"),
        ({"age": 2011, "days_past_due": 1e9}, "decline days_past_due"),
    ],
)
def test_impossible_value_is_not_approved(app, changes, expected):
    replace_policy(app, rules=KNOCK_OUT_RULES)
    assert summarize_decision(app, APPLICANT | changes) == expected


def test_declared_bounds_replace_the_implied_range(app):
    release = replace_policy(app, rules=KNOCK_OUT_RULES, fields={"Days_Past_Due": {"min": -90}})
    assert [warning["field"] for warning in release["warnings"]] == ["age", "sanctioned"]
    assert_message(release, "rule_field_range_implied", field="age", minimum=0, maximum=120)
    assert summarize_decision(app, {**APPLICANT, "days_past_due": -90}) == "approve"
    assert summarize_decision(app, {**APPLICANT, "days_past_due": -91}) == "refer rule_unchecked"
    response = put_policy(app, fields={"agee": {"max": 99}})
    assert_message(assert_error(response, 422, "bounded_field_not_read"), "name_suggestion")


@pytest.mark.parametrize("age", [30, None])
def test_referring_or_unchecked_rule_keeps_a_decline_by_score(app, age):
    applicant = {**SALARY_APPLICANT, "age": age}
    replace_policy(app, threshold=0.9, rules=[REFERRING_RULE])
    assert summarize_decision(app, applicant).startswith("decline")
    replace_policy(app, threshold=0.9, rules=[{**REFERRING_RULE, "overrides_decline": True}])
    assert summarize_decision(app, applicant).startswith("refer")


def test_policy_of_the_first_revision_decides_as_before_until_it_is_changed(start_app):
    app = start_app()
    rules = [*KNOCK_OUT_RULES[1:], REFERRING_RULE]
    terms = {"threshold": 0.5, "refer_from": None, "rules": rules, "points": {}}
    app.execute_sql(
        "INSERT INTO policies (model, policy, created_at, terms) "
        "SELECT model, 2, created_at, :terms FROM policies WHERE model = :model",
        terms=json.dumps(terms),
        model=SALARY_MODEL,
    )
    activation = {"policy": 2, "accept_new_inputs": True}
    assert_status(app.admin.post(f"{MODEL_URL}/activate", json=activation))

    def list_decisions():
        return [
            app.score(SALARY_MODEL, {**APPLICANT, "age": 20, "sanctioned": 2})["decision"],
            app.score(SALARY_MODEL, APPLICANT, threshold=0.9)["decision"],
        ]

    assert list_decisions() == ["approve", "refer"]
    assert_message(assert_status(put_policy(app, threshold=0.5)), "policy_revision_upgraded")
    assert list_decisions() == ["refer", "decline"]


def test_misspelled_field_is_a_new_input_with_a_suggestion(app):
    replace_policy(app)
    rule = {"when": "salry < 2 AND experience < 1", "decision": "decline", "code": "low"}
    problem = assert_error(put_policy(app, rules=[rule]), 409, "input_added", "salry")
    assert_message(problem, "name_suggestion", name="salary")


def test_fields_of_an_expression_are_validated_by_type(app):
    when = "YEARS_BETWEEN(born, applied) < 18 OR listed OR debt > salary OR city = 'Huế'"
    replace_policy(app, rules=[{"when": when, "decision": "decline", "code": "knock_out"}])
    applicant = {**SALARY_APPLICANT, "born": "2008-03-02", "applied": "2026-03-02"}
    applicant |= {"listed": False, "debt": 1, "city": "Vinh"}
    assert summarize_decision(app, applicant) == "approve"
    assert summarize_decision(app, {**applicant, "born": "2008-03-03"}) == "decline knock_out"
    assert summarize_decision(app, {**applicant, "listed": None}) == "refer rule_unchecked"
    invalid_values = {"born": "soon", "listed": "x", "debt": "much"}
    problem = assert_status(app.admin.post(SCORE_URL, json=applicant | invalid_values), 422)
    assert [error["field"] for error in problem["errors"]] == list(invalid_values)

    rows = [applicant, {"listed": "Có"}, *({name: value} for name, value in invalid_values.items())]
    lines = [applicant, *((applicant | row).values() for row in rows)]
    data = "\n".join(",".join(map(str, line)) for line in lines)
    response = app.admin.post(BATCH_URL, files={"data": ("applicants.csv", data)})
    assert [
        result.get("decision") or result["error"]["errors"][0]["field"]
        for result in assert_status(response)["results"]
    ] == ["approve", "decline", *invalid_values]
    properties = get_json(app, f"/models/{SALARY_MODEL}")["schema"]["properties"]
    assert (properties["born"]["format"], properties["listed"]["type"][0]) == ("date", "boolean")


@pytest.mark.parametrize(
    ("terms", "code", "field"),
    [
        ({"rules": [{**REFERRING_RULE, "when": "age > 1"}]}, "rule_condition_invalid", "rules.0"),
        ({"rules": [{"decision": "refer", "code": "c"}]}, "rule_condition_invalid", "rules.0"),
        *[
            ({"rules": [{"when": when, "decision": "refer", "code": "c"}]}, code, "rules.0.when")
            for when, code in [
                ("salary + 1", "expression_type_mismatch"),
                ("'city' = 'Vinh'", "rule_reads_no_field"),
            ]
        ],
        ({"fields": {"age": {"min": 2, "max": 1}}}, "field_bounds_reversed", "fields.age"),
        ({"grades": [{"name": "A", "from": 0}] * 2}, "grades_not_distinct", None),
        ({"grades": [{"name": "A", "from": 0.9}]}, "approval_without_grade", None),
        (
            {"grades": [{"name": "A", "from": 0, "max_amount": 5}]},
            "max_amount_requires_offer",
            None,
        ),
        ({"offer": {"amount_field": "salary"}}, "score_rises_with_amount", "offer.amount_field"),
    ],
)
def test_invalid_terms_are_rejected(app, terms, code, field):
    assert_error(put_policy(app, "replace=true", threshold=0.5, **terms), 422, code, field)


def test_proposal_cannot_overwrite_one_that_was_approved_since(start_app):
    app = start_app(require_second_approver=True)
    author, approver = (app.create_role_client("admin") for _ in range(2))
    for threshold in (0.6, 0.7):
        assert_status(author.put(f"{MODEL_URL}/policy", json={"threshold": threshold}))

    def activate_policy(number):
        return approver.post(f"{MODEL_URL}/activate", json={"policy": number})

    assert_status(activate_policy(2))
    assert_error(activate_policy(3), 409, "policy_changed", based_on=1, policy=2)
    # A policy that was once in force is a rollback, which any state allows.
    for number in (1, 3, 2):
        assert_status(activate_policy(number))
