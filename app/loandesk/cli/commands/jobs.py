"""The `jobs` subcommands, for background batches and trainings."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from loandesk.cli import batch_results, options, terminal
from loandesk.cli.connection import open_client
from loandesk.cli.exit_codes import ExitCode
from loandesk.cli.views.decisions import ROW_ERROR
from loandesk.cli.views.jobs import print_job, print_jobs
from loandesk.problems import Forbidden, NotFound
from loandesk.schemas.batch_jobs import BatchJob
from loandesk.schemas.jobs import JobKind
from loandesk.schemas.models import Job, JobState

app = Typer(help="List, show and cancel jobs, and fetch a batch's results.", no_args_is_help=True)

_JobId = Annotated[str, Argument(metavar="ID", help="An id from `loandesk score --background`.")]
_AnyJobId = Annotated[str, Argument(metavar="ID", help="A background batch's or a training's id.")]


@app.command("list")
def list_jobs(
    kind: Annotated[
        JobKind | None, Option(metavar=options.format_choices(JobKind), help="Only this kind.")
    ] = None,
    state: Annotated[
        JobState | None, Option(metavar=options.format_choices(JobState), help="Only this state.")
    ] = None,
    model: Annotated[str | None, Option(help="Only this model's jobs.")] = None,
    limit: Annotated[int, Option(min=1, help="The maximum number of rows.")] = 100,
    as_json: options.JsonFlag = False,
) -> None:
    """List trainings and background batches, newest first."""
    with open_client() as client:
        jobs = list(islice(client.jobs(kind=kind, state=state, model=model), limit))
    terminal.print_json(jobs) if as_json else print_jobs(jobs)


@app.command("show")
def show_job(job_id: _AnyJobId, as_json: options.JsonFlag = False) -> None:
    """Show a job's state and progress."""
    with open_client() as client:
        job = _call_for_job_kind(job_id, client.get_batch, client.get_training)
    terminal.print_json(job) if as_json else print_job(job)


@app.command("cancel")
def cancel_job(job_id: _AnyJobId, as_json: options.JsonFlag = False) -> None:
    """Cancel a job. The decisions that a batch has recorded remain."""
    with open_client() as client:
        job = _call_for_job_kind(job_id, client.cancel_batch, client.cancel_training)
    terminal.print_json(job) if as_json else print_job(job)


@app.command("results")
def fetch_results(
    job_id: _JobId,
    output: Annotated[Path | None, Option(help="Write the results here, as CSV.")] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Wait for a background batch and print its results. Ctrl-C leaves it running."""
    with open_client() as client:
        if output:
            batch_results.check_output_path(output)
        with terminal.show_progress() as progress:
            is_recorded = client.wait_for_batch(job_id, progress=progress)["record"]
            if output:
                warnings = client.export_batch_results(job_id, output, progress=progress)
            else:
                results = client.get_batch_results(job_id)
    style = batch_results.OutputStyle(is_recorded, None, as_json)
    if output:
        counts = batch_results.summarize_csv(output, warnings, style)
    else:
        counts = batch_results.print_results(results, style, "--output FILE")
    if counts[ROW_ERROR]:
        raise Exit(ExitCode.COMPLETED_WITH_ERRORS)


def _call_for_job_kind(
    job_id: str, call_batch: Callable[[str], BatchJob], call_training: Callable[[str], Job]
) -> BatchJob | Job:
    """Return the result of whichever function finds `job_id`. An id does not show its kind."""
    try:
        return call_batch(job_id)
    except (NotFound, Forbidden) as batch_problem:
        try:
            return call_training(job_id)
        except Forbidden as training_problem:
            # A client may not read trainings, and needs to hear that its batch was not found.
            is_role_error = training_problem.code == "role_forbidden"
            raise (batch_problem if is_role_error else training_problem) from None
