"""The export-model, import-model and evaluate commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from loandesk.cli import options, terminal
from loandesk.cli.connection import open_client
from loandesk.cli.views.models import print_training_result
from loandesk.cli.views.monitoring import print_evaluation
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.schemas.exchange import EXPORT_MEDIA_TYPES

_PANEL = "Models"

_VersionArgument = Annotated[int, Argument(metavar="VERSION")]
_SpecOption = Annotated[Path | None, Option("--spec", help="Further settings, in JSON.")]

app = Typer()


@app.command("export-model", rich_help_panel=_PANEL)
def export_version(
    model: options.ModelArgument,
    version: _VersionArgument,
    output: Annotated[
        Path, Argument(metavar="FILE", help="Ends in .json, .sql, .pmml or .csv, as the format.")
    ],
    dialect: Annotated[str | None, Option(help="For SQL. By default, postgres.")] = None,
    table: Annotated[str | None, Option(help="For SQL. By default, applicants.")] = None,
) -> None:
    """Write a version, without its policy, as JSON, SQL, PMML or a points table."""
    export_format = output.suffix.lower().removeprefix(".")
    if export_format not in EXPORT_MEDIA_TYPES:
        raise InvalidInput(Message("export_extension_unknown"))
    if export_format != "sql":
        options.reject_dependent_options("FILE.sql", {"--dialect": dialect, "--table": table})
    with open_client() as client:
        client.export_version(model, version, output, export_format, dialect=dialect, table=table)
    terminal.print_line(f"Wrote {output}. The policy is not in it.")


@app.command("import-model", rich_help_panel=_PANEL)
def import_version(
    model: options.ModelArgument,
    file: Annotated[Path, Argument(metavar="FILE", help="A JSON export, or a points table.")],
    points: Annotated[
        tuple[float, float, float] | None,
        Option(metavar="BASE ODDS DOUBLE", help="A points table's scale, such as 600 50 20."),
    ] = None,
    spec_path: _SpecOption = None,
    note: options.NoteOption = None,
    activate: Annotated[bool, Option("--activate", help="Activate the new version.")] = False,
    accept_new_inputs: options.AcceptNewInputsFlag = False,
    sheet: options.SheetOption = None,
    decimal: options.DecimalOption = None,
    header: options.HeaderOption = None,
    encoding: options.EncodingOption = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Store a JSON export or a points table as a new version."""
    spec = options.read_json_object(spec_path) if spec_path else {}
    spec |= options.build_file_options(sheet, decimal, header, encoding)
    if points:
        spec["points"] = dict(zip(("base", "odds", "double"), points, strict=True))
    with open_client() as client:
        version = client.import_version(
            model, file, spec, note=note, activate=activate, accept_new_inputs=accept_new_inputs
        )
    if as_json:
        return terminal.print_json(version)
    return print_training_result(version, is_activated=activate)


@app.command("evaluate", rich_help_panel=_PANEL)
def evaluate_version(
    model: options.ModelArgument,
    version: _VersionArgument,
    book: Annotated[Path, Argument(metavar="BOOK", help="Loans with outcomes.")],
    target: Annotated[str | None, Option(help="By default, the version's.")] = None,
    good: Annotated[list[str] | None, Option(help="A good loan's value. Repeatable.")] = None,
    bad: Annotated[list[str] | None, Option(help="A bad loan's value. Repeatable.")] = None,
    monitor: Annotated[list[str] | None, Option(help="A column of groups. Repeatable.")] = None,
    spec_path: _SpecOption = None,
    sheet: options.SheetOption = None,
    decimal: options.DecimalOption = None,
    header: options.HeaderOption = None,
    encoding: options.EncodingOption = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Measure a version on a book: AUC, PSI and group rates. Nothing is stored."""
    spec = options.read_json_object(spec_path) if spec_path else {}
    spec |= options.omit_none(target=target, good=good, bad=bad, monitor=monitor)
    spec |= options.build_file_options(sheet, decimal, header, encoding)
    with open_client() as client, terminal.show_progress() as progress:
        evaluation = client.evaluate(model, version, book, spec, progress=progress)
    return terminal.print_json(evaluation) if as_json else print_evaluation(evaluation)
