"""In Chromium: slips that must change nothing, and the pages around a recorded decision."""

import pytest
from playwright.sync_api import expect

from tests.console.browsing import (
    LOGISTIC_URL,
    TREE_URL,
    build_file_payload,
    click_button,
    follow_link,
    sign_in_from_new_tab,
    wait_until_ready,
)
from tests.harness import assert_status

SALARY_MODEL = "salary-experience"
TREE_MODEL = "savings-assets-income"
APPLICANT = {"salary": 7, "experience": 1}


@pytest.fixture
def list_items(server):
    return lambda path, **query: assert_status(server.admin.get(path, params=query))["items"]


def upload_file(page, text):
    page.locator("[name=data]").set_input_files(build_file_payload(text))


def set_policy(server, model, **terms):
    return assert_status(server.admin.put(f"/admin/models/{model}/policy", json=terms))


def test_enter_in_a_policy_field_only_asks_for_confirmation(open_page, list_items):
    policies = list_items(f"/admin/models/{SALARY_MODEL}/policies")
    page = open_page()
    page.goto(f"{LOGISTIC_URL}/policy")
    for label, value in (
        ("Threshold", "0.9"),
        ("Slide the threshold", "0.8"),
        ("Reason code", "x"),
    ):
        field = page.get_by_label(label, exact=True).first
        field.fill(value)
        expect(page.locator(".confirmation")).to_have_count(0)
        for _ in range(2):
            with page.expect_response("**/policy"):
                field.press("Enter")
            wait_until_ready(page)
            expect(page.get_by_text("Nothing has changed yet.")).to_be_visible()
    assert list_items(f"/admin/models/{SALARY_MODEL}/policies") == policies


def test_vietnamese_numbers_are_recorded_once_as_typed(open_page, list_items):
    page = open_page(locale="vi")
    page.goto(f"{LOGISTIC_URL}/try")
    experience = page.locator("[name='input:experience']")
    expect(experience).to_have_value("")
    page.locator("[name='input:salary']").fill("4.200")
    page.get_by_label("Mã hồ sơ").fill("VI-1")
    experience.fill("0.6")
    click_button(page, "Quyết định và ghi nhận")
    expect(page.get_by_role("alert")).to_contain_text("Kinh nghiệm")
    expect(experience).to_have_attribute("aria-invalid", "true")
    experience.fill("0,6")
    # An edit while the request is in progress must not hide that it was recorded.
    page.get_by_role("button", name="Quyết định và ghi nhận").evaluate(
        """button => {
          button.click();
          button.click();
          button.form.reference.dispatchEvent(new Event("input", { bubbles: true }));
        }"""
    )
    expect(page.get_by_role("status")).to_be_visible()
    [decision] = list_items("/decisions", reference="VI-1")
    assert decision["applicant"] == {"salary": 4200, "experience": 0.6}
    wait_until_ready(page)
    follow_link(page, "Nhật ký")
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_contain_text("VI-1")
    expect(page.get_by_role("status")).to_have_count(0)


def test_file_is_recorded_once_and_failed_rows_are_counted(open_page, list_items):
    page = open_page()
    for _ in range(2):
        page.goto(f"{LOGISTIC_URL}/try")
        upload_file(page, "reference,salary,experience\nFILE-1,7,1\n")
        page.get_by_label("Record them as real decisions").check()
        click_button(page, "Score and download")
        expect(page.get_by_role("status")).to_contain_text("Approved: 1.")
    assert len(list_items("/decisions", reference="FILE-1")) == 1
    upload_file(page, "salary,experience\nseven,1\n7,one\n")
    expect(page.get_by_role("status")).to_have_count(0)
    click_button(page, "Score and download")
    expect(page.locator("#batch-notices .error")).to_contain_text("2.")


def test_double_click_creates_one_key(open_page, list_items):
    page = open_page()
    follow_link(page, "Keys")
    page.locator("[name=name]").fill("branch")
    page.get_by_role("button", name="Create a key").dblclick()
    expect(page.locator(".secret")).to_be_visible()
    wait_until_ready(page)
    expect(page.get_by_role("alert")).to_have_count(0)
    assert [key["name"] for key in list_items("/admin/keys")].count("branch") == 1


def test_referral_is_found_and_approved_after_an_expired_session(server, open_page, list_items):
    set_policy(server, SALARY_MODEL, threshold=1, refer_from=0)
    for reference in ("Queue-1", "QUEUE-2"):
        server.score(SALARY_MODEL, {"salary": 5, "experience": 1, "reference": reference})
    set_policy(server, SALARY_MODEL, threshold=0.5, refer_from=None)
    page = open_page()
    follow_link(page, "Review queue")
    waiting_count = len(list_items("/decisions", decision="refer"))
    expect(page.get_by_text(f"Waiting: {waiting_count}, oldest first")).to_be_visible()
    expect(page.get_by_role("rowheader", name="queue-")).to_have_text(["Queue-1", "QUEUE-2"])
    page.get_by_label("From").fill("2030-01-02")
    page.get_by_label("To", exact=True).fill("2030-01-01")
    message = page.get_by_label("To", exact=True).evaluate("field => field.validationMessage")
    assert "Swap or correct them." in message
    follow_link(page, "Decisions")
    page.get_by_label("Reference or decision id").fill("queue-2")
    click_button(page, "Search")
    expect(page.get_by_role("rowheader")).to_have_text(["QUEUE-2"])
    follow_link(page, "QUEUE-2")

    page.get_by_role("radio", name="Approve").check()
    page.get_by_label("Note (optional)").fill("Payslips seen.")
    page.context.clear_cookies()
    click_button(page, "Record the ruling")
    sign_in_from_new_tab(page, server.admin_key)
    click_button(page, "Record the ruling")
    expect(page.get_by_role("status")).to_contain_text("Your ruling is on record.")
    [decision] = list_items("/decisions", reference="QUEUE-2")
    assert decision["review"]["note"] == "Payslips seen."
    page.goto("/console/decisions?decision=approve")
    expect(page.get_by_role("rowheader", name="QUEUE-")).to_have_text(["QUEUE-2"])


def test_old_decline_keeps_its_notice_leaf_and_policy_terms(server, open_page):
    decision = server.score(TREE_MODEL, {"savings": "low", "assets": "low", "income": 25})
    set_policy(server, TREE_MODEL, threshold=0)
    page = open_page()
    page.goto(f"/console/decisions/{decision['id']}")
    page.locator(".on-path a").last.click()
    expect(page.locator(".stats .badge")).to_contain_text("Decline")
    page.go_back()
    follow_link(page, "Notice for the applicant")
    page.emulate_media(media="print")
    expect(page.locator(".reasons li")).to_have_text([item["text"] for item in decision["reasons"]])
    expect(page.locator(".sidebar")).to_be_hidden()
    page.emulate_media(media="screen")
    page.goto(TREE_URL)
    page.locator("a[href$='/policies/1']").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Policy 1")
    expect(page.locator(".details")).to_contain_text("Threshold50%")


def test_outcome_hold_and_book_deletion(server, open_page, list_items):
    server.score(SALARY_MODEL, APPLICANT | {"reference": "LOAN-1"})
    page = open_page()
    follow_link(page, "Outcomes")
    upload_file(page, "reference,outcome\nLOAN-1,bad\nLOAN-2,good\n")
    click_button(page, "Record the outcomes")
    expect(page.locator("#result dd")).to_have_text(["1", "0", "0", "1"])
    assert list_items("/decisions", reference="LOAN-1")[0]["outcome"] == "bad"

    follow_link(page, "Privacy")
    page.locator("#new-hold [name=reference]").fill("LOAN-1")
    click_button(page, "Place a hold")
    expect(page.get_by_role("status")).to_contain_text("Hold placed")
    page.locator("#erasure [name=reference]").fill("LOAN-1")
    click_button(page, "Find matches")
    expect(page.get_by_text("A hold prevents this erasure.")).to_be_visible()
    click_button(page, "Release the hold")
    expect(page.get_by_role("status")).to_contain_text("Hold released")
    assert list_items("/admin/holds") == []
    book_count = len(list_items("/admin/books"))
    page.get_by_role("row", name=TREE_MODEL).get_by_role("button", name="Delete").first.click()
    expect(page.get_by_role("status")).to_contain_text("Loan book deleted")
    assert len(list_items("/admin/books")) == book_count - 1


def test_version_is_exported_imported_and_evaluated(open_page):
    page = open_page()
    page.goto(f"{LOGISTIC_URL}/versions/1/exchange")
    with page.expect_download() as download:
        click_button(page, "Download")
    document = download.value.path().read_text("utf-8")

    page.goto("/console/import")
    upload_file(page, document)
    page.get_by_label("Model name").fill(SALARY_MODEL.upper())
    click_button(page, "Import a model")
    expect(page.get_by_role("alert")).to_contain_text(SALARY_MODEL)
    page.get_by_label("Model name").fill("copy")
    click_button(page, "Import a model")
    expect(page.get_by_role("status")).to_contain_text("The version is imported.")

    page.goto("/console/models/copy/versions/1/exchange")
    rows = [f"{4 + index / 10},{index / 25},{int(index >= 25)}" for index in range(50)]
    upload_file(page, "\n".join(["salary,experience,repaid", *rows]))
    page.get_by_label("Which column says").fill("repaid")
    page.get_by_label("Which value means").fill("1")
    click_button(page, "Evaluate")
    expect(page.locator("#result .stats")).to_contain_text("AUC1.000")
