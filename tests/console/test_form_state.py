"""In Chromium: forms before their scripts have run, after Back, and after a change of language."""

from playwright.sync_api import expect

from tests.console.browsing import (
    LOGISTIC_URL,
    TREE_URL,
    build_file_payload,
    click_button,
    follow_link,
    wait_until_ready,
)
from tests.harness import assert_status


def test_form_is_hidden_until_its_script_has_run(open_page):
    page = open_page()
    page.route("**/console.js*", lambda route: route.fulfill(content_type="text/javascript"))
    page.goto(TREE_URL)
    expect(page.get_by_role("heading", name="Versions")).to_be_visible()
    # Without the script, a click would retire the model with no confirmation.
    expect(page.locator("button", has_text="Retire")).to_have_css("visibility", "hidden")


def test_policy_draft_survives_a_language_switch_and_back(server, open_page):
    page = open_page()
    page.goto(f"{TREE_URL}/policy")
    page.get_by_label("Threshold", exact=True).fill("0.625")
    click_button(page, "+ Add an expression")
    page.locator("textarea[name=rule_when]").fill("income * 1.5 < 20")
    click_button(page, "+ Add a rule")
    page.locator("input[name=rule_field]:visible").fill("income")
    page.locator("textarea[name=rule_value]").fill("4,200")
    for index, code in enumerate(("first", "second")):
        page.locator("[name=rule_code]").nth(index).fill(code)

    # The stored draft is in English, and Back loads the page in Vietnamese.
    follow_link(page, "Review queue")
    follow_link(page, "Tiếng Việt")
    page.go_back()
    expect(page.locator("[name=threshold]")).to_have_value("0,625")
    expect(page.locator("textarea[name=rule_value]")).to_have_value("4.200")
    follow_link(page, "English")
    click_button(page, "Review the change…")
    click_button(page, "Put this policy in force")
    expect(page.get_by_role("status")).to_contain_text("The policy is in force.")
    policies = assert_status(server.admin.get("/admin/models/savings-assets-income/policies"))
    terms = policies["items"][0]["terms"]
    assert terms["threshold"] == 0.625
    assert [(rule["code"], rule.get("when") or rule["value"]) for rule in terms["rules"]] == [
        ("first", "income * 1.5 < 20"),
        ("second", 4200),
    ]
    assert page.evaluate("sessionStorage.length") == 0


def test_draft_does_not_overwrite_a_concurrent_policy_change(server, open_page):
    page = open_page()
    page.goto(f"{LOGISTIC_URL}/policy")
    page.get_by_label("Threshold", exact=True).fill("0.7")
    url = "/admin/models/salary-experience/policy"
    assert_status(server.admin.put(url, json={"threshold": 0.4}))
    follow_link(page, "Tiếng Việt")
    follow_link(page, "English")
    click_button(page, "Review the change…")
    click_button(page, "Put this policy in force")
    expect(page.get_by_role("alert")).to_contain_text("This cannot be done now")
    page.reload()
    expect(page.get_by_label("Threshold", exact=True)).to_have_value("0.4")


def test_selected_file_survives_a_language_switch(open_page):
    page = open_page(locale="vi")
    page.goto("/console/import")
    table = 'Variable,Bin,Points\nage,"(-inf, 30)",500\nage,"[30, inf)",600\n'
    page.locator("[name=data]").set_input_files(build_file_payload(table))
    for name, value in {"model": "table", "base": "600,5", "odds": "50", "double": "20"}.items():
        page.locator(f"[name={name}]").fill(value)
    follow_link(page, "English")
    expect(page.get_by_label("Base points")).to_have_value("600.5")
    click_button(page, "Import a model")
    expect(page.get_by_role("status")).to_contain_text("The version is imported.")


def test_search_form_matches_its_results_after_back(server, open_page):
    server.score("salary-experience", {"salary": 7, "experience": 1, "reference": "FIND-1"})
    page = open_page()
    page.goto("/console/decisions")
    page.get_by_label("Final decision").select_option("decline")
    click_button(page, "Search")
    expect(page.get_by_text("No decision matches.")).to_be_visible()
    page.go_back()
    wait_until_ready(page)
    expect(page.get_by_role("link", name="FIND-1")).to_be_visible()
    expect(page.get_by_label("Final decision")).to_have_value("")

    page.get_by_label("Reference or decision id").fill("find-1")
    with page.expect_navigation():
        click_button(page, "Search")
    wait_until_ready(page)
    follow_link(page, "FIND-1")
    # The browser would refuse to load a POST response again.
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("Decisions")
