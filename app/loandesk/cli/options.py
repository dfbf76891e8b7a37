"""Options that several commands share, and the parsing and validation of arguments."""

import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from typer import Argument, BadParameter, Context, Option, Typer

from loandesk.messages import Message
from loandesk.problems import InvalidInput


def parse_timestamp(text: str) -> datetime:
    try:
        timestamp = datetime.fromisoformat(text)
    except ValueError:
        raise BadParameter(Message("invalid_timestamp_option").render("en", "cli")) from None
    return timestamp.replace(tzinfo=timestamp.tzinfo or UTC)


# Plain assignments, because typer does not resolve `type` aliases of Annotated.
ModelArgument = Annotated[str, Argument(metavar="MODEL", help="The model's name.")]
JsonFlag = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
NoteOption = Annotated[str | None, Option(help="A note for the record.")]
CandidateOption = Annotated[int | None, Option(help="Try this version, not the live one.")]
AcceptNewInputsFlag = Annotated[
    bool,
    Option("--accept-new-inputs", help="Proceed even if callers must send a new or changed input."),
]
SinceOption = Annotated[
    datetime | None,
    Option("--from", parser=parse_timestamp, metavar="TIME", help="Inclusive; UTC by default."),
]
UntilOption = Annotated[
    datetime | None, Option("--to", parser=parse_timestamp, metavar="TIME", help="Exclusive.")
]
ExpiresAtOption = Annotated[
    datetime | None,
    Option("--expires-at", parser=parse_timestamp, metavar="TIME", help="UTC by default."),
]

_FILE_PANEL = "File format, if detection fails"
SheetOption = Annotated[str | None, Option(help="The sheet to read.", rich_help_panel=_FILE_PANEL)]
DecimalOption = Annotated[
    Literal[".", ","] | None, Option(help="The decimal separator.", rich_help_panel=_FILE_PANEL)
]
HeaderOption = Annotated[
    str | None, Option(metavar="A,B,C", help="The column names.", rich_help_panel=_FILE_PANEL)
]
EncodingOption = Annotated[
    str | None, Option(help="The Windows code page, such as cp1258.", rich_help_panel=_FILE_PANEL)
]


def format_choices(literal_alias: Any) -> str:
    """Return a metavar with the values of `literal_alias`; typer would show only its name."""
    return f"<{'|'.join(get_args(literal_alias.__value__))}>"


def omit_none(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def build_file_options(
    sheet: str | None, decimal: str | None, header: str | None, encoding: str | None
) -> dict[str, Any]:
    """Return the API's file options for the arguments that are set."""
    column_names = [name.strip() for name in header.split(",")] if header else None
    return omit_none(sheet=sheet, decimal=decimal, header=column_names, encoding=encoding)


def reject_conflicting_options(other_option: str, values: Mapping[str, object]) -> None:
    """Raise InvalidInput if an option in `values` is set, since `other_option` would ignore it."""
    for option in _find_set_options(values):
        raise InvalidInput(Message("conflicting_options", option=option, other_option=other_option))


def reject_dependent_options(missing_option: str, values: Mapping[str, object]) -> None:
    """Raise InvalidInput if an option in `values` is set, since it requires `missing_option`."""
    for option in _find_set_options(values):
        raise InvalidInput(
            Message("option_requires_option", option=option, required_option=missing_option)
        )


def _find_set_options(values: Mapping[str, object]) -> Iterator[str]:
    return (name for name, value in values.items() if value is not None and value is not False)


def read_json_object(path: Path) -> dict[str, Any]:
    """Return the JSON object in the file `path`, or on standard input if `path` is `-`."""
    is_stdin = str(path) == "-"
    source = Message("standard_input") if is_stdin else str(path)
    try:
        content = sys.stdin.buffer.read() if is_stdin else path.read_bytes()
        document = json.loads(content, object_pairs_hook=_build_unique_dict)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(Message("json_file_invalid", source=source, cause=str(error))) from None
    if not isinstance(document, dict):
        raise InvalidInput(Message("json_file_not_object", source=source))
    return document


def read_applicant(assignments: list[str] | None, path: Path | None) -> dict[str, Any]:
    """Return the JSON object in `path`, overridden by the NAME=VALUE `assignments`."""
    if not assignments and path is None:
        raise InvalidInput(Message("applicant_argument_missing"))
    applicant = read_json_object(path) if path else {}
    return applicant | _build_unique_dict(map(_parse_assignment, assignments or ()))


def _build_unique_dict(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict. Raise InvalidInput if a key is duplicated."""
    pairs = list(pairs)
    for name, count in Counter(name for name, _ in pairs).most_common(1):
        if count > 1:
            raise InvalidInput(Message("duplicate_argument_name", name=name))
    return dict(pairs)


def _parse_assignment(argument: str) -> tuple[str, float | str | None]:
    """Return the name and the value of the NAME=VALUE `argument`. An empty value is None."""
    name, separator, text = argument.partition("=")
    if not name or not separator:
        raise InvalidInput(Message("invalid_assignment_argument", argument=argument))
    # As text, "7.125" is ambiguous to the server: the point may be a thousands separator. Here it
    # is a decimal point. Text that would not round-trip through float, such as 007, stays text.
    if name != "reference" and "." in text:
        with suppress(ValueError):
            decimal_count = len(text.split(".")[1])
            if f"{float(text):.{decimal_count}f}" == text:
                return name, float(text)
    return name, text or None


def set_default_command(app: Typer, command: Callable[[bool], None]) -> None:
    """Run `command`, with the value of --json, when `app` is invoked without a subcommand."""

    @app.callback(invoke_without_command=True)
    def run_default_command(context: Context, as_json: JsonFlag = False) -> None:
        subcommand = context.invoked_subcommand
        if subcommand is None:
            command(as_json)
        elif as_json:
            raise InvalidInput(Message("json_flag_misplaced", subcommand=subcommand))
