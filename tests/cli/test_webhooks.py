"""The `changes` and `webhooks` commands, and through them the client's methods."""

import pytest

from tests.api.calls import SALARY_APPLICANT, SALARY_MODEL, post_review
from tests.harness import wait_until
from tests.webhook_receiver import Receiver


@pytest.fixture
def server(start_server):
    return start_server(webhook_hosts="127.0.0.1")


def test_review_reaches_the_feed_and_a_webhook(server, run_cli):
    with Receiver() as receiver:
        options = ["--event", "decision.reviewed", "--model", SALARY_MODEL]
        receiver.secret = run_cli("webhooks", "create", receiver.url, *options).stdout.strip()
        [webhook] = run_cli("webhooks", "--json").json
        assert (webhook["models"], "secret" in webhook) == ([SALARY_MODEL], False)
        assert receiver.url in run_cli("webhooks", "list").stdout
        decision_id = server.score(SALARY_MODEL, SALARY_APPLICANT)["id"]
        post_review(server.admin, decision_id)

        feed = run_cli("changes", "--json").json
        assert receiver.wait_for_messages(1) == feed["items"]
        assert decision_id in run_cli("changes").stdout
        assert decision_id not in run_cli("changes", "--cursor", feed["next"]).stdout

        arguments = ("webhooks", "deliveries", webhook["id"], "--state", "delivered")
        wait_until(lambda: feed["next"] in run_cli(*arguments).stdout)
        assert run_cli("webhooks", "resend", webhook["id"], "--json").json == []
        server.execute_sql("UPDATE webhook_deliveries SET state = 'failed'")
        assert "Queued 1 message." in run_cli("webhooks", "resend", webhook["id"]).stdout
        receiver.wait_for_messages(2)
        run_cli("webhooks", "resend", webhook["id"], feed["next"])
        assert receiver.wait_for_messages(3) == feed["items"] * 3

        error = run_cli("webhooks", "delete", receiver.secret, exit_code=2).error
        assert error.code == "secret_passed_as_webhook_id"
        run_cli("webhooks", "delete", webhook["id"])
        assert run_cli("webhooks", "list", "--json").json == []
