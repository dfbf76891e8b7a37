"""The modelling workbench in Chromium."""

from playwright.sync_api import expect

from tests.console.browsing import build_file_payload
from tests.console.test_training_previews import BOOK, SPEC
from tests.harness import assert_status


def wait_for_preview(page, state="current"):
    # An edit sets the state to "loading" in its own event handler, so this cannot pass early.
    expect(page.locator("#workbench")).to_have_attribute("data-preview-state", state)


def open_column(page, name):
    column = page.locator(f".column[data-name='{name}']")
    column.get_by_role("button", name=name, exact=True).click()
    return column


def enter_text(field, text):
    field.fill(text)
    field.press("Enter")


def list_edges(column):
    return [field.input_value() for field in column.locator("[data-edge]").all()]


def train_version(page, server, model, number, button_name="Start training"):
    page.get_by_role("button", name=button_name).dblclick()
    page.wait_for_url(f"**/models/{model}/versions/{number}*")
    versions = assert_status(server.admin.get(f"/admin/models/{model}/versions"))["items"]
    assert len(versions) == number
    return versions[0]


def test_settings_survive_a_failed_reading_and_a_change_of_language(server, open_page):
    page = open_page(viewport={"width": 390, "height": 800})
    page.goto("/console/train?model=settings")
    page.locator("[name=data]").set_input_files(build_file_payload(BOOK))
    page.get_by_label("Which column says").select_option("y")
    page.get_by_role("radio", name="paid Loans").check()
    enter_text(page.locator("[name='column_defaults.special']"), "-9, 0.5")
    page.get_by_label("Use: note").select_option("exclude")
    page.get_by_role("button", name="Add a derived input").click()
    page.get_by_label("Name", exact=True).fill("half")
    enter_text(page.get_by_label("Expression"), "score * 0.5")
    half = open_column(page, "half")
    half.get_by_label("Direction").select_option("increasing")
    enter_text(half.get_by_label("Label in Vietnamese"), "Một nửa")
    wait_for_preview(page)
    expect(half.get_by_role("img", name="Bad rate from")).to_be_visible()

    page.get_by_text("If the file is misread").click()
    enter_text(page.get_by_label("Code page"), "unknown")
    expect(page.get_by_role("alert")).to_be_visible()
    enter_text(page.get_by_label("Code page"), "")
    expect(page.get_by_label("Use: note")).to_have_value("exclude")
    page.get_by_role("link", name="Tiếng Việt").click()
    expect(page.locator("[name='column_defaults.special']")).to_have_value("-9, 0,5")
    wait_for_preview(page)
    open_column(page, "score")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    assert train_version(page, server, "settings", 1, "Bắt đầu huấn luyện")["spec"] == {
        "algorithm": "logistic",
        "target": "y",
        "good": "paid",
        "exclude": ["note"],
        "derived": {"half": "score * 0.5"},
        "column_defaults": {"special": [-9, 0.5]},
        "columns": {"half": {"monotonic": "increasing", "label": {"vi": "Một nửa"}}},
    }


def test_scorecard_of_a_version_is_edited_and_trained(server, open_page):
    columns = {"score": {"special": [-9], "bins": [20, 40, 60]}, "home": {"bins": [["A", "B"]]}}
    spec = SPEC | {"columns": columns}
    assert_status(server.train("card", BOOK, spec), 201)
    page = open_page()
    page.goto("/console/models/card")
    page.get_by_role("link", name="Use other settings").first.click()
    wait_for_preview(page)
    score, home = open_column(page, "score"), open_column(page, "home")
    assert list_edges(score) == ["20", "40", "60"]

    score.get_by_label("Merge with next: bin 2").click()
    wait_for_preview(page)
    assert list_edges(score) == ["20", "60"]
    expect(page.locator("#preview-figures .badge")).to_contain_text("−0.0")
    score.get_by_label("Split: bin 3").click()
    wait_for_preview(page)
    assert 60 < float(list_edges(score)[2]) < 100
    score.get_by_role("button", name="Undo").click()
    wait_for_preview(page)

    enter_text(score.get_by_label("Upper edge: bin 1"), "2,5")
    expect(page.get_by_role("alert")).to_contain_text("'2,5' is ambiguous")
    expect(page.locator("#preview-figures")).to_be_hidden()
    enter_text(score.get_by_label("Upper edge: bin 1"), "32.5")
    wait_for_preview(page)
    home.get_by_label("Split: bin 1").click()
    wait_for_preview(page)
    home.get_by_label("Move the category").select_option(label="C")
    home.get_by_label("Into the bin").select_option(label="B")
    home.get_by_role("button", name="Move").click()

    page.reload()
    page.get_by_role("button", name="Validate").click()
    shown_auc = page.locator("[data-figure=previous_validation_auc] b").inner_text()
    version = train_version(page, server, "card", 2)
    assert f"{version['validation']['auc']:.4f}" == shown_auc
    columns = {
        "score": {"special": [-9], "bins": [32.5, 60]},
        "home": {"bins": [["A"], ["B", "C"]]},
    }
    assert version["spec"] == spec | {"columns": columns}


def test_settings_and_file_survive_an_expired_session(server, open_page):
    page = open_page()
    page.goto("/console/train")
    page.locator("[name=data]").set_input_files(build_file_payload(BOOK))
    page.get_by_label("Which column says").select_option("y")
    wait_for_preview(page, "incomplete")
    page.context.clear_cookies()
    page.get_by_role("radio", name="paid Loans").check()
    with page.context.expect_page() as new_page:
        page.get_by_role("link", name="Sign in in a new tab").click()
    sign_in_page = new_page.value
    enter_text(sign_in_page.locator("[name=key]"), server.admin_key)
    sign_in_page.wait_for_url(lambda url: "sign-in" not in url)
    page.get_by_role("button", name="Update").click()
    wait_for_preview(page)
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.locator(".column").first).to_have_attribute("data-name", "score")
