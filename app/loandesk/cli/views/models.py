"""Prints models, versions, policies and releases."""

from collections.abc import Mapping, Sequence
from typing import Any

from loandesk.cli import terminal
from loandesk.cli.terminal import NumericText, format_decimal, format_percent, format_value
from loandesk.cli.views.scorecards import print_card
from loandesk.messages import Message
from loandesk.schemas.errors import localize_items
from loandesk.schemas.models import (
    BlankApprovals,
    ColumnReport,
    ModelSummary,
    ModelVersion,
    PolicyVersion,
    Release,
)

_MAX_PRINTED_CATEGORIES = 8
_MAX_PRINTED_FEATURES = 10
_BOUND_LABELS = {"minimum": "from", "maximum": "up to"}


def print_model_list(summaries: Sequence[ModelSummary]) -> None:
    if not summaries:
        terminal.print_line("No models. To create one: loandesk train")
        return
    rows = [
        (
            summary["name"],
            summary["version"],
            summary["policy"],
            format_decimal(summary["threshold"]),
            format_decimal(summary["refer_from"]),
        )
        for summary in summaries
    ]
    terminal.print_table(("Model", "Live version", "Policy", "Threshold", "Refer from"), rows)


def print_model_inputs(summary: ModelSummary) -> None:
    model, schema, example = summary["name"], summary["schema"], summary["example"]
    if schema is None or example is None:
        terminal.print_line(f"No live version. To list versions: loandesk models {model} --history")
        return
    print_model_list([summary])
    terminal.print_line()
    rows = [
        (
            name,
            format_value(example[name]) if name in example else "(optional)",
            _format_accepted_values(field_schema),
        )
        for name, field_schema in schema["properties"].items()
    ]
    terminal.print_table(("Input", "Example", "Accepted values"), rows)


def _format_accepted_values(field_schema: Mapping[str, Any]) -> str:
    """Return the categories, or the type, bounds and special codes, of a field's JSON Schema."""
    if categories := field_schema.get("examples"):
        text = ", ".join(map(format_value, categories[:_MAX_PRINTED_CATEGORIES]))
        omitted_count = len(categories) - _MAX_PRINTED_CATEGORIES
        return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text
    if "number" not in field_schema["type"]:
        return "text"
    range_schema, special_schema = field_schema.get("anyOf", [field_schema, {}])
    bounds = [
        f"{label} {format_value(range_schema[key])}"
        for key, label in _BOUND_LABELS.items()
        if key in range_schema
    ]
    special_codes = [f"or {format_value(code)}" for code in special_schema.get("enum", ())]
    units = [f"({unit})"] if (unit := field_schema.get("unit")) else []
    return " ".join(["a number", *units, *bounds, *special_codes])


def print_version_list(versions: Sequence[ModelVersion], live_version: int | None) -> None:
    rows = [
        (
            version["version"],
            version["spec"]["algorithm"],
            NumericText(f"{version['rows']:,}"),
            format_decimal(version["validation"]["auc"]) if version["validation"] else None,
            version["created_at"],
            version["author"],
            "live" if version["version"] == live_version else "",
        )
        for version in versions
    ]
    header = ("Version", "Algorithm", "Rows", "AUC", "Trained (UTC)", "Author", "")
    terminal.print_table(header, rows)


def print_training_result(version: ModelVersion, *, is_activated: bool) -> None:
    """Print the report of the new `version`, and the command that activates it if necessary."""
    print_training_report(version)
    terminal.print_line()
    number = version["version"]
    if is_activated:
        terminal.print_line(f"Version {number} is live.")
    else:
        command = f"loandesk activate {version['model']} {number}"
        terminal.print_line(f"Version {number} is not live. To activate it: {command}")


def print_training_report(version: ModelVersion) -> None:
    validation, cutoff, row_count = version["validation"], version["at_threshold"], version["rows"]
    fields = {
        "Model": f"{version['model']}, version {version['version']}",
        "Algorithm": version["spec"]["algorithm"],
        "Imported" if "imported" in version else "Trained": (
            f"{format_value(version['created_at'])} UTC, by {version['author']}"
        ),
        "Note": version.get("note"),
        "Loans": f"{row_count:,}, of which {format_percent(version['good_rows'] / row_count)} good"
        if row_count
        else None,
        "Excluded rows": version["rows_left_out"] or None,
        "Inputs": len(version["features"]),
        "Leaves": version["summary"].get("leaves"),
        "AUC": "not measured",
    }
    if validation:
        lower, upper = map(format_decimal, validation["auc_interval"])
        fields["AUC"] = f"{format_decimal(validation['auc'])} (95% interval: {lower} to {upper})"
    if cutoff:
        effect = f"{cutoff['threshold']:.4g} approves {format_percent(cutoff['approval_rate'])}"
        bad_rate = format_percent(cutoff["bad_rate"])
        fields["Threshold"] = f"{effect}, of whom {bad_rate} bad" if bad_rate else effect
    terminal.print_fields(fields)
    if validation:
        terminal.print_line()
        rows = [
            (importance["feature"], format_decimal(importance["auc_loss"]))
            for importance in validation["importance"][:_MAX_PRINTED_FEATURES]
        ]
        terminal.print_table(("Most important inputs", "AUC loss if permuted"), rows)
    print_card(version["summary"])
    terminal.print_list(
        "Directions and codes",
        (
            f"{column['name']}: {text}"
            for column in version["columns"]
            if column["role"] != "left_out" and (text := _render_setting_reasons(column))
        ),
    )
    _print_blank_approvals(version.get("blank_approvals"))
    terminal.print_list(
        "Excluded columns",
        (
            f"{column['name']}: {_render_exclusion_reason(column)}"
            for column in version["columns"]
            if column["role"] == "left_out"
        ),
    )
    terminal.print_warnings("Warnings", version["warnings"])


def _render_setting_reasons(column: ColumnReport) -> str:
    reasons = [
        reason
        for reason in column.get("setting_reasons", ())
        if reason["key"] != "blank" and reason["code"] != "setting_declared"
    ]
    return " ".join(reason["text"] for reason in localize_items(reasons, "en", "cli"))


def _print_blank_approvals(approvals: BlankApprovals | None) -> None:
    if not approvals or not (inputs := [item for item in approvals["inputs"] if item["share"]]):
        return
    terminal.print_heading("Declines that a blank would turn into approvals")
    rows = [(item["feature"], item["blank"], format_percent(item["share"])) for item in inputs]
    terminal.print_table(("Input", "Setting", "Share of declines"), rows)
    terminal.print_line(
        "If applicants can withhold an input, retrain with its blank set to "
        "worst (scored as the worst value) or refer (sent to a reviewer)."
    )


def _render_exclusion_reason(column: ColumnReport) -> str | None:
    # A version that an earlier release trained has only the text.
    if not (code := column.get("reason_code")):
        return column["reason"]
    parameters = column.get("reason_parameters", {})
    message = Message.from_json({"code": code, "parameters": parameters, "text": column["reason"]})
    return terminal.render_message(message)


def print_release(release: Release) -> None:
    """Print the state after an activation or a policy change, and the effect of its threshold."""
    model, version, policy = release["model"], release["version"], release["policy"]
    terms = f"policy {policy}, threshold {format_value(release['threshold'])}"
    if not release["in_force"]:
        terminal.print_line(f"Proposed for {model}: {terms}.")
        terminal.print_line(f"Another admin must run: loandesk activate {model} --policy {policy}")
    elif version is None:
        terminal.print_line(f"{model} has {terms}, but no version is live.")
    else:
        terminal.print_line(f"{model} now uses version {version} and {terms}.")
    if policy_cutoff := release["at_threshold"]:
        cutoffs = {cutoff["threshold"]: cutoff for cutoff in [*release["cutoffs"], policy_cutoff]}
        rows = [
            (
                format_decimal(threshold),
                cutoff.get("points"),
                format_percent(cutoff["approval_rate"]),
                format_percent(cutoff["bad_rate"]),
                "<- this policy" if cutoff is policy_cutoff else "",
            )
            for threshold, cutoff in sorted(cutoffs.items())
        ]
        terminal.print_heading("On held-out loans")
        terminal.print_table(("Threshold", "Points", "Approved", "Bad rate", ""), rows)
    _print_blank_approvals(release.get("blank_approvals"))
    terminal.print_warnings("Warnings", release["warnings"])


def print_policy(policy: PolicyVersion) -> None:
    terms, points = policy["terms"], policy["terms"]["points"]
    terminal.print_fields(
        {
            "Policy": policy["policy"],
            "Created": f"{format_value(policy['created_at'])} UTC, by {policy['author']}",
            "Threshold": terms["threshold"],
            "Refer from": terms["refer_from"],
            "Points": f"{points['base']:g} at odds of {points['odds']:g} to 1; "
            f"{points['double']:g} more double the odds",
        }
    )
    print_rules(policy)


def print_rules(policy: PolicyVersion) -> None:
    terminal.print_list("Rules", list(map(_format_rule, policy["terms"]["rules"])) or ["None."])
    terms = policy["terms"]
    terminal.print_list(
        "Ranges", (_format_bounds(*item) for item in terms.get("fields", {}).items())
    )
    if grades := terms.get("grades"):
        rows = [
            (
                grade["name"],
                grade["from"],
                format_percent(grade["rate"]),
                grade["max_amount"],
            )
            for grade in grades
        ]
        terminal.print_line()
        terminal.print_table(("Grade", "From", "Rate", "Maximum amount"), rows)
    offer = terms.get("offer") or {}
    terminal.print_list(
        "Offer", (f"{key}: {_format_operand(value)}" for key, value in offer.items() if value)
    )


def _format_bounds(name: str, bounds: Mapping[str, float | None]) -> str:
    parts = (
        f"{key} {_format_operand(value)}" for key, value in bounds.items() if value is not None
    )
    return f"{name}: {', '.join(parts)}"


def _format_rule(rule: Mapping[str, Any]) -> str:
    if not (condition := rule.get("when")):
        operands = rule["value"] if isinstance(rule["value"], list) else [rule["value"]]
        values = ", ".join(map(_format_operand, operands))
        condition = f"{rule['field']} {rule['operator']} {values}"
    suffix = ", even if the score declines" if rule.get("overrides_decline") else ""
    return f"{rule['decision']} if {condition} ({rule['code']}){suffix}"


def _format_operand(operand: object) -> str:
    """Format `operand` without rounding. Quotes distinguish "7" from 7 and "true" from true."""
    if isinstance(operand, str):
        return f'"{operand}"'
    return repr(operand).removesuffix(".0") if isinstance(operand, float) else format_value(operand)


def print_policy_list(policies: Sequence[PolicyVersion]) -> None:
    if not policies:
        terminal.print_line("No policies. Activating a version creates one.")
        return
    rows = [
        (
            policy["policy"],
            policy["terms"]["threshold"],
            policy["terms"]["refer_from"],
            len(policy["terms"]["rules"]),
            policy["created_at"],
            policy["author"],
            "in force" if policy["in_force"] else "",
        )
        for policy in policies
    ]
    header = ("Policy", "Threshold", "Refer from", "Rules", "Created (UTC)", "Author", "")
    terminal.print_table(header, rows)
