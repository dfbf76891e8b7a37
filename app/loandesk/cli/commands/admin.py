"""The commands that need no running server and no API key."""

import gc
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from loandesk.cli import options, terminal
from loandesk.cli.exit_codes import ExitCode
from loandesk.messages import Message, truncate
from loandesk.problems import InvalidInput

if TYPE_CHECKING:
    from loandesk.settings import Settings

_PANEL = "Operations"
_MAX_DRIFT = 3
_SUMMARIZED_TABLES = ("versions", "decisions", "events")

app = Typer()


@app.command("sample", rich_help_panel="Models")
def write_sample_book(
    file: Annotated[
        Path | None, Argument(help="The CSV file to write. By default, standard output.")
    ] = None,
    row_count: Annotated[int, Option("--rows", min=1)] = 10_000,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same book.")] = 0,
    drift: Annotated[
        float, Option(help="Lower incomes by this many standard deviations, such as 0.7.")
    ] = 0.0,
    spec_path: Annotated[
        Path | None, Option("--spec", help="Also write the book's training spec to this file.")
    ] = None,
) -> None:
    """Write a synthetic loan book."""
    if not abs(drift) <= _MAX_DRIFT:
        message = Message("drift_out_of_range", max_drift=_MAX_DRIFT)
        raise InvalidInput.for_field("--drift", message)
    from loandesk.sample_data import SAMPLE_SPEC, is_sample_file, write_sample

    try:
        for existing in filter(Path.is_file, filter(None, (file, spec_path))):
            if existing.stat().st_size and not is_sample_file(existing):
                raise InvalidInput(Message("sample_would_overwrite", path=str(existing)))
        if file:
            with file.open("w", encoding="utf-8", newline="") as output_file:
                write_sample(output_file, row_count, seed, drift)
        if spec_path:
            spec_json = json.dumps(SAMPLE_SPEC, indent=2, ensure_ascii=False)
            spec_path.write_text(f"{spec_json}\n", encoding="utf-8")
    except OSError as error:
        path = str(error.filename or file)
        raise InvalidInput(Message("file_write_failed", path=path, cause=error.strerror)) from None
    if file is None:
        write_sample(sys.stdout, row_count, seed, drift)


@app.command("serve", rich_help_panel=_PANEL)
def run_server(
    host: str = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    workers: Annotated[int, Option(min=1, help="More than one requires PostgreSQL.")] = 1,
) -> None:
    """Migrate the database, train the starter models if it is empty, and serve."""
    # Imports create only long-lived objects, so collecting garbage during them wastes time.
    gc.set_threshold(500_000)
    from loandesk.server import runner

    runner.serve(_load_settings(), host, port, workers)


@app.command("verify", rich_help_panel=_PANEL)
def verify_record(
    model: Annotated[str | None, Option(help="Replay only this model's decisions.")] = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    checkpoint: Annotated[
        str | None,
        Option(metavar="DIGEST", help="Also check that the record still contains this checkpoint."),
    ] = None,
) -> None:
    """Check the hash chain, replay decisions, and report every difference. Exits with 1 if any."""
    from loandesk.services.chain.checkpoints import parse_checkpoint
    from loandesk.services.decisions import verification

    digest = None if checkpoint is None else parse_checkpoint(checkpoint)
    result = verification.verify_record(_load_settings(), model, since, until, digest)
    for difference in result.differences:
        text = terminal.render_message(difference.message)
        print(terminal.format_value(f"{difference.id}: {text}"))
    print(
        f"Replayed: {result.replayed_count}. Erased, so not replayed: {result.erased_count}. "
        f"Differences: {len(result.differences)}."
    )
    if result.differences:
        raise Exit(ExitCode.COMPLETED_WITH_ERRORS)


@app.command("checkpoint", rich_help_panel=_PANEL)
def print_checkpoint() -> None:
    """Print a digest of the record so far, to keep elsewhere for `verify --checkpoint`."""
    from loandesk.services.chain.checkpoints import create_checkpoint

    print(create_checkpoint(_load_settings()))


@app.command("backup", rich_help_panel=_PANEL)
def create_backup(file: Annotated[Path, Argument(help="A new file.")]) -> None:
    """Copy the whole database to one SQLite file. The server may be running."""
    from loandesk.services.operations import backups

    row_counts = backups.create_backup(_load_settings(), file)
    print(f"Backed up to {file}: {_format_row_counts(row_counts)}.")


@app.command("restore", rich_help_panel=_PANEL)
def restore_backup(
    file: Annotated[Path, Argument(help="A backup, or a stopped server's SQLite file.")],
    keep_key: Annotated[
        list[str] | None, Option(metavar="ID", help="Do not revoke this key. Repeatable.")
    ] = None,
    keep_all_keys: Annotated[
        bool, Option("--keep-all-keys", help="Only if no key was revoked after the backup.")
    ] = False,
) -> None:
    """Restore a backup into an empty database. This also moves an installation to PostgreSQL."""
    from loandesk.services.operations import backups

    result = backups.restore_backup(
        _load_settings(), file, None if keep_all_keys else keep_key or ()
    )
    print(f"Restored {_format_row_counts(result.row_counts)}.")
    if result.revoked_keys:
        revoked = [f"{key.id} ({truncate(key.name)})" for key in result.revoked_keys]
        print(Message("restored_keys_revoked", keys=revoked).render("en", "cli"))


def _load_settings() -> Settings:
    """Configure logging, and return the server settings from the environment."""
    from pydantic import ValidationError

    from loandesk.settings import Settings
    from loandesk.telemetry.logs import configure_logging

    configure_logging()
    try:
        return Settings()
    except ValidationError as error:
        first_error = error.errors()[0]
        variable = f"LOANDESK_{first_error['loc'][0]}".upper()
        message = Message("invalid_environment_variable", cause=first_error["msg"])
        raise InvalidInput.for_field(variable, message) from None


def _format_row_counts(row_counts: Mapping[str, int]) -> str:
    return ", ".join(f"{row_counts[table]} {table}" for table in _SUMMARIZED_TABLES)
