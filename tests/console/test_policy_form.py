"""The policy form changes only what it shows, and only the policy that it was loaded from."""

import re
from html import unescape

import pytest
from playwright.sync_api import expect

from loandesk.console.formatting import Formatter
from tests.api.calls import SALARY_APPLICANT, SALARY_MODEL, get_json
from tests.console.browsing import (
    LOGISTIC_URL,
    TREE_URL,
    ConsoleClient,
    click_button,
    generate_sample_csv,
)
from tests.harness import assert_status

MODEL_URL = f"/admin/models/{SALARY_MODEL}"
COMPARISON_RULE = {"field": "age", "operator": ">", "value": 70, "decision": "refer", "code": "old"}
POLICY = {
    "threshold": 0.5,
    "rules": [
        {"when": "amount > 20 * salary AND age < 25", "decision": "decline", "code": "exposure"},
        {**COMPARISON_RULE, "overrides_decline": True},
    ],
    "fields": {"age": {"max": 99}},
    "grades": [{"name": "Prime", "from": 0, "rate": 0.1, "max_amount": "3 * salary"}],
    "offer": {"amount_field": "amount"},
    "accept_new_inputs": True,
}


def read_form_fields(html):
    """Return the values that a browser would submit from the policy form in `html`."""
    form = html.partition('data-target="result"')[2].partition("</form>")[0]
    form = re.sub(r"<template.*?</template>", "", form, flags=re.DOTALL)
    pattern = (
        r'<input [^>]*?name="(\w+)"[^>]*? value="(.*?)"'
        r'|<textarea name="(\w+)"(?:"[^"]*"|[^">])*>(.*?)</textarea>'
        r'|<select name="(\w+)">.*?value="([^"]*)" selected'
    )
    fields = {}
    for match in re.finditer(pattern, form):
        name, value = (group for group in match.groups() if group is not None)
        fields.setdefault(name, []).append(unescape(value))
    return fields


@pytest.mark.parametrize("language", ["vi", "en"])
def test_form_round_trips_every_term_and_is_rejected_once_stale(app, language):
    def get_terms():
        return get_json(app, f"{MODEL_URL}/policies")["items"][0]["terms"]

    admin = ConsoleClient(app, app.admin_key, language)
    assert_status(app.admin.put(f"{MODEL_URL}/policy", json=POLICY))
    expected = {**get_terms(), "threshold": 0.6}
    expected["grades"][0]["rate"] = 0.125
    fields = read_form_fields(admin.get_text(f"{LOGISTIC_URL}/policy"))
    format_value = Formatter(language).format_field_value
    fields |= {"threshold": format_value(0.6), "grade_rate": format_value(0.125)}
    assert admin.post(f"{LOGISTIC_URL}/policy/replay", **fields).status_code == 200
    assert admin.post_confirmed(f"{LOGISTIC_URL}/policy", **fields).status_code == 303
    assert get_terms() == expected
    assert admin.post_confirmed(f"{LOGISTIC_URL}/policy", **fields).status_code == 409

    decision = app.score(SALARY_MODEL, {**SALARY_APPLICANT, "age": 30, "amount": 50})
    html = admin.get_text(f"/console/decisions/{decision['id']}")
    assert re.search(r"Prime.*(Counter-offer|Đề nghị thay thế)\D*21\D", html, re.DOTALL)


def test_policy_is_stored_only_with_the_confirmation_of_the_same_change(app, admin):
    def get_threshold():
        return get_json(app, "/models/savings-assets-income")["threshold"]

    app.score("savings-assets-income", {"savings": "high", "assets": "high", "income": 75})
    initial_threshold = get_threshold()
    html = admin.post(f"{TREE_URL}/policy", threshold="0.99").text
    assert re.findall(r'data-term="(\w+)"', html) == ["threshold"]
    assert "99%" in html
    assert "Of 1 recorded applicants" in html
    [digest] = re.findall(r'name="confirmation" value="(\w+)"', html)
    assert admin.post(f"{TREE_URL}/policy", threshold="0.1", confirmation=digest).status_code == 200
    assert get_threshold() == initial_threshold
    admin.post(f"{TREE_URL}/policy", threshold="0.99", confirmation=digest)
    assert admin.post(f"{TREE_URL}/policies/1/activate").status_code == 200
    assert get_threshold() == 0.99
    admin.post_confirmed(f"{TREE_URL}/policies/1/activate")
    assert get_threshold() == initial_threshold


def test_ranges_and_overriding_referrals_are_edited_and_previewed(server, open_page):
    page = open_page()
    page.goto(f"{LOGISTIC_URL}/policy")
    click_button(page, "+ Add a rule")
    page.locator("[name=rule_field]").last.fill("salary")
    page.get_by_label("Value (one to a line)").last.fill("5")
    page.locator("[name=rule_decision]").last.select_option(label="Always refer")
    page.get_by_label("Reason code").last.fill("low_salary")
    for name in ("salary", "Salary"):
        click_button(page, "+ Add a range")
        page.get_by_label("Field that a rule reads").last.fill(name)
        page.get_by_label("Highest").last.fill("1,200.5")
    click_button(page, "Show thresholds and rule counts")
    expect(page.get_by_role("alert")).to_have_attribute("data-code", "range_listed_twice")
    page.locator("#ranges [data-remove]").last.click()
    click_button(page, "Show thresholds and rule counts")
    expect(page.locator("[data-rule=low_salary]")).to_contain_text(re.compile(r"\d of 20"))
    click_button(page, "Review the change…")
    expect(page.locator("[data-term=fields]")).to_contain_text("1,200.5")
    click_button(page, "Put this policy in force")
    expect(page.get_by_role("status")).to_contain_text("The policy is in force.")
    terms = get_json(server, f"{MODEL_URL}/policies")["items"][0]["terms"]
    assert terms["fields"]["salary"]["max"] == 1200.5
    assert terms["rules"][-1]["overrides_decline"]


def test_preview_shows_the_expected_profit_of_the_api(app, admin):
    spec = {"algorithm": "logistic", "target": "outcome", "good": "good"}
    assert_status(app.train("profit", generate_sample_csv(400), spec), 201)
    body = {"policy": {"threshold": 0.7}, "margin": 0.1, "loss_given_default": 0.6}
    preview = assert_status(app.admin.post("/admin/models/profit/policy/preview", json=body))
    url = "/console/models/profit/policy/preview"
    html = admin.post(url, threshold="0.7", margin="0.1", loss="0.6").text
    assert re.findall(r">(−?\d+\.\d\d%)<", html) == [
        Formatter("en").format_percent(cutoff["expected_profit"], 2)
        for cutoff in preview["cutoffs"]
    ]
    assert html.count("Most profitable") == 1
