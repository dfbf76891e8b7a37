"""The `erase` command, and the `holds` and `books` subcommands."""

from collections.abc import Mapping
from typing import Annotated, Any

from typer import Argument, Option, Typer

from loandesk.cli import options, terminal
from loandesk.cli.connection import open_client
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.schemas.admin import ErasurePreview

_PANEL = "Privacy"

app = Typer()
holds_app = Typer(help="List, create and release legal holds.", no_args_is_help=True)
books_app = Typer(help="List and delete stored loan books.", no_args_is_help=True)
app.add_typer(holds_app, name="holds", rich_help_panel=_PANEL)
app.add_typer(books_app, name="books", rich_help_panel=_PANEL)

ReferenceOption = Annotated[str | None, Option(help="The applicant's reference, exactly.")]
DecisionOption = Annotated[
    str | None, Option("--id", metavar="ID", help="One of the applicant's decisions.")
]


@app.command("erase", rich_help_panel=_PANEL)
def erase_applicant(
    reference: ReferenceOption = None,
    decision_id: DecisionOption = None,
    caller: Annotated[str | None, Option(help="Only this key's, by its name or id.")] = None,
    model: Annotated[str | None, Option(help="Only this model's.")] = None,
    all_matches: Annotated[
        bool, Option("--all-matches", help="Erase matches that may be different people.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List the matches; erase nothing.")] = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Permanently erase an applicant from decisions and stored books."""
    _check_one_identifier(reference, decision_id)
    with open_client() as client:
        if dry_run:
            preview = client.preview_erasure(
                reference=reference, id=decision_id, caller=caller, model=model
            )
            return terminal.print_json(preview) if as_json else _print_preview(preview)
        summary = client.erase_applicant(
            reference=reference, id=decision_id, caller=caller, model=model, all_matches=all_matches
        )
    if as_json:
        return terminal.print_json(summary)
    return terminal.print_line(f"Erased {_format_counts(summary)}.")


@holds_app.command("list")
def list_holds(as_json: options.JsonFlag = False) -> None:
    """List the active holds, with what each covers."""
    with open_client() as client:
        holds = list(client.holds())
    if as_json:
        return terminal.print_json(holds)
    rows = [
        (hold["id"], hold["reference"], hold["decisions"], hold["book_rows"], hold["note"])
        for hold in holds
    ]
    return terminal.print_table(("Id", "Reference", "Decisions", "Book rows", "Note"), rows)


@holds_app.command("create")
def create_hold(
    reference: ReferenceOption = None,
    decision_id: DecisionOption = None,
    note: Annotated[str | None, Option(help="The reason for the hold.")] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Exempt an applicant from erasure and retention."""
    _check_one_identifier(reference, decision_id)
    with open_client() as client:
        hold = client.create_hold(reference=reference, id=decision_id, note=note)
    if not (hold["decisions"] or hold["book_rows"]):
        terminal.print_notice(Message("hold_matches_nothing"))
    if as_json:
        return terminal.print_json(hold)
    return terminal.print_line(f"Hold {hold['id']} covers {_format_counts(hold)}.")


@holds_app.command("release")
def release_hold(
    hold_id: Annotated[str, Argument(metavar="ID", help="An id from `loandesk holds list`.")],
) -> None:
    """Release a hold."""
    with open_client() as client:
        client.release_hold(hold_id)
    terminal.print_line(f"Released hold {hold_id}.")


@books_app.command("list")
def list_books(as_json: options.JsonFlag = False) -> None:
    """List the books that are stored for retraining."""
    with open_client() as client:
        books = list(client.books())
    if as_json:
        return terminal.print_json(books)
    rows = [(book["id"], book["model"], book["rows"], book["created_at"]) for book in books]
    return terminal.print_table(("Id", "Model", "Rows", "Created (UTC)"), rows)


@books_app.command("delete")
def delete_book(
    book_id: Annotated[str, Argument(metavar="ID", help="An id from `loandesk books list`.")],
) -> None:
    """Permanently delete a stored book. Its versions can still score."""
    with open_client() as client:
        client.delete_book(book_id)
    terminal.print_line(f"Deleted book {book_id}.")


def _check_one_identifier(reference: str | None, decision_id: str | None) -> None:
    if (reference is None) == (decision_id is None):
        raise InvalidInput(Message("id_or_reference_required"))


def _format_counts(counts: Mapping[str, Any]) -> str:
    decisions = terminal.format_count(counts["decisions"], "decision")
    if result_rows := counts.get("result_rows"):
        decisions += f", {terminal.format_count(result_rows, 'stored batch result')}"
    return f"{decisions} and {terminal.format_count(counts['book_rows'], 'book row')}"


def _print_preview(preview: ErasurePreview) -> None:
    terminal.print_line(f"Matches {_format_counts(preview)}. Nothing was erased.")
    if rows := [
        (match["model"], match["caller"], match["book"], match["decisions"], match["book_rows"])
        for match in preview["matches"]
    ]:
        terminal.print_table(("Model", "Caller", "Book", "Decisions", "Book rows"), rows)
    if preview["ambiguous"]:
        terminal.print_line(
            "These may be different people. Add --caller, --model or --all-matches."
        )
    if preview["hold_id"]:
        terminal.print_line(f"Hold {preview['hold_id']} prevents this erasure.")
