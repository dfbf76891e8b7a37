"""The list of jobs, and background batches."""

import re
import threading

from playwright.sync_api import expect

from loandesk.services.batch_jobs import execution
from tests.api.calls import SALARY_MODEL, list_decisions
from tests.console.browsing import (
    ConsoleClient,
    build_file_payload,
    click_button,
    find_message_codes,
    follow_link,
    parse_csv,
)
from tests.harness import assert_status, wait_until

BATCH_FORM_URL = "/console/jobs/batches/new"
FILE = "reference,salary,experience\nVALID,7,1\nINVALID,seven,1\n"


def submit_batch(visitor, file=FILE, **fields):
    return visitor.post(BATCH_FORM_URL, file, model=SALARY_MODEL, **fields).headers["location"]


def test_batch_is_submitted_counted_downloaded_and_listed(server, open_page):
    spec = {"algorithm": "logistic", "target": "absent", "good": 1}
    assert_status(server.train("broken", "x,y\n1,1\n2,0\n", spec), 422)
    page = open_page()
    follow_link(page, "Jobs")
    follow_link(page, "Score a large file")
    page.get_by_label("Model").select_option(SALARY_MODEL)
    page.locator("[name=data]").set_input_files(build_file_payload(FILE))
    click_button(page, "Start scoring")
    expect(page.get_by_role("status")).to_contain_text("Approved: 1. Referred: 0. Declined: 0.")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    valid_row, invalid_row = parse_csv(download.value.path().read_text("utf-8"))
    assert (valid_row["decision"], invalid_row["reference"]) == ("approve", "INVALID")
    assert list_decisions(server.admin) == []

    follow_link(page, "Jobs")
    expect(page.get_by_role("row", name="Background batch")).to_contain_text("Finished")
    page.get_by_label("Status").select_option("failed")
    click_button(page, "Filter")
    expect(page.locator("tbody tr")).to_have_count(1)
    follow_link(page, "Training")
    expect(page.get_by_role("alert")).to_contain_text("'absent'")


def test_repeated_file_is_one_job_whose_results_only_its_sender_reads(app, admin):
    sender, other_client = (ConsoleClient(app, app.create_key("client")["key"]) for _ in range(2))
    url = submit_batch(sender, record="on")
    assert submit_batch(sender, record="on") == url
    wait_until(lambda: 'data-state="succeeded"' in sender.get_text(url))
    assert len(list_decisions(app.admin, reference="VALID")) == 1
    assert "Failed: 1." in sender.get_text(f"{url}/counts")
    assert "Only its sender" in admin.get_text(url)
    admin.get_text(f"{url}/results", 403)
    other_client.get_text(url, 404)
    assert url not in other_client.get_text("/console/jobs")


def test_unfinished_batch_is_polled_until_it_is_cancelled(app, admin, monkeypatch):
    resume_event, run_batch = threading.Event(), execution.BatchExecutor.run_batch

    def run_batch_after_event(*arguments):
        assert resume_event.wait(120)
        return run_batch(*arguments)

    monkeypatch.setattr(execution.BatchExecutor, "run_batch", run_batch_after_event)
    try:
        url = submit_batch(admin)
        assert f'data-load="{url}"' in admin.get_text(url)
        [state_url] = re.findall(r'data-load="(.*?)"', admin.get_text("/console/jobs"))
        assert admin.post(f"{url}/cancel").headers["location"] == url
    finally:
        resume_event.set()
    for html in map(admin.get_text, (url, state_url)):
        assert 'data-state="cancelled"' in html
        assert "data-load" not in html


def test_failed_batch_shows_its_error(admin):
    url = submit_batch(admin, "salary\n7\n")
    wait_until(lambda: 'data-state="failed"' in admin.get_text(url))
    assert find_message_codes(admin.get_text(url))
    assert "experience" in admin.get_text(url).partition('role="alert"')[2]
