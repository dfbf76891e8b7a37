"""Prints a scorecard, a file's inspection and its characteristic analysis."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from loandesk.cli import terminal
from loandesk.cli.terminal import NumericText, format_decimal, format_percent
from loandesk.schemas.inspection import Inspection
from loandesk.schemas.scorecards import BinDefinition, Characteristic


def print_card(summary: Mapping[str, Any]) -> None:
    """Print the card of a version's `summary`, if it has one."""
    if "card" not in summary:
        return
    scale = summary["scale"]
    terminal.print_heading(
        f"Scorecard: {scale['base']:g} points at odds of {scale['odds']:g} to 1; "
        f"{scale['double']:g} more double the odds"
    )
    rows = [("Base points", "", _format_points(summary["base_points"]))]
    for feature, bins in groupby(summary["card"], key=lambda row: row["feature"]):
        rows += [
            ("" if index else feature, _format_bin(row), _format_points(row["points"]))
            for index, row in enumerate(bins)
        ]
    terminal.print_table(("Input", "Bin", "Points"), rows)


def print_inspection(inspection: Inspection, *, has_bins: bool) -> None:
    terminal.print_fields({"Rows": f"{inspection['rows']:,}"})
    terminal.print_line()
    rows = [
        (
            column["name"],
            column["type"],
            column["blanks"],
            column["role"],
            column["problem"] or column["reason"] or "",
        )
        for column in inspection["columns"]
    ]
    terminal.print_table(("Column", "Type", "Blanks", "Default role", "Note"), rows)
    if characteristics := inspection.get("characteristics"):
        print_characteristics(characteristics, has_bins=has_bins)
    else:
        targets = inspection["possible_targets"]
        terminal.print_list(
            "Possible targets", (f"{item['name']}: {', '.join(item['values'])}" for item in targets)
        )
    terminal.print_warnings("Warnings", inspection["warnings"])


def print_characteristics(characteristics: Sequence[Characteristic], *, has_bins: bool) -> None:
    """Print one line per input, and then each input's bins if `has_bins`."""
    if not characteristics:
        terminal.print_line("This version has no characteristic analysis. Retrain it to get one.")
        return
    terminal.print_heading("Characteristics")
    rows = [
        (
            item["feature"],
            format_decimal(item["information_value"]),
            format_decimal(
                max((period["psi"] for period in item["stability"] or ()), default=None)
            ),
            "".join(
                f"{other['feature']} ({other['correlation']:+.2f})"
                for other in item["correlations"][:1]
            ),
        )
        for item in characteristics
    ]
    terminal.print_table(("Input", "Information value", "Highest PSI", "Most correlated"), rows)
    for item in characteristics if has_bins else ():
        terminal.print_heading(item["feature"])
        bins = [
            (
                _format_bin(row),
                NumericText(f"{row['count']:,}"),
                format_percent(row["bad_rate"]),
                format_decimal(row["weight_of_evidence"]),
            )
            for row in item["bins"]
        ]
        terminal.print_table(("Bin", "Loans", "Bad rate", "Weight of evidence"), bins)


def _format_bin(definition: BinDefinition) -> str:
    return f"code {definition['bin']}" if definition["kind"] == "special" else definition["bin"]


def _format_points(points: float) -> NumericText:
    return NumericText(f"{points:.10g}")
