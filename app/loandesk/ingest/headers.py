"""Header detection: distinguishes the row of column names from title rows above it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice, pairwise, zip_longest

from loandesk.ingest.row_blocks import RawRow
from loandesk.inputs.normalization import clean_text, normalize_key, parse_number
from loandesk.messages import Message, truncate
from loandesk.problems import InvalidInput

# The number of leading rows that are searched for the header.
HEADER_SEARCH_ROWS = 60

_PLACEHOLDER_NAME_PATTERN = re.compile(r"\(column \d+\)")
_UNDERLINE_PATTERN = re.compile(r"[-=+]{2,}")


def count_matching_names(cells: Sequence[str], expected_keys: Collection[str]) -> int:
    """Return how many of `expected_keys`, which are normalized names, occur in `cells`."""
    if not expected_keys:
        return 0
    return len({normalize_key(cell) for cell in cells}.intersection(expected_keys))


def compute_mode(values: Sequence[int]) -> int:
    """Return the most frequent of `values`, the greatest on a tie, or 0 if there are none."""
    frequencies = Counter(values)
    return max(frequencies, key=lambda value: (frequencies[value], value), default=0)


def find_header(rows: Sequence[RawRow], expected_keys: Collection[str]) -> RawRow | None:
    """Return the item of `rows` that matches the most `expected_keys`.

    If none matches, return the row with the most non-empty cells above the first numeric data.
    """
    modal_nonempty_count = compute_mode([len(row.nonempty_cells) for row in rows])
    modal_width = compute_mode([len(row.cells) for row in rows])

    def score_completeness(row: RawRow) -> tuple[bool, int]:
        # With a space delimiter, a title can have more cells than the table has columns.
        return len(row.nonempty_cells) <= modal_width, len(row.nonempty_cells)

    candidates: list[RawRow] = []
    for row in rows:
        nonempty_count = len(row.nonempty_cells)
        if 2 * nonempty_count <= modal_nonempty_count:
            continue
        if not has_number(row):
            candidates.append(row)
        # A title such as "Rows:, 250" has a number too, but is narrower than the table.
        elif nonempty_count > min(2, modal_nonempty_count - 1):
            break
    default_header = max(candidates, key=score_completeness, default=None)

    match_counts = [count_matching_names(row.cells, expected_keys) for row in rows]
    if not (max_match_count := max(match_counts, default=0)):
        return default_header
    best_rows = [
        row for row, count in zip(rows, match_counts, strict=True) if count == max_match_count
    ]
    best_row = max(best_rows, key=lambda row: (not has_number(row), score_completeness(row)))
    # A value can equal an expected name: "default" is both a status and a column name.
    is_data = max_match_count == 1 and has_number(best_row)
    if default_header and default_header.number < best_row.number:
        is_data &= len(default_header.nonempty_cells) >= len(best_row.nonempty_cells)
    else:
        is_data &= bool(_find_repeated_keys(best_row.nonempty_cells))
    return default_header if is_data else best_row


def _find_repeated_keys(cells: Sequence[str]) -> set[str]:
    counts = Counter(normalize_key(cell) for cell in cells if cell)
    return {key for key, count in counts.items() if count > 1}


def has_number(row: RawRow) -> bool:
    return any(map(_is_bare_number, row.nonempty_cells))


def _is_bare_number(cell: str) -> bool:
    return bool((number := parse_number(cell)) and not number.unit)


def is_header_separator(row: RawRow) -> bool:
    """Return whether `row` is a database console's dashes or a form's (1), (2), (3) numbering."""
    cells = row.nonempty_cells
    numbering = [f"({number})" for number in range(1, len(cells) + 1)]
    is_numbering = len(cells) > 2 and cells == numbering
    return is_numbering or all(_UNDERLINE_PATTERN.fullmatch(cell) for cell in cells)


def merge_two_row_header(rows: Sequence[RawRow], header: RawRow) -> RawRow:
    """Return `header` merged with its neighbour in `rows` if they form a two-row header.

    In such a header a group name spans several column names, so each row has empty cells where
    the other has a name. A column takes its lower name, unless that needs its group's name too.
    """
    for upper, lower in pairwise(rows):
        # A title has one cell or ends in a colon.
        is_title = len(upper.nonempty_cells) < 2 or upper.nonempty_cells[0].endswith(":")
        if header not in (upper, lower) or is_title or has_number(upper):
            continue
        pairs = list(zip_longest(upper.cells, lower.cells, fillvalue=""))
        next_rows = list(islice((row for row in rows if row.number > lower.number), 3))
        names = _join_names(pairs)
        if has_number(lower):
            is_two_row_header = _has_numeric_lower_names(pairs, next_rows)
        elif header == lower and _find_repeated_keys(lower.cells):
            is_two_row_header = not _find_repeated_keys(names)
        else:
            has_column_span = any(bottom and not top for top, bottom in pairs[1:]) or any(
                left and left == right for left, right in pairwise(upper.cells)
            )
            has_row_span = any(top and bottom in ("", top) for top, bottom in pairs)
            is_two_row_header = has_column_span and has_row_span and all(map(has_number, next_rows))
        if is_two_row_header:
            return RawRow(lower.number, names)
    return header


def _has_numeric_lower_names(pairs: Sequence[tuple[str, str]], next_rows: Sequence[RawRow]) -> bool:
    """Return whether the lower cells of `pairs` are names such as 2023 and 2024, and not data.

    They are if they occur only under group names, and the other columns have data in `next_rows`.
    """
    tops = [top for top, _ in pairs]
    row_span_indices = []
    for index, (top, bottom) in enumerate(pairs):
        is_grouped = not top or tops.count(top) > 1 or tops[index + 1 : index + 2] == [""]
        if top and bottom in ("", top):
            row_span_indices.append(index)
        elif bottom and not is_grouped:
            return False
    return any(any(row.cells[index : index + 1]) for row in next_rows for index in row_span_indices)


def _join_names(pairs: Sequence[tuple[str, str]]) -> list[str]:
    """Return the column name of each (upper cell, lower cell) in `pairs`.

    If a group has a repeated or numeric lower name, its name prefixes all of its lower names.
    """
    groups: list[str] = []
    for top, _ in pairs:
        groups.append(top or (groups[-1] if groups else ""))
    names = [bottom or top for top, bottom in pairs]
    repeated_keys = _find_repeated_keys(names)
    prefixed_groups = {
        group
        for group, name in zip(groups, names, strict=True)
        if normalize_key(name) in repeated_keys or _is_bare_number(name)
    }
    return [
        f"{group} {name}".strip() if group in prefixed_groups and name not in ("", group) else name
        for group, name in zip(groups, names, strict=True)
    ]


def parse_column_names(header: Sequence[str]) -> list[str]:
    """Return the names in `header`, with "(column N)" for an empty cell. Reject duplicates."""
    names = [clean_text(cell) or f"(column {number})" for number, cell in enumerate(header, 1)]
    column_numbers: dict[str, int] = {}
    for number, name in enumerate(names, 1):
        first_number = column_numbers.setdefault(normalize_key(name), number)
        if first_number != number:
            message = Message(
                "duplicate_column_name",
                first_column=first_number,
                second_column=number,
                name=truncate(name),
            )
            raise InvalidInput.for_field("data", message)
    return names


def is_unnamed(name: str) -> bool:
    """Return whether `name` is the placeholder for an empty header cell."""
    return bool(_PLACEHOLDER_NAME_PATTERN.fullmatch(name))
