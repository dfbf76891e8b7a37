"""The `events` and `live` commands."""

from datetime import datetime
from itertools import islice
from typing import Annotated

from typer import Option, Typer

from loandesk.cli import options, terminal
from loandesk.cli.connection import open_client
from loandesk.messages import Message
from loandesk.schemas.admin import EventKind

_PANEL = "Audit"

app = Typer()


@app.command("events", rich_help_panel=_PANEL)
def list_events(
    kind: Annotated[
        EventKind | None, Option("--kind", metavar="KIND", help="Such as version_activated.")
    ] = None,
    model: Annotated[str | None, Option(help="Filter by model.")] = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    limit: Annotated[int, Option(min=1, max=10**9, metavar="N")] = 20,
    as_json: options.JsonFlag = False,
) -> None:
    """List audit events, newest first."""
    with open_client() as client:
        matches = client.list_events(kind=kind, model=model, since=since, until=until)
        # One extra item shows whether the list is truncated.
        events = list(islice(matches, limit + 1))
    if as_json:
        terminal.print_json(events[:limit])
    else:
        rows = [
            (
                *(event["id"], event["created_at"], event["kind"], event["actor"], event["model"]),
                ", ".join(f"{k}={v}" for k, v in event["details"].items() if v is not None),
            )
            for event in events[:limit]
        ]
        terminal.print_table(("Id", "Time (UTC)", "Kind", "Actor", "Model", "Details"), rows)
    if len(events) > limit:
        terminal.print_notice(Message("event_list_truncated", limit=limit))


@app.command("live", rich_help_panel=_PANEL)
def show_live_state(
    model: options.ModelArgument,
    at: Annotated[
        datetime | None,
        Option(parser=options.parse_timestamp, metavar="TIME", help="By default, now."),
    ] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Show the version and policy in force at a time, and who activated them."""
    with open_client() as client:
        state = client.get_live_state(model, at=at)
    if as_json:
        return terminal.print_json(state)
    return terminal.print_fields(
        {
            "Time (UTC)": state["at"],
            "Version": state["version"] or "none",
            "Version activated by": state["version_activated_by"],
            "Policy": state["policy"],
            "Policy activated by": state["policy_activated_by"],
            "Threshold": state["threshold"],
        }
    )
