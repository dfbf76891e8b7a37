"""The score, explain, decisions and outcomes commands."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from loandesk.cli import batch_results, options, terminal
from loandesk.cli.connection import open_client
from loandesk.cli.exit_codes import ExitCode, exit_on_problem
from loandesk.cli.views import decisions as views
from loandesk.messages import Language, Message
from loandesk.problems import InvalidInput
from loandesk.schemas.common import Decision

if TYPE_CHECKING:
    from loandesk.client import Client
    from loandesk.client.client import FileBatchOptions, ScoreOptions

_PANEL = "Decisions"
_DEFAULT_LIMIT = 20
_MAX_PAGE_SIZE = 1000

AssignmentsArgument = Annotated[
    list[str] | None,
    Argument(metavar="NAME=VALUE", help="The applicant. NAME= is a missing value."),
]
ApplicantOption = Annotated[
    Path | None, Option(help="The applicant as a JSON object; - is standard input.")
]
ThresholdOption = Annotated[float | None, Option(help="A threshold above the policy's.")]
LanguageOption = Annotated[
    Language | None,
    Option(
        metavar=options.format_choices(Language),
        help="The language of reasons, warnings and errors.",
    ),
]

app = Typer()


@app.command("score", rich_help_panel=_PANEL)
def score_applicants(
    model: options.ModelArgument,
    assignments: AssignmentsArgument = None,
    applicant: ApplicantOption = None,
    file: Annotated[Path | None, Option(help="Many applicants: CSV, a workbook or JSON.")] = None,
    output: Annotated[Path | None, Option(help="Write a file's results here, as CSV.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Score a file; record nothing.")] = False,
    version: options.CandidateOption = None,
    background: Annotated[
        bool, Option("--background", help="Upload a file, and print the id of its job.")
    ] = False,
    threshold: ThresholdOption = None,
    language: LanguageOption = None,
    idempotency_key: Annotated[
        str | None, Option(help="A repeat with the same key returns the original results.")
    ] = None,
    sheet: options.SheetOption = None,
    decimal: options.DecimalOption = None,
    header: options.HeaderOption = None,
    encoding: options.EncodingOption = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Score one applicant or a file of applicants, and record the decisions."""
    from loandesk.client.client import ensure_idempotency_key

    file_options = options.build_file_options(sheet, decimal, header, encoding)
    score_options: ScoreOptions = {
        "model": model,
        "threshold": threshold,
        "language": language,
        "idempotency_key": None if dry_run else ensure_idempotency_key(idempotency_key),
    }
    with exit_on_problem(language):
        if not dry_run:
            options.reject_dependent_options("--dry-run", {"--version": version})
        if file is None:
            file_flags = {f"--{name}": True for name in file_options}
            options.reject_dependent_options(
                "--file",
                {
                    "--output": output,
                    "--dry-run": dry_run,
                    "--background": background,
                    **file_flags,
                },
            )
            fields = options.read_applicant(assignments, applicant)
            with open_client(language) as client, _print_key_on_interrupt(score_options):
                response = client.score(fields, **score_options)
            return terminal.print_json(response) if as_json else views.print_decision(response)

        options.reject_conflicting_options(
            "--file", {"NAME=VALUE": assignments, "--applicant": applicant}
        )
        if background:
            options.reject_conflicting_options("--background", {"--output": output})
        if output:
            batch_results.check_output_path(output, file)
    batch_options: FileBatchOptions = {
        **score_options,
        "record": not dry_run,
        "version": version,
        "file_options": file_options,
        "progress": None,
    }
    with open_client(language) as client, _print_key_on_interrupt(score_options):
        if background:
            return _start_batch(client, file, batch_options, as_json)
        counts = _score_file(client, file, output, batch_options, as_json)
    if counts[views.ROW_ERROR]:
        raise Exit(ExitCode.COMPLETED_WITH_ERRORS)
    return None


@contextmanager
def _print_key_on_interrupt(score_options: ScoreOptions) -> Iterator[None]:
    """On KeyboardInterrupt, print the idempotency key that resumes the request, if it has one."""
    try:
        yield
    except KeyboardInterrupt:
        if key := score_options["idempotency_key"]:
            message = Message("scoring_interrupted", idempotency_key=key)
            terminal.print_notice(message, score_options["language"])
        raise


def _start_batch(
    client: Client, file: Path, batch_options: FileBatchOptions, as_json: bool
) -> None:
    with terminal.show_progress() as batch_options["progress"]:
        job = client.start_batch(file, **batch_options)
    if as_json:
        return terminal.print_json(job)
    terminal.print_notice(Message("batch_job_queued", job_id=job["id"]), batch_options["language"])
    return terminal.print_line(job["id"])


def _score_file(
    client: Client, file: Path, output: Path | None, batch_options: FileBatchOptions, as_json: bool
) -> Counter[str]:
    """Score `file` into `output`, or else print the results. Return the row count of each type."""
    with terminal.show_progress() as batch_options["progress"]:
        if output:
            warnings = client.score_file_to_csv(file, output, **batch_options)
        else:
            results = client.score_file(file, **batch_options)
    style = batch_results.OutputStyle(batch_options["record"], batch_options["language"], as_json)
    if output:
        return batch_results.summarize_csv(output, warnings, style)
    key = batch_options["idempotency_key"]
    arguments = f"--output FILE --idempotency-key {key}" if key else "--output FILE"
    return batch_results.print_results(results, style, arguments)


@app.command("explain", rich_help_panel=_PANEL)
def explain_decision(
    model: Annotated[str | None, Argument(metavar="MODEL", help="The model's name.")] = None,
    assignments: AssignmentsArgument = None,
    applicant: ApplicantOption = None,
    decision_id: Annotated[
        str | None,
        Option("--decision", metavar="ID", help="Explain this recorded decision instead."),
    ] = None,
    version: options.CandidateOption = None,
    threshold: ThresholdOption = None,
    language: LanguageOption = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Show the path to a decision, and the changes that would approve it. Records nothing."""
    with exit_on_problem(language):
        if decision_id is not None:
            options.reject_conflicting_options("--decision", {"--version": version})
            options.reject_conflicting_options(
                "--decision", {"MODEL": model, "--applicant": applicant, "--threshold": threshold}
            )
            with open_client(language) as client:
                explanation = client.explain_decision(decision_id, language=language)
        elif model is None:
            raise InvalidInput(Message("explain_arguments_missing"))
        else:
            fields = options.read_applicant(assignments, applicant)
            with open_client(language) as client:
                explanation = client.explain(
                    fields, model=model, version=version, threshold=threshold, language=language
                )
    return terminal.print_json(explanation) if as_json else views.print_explanation(explanation)


@app.command("decisions", rich_help_panel=_PANEL)
def search_decisions(
    decision_id: Annotated[
        str | None, Argument(metavar="ID", help="Show this decision in full.")
    ] = None,
    model: Annotated[str | None, Option(help="Filter by model.")] = None,
    reference: Annotated[str | None, Option(help="Filter by reference.")] = None,
    decision: Annotated[
        Decision | None,
        Option(metavar=options.format_choices(Decision), help="Filter by original decision."),
    ] = None,
    awaiting_review: Annotated[
        bool, Option("--awaiting-review", help="Only referrals that have no review.")
    ] = False,
    metadata: Annotated[
        list[str] | None, Option(metavar="KEY:VALUE", help="Filter by metadata. Repeatable.")
    ] = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    limit: Annotated[
        int | None, Option(min=1, max=10**9, metavar="N", help=f"By default, {_DEFAULT_LIMIT}.")
    ] = None,
    output: Annotated[Path | None, Option(help="Write every match here, as CSV.")] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Search recorded decisions, newest first; show one; or export them."""
    filters = options.omit_none(
        model=model,
        reference=reference,
        decision=decision,
        awaiting_review=awaiting_review or None,
        metadata=dict(text.partition(":")[::2] for text in metadata) if metadata else None,
        since=since,
        until=until,
    )
    with open_client() as client:
        if decision_id is not None:
            list_options = {
                "--model": model,
                "--reference": reference,
                "--decision": decision,
                "--awaiting-review": awaiting_review,
                "--metadata": metadata or None,
                "--from": since,
                "--to": until,
                "--limit": limit,
                "--output": output,
            }
            options.reject_conflicting_options("ID", list_options)
            detail = client.decision(decision_id)
            return terminal.print_json(detail) if as_json else views.print_decision_detail(detail)
        if output:
            options.reject_conflicting_options("--output", {"--limit": limit, "--json": as_json})
            with terminal.show_progress() as progress:
                client.export_decisions(output, progress=progress, **filters)
            return terminal.print_notice(Message("decisions_exported", path=str(output)))
        limit = limit or _DEFAULT_LIMIT
        # One extra item shows whether the list is truncated.
        page_size = min(limit + 1, _MAX_PAGE_SIZE)
        matches = list(islice(client.decisions(page_size=page_size, **filters), limit + 1))
    terminal.print_json(matches[:limit]) if as_json else views.print_decision_list(matches[:limit])
    if len(matches) > limit:
        terminal.print_notice(Message("decision_list_truncated", limit=limit))
    return None


@app.command("outcomes", rich_help_panel=_PANEL)
def report_outcomes(
    file: Annotated[
        Path | None,
        Argument(metavar="FILE", help="Columns: outcome (good or bad), and id or reference."),
    ] = None,
    good: Annotated[
        list[str] | None, Option(metavar="REFERENCE", help="A good loan. Repeatable.")
    ] = None,
    bad: Annotated[
        list[str] | None, Option(metavar="REFERENCE", help="A bad loan. Repeatable.")
    ] = None,
    model: Annotated[str | None, Option(help="Match only this model's decisions.")] = None,
    sheet: options.SheetOption = None,
    header: options.HeaderOption = None,
    encoding: options.EncodingOption = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Report loan outcomes. Repeating a report changes nothing."""
    rows = [
        {"reference": reference, "outcome": outcome}
        for outcome, references in (("good", good), ("bad", bad))
        for reference in references or ()
    ]
    if bool(rows) == bool(file):
        raise InvalidInput(Message("outcome_arguments_invalid"))
    file_options = options.build_file_options(sheet, None, header, encoding)
    if rows:
        options.reject_dependent_options("FILE", {f"--{name}": True for name in file_options})
    with open_client() as client, terminal.show_progress() as progress:
        summary = client.report_outcomes(
            file or rows, model=model, file_options=file_options, progress=progress
        )
    if as_json:
        terminal.print_json(summary)
    else:
        views.print_outcome_summary(summary, [row["reference"] for row in rows])
    if summary["rejected"]:
        raise Exit(ExitCode.COMPLETED_WITH_ERRORS)
