"""The `review` command."""

from typing import Annotated, Literal

from typer import Argument, Option, Typer

from loandesk.cli import options, terminal
from loandesk.cli.connection import open_client
from loandesk.cli.views.decisions import print_decision_detail

app = Typer()


@app.command("review", rich_help_panel="Decisions")
def review_decision(
    decision_id: Annotated[str, Argument(metavar="ID", help="An id from `loandesk decisions`.")],
    decision: Annotated[Literal["approve", "decline"], Argument(help="The final decision.")],
    reasons: Annotated[
        list[str] | None, Option("--reason", help="Required for a decline. Repeatable.")
    ] = None,
    note: Annotated[str | None, Option(help="Required if there is no reason.")] = None,
    amount: Annotated[float | None, Option(help="The amount that is approved.")] = None,
    supersedes: Annotated[
        int | None, Option(help="The number of the review that this corrects.")
    ] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Record a review of a decision."""
    review = options.omit_none(
        decision=decision, reasons=reasons, note=note, amount=amount, supersedes=supersedes
    )
    with open_client() as client:
        detail = client.review(decision_id, review)
    terminal.print_json(detail) if as_json else print_decision_detail(detail)
