"""Chromium behind nginx with TLS, on two replicas that share a PostgreSQL database."""

from playwright.sync_api import expect

from tests.console.browsing import LOGISTIC_URL, click_button, follow_link, open_pages
from tests.harness import assert_status, wait_until
from tests.nginx import run_nginx


def test_session_and_revocation_reach_both_replicas(browser, start_replica, tmp_path):
    first_replica = start_replica()
    replicas = [first_replica, start_replica(database_url=first_replica.database_url)]
    key = first_replica.create_key("client", "branch")["key"]
    with run_nginx(replicas, tmp_path, use_tls=True) as url, open_pages(browser, url) as open_page:
        page = open_page(key, ignore_https_errors=True)
        page.goto(f"{LOGISTIC_URL}/try")
        page.locator("[name='input:salary']").fill("7")
        page.locator("[name='input:experience']").fill("1")
        page.get_by_label("Reference").fill("TLS-1")
        click_button(page, "Decide and record")
        expect(page.get_by_role("status")).to_contain_text("The decision is on record.")
        assert page.url.startswith(f"{url}/console/decisions/")
        [decision] = assert_status(replicas[1].admin.get("/decisions"))["items"]
        assert (decision["reference"], decision["caller"]) == ("TLS-1", "branch")

        [cookie] = page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
        headers = {"Cookie": f"{cookie['name']}={cookie['value']}"}
        clients = [replica.create_http_client(None) for replica in replicas]

        def get_statuses():
            return [http.get("/console/models", headers=headers).status_code for http in clients]

        def has_nginx_used_both_replicas():
            assert page.request.get("/console/queue", max_redirects=0).status == 200
            return all("/console/queue" in replica.log for replica in replicas)

        assert get_statuses() == [200, 200]
        wait_until(has_nginx_used_both_replicas)

        page.goto(f"{LOGISTIC_URL}/try")
        admin_page = open_page(first_replica.admin_key, ignore_https_errors=True)
        follow_link(admin_page, "Keys")
        admin_page.get_by_role("row", name="branch").get_by_role("button", name="Revoke").click()
        expect(admin_page.get_by_role("status")).to_contain_text("The key is revoked.")
        wait_until(lambda: get_statuses() == [303, 303])

        page.locator("[name='input:salary']").fill("8")
        click_button(page, "Decide and record")
        expect(page.get_by_role("alert")).to_contain_text("Your session has ended.")
        page.reload()
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
        assert page.url.startswith(f"{url}/console/sign-in")
        assert assert_status(first_replica.admin.get("/decisions"))["items"] == [decision]
