"""The `changes` command and the `webhooks` subcommands. Only `create` prints a secret."""

from itertools import islice
from typing import Annotated, cast

from typer import Argument, Option, Typer

from loandesk.cli import options, terminal
from loandesk.cli.connection import open_client
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.schemas.webhooks import DeliveryState, WebhookEvent

changes_app = Typer()
webhooks_app = Typer(help="List, create and delete webhooks, and resend their deliveries.")

_WebhookId = Annotated[str, Argument(metavar="ID", help="An id from `loandesk webhooks list`.")]
_Limit = Annotated[int, Option(min=1, max=1000, help="The maximum number of rows.")]


@changes_app.command("changes", rich_help_panel="Decisions")
def list_changes(
    cursor: Annotated[
        str | None, Option(help="The cursor that the previous call printed. Omit it to start.")
    ] = None,
    limit: _Limit = 100,
    as_json: options.JsonFlag = False,
) -> None:
    """List reviews in commit order, and the cursor to continue from."""
    with open_client() as client:
        feed = client.changes(cursor, limit=limit)
    if as_json:
        return terminal.print_json(feed)
    rows = [
        (
            item["data"]["decision_id"],
            item["timestamp"],
            item["data"]["model"],
            item["data"]["review_number"],
            item["data"]["final_decision"],
        )
        for item in feed["items"]
    ]
    terminal.print_table(("Decision", "Reviewed (UTC)", "Model", "Review", "Result"), rows)
    return terminal.print_line(f"Continue with --cursor {feed['next']}")


@webhooks_app.command("list")
def list_webhooks(as_json: options.JsonFlag = False) -> None:
    """List the webhooks."""
    with open_client() as client:
        webhooks = list(client.webhooks())
    if as_json:
        return terminal.print_json(webhooks)
    rows = [
        (item["id"], item["url"], ", ".join(item["events"]), ", ".join(item["models"] or ["all"]))
        for item in webhooks
    ]
    return terminal.print_table(("Id", "URL", "Events", "Models"), rows)


@webhooks_app.command("create")
def create_webhook(
    url: Annotated[str, Argument(metavar="URL", help="On a host in LOANDESK_WEBHOOK_HOSTS.")],
    events: Annotated[
        list[str],
        Option("--event", metavar=options.format_choices(WebhookEvent), help="Repeatable."),
    ],
    models: Annotated[
        list[str] | None, Option("--model", help="Only this model's events. Repeatable.")
    ] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Create a webhook and print its secret, which cannot be retrieved later."""
    with open_client() as client:
        # The server validates the names.
        webhook = client.create_webhook(url, cast(list[WebhookEvent], events), models=models)
    if as_json:
        return terminal.print_json(webhook)
    terminal.print_notice(Message("webhook_secret_follows", id=webhook["id"]))
    return print(webhook["secret"])


@webhooks_app.command("delete")
def delete_webhook(webhook_id: _WebhookId) -> None:
    """Delete a webhook and its deliveries, including the pending ones."""
    with open_client() as client:
        client.delete_webhook(_check_webhook_id(webhook_id))
    terminal.print_line("Deleted the webhook.")


@webhooks_app.command("deliveries")
def list_deliveries(
    webhook_id: _WebhookId,
    state: Annotated[
        DeliveryState | None,
        Option(metavar=options.format_choices(DeliveryState), help="Only those in this state."),
    ] = None,
    limit: _Limit = 100,
    as_json: options.JsonFlag = False,
) -> None:
    """List a webhook's deliveries, newest first."""
    with open_client() as client:
        all_deliveries = client.deliveries(_check_webhook_id(webhook_id), state=state)
        deliveries = list(islice(all_deliveries, limit))
    if as_json:
        return terminal.print_json(deliveries)
    header = ("Id", "Event", "Time (UTC)", "State", "Attempts", "Last result", "Next attempt")
    rows = [
        (
            item["id"],
            item["type"],
            item["timestamp"],
            item["state"],
            item["attempts"],
            item["http_status"] or item["error"],
            item["next_attempt_at"],
        )
        for item in deliveries
    ]
    return terminal.print_table(header, rows)


@webhooks_app.command("resend")
def resend_deliveries(
    webhook_id: _WebhookId,
    delivery_id: Annotated[
        str | None, Argument(metavar="[DELIVERY]", help="By default, every failed delivery.")
    ] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Queue one delivery again, or all that have failed."""
    _check_webhook_id(webhook_id)
    with open_client() as client:
        if delivery_id is None:
            ids = [item["id"] for item in client.deliveries(webhook_id, state="failed")][::-1]
        else:
            ids = [delivery_id]
        deliveries = [client.resend_delivery(webhook_id, id) for id in ids]
    if as_json:
        return terminal.print_json(deliveries)
    return terminal.print_line(f"Queued {terminal.format_count(len(deliveries), 'message')}.")


def _check_webhook_id(webhook_id: str) -> str:
    """Return `webhook_id`. A secret in its place would be sent in the URL, which proxies log."""
    if webhook_id.startswith("whsec_"):
        raise InvalidInput(Message("secret_passed_as_webhook_id"))
    return webhook_id


options.set_default_command(webhooks_app, list_webhooks)
