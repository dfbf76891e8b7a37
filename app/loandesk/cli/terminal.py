"""Terminal output. Data is never interpreted as markup or as an escape sequence."""

import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from loandesk.messages import Language, Message
from loandesk.schemas.errors import localize_items

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

    from loandesk.client.serialization import ProgressCallback

# For a pipe or a file, where lines must not wrap.
_UNLIMITED_WIDTH = 10_000
_MAX_UNWRAPPED_WIDTH = 32


class StyledText(NamedTuple):
    text: object
    style: str


class NumericText(str):
    """A formatted number, which a table aligns to the right."""


def format_percent(fraction: float | None) -> NumericText | None:
    return None if fraction is None else NumericText(f"{fraction:.1%}")


def format_decimal(number: float | None, precision: int = 3) -> NumericText | None:
    return None if number is None else NumericText(f"{number:.{precision}f}")


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, pluralized if necessary."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_value(value: object) -> str:
    """Return `value` as text, with control and bidirectional characters escaped, as in \\x1b."""
    match value:
        case None:
            return "-"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M}"
        case bool():
            return "true" if value else "false"
        # Below 2**53 every digit of an integer is exact, and it may be an identifier.
        case float() if value.is_integer() and abs(value) < 2**53:
            return f"{value:.0f}"
        case float():
            return f"{value:.12g}"
    return "".join(map(_escape_character, str(value)))


def _escape_character(character: str) -> str:
    if character.isprintable() or unicodedata.category(character) == "Zs":
        return character
    return character.encode("unicode_escape").decode()


def render_message(message: Message, language: Language | None = None) -> str:
    """Return the text of `message` with CLI remedies. `language` defaults to English."""
    return message.render(language or "en", "cli")


def _create_console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, width=None if is_terminal else _UNLIMITED_WIDTH, highlight=False)


def get_width() -> int:
    """Return the number of columns available on standard output."""
    return _create_console().width


def _build_text(*parts: object) -> Text:
    from rich.text import Text

    styled = (part if isinstance(part, StyledText) else StyledText(part, "") for part in parts)
    return Text.assemble(*((format_value(text), style) for text, style in styled))


def print_line(*parts: object) -> None:
    _create_console().print(_build_text(*parts), soft_wrap=True)


def print_heading(text: str) -> None:
    print_line()
    print_line(StyledText(text, "bold"))


def print_list(title: str, items: Iterable[str]) -> None:
    """Print `items` as a bulleted list under `title`. Print nothing if there are no items."""
    if rows := [("-", item) for item in items]:
        print_heading(title)
        print_table(None, rows, column_gap=1)


def print_warnings(title: str, items: Iterable[Mapping[str, Any]]) -> None:
    """Print the warnings or findings `items` as a list under `title`, with CLI remedies."""
    print_list(title, (item["text"] for item in localize_items(items, "en", "cli")))


def print_fields(fields: Mapping[str, object]) -> None:
    """Print the label and the value of each item of `fields` whose value is not None."""
    rows = [(StyledText(name, "dim"), value) for name, value in fields.items() if value is not None]
    print_table(None, rows)


def print_table(
    header: Sequence[str] | None, rows: Iterable[Sequence[object]], column_gap: int = 2
) -> None:
    """Print `rows` as a table. If it has a `header`, numeric columns are right-aligned."""
    from rich.table import Table

    rows = list(rows)
    table = Table(box=None, show_header=bool(header), padding=(0, column_gap, 0, 0), pad_edge=False)
    text_rows = [[_build_text(cell) for cell in row] for row in rows]
    for index, column in enumerate(zip(*rows, strict=True)):
        # An id must stay on one line to be copied, so the other columns wrap first.
        no_wrap = index == 0 and all(row[0].cell_len <= _MAX_UNWRAPPED_WIDTH for row in text_rows)
        table.add_column(
            _build_text(header[index] if header else ""),
            justify="right" if header and _is_numeric_column(column) else "left",
            overflow="fold",
            no_wrap=no_wrap,
        )
    for row in text_rows:
        table.add_row(*row)
    console = _create_console()
    with console.capture() as capture:
        console.print(table)
    for line in capture.get().splitlines():
        print(line.rstrip(" "))


def _is_numeric_column(column: Iterable[object]) -> bool:
    cells = [cell for cell in column if cell is not None]
    return bool(cells) and all(isinstance(cell, int | float | NumericText) for cell in cells)


def print_json(content: object) -> None:
    from loandesk.client.serialization import serialize_json

    print(serialize_json(content, indent=2))


def print_notice(message: Message, language: Language | None = None) -> None:
    """Print `message` on standard error, so that standard output holds only the result."""
    print(format_value(render_message(message, language)), file=sys.stderr)


def print_error(message: Message, language: Language | None = None) -> None:
    """Print the program name and `message` as one line on standard error."""
    print(f"loandesk: {format_value(render_message(message, language))}", file=sys.stderr)


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that updates a progress bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda stage, fraction: None
        return
    from rich import progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=_create_console(stderr=True),
        transient=True,
    ) as progress_bar:
        progress_bar.add_task("Waiting for the server", total=None)
        [task] = progress_bar.tasks

        def update_progress(stage: str, fraction: float | None) -> None:
            # `Progress.update` cannot reset the total to unknown, and stops the timer at 100%.
            task.description = format_value(stage[:1].upper() + stage[1:])
            task.total, task.completed = (None, 0) if fraction is None else (1, fraction)

        yield update_progress
