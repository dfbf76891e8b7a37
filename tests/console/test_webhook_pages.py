"""Creating a webhook, following its deliveries, and deleting it; and replacing a key."""

from playwright.sync_api import expect

from tests.api.calls import SALARY_MODEL, get_json
from tests.console.browsing import (
    click_button,
    find_message_codes,
    follow_link,
    open_pages,
    wait_until_ready,
)
from tests.harness import assert_status, wait_until
from tests.webhook_receiver import Receiver


def test_webhook_is_created_resent_and_deleted(browser, start_server):
    server = start_server(webhook_hosts="127.0.0.1")
    with Receiver() as receiver, open_pages(browser, server.url) as open_page:
        page = open_page(server.admin_key)
        follow_link(page, "Webhooks")

        def submit_form():
            page.get_by_label("Receiver's URL").fill(receiver.url)
            page.get_by_label("A policy comes into force").check()
            page.get_by_label(SALARY_MODEL).check()
            click_button(page, "Create a webhook")

        submit_form()
        receiver.secret = page.locator(".secret").inner_text()
        expect(page.get_by_label("Receiver's URL")).to_be_empty()
        submit_form()
        expect(page.get_by_role("alert")).to_have_attribute("data-code", "webhook_exists")
        [webhook] = get_json(server, "/admin/webhooks")["items"]
        assert (webhook["events"], webhook["models"]) == (["policy.activated"], [SALARY_MODEL])

        policy_url = f"/admin/models/{SALARY_MODEL}/policy"
        assert_status(server.admin.put(policy_url, json={"threshold": 0.6}))
        deliveries_url = f"/admin/webhooks/{webhook['id']}/deliveries"
        wait_until(lambda: get_json(server, deliveries_url, state="delivered")["items"])
        follow_link(page, receiver.url)
        expect(page.locator("tbody tr")).to_contain_text("HTTP 204")
        click_button(page, "Resend")
        expect(page.get_by_role("status")).to_contain_text("The delivery is queued.")
        first_message, second_message = receiver.wait_for_messages(2)
        assert first_message == second_message

        wait_until_ready(page)
        click_button(page, "Delete the webhook")
        expect(page.get_by_text("There are no webhooks.")).to_be_visible()
        assert get_json(server, "/admin/webhooks")["items"] == []


def test_webhook_form_is_absent_and_rejected_without_allowed_hosts(admin):
    html = admin.get_text("/console/webhooks")
    assert "LOANDESK_WEBHOOK_HOSTS" in html
    assert 'name="url"' not in html
    for events, code in (
        (["job.finished"], "webhook_host_not_allowed"),
        ([], "webhook_events_not_chosen"),
    ):
        response = admin.post("/console/webhooks", url="http://127.0.0.1:1/", events=events)
        assert response.status_code == 422
        assert code in find_message_codes(response.text)


def test_replacement_key_inherits_limits_and_an_error_keeps_the_list(app, admin):
    fields = {"name": "branch", "role": "client"}
    admin.post("/console/keys", **fields, models=[SALARY_MODEL], rate_limit="2.5")
    html = admin.post("/console/keys", **fields).text
    assert find_message_codes(html) == ["key_name_taken"]
    assert '<th scope="row">branch' in html

    def list_keys():
        return [key for key in get_json(app, "/admin/keys")["items"] if key["name"] == "branch"]

    [old_key] = list_keys()
    admin.post("/console/keys", **fields, replaces=old_key["id"])
    assert [(key["models"], key["rate_limit"]) for key in list_keys()] == [
        ([SALARY_MODEL], 2.5)
    ] * 2
