"""Monitoring findings and bin labels, with the column labels and number formats of the page."""

import re
from collections.abc import Mapping
from datetime import datetime

from loandesk.console.formatting import Formatter
from loandesk.inputs.columns import Column
from loandesk.messages import Message, Parameter
from loandesk.schemas.monitoring import Finding
from loandesk.scoring.labels import build_label, get_category_label

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[+-]?\d+)?")
_SPECIAL_BIN_LABELS = {
    "(blank)": Message("bin_of_blanks"),
    "(other)": Message("bin_of_other_values"),
    "any": Message("bin_of_all_numbers"),
}


def format_bin_label(formatter: Formatter, label: str, column: Column | None) -> str:
    """Return the `label` of a bin of `column`, or of the score if `column` is None."""
    is_category = column is not None and column.type == "category"
    if label in _SPECIAL_BIN_LABELS and not (is_category and label == "any"):
        return _SPECIAL_BIN_LABELS[label].render(formatter.language)
    if column is None:
        label = _NUMBER.sub(lambda match: formatter.format_percent(float(match[0])), label)
        # The "<" is meaningless for rounded edges, and without it the label fits one line.
        return label.replace("% – < ", "–")
    if is_category:
        return get_category_label(column, label, formatter.language)
    return _NUMBER.sub(lambda match: formatter.format_exact(float(match[0])), label)


def render_finding(formatter: Formatter, finding: Finding, columns: Mapping[str, Column]) -> str:
    """Return the text of `finding`. Its parameters hold column names and English numerals."""
    column = columns.get(finding.get("feature", ""))

    def localize_parameter(name: str, value: Parameter) -> Parameter:
        match name, value:
            case _, Message() as message:
                return localize_message(message)
            case "feature", _ if column:
                return build_label(column, formatter.language)
            case "label", str(label):
                return format_bin_label(formatter, label, column)
            case "since", str(timestamp):
                return formatter.format_minute(datetime.fromisoformat(timestamp))
        return value

    def localize_message(message: Message) -> Message:
        for name, value in message.parameters.items():
            message.parameters[name] = localize_parameter(name, value)
        return message

    return localize_message(Message.from_json(finding)).render(formatter.language, "console")
