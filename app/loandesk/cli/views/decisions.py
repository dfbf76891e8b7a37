"""Prints decisions, explanations, batch results and outcome summaries."""

from collections import Counter
from collections.abc import Sequence
from typing import cast

from loandesk.cli import terminal
from loandesk.cli.terminal import NumericText, StyledText, format_percent, format_value
from loandesk.messages import Language, Message
from loandesk.schemas.common import Value
from loandesk.schemas.decisions import (
    DecisionDetail,
    DecisionResponse,
    Explanation,
    Offer,
    OutcomeSummary,
    PathStep,
    RowError,
)
from loandesk.schemas.errors import localize_items

ROW_ERROR = "error"
_RESULT_COLORS = {"approve": "green", "refer": "yellow", "decline": "red", ROW_ERROR: "magenta"}
RESULT_TYPES = tuple(_RESULT_COLORS)

_BAR_WIDTH = 20
_MAX_PERCENT_PRECISION = 10
_MAX_PRINTED_REJECTIONS = 20
_MIN_WIDTH_FOR_ALL_COLUMNS = 120


def print_decision(response: DecisionResponse) -> None:
    _print_decision_fields(response)
    _print_reasons_and_warnings(response)


def _print_decision_fields(response: DecisionResponse) -> None:
    probability, threshold = _format_distinct_percents(
        response["probability"], response["threshold"]
    )
    model, version, policy = response["model"], response["version"], response["policy"]
    terminal.print_fields(
        {
            "Decision": _style_result(response["decision"]),
            "Probability": f"{probability} of a good outcome; the threshold is {threshold}",
            "Points": response["points"],
            **_format_pricing(response),
            "Model": f"{model}, version {version}, policy {policy}",
            "Reference": response["reference"],
            "Id": response.get("id", "none (not recorded)"),
        }
    )


def _format_pricing(response: DecisionResponse) -> dict[str, str]:
    fields = {"Grade": response["grade"]} if "grade" in response else {}
    if offer := response.get("offer"):
        fields["Offer"] = _format_offer(offer)
    if class_probabilities := response.get("class_probabilities"):
        fields["Outcomes"] = ", ".join(
            f"{value} {terminal.format_percent(probability)}"
            for value, probability in sorted(class_probabilities.items(), key=lambda item: -item[1])
        )
    if counter_offer := response.get("counter_offer"):
        grade = f"; grade {counter_offer['grade']}" if counter_offer["grade"] else ""
        fields["Counter-offer"] = _format_offer(counter_offer) + grade
    return fields


def _format_offer(offer: Offer) -> str:
    rate, loss = offer["rate"], offer["expected_loss"]
    return (
        f"{offer['amount']:,.15g}"
        + ("" if rate is None else f" at {rate:.2%}")
        + ("" if loss is None else f"; expected loss {loss:,.2f}")
    )


def _print_reasons_and_warnings(response: DecisionResponse) -> None:
    # A decision's texts are recorded in the requested language, without parameters to render.
    terminal.print_list("Reasons", (reason["text"] for reason in response["reasons"]))
    terminal.print_list("Warnings", (warning["text"] for warning in response["warnings"]))


def _style_result(result_type: str, suffix: str = "") -> StyledText:
    return StyledText(result_type + suffix, f"bold {_RESULT_COLORS[result_type]}")


def _format_input(value: Value) -> str:
    return "blank" if value is None else format_value(value)


def _format_distinct_percents(probability: float, threshold: float) -> tuple[str, str]:
    """Return both values as percentages, with enough precision to differ if they are unequal."""
    for precision in range(1, _MAX_PERCENT_PRECISION + 1):
        percents = f"{probability:.{precision}%}", f"{threshold:.{precision}%}"
        if percents[0] != percents[1] or probability == threshold:
            break
    return percents


def print_explanation(explanation: Explanation) -> None:
    _print_decision_fields(explanation)
    terminal.print_line()
    _print_path(explanation["path"], explanation["baseline"], explanation["threshold"])
    _print_reasons_and_warnings(explanation)
    terminal.print_list(
        "Any one of these would approve",
        (
            f"{counterfactual['feature']} = {_format_input(counterfactual['value'])} "
            f"({format_percent(counterfactual['probability'])})"
            for counterfactual in explanation["what_if"]
        ),
    )


def _print_path(path: Sequence[PathStep], baseline: float, threshold: float) -> None:
    """Print the probability after each step of `path`, starting from `baseline`."""
    empty = NumericText()
    baseline_bar = _format_bar(baseline, threshold)
    rows = [("Before any input", format_percent(baseline), empty, baseline_bar, empty)]
    previous_probability = baseline
    for step_number, step in enumerate(path, start=1):
        probability = step["probability"]
        label = f"{'└' if step_number == len(path) else '├'}─ {_format_step(step)}"
        change = NumericText(f"{100 * (probability - previous_probability):+z.1f}")
        bar = _format_bar(probability, threshold)
        loan_count = NumericText(f"{cases:,.0f}") if (cases := step.get("cases")) else empty
        rows.append((label, format_percent(probability), change, bar, loan_count))
        previous_probability = probability
    count_heading = "Loans" if any(row[-1] for row in rows) else ""
    terminal.print_table(("Path", "Good", "Change", "│ is the threshold", count_heading), rows)


def _format_step(step: PathStep) -> str:
    feature, value = step["feature"], _format_input(step["value"])
    if "paired_with" in step:
        paired_value = _format_input(step["paired_value"])
        return f"{feature} = {value} with {step['paired_with']} = {paired_value}"
    if "branches" in step:
        return f"{feature} = {value}, weighted over {len(step['branches'])} branches"
    if step.get("operator") in ("<=", ">"):
        return f"{feature}: {value} {step['operator']} {_format_input(step['operand'])}"
    return f"{feature} = {value}"


def _format_bar(probability: float, threshold: float) -> str:
    """Return a horizontal bar of length `probability`, with a marker at `threshold`."""
    length, marker_index = round(probability * _BAR_WIDTH), round(threshold * _BAR_WIDTH)
    # Rounding must not move the end of the bar to the wrong side of the marker.
    if probability >= threshold:
        length = max(length, marker_index)
    else:
        length = min(length, max(0, marker_index - 1))
    bar = "█" * length + "·" * (_BAR_WIDTH - length)
    return f"{bar[:marker_index]}│{bar[marker_index:]}"


def print_batch_results(
    results: Sequence[DecisionResponse | RowError], language: Language | None
) -> None:
    """Print one table row per item of `results`, with row errors in `language`."""
    rows = [
        (row_number, result["reference"], *_build_result_cells(result, language))
        for row_number, result in enumerate(results, start=1)
    ]
    terminal.print_table(("Row", "Reference", "Decision", "Good", "Reasons"), rows)
    terminal.print_line()


def _build_result_cells(
    result: DecisionResponse | RowError, language: Language | None
) -> tuple[StyledText, NumericText | None, str]:
    if "error" in result:
        message = Message.from_json(cast(RowError, result)["error"])
        return _style_result(ROW_ERROR), None, terminal.render_message(message, language)
    reason_codes = ", ".join(reason["code"] for reason in result["reasons"])
    return _style_result(result["decision"]), format_percent(result["probability"]), reason_codes


def print_batch_counts(counts: Counter[str], *, is_recorded: bool) -> None:
    terminal.print_line(
        f"{terminal.format_count(counts.total(), 'row')}: {counts['approve']:,} approved, "
        f"{counts['refer']:,} referred, {counts['decline']:,} declined, "
        f"{counts[ROW_ERROR]:,} in error.",
        "" if is_recorded else " Nothing was recorded.",
    )


def print_decision_list(details: Sequence[DecisionDetail]) -> None:
    """Print `details` as a table, with fewer columns on a narrow terminal."""
    if not details:
        terminal.print_line("No matching decisions.")
        return
    header = ("Id", "Created (UTC)", "Decision", "Reference", "Good", "Model", "Outcome")
    rows = [
        (
            detail["id"],
            detail["created_at"],
            _style_result(detail["final_decision"], "*" if detail["review"] else ""),
            detail["reference"],
            format_percent(detail["probability"]),
            detail["model"],
            detail["outcome"],
        )
        for detail in details
    ]
    is_wide = terminal.get_width() >= _MIN_WIDTH_FOR_ALL_COLUMNS
    column_count = len(header) if is_wide else header.index("Good")
    terminal.print_table(header[:column_count], (row[:column_count] for row in rows))
    if any(detail["review"] for detail in details):
        terminal.print_line("* Set by a reviewer.")


def print_decision_detail(detail: DecisionDetail) -> None:
    print_decision(detail)
    terminal.print_heading("Applicant")
    if (applicant := detail["applicant"]) is None:
        terminal.print_line("Erased.")
    else:
        terminal.print_fields({name: _format_input(value) for name, value in applicant.items()})
    if metadata := detail.get("metadata"):
        terminal.print_heading("Metadata")
        terminal.print_fields(metadata)
    history = [(detail["created_at"], f"Requested by {detail['caller']}.")]
    for review in filter(None, [*detail["earlier_reviews"], detail["review"]]):
        reasons = " ".join([*review["reasons"], review["note"] or ""])
        amount = f" {review['amount']:,.15g}" if review["amount"] else ""
        text = f"Reviewed by {review['reviewer']}: {review['decision']}{amount}. {reasons}"
        history.append((review["created_at"], text))
    for report in detail["outcome_history"]:
        text = f"Reported {report['outcome']} by {report['reporter']}."
        history.append((report["created_at"], text))
    terminal.print_heading("History (UTC)")
    terminal.print_table(None, history)


def print_outcome_summary(summary: OutcomeSummary, references: Sequence[str]) -> None:
    """Print `summary`. Rejected rows are labelled by `references`, or by number if it is empty."""
    rejections = summary["rejected"]
    terminal.print_line(
        f"{summary['recorded']:,} recorded, {summary['corrected']:,} corrected, "
        f"{summary['unchanged']:,} unchanged, {len(rejections):,} rejected."
    )
    lines = []
    for rejection in localize_items(rejections[:_MAX_PRINTED_REJECTIONS], "en", "cli"):
        row_number = rejection["row"]
        label = references[row_number - 1] if references else f"Row {row_number}"
        lines.append(f"{label}: {rejection['detail']}")
    if omitted_count := len(rejections) - len(lines):
        lines.append(f"And {omitted_count:,} more, which --json lists.")
    terminal.print_list("Rejected", lines)
    warnings = localize_items(summary["warnings"], "en", "cli")
    terminal.print_list("Warnings", (warning["text"] for warning in warnings))
