"""Prints the preview of a policy."""

from loandesk.cli import terminal
from loandesk.cli.terminal import NumericText, format_decimal, format_percent
from loandesk.schemas.models import PolicyPreview, RuleCounts


def print_policy_preview(preview: PolicyPreview) -> None:
    terminal.print_line(f"Preview of {preview['model']}, version {preview['version']}.")
    if cutoffs := preview["cutoffs"]:
        has_profit = "expected_profit" in cutoffs[0]
        rows = []
        for cutoff in cutoffs:
            notes = ["this policy"] if cutoff["threshold"] == preview["terms"]["threshold"] else []
            notes += ["most profitable"] if cutoff.get("most_profitable") else []
            profit = [NumericText(f"{cutoff['expected_profit']:.2%}")] if has_profit else []
            rows.append(
                (
                    format_decimal(cutoff["threshold"]),
                    cutoff["points"],
                    format_percent(cutoff["approval_rate"]),
                    format_percent(cutoff["bad_rate"]),
                    *profit,
                    f"<- {', '.join(notes)}" if notes else "",
                )
            )
        terminal.print_heading("On held-out loans")
        headers = "Threshold", "Points", "Approved", "Bad rate", *["Profit"] * has_profit, ""
        terminal.print_table(headers, rows)
    if rules := preview["rules"]:
        terminal.print_heading("How often each rule fires")
        terminal.print_table(
            ("Rule", "Decision", "In the book", "Recorded applicants"),
            [
                (r["code"], r["decision"], _format_counts(r["book"]), _format_counts(r["recorded"]))
                for r in rules
            ],
        )
    terminal.print_warnings("Warnings", preview["warnings"])


def _format_counts(counts: RuleCounts) -> str:
    if not counts["applicants"]:
        return "no data"
    unchecked = f", {counts['unchecked']:,} unchecked" if counts["unchecked"] else ""
    return f"{counts['matched']:,} of {counts['applicants']:,}{unchecked}"
