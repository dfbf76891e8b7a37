"""Detection of a report's column numbering, units, group headings, leading sums and signatures."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from loandesk.ingest.footers import FOOTER_SEARCH_ROWS, is_identifier, is_total_label
from loandesk.ingest.subtotals import find_leading_totals
from loandesk.ingest.table import RawTable
from loandesk.inputs.normalization import MISSING_VALUE_KEYS, normalize_key, parse_number
from loandesk.inputs.units import CURRENCY_PATTERN
from loandesk.messages import Message
from loandesk.schemas.errors import build_warning

_SAMPLE_ROWS = 200
_MAX_LISTED_ROWS = 10
# Fewer consecutive integers than this may be the data of a table that has only numbers.
_MIN_BARE_NUMBERING_WIDTH = 5
# 3, (3), [3], 3=1+2, or -3, to which Excel converts (3).
_COLUMN_NUMBER_PATTERN = re.compile(r"[-(\[]?(\d{1,3})[)\]]?( ?=.*)?")
_UNIT_PATTERN = re.compile(
    rf"-|[(\[].+[)\]]|%.*|((nghìn|triệu|tỷ) )?({CURRENCY_PATTERN})"
    r"|triệu|tháng|năm|(day|month|year)s?"
)
_ENUMERATOR_PATTERN = re.compile(r"([IVX]+|[A-H])[.)/]?")
_HEADING_PATTERN = re.compile(
    r"([ivx]+|[a-h]|\d\d?(\.\d\d?)?) ?[.)/-] [^\W\d]|[ivx]+ [^\W\d]"
    r"|(chi nh[áa]nh|cn|ph[òo]ng giao d[ịi]ch|pgd|khu v[ựu]c|nh[óo]m|branch|region|group)[ :]"
    r"|.* (branch|region)$"
)
_SIGNATURE_PATTERN = re.compile(
    r"ng[ưu][ờo]i (l[ậa]p|duy[ệe]t|ki[ểe]m)|l[ậa]p (bi[ểe]u|b[ảa]ng)|\(k[ýy]\b|signature"
    r"|(prepared|approved|checked|reviewed|signed) by"
)
_PLACE_AND_DATE_PATTERN = re.compile(
    r"(\D+, ?)?ng[àa]y[\d .…]+th[áa]ng[\d .…]+n[ăa]m[\d .…]*"
    r"|\D+, (ng[àa]y )?\d\d?[ /.]\w+[ /.]\d{4}"
)


def remove_label_rows(table: RawTable) -> RawTable:
    """Return `table` without the rows that describe the report, and with a warning about them."""
    if len(table.columns) < 2:
        return table
    row_numbers: list[int] = []
    for find_rows in (
        _find_numbering,
        _find_units,
        _find_signatures,
        _find_leading_sums,
        _find_headings,
    ):
        if len(table) > 1 and (indices := find_rows(table)):
            row_numbers += table.rows[indices].tolist()
            table = table.filter_rows(~np.isin(np.arange(len(table)), indices))
    if not row_numbers:
        return table
    message = Message(
        "label_rows_skipped",
        row_count=len(row_numbers),
        rows=", ".join(map(str, sorted(row_numbers)[:_MAX_LISTED_ROWS])),
    )
    removed_rows = set(row_numbers)
    return replace(
        table,
        row_errors={
            row: error for row, error in table.row_errors.items() if row not in removed_rows
        },
        warnings=(*table.warnings, build_warning(message)),
        label_rows=(*table.label_rows, *row_numbers),
    )


def _find_numbering(table: RawTable) -> list[int]:
    """Return the indices of the first row and its repeats, if it is "1, 2, 3" or "A, B, 1, 2"."""
    cells = table.get_nonempty_cells(0)
    letter_count = sum(cell == letter for cell, letter in zip(cells, "ABCDEF", strict=False))
    matches = map(_COLUMN_NUMBER_PATTERN.fullmatch, cells[letter_count:])
    numbers = [match and int(match[1]) for match in matches]
    if len(cells) < 3 or len(numbers) < 2 or numbers != list(range(1, len(numbers) + 1)):
        return []
    # Each cell that a data row could not hold is evidence: a number above text, or "(1)".
    has_type_conflict = any(
        parse_number(column[0]) and _is_text(column[1]) and _is_text(column[-1])
        for column in table.columns.values()
    )
    is_bare = all(map(str.isalnum, cells))
    if is_bare and not has_type_conflict and len(cells) < _MIN_BARE_NUMBERING_WIDTH:
        return []
    is_repeat = np.all([(column == column[0]).to_numpy() for column in table.columns.values()], 0)
    indices: list[int] = np.flatnonzero(is_repeat).tolist()
    return indices


def _find_units(table: RawTable) -> list[int]:
    """Return [0] if the first row has no digit, and has a unit such as USD above a number."""
    has_unit = any(
        _UNIT_PATTERN.fullmatch(normalize_key(column[0])) and parse_number(column[1])
        for column in table.columns.values()
    )
    has_digit = any(map(str.isdigit, "".join(table.get_nonempty_cells(0))))
    return [0] if has_unit and not has_digit else []


def _find_signatures(table: RawTable) -> list[int]:
    """Return the indices of the last rows, from a place-and-date line or a signer's title on."""
    start = len(table)
    for index in islice(reversed(range(1, len(table))), FOOTER_SEARCH_ROWS):
        keys = list(map(normalize_key, table.get_nonempty_cells(index)))
        is_date_line = len(keys) == 1 and _PLACE_AND_DATE_PATTERN.fullmatch(keys[0])
        if not is_date_line and any(map(_is_number_or_id, keys)):
            break
        if is_date_line or any(map(_SIGNATURE_PATTERN.match, keys)):
            start = index
    # In a table without numbers or ids, a row of names is indistinguishable from data.
    has_numbers = any(map(_is_number_or_id, table.get_nonempty_cells(min(1, start - 1))))
    return list(range(start, len(table))) if has_numbers else []


def _find_leading_sums(table: RawTable) -> list[int]:
    """Return the indices of the rows that hold the sums of the rows below them."""
    first_cells = table.get_first_cells().fill_null("")
    has_ids = _is_number_or_id(first_cells[-1])

    def is_label(text: str) -> bool:
        is_heading = bool(_HEADING_PATTERN.match(normalize_key(text)))
        return is_heading or is_total_label(text) or (has_ids and _is_words(text))

    labels = list(filter(is_label, first_cells.unique())) if is_label(first_cells[0]) else []
    labelled_indices = np.flatnonzero(first_cells.is_in(labels).to_numpy()).tolist()
    return find_leading_totals(table, labelled_indices)


def _find_headings(table: RawTable) -> list[int]:
    """Return the indices of the rows that only name a group, such as "II. Chi nhánh Huế"."""
    width = len(table.columns)
    cell_counts = np.zeros(len(table), dtype=np.int32)
    for cells in table.columns.values():
        cell_counts += (cells != "").to_numpy()
    is_sparse = cell_counts <= min(2, width // 2)
    if not is_sparse.any() or is_sparse.all():
        return []
    data_indices = np.flatnonzero(~is_sparse)[:_SAMPLE_ROWS]
    is_heading = np.zeros(len(table), dtype=np.bool_)
    has_enumerator, is_enumerated_heading = is_heading.copy(), is_heading.copy()
    for name, cells in table.columns.items():
        texts = cells.filter(pl.Series(is_sparse)).unique().to_list()
        data_cells = filter(None, cells.gather(data_indices))
        # Words in a column of ids or numbers are a heading, whatever they say.
        is_numeric = width > 2 and set(map(_is_number_or_id, data_cells)) == {True}
        words = list(filter(_is_words, texts))
        headings = [text for text in texts if _HEADING_PATTERN.match(normalize_key(text))]
        is_heading |= table.match_cells(name, [*headings, *words] if is_numeric else headings)
        is_enumerated_heading |= has_enumerator & table.match_cells(name, [*headings, *words])
        if is_numeric:
            has_enumerator |= table.match_cells(name, filter(_ENUMERATOR_PATTERN.fullmatch, texts))
    is_heading = is_sparse & np.where(cell_counts == 1, is_heading, is_enumerated_heading)
    indices: list[int] = np.flatnonzero(is_heading).tolist()
    return indices


def _is_words(cell: str) -> bool:
    return _is_text(cell) and not any(map(str.isdigit, cell))


def _is_number_or_id(cell: str) -> bool:
    return bool(parse_number(cell)) or is_identifier(cell)


def _is_text(cell: str) -> bool:
    return not (parse_number(cell) or normalize_key(cell) in MISSING_VALUE_KEYS)
