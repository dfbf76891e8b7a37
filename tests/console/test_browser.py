"""End-to-end workflows in Chromium, against a server process."""

import re

from playwright.sync_api import expect

from tests.console.browsing import (
    LOGISTIC_URL,
    TREE_URL,
    build_file_payload,
    click_button,
    follow_link,
    generate_sample_csv,
    parse_csv,
    sign_in_from_new_tab,
)
from tests.harness import assert_status

LOGISTIC_API_URL = "/admin/models/salary-experience"


def test_train_activate_score_and_review(server, open_page):
    page = open_page()
    follow_link(page, "Train a model")
    data_transfer = page.evaluate_handle(
        "csv => { const d = new DataTransfer(); d.items.add(new File([csv], 'b.csv')); return d }",
        generate_sample_csv(600),
    )
    page.locator(".drop-zone").dispatch_event("drop", {"dataTransfer": data_transfer})
    expect(page.get_by_text("Rows: 600.")).to_be_visible()
    page.get_by_label("Use: region").select_option("exclude")
    page.get_by_label("Which column says").select_option("outcome")
    page.get_by_role("radio", name="good Loans").check()
    page.get_by_label("Model name").fill("personal")
    click_button(page, "Start training")
    expect(page.get_by_role("tab", name="Points table")).to_be_visible()
    version = assert_status(server.admin.get("/admin/models/personal/versions/1"))
    assert "region" not in version["features"]
    expect(page.locator(".stats").first).to_contain_text(f"{version['validation']['auc']:.3f}")

    follow_link(page, "Choose a threshold")
    page.get_by_label("Slide the threshold").fill("0.895")
    page.get_by_label("Slide the threshold").press("ArrowRight")
    page.get_by_label("Refer from").fill("0")
    [cutoff] = [item for item in version["validation"]["cutoffs"] if item["threshold"] == 0.9]
    expect(page.locator("#rates")).to_contain_text(f"Approval rate{cutoff['approval_rate']:.1%}")
    expect(page.locator("#rates")).to_contain_text(f"among approved{cutoff['bad_rate']:.1%}")
    click_button(page, "+ Add a rule")
    page.locator("[name=rule_field]").fill("income")
    page.get_by_label("Value (one to a line)").fill("100")
    page.get_by_label("Reason code").fill("tiny_income")
    click_button(page, "+ Add a grade")
    page.get_by_label("Grade", exact=True).fill("Prime")
    page.get_by_label("From probability").fill("0")
    page.keyboard.press("Enter")
    expect(page.locator("[data-term=grades]")).to_contain_text("Prime")
    expect(page.locator("[data-term=rules]")).to_contain_text("income < 100")
    assert assert_status(server.admin.get("/admin/models/personal/policies"))["items"] == []
    click_button(page, "Put this policy in force")
    expect(page.get_by_role("status")).to_contain_text("The policy is in force.")
    follow_link(page, "Activate version 1")
    click_button(page, "Activate version 1")
    expect(page.get_by_role("status")).to_contain_text("The version is live.")
    model = assert_status(server.admin.get("/models/personal"))
    assert (model["version"], model["threshold"], model["refer_from"]) == (1, 0.9, 0)

    follow_link(page, "Try an applicant")
    page.locator("[name='input:income']").fill("99")
    click_button(page, "Try")
    expect(page.locator(".decision-card.decline")).to_contain_text("tiny_income")
    assert assert_status(server.admin.get("/decisions?model=personal"))["items"] == []
    for field, value in (("income", "1200"), ("bureau_score", "480"), ("late_payments", "5")):
        page.locator(f"[name='input:{field}']").fill(value)
    page.get_by_label("Reference").fill("APP-7")
    click_button(page, "Decide and record")
    expect(page.get_by_role("heading", level=1)).to_have_text(re.compile(r"APP-7\s+\? Refer"))

    review_page = open_page(server.create_key("reviewer", "night shift")["key"])
    expect(review_page.get_by_role("heading", level=1)).to_have_text("Review queue")
    follow_link(review_page, "APP-7")
    review_page.get_by_role("radio", name="Approve").check()
    review_page.get_by_label("Reasons (one to a line)").fill("Payslips seen.\nA guarantor signed.")
    click_button(review_page, "Record the ruling")
    expect(review_page.get_by_role("status")).to_contain_text("Your ruling is on record.")
    follow_link(review_page, "Review queue")
    expect(review_page.get_by_text("Nothing is waiting for review.")).to_be_visible()
    [decision] = assert_status(server.admin.get("/decisions?model=personal"))["items"]
    assert (decision["decision"], decision["final_decision"]) == ("refer", "approve")
    assert decision["review"]["reasons"] == ["Payslips seen.", "A guarantor signed."]

    page.goto("/console/models/personal/try")
    page.locator("[name=data]").set_input_files(build_file_payload(generate_sample_csv(40, seed=1)))
    with page.expect_download() as download:
        click_button(page, "Score and download")
    rows = parse_csv(download.value.path().read_text("utf-8"))
    assert [row["reference"] for row in rows] == [f"SAMPLE-1-{n:07d}" for n in range(1, 41)]
    assert len(assert_status(server.admin.get("/decisions?model=personal"))["items"]) == 1


def test_batch_download_shows_file_warnings(open_page):
    page = open_page()
    page.goto(f"{LOGISTIC_URL}/try")
    page.locator("[name=data]").set_input_files(build_file_payload("salary\n7\n"))
    click_button(page, "Score and download")
    expect(page.locator("#batch-notices")).to_contain_text("experience")
    report = "reference,salary,experience\nI. North,,\nA1,7,1\n"
    page.locator("[name=data]").set_input_files(build_file_payload(report))
    with page.expect_download() as download:
        click_button(page, "Score and download")
    assert [row["reference"] for row in parse_csv(download.value.path().read_text("utf-8"))] == [
        "A1"
    ]
    expect(page.locator("#batch-notices")).to_contain_text("group headings")
    expect(page.locator("#batch-notices")).to_contain_text("Approved: 1.")


def test_threshold_slider_redraws_the_boundary(open_page):
    page = open_page()
    page.goto(f"{LOGISTIC_URL}/versions/1")
    assert page.locator("#boundary .dots").get_attribute("d").count("M") == 10

    def measure_approved_area():
        runs = re.findall(r"M(\d+) \d+H(\d+)", page.locator("path.region").get_attribute("d"))
        return sum(int(end) - int(start) for start, end in runs)

    initial_area = measure_approved_area()
    initial_path = page.locator("path.boundary").get_attribute("d")
    page.get_by_label("Slide the threshold").fill("0.95")
    expect(page.locator("path.boundary")).not_to_have_attribute("d", initial_path)
    assert 0 < measure_approved_area() < initial_area

    follow_link(page, "Decisions")
    page.go_back()
    expect(page.get_by_label("Threshold", exact=True)).to_have_value("0.95")
    expect(page.locator("path.boundary")).not_to_have_attribute("d", initial_path)


def test_failed_training_preserves_the_form(open_page):
    page = open_page()
    page.goto("/console/train?model=second")
    page.locator("[name=data]").set_input_files(build_file_payload(generate_sample_csv(100)))
    page.get_by_label("Which column says").select_option("outcome")
    page.get_by_role("radio", name="good Loans").check()
    page.get_by_text("Further settings").click()
    page.locator("[name=extra_spec]").fill('{"exclude": ["incme"]}')
    click_button(page, "Start training")
    expect(page.get_by_role("alert")).to_contain_text("'income'")
    expect(page.get_by_label("Model name")).to_have_value("second")
    assert page.locator("[name=data]").evaluate("field => field.files.length") == 1

    page.get_by_label("Use: region").select_option("exclude")
    page.get_by_text("If the file is misread").click()
    with page.expect_response("**/train/inspect"):
        click_button(page, "Read it again")
    expect(page.get_by_label("Use: region")).to_have_value("exclude")
    expect(page.get_by_role("radio", name="good Loans")).to_be_checked()


def test_job_progress_survives_a_proxy_error_and_a_reload(open_page):
    page = open_page()
    page.goto(TREE_URL)
    page.route("**/console/jobs/*", lambda route: route.fulfill(status=408))
    click_button(page, "Retrain")
    expect(page.get_by_role("alert")).to_contain_text("The server did not answer.")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("The server did not answer.")
    page.unroute("**/console/jobs/*")
    expect(page.get_by_role("status")).to_contain_text("The version is trained.")


def test_applicant_survives_a_language_switch_back_and_an_expired_session(server, open_page):
    page = open_page()
    page.goto(f"{LOGISTIC_URL}/try")
    salary = page.locator("[name='input:salary']")
    salary.fill("7.5")
    page.locator("[name='input:experience']").fill("1")
    follow_link(page, "Tiếng Việt")
    expect(salary).to_have_value("7,5")
    follow_link(page, "English")
    follow_link(page, "Decisions")
    page.go_back()
    expect(salary).to_have_value("7.5")

    page.context.clear_cookies()
    click_button(page, "Try")
    sign_in_from_new_tab(page, server.admin_key)
    click_button(page, "Try")
    expect(page.locator(".decision-card")).to_contain_text("Approve")
    salary.fill("1")
    expect(page.locator(".decision-card")).to_have_count(0)


def test_activation_and_rollback_show_the_comparison(server, open_page):
    server.score("salary-experience", {"salary": 7, "experience": 1})
    page = open_page()
    page.goto(LOGISTIC_URL)
    for link, button in (("Activate…", "Activate version 2"), ("Roll back…", "Roll back to")):
        follow_link(page, link)
        expect(page.get_by_text("Of 1 recorded applicants")).to_be_visible()
        page.get_by_role("button", name=button).click()
        expect(page.get_by_role("status")).to_contain_text("The version is live.")
    page.reload()
    expect(page.get_by_role("status")).to_have_count(0)
    query = {"model": "salary-experience", "kind": "version_activated"}
    events = assert_status(server.admin.get("/admin/events", params=query))["items"]
    assert [event["details"]["version"] for event in events] == [1, 2, 1]


def test_selecting_a_policy_shows_its_input_changes(server, open_page):
    url = "/admin/models/savings-assets-income/policy?accept_new_inputs=true"
    rule = {"field": "age", "operator": "<", "value": 18, "decision": "decline", "code": "age"}
    for rules in ([rule], []):
        assert_status(server.admin.put(url, json={"threshold": 0.5, "rules": rules}))
    page = open_page()
    page.goto(f"{TREE_URL}/versions/2/activation")
    expect(page.locator("[data-code=input_added]")).to_be_hidden()
    page.locator("[name=policy]").select_option("2")
    expect(page.locator("[data-code=input_added]")).to_be_visible()
    page.get_by_role("checkbox").check()
    click_button(page, "Activate version 2")
    expect(page.get_by_role("status")).to_contain_text("The version is live.")


def test_saving_the_policy_form_preserves_operand_types(server, open_page):
    rules = [
        {"field": "listed", "operator": "==", "value": True, "decision": "decline", "code": "a"},
        {"field": "post", "operator": "in", "value": ["007"], "decision": "refer", "code": "b"},
        {"field": "age", "operator": "<", "value": 18, "decision": "decline", "code": "c"},
    ]
    url = f"{LOGISTIC_API_URL}/policy?accept_new_inputs=true"
    assert_status(server.admin.put(url, json={"threshold": 0.5, "rules": rules}))
    page = open_page()
    page.goto(f"{LOGISTIC_URL}/policy")
    click_button(page, "Review the change…")
    click_button(page, "Put this policy in force")
    expect(page.get_by_role("status")).to_contain_text("The policy is in force.")
    saved, original, *_ = assert_status(server.admin.get(f"{LOGISTIC_API_URL}/policies"))["items"]
    assert_status(server.admin.post(f"{LOGISTIC_API_URL}/activate", json={"policy": 1}))
    assert saved["terms"] == original["terms"]
    expect(page.locator(".responsive")).to_contain_text("listed = True")


def test_erasure_needs_a_click_on_its_preview(server, open_page):
    applicant = {"salary": 7, "experience": 1, "reference": "ERASE-1"}
    url = f"/decisions/{server.score('salary-experience', applicant)['id']}"
    page = open_page()
    page.goto("/console/privacy")
    page.locator("#erasure [name=reference]").fill("ERASE-1")
    for _ in range(2):
        with page.expect_response("**/erasures"):
            page.keyboard.press("Enter")
        expect(page.get_by_text("Nothing has changed yet.")).to_be_visible()
    assert not assert_status(server.admin.get(url))["erased"]
    click_button(page, "Erase permanently")
    expect(page.get_by_role("status")).to_contain_text("Applicant erased")
    assert assert_status(server.admin.get(url))["erased"]
