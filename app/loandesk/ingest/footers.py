"""Footer detection: distinguishes the last data rows from totals, signatures and notes."""

import re
from collections.abc import Sequence

from loandesk.ingest.row_blocks import RawRow
from loandesk.inputs.normalization import normalize_key, parse_number

# The number of trailing rows that are searched for the footer.
FOOTER_SEARCH_ROWS = 12

_TOKEN_PATTERN = re.compile(r"\w[\w./-]*")
_DIGITS_PATTERN = re.compile(r"\d+")
# Excludes "Tong" and "Sum" alone, which are also personal names, and ids such as "TOTAL-7".
_TOTAL_LABEL_PATTERN = re.compile(
    r"((grand |sub-?)?totals?( (loans|rows|records|amount|count))?|summe|gesamt"
    r"|t[ổo]ng (c[ộo]ng|s[ốo]|d[ưu] n[ợo]|(s[ốo] )?ti[ềe]n)|tổng|cộng)(\W*| [\W\d]*| ?[(:].*)"
)
_STATISTIC_LABEL_PATTERN = re.compile(
    r"(sum|average|mean|median|count|min(imum)?|max(imum)?"
    r"|trung b[ìi]nh|b[ìi]nh qu[âa]n|s[ốo] l[ưu][ợo]ng|t[ỷỉyi] l[ệe])\b(?![-/_.]\w)"
)


def is_total_label(cell: str) -> bool:
    return bool(_TOTAL_LABEL_PATTERN.fullmatch(normalize_key(cell)))


def is_identifier(cell: str) -> bool:
    """Return whether `cell` is a single token that contains a digit, such as "HD-17"."""
    return bool(_TOKEN_PATTERN.fullmatch(cell) and _DIGITS_PATTERN.search(cell))


def count_footer_rows(rows: Sequence[RawRow], width: int) -> int:
    """Return how many of the trailing `rows` are totals or notes, in a table of `width` columns.

    An ambiguous row counts as data.
    """
    for start, first_row in enumerate(rows):
        data_rows, footer_rows = rows[:start], rows[start:]
        is_total = _is_total_row(first_row, width)
        is_separated = is_total or (start > 0 and first_row.number > data_rows[-1].number + 1)
        if is_total:
            footer_rows = [row for row in footer_rows if not _is_summary_row(row, data_rows)]
        if all(
            _is_total_row(row, width) or _is_note_row(row, width, data_rows, is_separated)
            for row in footer_rows
        ):
            return len(rows) - start
    return 0


def _is_total_row(row: RawRow, width: int) -> bool:
    label, *values = row.nonempty_cells
    return is_total_label(label) and (len(values) + 1 < width or all(map(parse_number, values)))


def _is_summary_row(row: RawRow, data_rows: Sequence[RawRow]) -> bool:
    """Return whether `row`, below a total, is a statistic, a count or a row of signatures.

    The last two are recognized by a shape that differs from that of all `data_rows`.
    """
    cells = row.nonempty_cells
    if _STATISTIC_LABEL_PATTERN.match(normalize_key(cells[0])):
        return True
    if not data_rows or is_identifier(cells[0]):
        return False
    if not any(map(parse_number, cells)):
        return all(any(map(parse_number, data_row.nonempty_cells)) for data_row in data_rows)
    return len(cells) == 2 and all(len(data_row.nonempty_cells) > 3 for data_row in data_rows)


def _is_note_row(row: RawRow, width: int, data_rows: Sequence[RawRow], is_separated: bool) -> bool:
    """Return whether `row` is a note, such as "(250 rows affected)", and not a truncated row.

    `is_separated` is True if a total or an empty row lies between `data_rows` and `row`.
    """
    first_cell, *other_cells = row.nonempty_cells
    if first_cell.endswith(":"):
        return len(row.nonempty_cells) < width
    if data_rows and _mask_digits(first_cell) == _mask_digits(data_rows[-1].nonempty_cells[0]):
        return False
    is_free_text = not _TOKEN_PATTERN.fullmatch(first_cell) and (
        not parse_number(first_cell) or first_cell.count(" ") > 1
    )
    is_single_cell = width > 1 and not other_cells
    return is_single_cell and is_free_text and (is_separated or len(row.cells) < width)


def _mask_digits(cell: str) -> str:
    return _DIGITS_PATTERN.sub("0", cell)
