"""Markup, scripts and terminal escapes in user data are displayed as text."""

import csv
import io
import random

from playwright.sync_api import expect

from tests.console.browsing import build_file_payload
from tests.harness import assert_status

MARKUP = "\"'></select></svg><img src=x onerror=alert(1)><script>alert(2)</script>\x1b[31m{{7*7}}"
NUMBER_COLUMN, OTHER_COLUMN, CATEGORY_COLUMN, CATEGORY, REFERENCE = (
    prefix + MARKUP for prefix in "nmcvr"
)


def escape_text(text):
    return text.replace("\x1b", "⟨U+001B⟩")


def generate_book():
    rng, output = random.Random(1), io.StringIO()
    writer = csv.writer(output)
    writer.writerow([NUMBER_COLUMN, OTHER_COLUMN, CATEGORY_COLUMN, "result"])
    for _ in range(1500):
        number, has_category = rng.randint(1, 40), rng.random() < 0.5
        # The interaction is monotone in `number`, so that the constrained fit keeps the pair.
        is_good = rng.random() < (0.9 - number / 48 if has_category else 0.85)
        cells = [number, rng.randint(1, 90), CATEGORY if has_category else "plain"]
        writer.writerow([*cells, f"good{MARKUP}" if is_good else "bad"])
    return output.getvalue()


def assert_shown_as_text(page, *texts):
    for text in texts:
        expect(page.locator("main")).to_contain_text(escape_text(text))
    assert page.locator("main img, main script, [onerror]").count() == 0
    assert "\x1b" not in page.content()


def test_markup_in_user_data_is_escaped_on_every_page(server, open_page):
    page = open_page(server.create_key("admin", REFERENCE)["key"])
    page.goto("/console/train?model=escaped")
    page.locator("[name=data]").set_input_files(build_file_payload(generate_book()))
    assert_shown_as_text(page, NUMBER_COLUMN, CATEGORY_COLUMN, CATEGORY)
    page.locator("[name^='role:c']").select_option("input")
    page.get_by_label("Which column says").select_option("result")
    page.locator("[name=good]:enabled[value^=good]").check()
    page.locator(".column:has(svg) [aria-expanded]").first.click()
    assert_shown_as_text(page, NUMBER_COLUMN, CATEGORY_COLUMN)
    page.get_by_role("button", name="Start training").click()
    page.get_by_role("tab", name="Pairs").click()
    expect(page.get_by_role("heading", name="What pairs of inputs add")).to_be_visible()
    assert_shown_as_text(page, NUMBER_COLUMN, CATEGORY_COLUMN, CATEGORY)

    spec = assert_status(server.admin.get("/admin/models/escaped/versions/1"))["spec"]
    assert (spec["good"], list(spec["columns"])) == (f"good{MARKUP}", [CATEGORY_COLUMN])
    numeric_spec = {
        **spec,
        "features": [NUMBER_COLUMN, OTHER_COLUMN],
        "monitor": [CATEGORY_COLUMN],
        "validation": "none",
    }
    assert_status(server.train("escaped", spec=numeric_spec), 201)
    assert_status(
        server.train("escaped", spec={**spec, "algorithm": "c45"}, from_version=1, activate=True),
        201,
    )
    rule = {
        "field": CATEGORY_COLUMN,
        "operator": "==",
        "value": CATEGORY,
        "decision": "refer",
        "code": "x",
    }
    assert_status(
        server.admin.put("/admin/models/escaped/policy", json={"threshold": 0.5, "rules": [rule]})
    )

    page.goto("/console/models/escaped/try")
    page.locator("select[name^=input]").select_option(escape_text(CATEGORY))
    page.get_by_role("button", name="Try", exact=True).click()
    expect(page.get_by_role("heading", name="The path in the tree")).to_be_visible()
    assert_shown_as_text(page, CATEGORY_COLUMN, CATEGORY)
    page.get_by_label("Reference").fill(escape_text(REFERENCE))
    page.get_by_role("button", name="Decide and record").click()
    page.wait_for_url("**/decisions/*")
    assert_shown_as_text(page, CATEGORY_COLUMN, CATEGORY, REFERENCE)
    [decision] = assert_status(server.admin.get("/decisions", params={"reference": REFERENCE}))[
        "items"
    ]
    assert decision["applicant"][CATEGORY_COLUMN] == CATEGORY
    server.score("escaped", {NUMBER_COLUMN: 3, OTHER_COLUMN: 3, CATEGORY_COLUMN: CATEGORY})

    for path, *texts in (
        ("models/escaped/versions/2", NUMBER_COLUMN, OTHER_COLUMN),
        ("models/escaped/versions/3", CATEGORY_COLUMN, CATEGORY),
        ("models/escaped/versions/3/tree?node=0", NUMBER_COLUMN, CATEGORY),
        ("models/escaped/policy?version=2", NUMBER_COLUMN, CATEGORY_COLUMN, CATEGORY),
        ("models/escaped/monitoring", NUMBER_COLUMN, CATEGORY_COLUMN, CATEGORY),
        ("models/escaped", REFERENCE),
        # A reason shows the label that is made from the column's name.
        ("decisions", REFERENCE, "<script>alert(2)</script>"),
        ("queue", REFERENCE),
        ("keys", REFERENCE),
        ("events", REFERENCE),
    ):
        assert page.goto(f"/console/{path}").ok
        assert_shown_as_text(page, *texts)

    page.goto("/console/models/escaped/policy")
    page.locator("[name=rule_operator]").select_option("!=")
    page.locator("[name=rule_field]").fill(escape_text(NUMBER_COLUMN))
    page.get_by_role("button", name="Review the change").click()
    expect(page.get_by_role("alert")).to_contain_text(escape_text(NUMBER_COLUMN))
    assert_shown_as_text(page)
    page.goto("/console/models/escaped/versions/2/activation")
    expect(page.get_by_text("Of 2 recorded applicants")).to_be_visible()
    assert_shown_as_text(page)
