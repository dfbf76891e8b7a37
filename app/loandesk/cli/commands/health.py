"""The `health` and `metrics` commands."""

from typing import Annotated

from typer import Option, Typer

from loandesk.cli import terminal
from loandesk.cli.connection import open_client

_PANEL = "Operations"

app = Typer()


@app.command("health", rich_help_panel=_PANEL)
def check_health(
    live: Annotated[bool, Option("--live", help="Only check that the process responds.")] = False,
) -> None:
    """Exit with 0 if the server could store a decision now, and with 6 if not. Needs no key."""
    with open_client(is_anonymous=True) as client:
        health = client.check_liveness() if live else client.check_readiness()
    terminal.print_line(health["status"])


@app.command("metrics", rich_help_panel=_PANEL)
def print_metrics() -> None:
    """Print the server's metrics in the Prometheus text format."""
    with open_client() as client:
        print(client.get_metrics(), end="")
