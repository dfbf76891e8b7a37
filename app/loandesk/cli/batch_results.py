"""The output of a batch's results, for `score --file` and `jobs results`."""

import csv
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from loandesk.cli import terminal
from loandesk.cli.views import decisions as views
from loandesk.messages import Language, Message
from loandesk.problems import InvalidInput
from loandesk.schemas.common import ApiWarning

if TYPE_CHECKING:
    from loandesk.client.client import FileResults

_MAX_PRINTED_ROWS = 100


class OutputStyle(NamedTuple):
    is_recorded: bool
    language: Language | None
    as_json: bool


def check_output_path(output_path: Path, input_path: Path | None = None) -> None:
    if not output_path.exists():
        return
    if input_path and output_path.samefile(input_path):
        raise InvalidInput(Message("output_overwrites_input"))
    # The results are read back to be counted, which would block on a pipe.
    if not output_path.is_file():
        raise InvalidInput(Message("output_not_regular_file"))


def summarize_csv(path: Path, warnings: list[ApiWarning], style: OutputStyle) -> Counter[str]:
    """Print and return the row count of each result type in the CSV file `path`."""
    _print_warnings(warnings, style.language)
    with path.open(encoding="utf-8-sig", newline="") as output_file:
        counts = Counter(row["decision"] or views.ROW_ERROR for row in csv.DictReader(output_file))
    if style.as_json:
        terminal.print_json({name: counts[name] for name in views.RESULT_TYPES})
    else:
        views.print_batch_counts(counts, is_recorded=style.is_recorded)
        terminal.print_line(f"Results written to {path}.")
    return counts


def print_results(results: FileResults, style: OutputStyle, export_arguments: str) -> Counter[str]:
    """Print `results`, and return the row count of each result type.

    If the table is truncated, suggest `export_arguments`.
    """
    _print_warnings(results.warnings, style.language)
    counts = Counter(str(result.get("decision", views.ROW_ERROR)) for result in results)
    if style.as_json:
        terminal.print_json(results)
        return counts
    views.print_batch_results(results[:_MAX_PRINTED_ROWS], style.language)
    views.print_batch_counts(counts, is_recorded=style.is_recorded)
    if len(results) > _MAX_PRINTED_ROWS:
        terminal.print_line(
            f"First {_MAX_PRINTED_ROWS} rows only. For all, add: {export_arguments}"
        )
    return counts


def _print_warnings(warnings: list[ApiWarning], language: Language | None) -> None:
    for warning in warnings:
        terminal.print_notice(Message.from_json(warning), language)
