"""The entry point and the command registry."""

import io
import sys

import typer

from loandesk.cli import terminal
from loandesk.cli.commands import (
    admin,
    audit,
    decisions,
    exchange,
    health,
    jobs,
    keys,
    models,
    outbox,
    privacy,
    reviews,
)
from loandesk.cli.connection import DEFAULT_URL
from loandesk.cli.exit_codes import ExitCode
from loandesk.messages import Message
from loandesk.problems import Problem

app = typer.Typer(
    help="A loan-decision service, and its command line.",
    epilog=(
        f"Commands read the server's URL from LOANDESK_URL (default: {DEFAULT_URL}) and the API "
        "key from LOANDESK_KEY or LOANDESK_KEY_FILE (default for a local server: ./data/admin.key)."
    ),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(decisions.app)
app.add_typer(reviews.app)
app.add_typer(jobs.app, name="jobs", rich_help_panel="Decisions")
app.add_typer(outbox.changes_app)
app.add_typer(models.app)
app.add_typer(exchange.app)
app.add_typer(privacy.app)
app.add_typer(audit.app)
app.add_typer(admin.app)
app.add_typer(health.app)
app.add_typer(keys.app, name="keys", rich_help_panel="Operations")
app.add_typer(outbox.webhooks_app, name="webhooks", rich_help_panel="Operations")


def main() -> None:
    # An encoding error, such as on Vietnamese text, must not hide a decision that is recorded.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except Problem as problem:
        terminal.print_error(problem.message)
        sys.exit(ExitCode.INVALID_INPUT)
    except OSError as error:
        terminal.print_error(_describe_os_error(error))
        sys.exit(ExitCode.INVALID_INPUT)


def _describe_os_error(error: OSError) -> Message:
    cause = error.strerror or str(error)
    if error.filename:
        return Message("file_access_failed", path=str(error.filename), cause=cause)
    return Message("system_call_failed", cause=cause)
