"""Delimited text: delimiter detection, and parsing into row blocks."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple, TextIO

import numpy as np
import polars as pl

from loandesk.ingest.headers import HEADER_SEARCH_ROWS, compute_mode, count_matching_names
from loandesk.ingest.row_blocks import RectangularBlock, RowBlock, group_into_blocks
from loandesk.inputs.normalization import TYPED_NUMBER_PREFIX
from loandesk.messages import Message
from loandesk.problems import InvalidInput, TooLarge

# In tie-break order: commas and spaces are the most likely to occur inside a cell.
_DELIMITERS = "\t;|, "
_CHARACTERS_PER_SAMPLE = 2**14
_CHARACTERS_PER_BLOCK = 2**21
_MAX_RECTANGLE_WIDTH = 1000
_QUOTED_TEXT_PATTERN = re.compile('"[^"]*"')
_MAX_LINE_LENGTH = 2**20
_MAX_HEADER_WIDTH = 10_000
# Exports write ="007" so that Excel keeps the leading zeros.
_TEXT_FORMULA_PATTERN = re.compile(r'^="([^"]*)"$')
_DELIMITER_DIRECTIVE_PATTERN = re.compile(r'"?sep=([\t;|, ])"?')
# NUL pads fixed-width exports, Ctrl-Z ends DOS files, and concatenated files keep their BOMs.
_IGNORED_CHARACTERS = ("\0", "\x1a", "\ufeff", TYPED_NUMBER_PREFIX)


class _DelimiterScore(NamedTuple):
    """The criteria of a delimiter, in order of precedence. Greater is better."""

    header_match: int
    is_tabular: bool
    is_non_space: bool
    # The share of rows that have the header's width.
    consistency: float


def read_csv_blocks(
    stream: TextIO, header: list[str] | None, expected_keys: Collection[str]
) -> Iterator[RowBlock]:
    """Yield the rows of `stream`. `header` and `expected_keys` guide delimiter detection."""
    # Titles and quoted names are in these first lines, so that the next block can be rectangular.
    lines = _read_lines(stream, _CHARACTERS_PER_SAMPLE)
    while len(list(filter(str.strip, lines))) < HEADER_SEARCH_ROWS and (
        sum(map(len, lines)) + len(lines) < _CHARACTERS_PER_BLOCK
        and (next_lines := _read_lines(stream, _CHARACTERS_PER_SAMPLE))
    ):
        lines += next_lines
    if lines and (directive := _DELIMITER_DIRECTIVE_PATTERN.fullmatch(lines[0])):
        delimiter, lines[0] = directive[1], ""
    else:
        sample = list(islice(filter(str.strip, lines), HEADER_SEARCH_ROWS))
        # Absent delimiters split the sample alike, so the first represents them all.
        sample_text = "".join(sample)
        first_absent = next((each for each in _DELIMITERS if each not in sample_text), None)
        delimiter = max(
            (each for each in _DELIMITERS if each in sample_text or each == first_absent),
            key=lambda candidate: _score_delimiter(sample, candidate, header, expected_keys),
        )
    yield from _parse_lines(lines, stream, delimiter, 1)
    first_row_number = 1 + len(lines)
    while (text := _read_text(stream, _CHARACTERS_PER_BLOCK)) is not None:
        if (frame := _parse_rectangle(text, delimiter)) is not None:
            yield RectangularBlock.from_frame(first_row_number, frame)
            first_row_number += frame.height
        else:
            lines = _split_lines(text)
            yield from _parse_lines(lines, stream, delimiter, first_row_number)
            first_row_number += len(lines)


def _parse_lines(
    lines: list[str], stream: TextIO, delimiter: str, first_row_number: int
) -> Iterator[RowBlock]:
    """Yield the rows of `lines`, to which `_parse_quoted` may append."""
    if delimiter == " " or any('"' in line for line in lines):
        yield from group_into_blocks(_parse_quoted(lines, stream, delimiter, first_row_number))
    elif lines:
        yield _split_unquoted(lines, delimiter, first_row_number)


def _read_text(stream: TextIO, min_characters: int) -> str | None:
    """Read `min_characters` from `stream` and up to the next line break. None is the end."""
    prefix, line_remainder = stream.read(min_characters), stream.readline(_MAX_LINE_LENGTH)
    if len(line_remainder) == _MAX_LINE_LENGTH:
        raise TooLarge(Message("line_too_long", max_length=_MAX_LINE_LENGTH))
    if not (text := prefix + line_remainder):
        return None
    for character in _IGNORED_CHARACTERS:
        if character in text:
            text = text.replace(character, "")
    return text


def _split_lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


def _read_lines(stream: TextIO, min_characters: int) -> list[str]:
    text = _read_text(stream, min_characters)
    return [] if text is None else _split_lines(text)


def _parse_rectangle(text: str, delimiter: str) -> pl.DataFrame | None:
    """Return the trimmed cells of `text`, if its lines are equally wide and simply quoted.

    polars reads such text as `_parse_lines` does, and several times faster.
    """
    if not text.endswith("\n"):
        text += "\n"
    first_line = text[: text.index("\n")]
    width = _QUOTED_TEXT_PATTERN.sub("", first_line).count(delimiter) + 1
    if delimiter == " " or not 1 < width < _MAX_RECTANGLE_WIDTH:
        return None
    names = list(map(str, range(width)))
    # The header also keeps polars from taking the first bytes for those of a compressed file.
    content = f"{delimiter.join(names)}\n{text}".encode()
    codes = np.frombuffer(content, np.uint8)
    line_count = np.count_nonzero(codes == ord("\n"))
    is_delimiter = codes == ord(delimiter)
    if '"' in text:
        if not _is_simply_quoted(text, delimiter):
            return None
        is_delimiter &= ~np.logical_xor.accumulate(codes == ord('"'))
    # polars rejects a line that is too wide, so with this total none is too short.
    if np.count_nonzero(is_delimiter) != (width - 1) * line_count:
        return None
    try:
        frame = pl.read_csv(
            content,
            separator=delimiter,
            schema=dict.fromkeys(names, pl.String),
            empty_string_is_null=False,
        )
    except pl.exceptions.PolarsError:
        return None
    separator_count = line_count * (width if delimiter == "\t" else 1)
    if not text.isascii() or np.count_nonzero(codes <= ord(" ")) > separator_count:
        frame = frame.select(pl.all().str.strip_chars())
    return frame


def _is_simply_quoted(text: str, delimiter: str) -> bool:
    """Return whether each quotation mark in `text` is part of a well-formed cell of one line.

    A cell that could be a text formula, such as ="007", is not.
    """
    separators = f"\\x{ord(delimiter):02x}\\n"
    cell = f'(?:[^"{separators}]*|"(?:[^"\\n]|"")*")'
    return '="' not in text and pl.Series([text]).str.contains(f"^(?:{cell}[{separators}])*$")[0]


def _create_reader(
    lines: Iterable[str], delimiter: str, strict: bool = False
) -> Iterator[list[str]]:
    terminated_lines = (f"{line.strip(' ')}\n" for line in lines)
    return csv.reader(terminated_lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _score_delimiter(
    lines: list[str], delimiter: str, header: list[str] | None, expected_keys: Collection[str]
) -> _DelimiterScore:
    """Score `delimiter` by the column names that it yields in `lines`, then by row widths.

    A generic sniffer ignores the names, and so splits a single column at its decimal commas.
    """
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(_create_reader(lines, delimiter))
    if not rows:
        return _DelimiterScore(0, False, False, 0.0)
    widths = [len(row) for row in rows]
    match_counts = [
        count_matching_names(row, expected_keys) if len(row) < _MAX_HEADER_WIDTH else 0
        for row in rows
    ]
    max_match_count = max(match_counts)
    header_index = match_counts.index(max_match_count)
    width = widths[header_index] if max_match_count else compute_mode(widths)
    consistency = widths[header_index:].count(width) / len(widths[header_index:])
    return _DelimiterScore(
        header_match=width == len(header) if header else max_match_count,
        is_tabular=width > 1 and consistency >= 0.5,
        is_non_space=delimiter != " ",
        consistency=consistency,
    )


def _split_unquoted(lines: list[str], delimiter: str, first_row_number: int) -> RowBlock:
    """Split `lines`, which hold no quotation mark, in polars: faster than `csv.reader`."""
    rows = pl.Series(lines, dtype=pl.String).str.split(delimiter)
    row_numbers = np.arange(first_row_number, first_row_number + len(lines))
    widths = rows.list.len().to_numpy().astype(np.int64)
    return RowBlock.from_cells(row_numbers, widths, rows.explode(empty_as_null=False))


def _parse_quoted(
    lines: list[str], stream: TextIO, delimiter: str, first_row_number: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield the row number and cells of each record in `lines`.

    If a quoted cell continues after `lines`, read its lines from `stream` and append them to it.
    """
    consumed_count = 0

    def count_consumed_lines() -> Iterator[str]:
        nonlocal consumed_count
        for line in chain(lines.copy(), read_continuation_lines()):
            consumed_count += 1
            yield line

    def read_continuation_lines() -> Iterator[str]:
        while next_lines := _read_lines(stream, 0):
            lines.extend(next_lines)
            yield from next_lines

    reader = _create_reader(count_consumed_lines(), delimiter)
    while (start := consumed_count) < len(lines):
        try:
            cells = next(reader)
            if consumed_count > start + 1:
                # Without strict parsing, an unbalanced quote silently absorbs the following rows.
                next(_create_reader(lines[start:consumed_count], delimiter, strict=True))
        except csv.Error:
            message = Message("unclosed_quote", row=first_row_number + start)
            raise InvalidInput.for_field("data", message) from None
        if '="' in lines[start]:
            cells = [_TEXT_FORMULA_PATTERN.sub(r"\1", cell) for cell in cells]
        yield first_row_number + start, cells
