"""Detection and removal of the subtotal rows in a report."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from loandesk.ingest.footers import is_identifier, is_total_label
from loandesk.ingest.numbers import ParsedNumberColumn
from loandesk.ingest.table import RawTable
from loandesk.inputs.normalization import (
    MISSING_VALUE_KEYS,
    DecimalConvention,
    normalize_key,
    parse_number,
)
from loandesk.messages import Message
from loandesk.schemas.errors import build_warning

# With fewer addends, an unlabelled row can equal their sum by chance.
_MIN_UNLABELLED_ADDENDS = 5
_MIN_LABELLED_ADDENDS = 2
# Reports round each value that they show.
_RELATIVE_TOLERANCE = 1e-3
# Matches "Cộng CN Huế" and "Huế Total", but also the job "Cộng tác viên", so sums are verified.
_TOTAL_KEYWORD_PATTERN = re.compile(
    r"^(t[ổo]ng|c[ộo]ng|sum|summe|gesamt)( |\W*$)|\b(sub)?totals?( |\W*$)"
)
# A superset of the total labels, which polars can match before normalization.
_TOTAL_PREFILTER_PATTERN = r"(?i)total|^(sum|gesamt|[tc]..?.?ng\b)"


def remove_totals(table: RawTable, footer_row_count: int) -> RawTable:
    """Return `table` without its last `footer_row_count` rows, subtotals and group headings.

    Removals are reported in `warnings`. A row that is labelled as a total but is not a sum stays,
    with an entry in `row_errors`.
    """
    body_row_count = len(table) - footer_row_count
    body, row_errors, warnings = table.head(body_row_count), dict(table.row_errors), []
    labels = _find_total_labels(body)
    # The other columns may hold averages. A single row could match one sum by chance.
    sum_share = _compute_sum_share(body, list(labels), _MIN_LABELLED_ADDENDS)
    total_indices = list(labels) if sum_share >= 0.5 or (sum_share and len(labels) > 1) else []
    # The last subtotal may be the footer's first row, or the row above a grand total.
    total_indices += (
        footer_row_count and _find_unlabelled_totals(table.head(body_row_count + 1))
    ) or _find_unlabelled_totals(body)
    total_indices = sorted({index for index in total_indices if index < body_row_count})
    for index, label in labels.items():
        if is_total_label(label):
            row_number = int(table.rows[index])
            row_errors[row_number] = Message("total_row_mismatch", row=row_number)
    if total_indices:
        first_row = int(table.rows[total_indices[0]])
        message = Message("totals_skipped", first_row=first_row, row_count=len(total_indices))
        warnings.append(build_warning(message))
        removed_indices = total_indices + _find_group_headings(body, total_indices)
        body = body.filter_rows(~np.isin(np.arange(body_row_count), removed_indices))
    if footer_row_count:
        first_row = int(table.rows[body_row_count])
        warnings.append(build_warning(Message("footer_skipped", first_row=first_row)))
    if row_errors:
        invalid_rows = np.intersect1d(body.rows, list(row_errors), assume_unique=True).tolist()
        row_errors = {row_number: row_errors[row_number] for row_number in invalid_rows}
    return replace(body, row_errors=row_errors, warnings=tuple(warnings))


def find_leading_totals(table: RawTable, labelled_indices: Sequence[int]) -> list[int]:
    """Return the indices of the rows that hold the sums of the rows below them.

    They are `labelled_indices`, or else the rows with the first row's pattern of empty cells.
    """
    if not labelled_indices and len(table.get_nonempty_cells(0)) == len(table.columns):
        return []
    columns = {name: cells.reverse() for name, cells in table.columns.items()}
    reversed_table, last_index = RawTable(columns, table.rows[::-1]), len(table) - 1
    indices = sorted(last_index - index for index in labelled_indices)
    sum_share = _compute_sum_share(reversed_table, indices, _MIN_LABELLED_ADDENDS)
    if not (sum_share >= 0.5 or (sum_share and len(indices) > 1)):
        indices = _find_unlabelled_totals(reversed_table)
    return [last_index - index for index in indices]


def _find_total_labels(table: RawTable) -> dict[int, str]:
    """Return the label, by row index, of each row with a total keyword followed only by numbers."""
    first_cells = table.get_first_cells()
    candidates = first_cells.filter(first_cells.str.contains(_TOTAL_PREFILTER_PATTERN)).unique()
    labels = [
        text
        for text in candidates
        if is_total_label(text) or _TOTAL_KEYWORD_PATTERN.search(normalize_key(text))
    ]
    if not labels:
        return {}
    indices = first_cells.is_in(labels).arg_true()
    rows = {index: table.get_nonempty_cells(index) for index in indices}
    return {
        index: label
        for index, (label, *values) in rows.items()
        if values and all(map(parse_number, values))
    }


def _find_unlabelled_totals(table: RawTable) -> list[int]:
    """Return the indices of the rows with the last row's pattern of empty cells, if they are sums.

    A report ends with a total, and leaves the same cells empty in every total.
    """
    columns = table.columns.values()
    if not len(table) or all(cells[-1] for cells in columns):
        return []
    is_nonempty = np.array([(cells != "").to_numpy() for cells in columns])  # (columns, rows)
    is_candidate = (is_nonempty == is_nonempty[:, -1:]).all(axis=0)
    # Totals lack a value that every data row has, such as an id.
    if not (is_nonempty != is_candidate).all(axis=1).any():
        return []
    indices: list[int] = np.flatnonzero(is_candidate).tolist()
    return indices if _compute_sum_share(table, indices, _MIN_UNLABELLED_ADDENDS) >= 0.5 else []


def _find_group_headings(table: RawTable, total_indices: Sequence[int]) -> list[int]:
    """Return the indices of the rows that only name a group, such as "II, Chi nhánh Huế"."""
    group_starts = {0, *(index + 1 for index in total_indices)} - {len(table)}
    rows = {index: table.get_nonempty_cells(index) for index in group_starts}
    max_cell_count = min(2, len(table.columns) // 2)
    return [
        index
        for index, cells in rows.items()
        if len(cells) <= max_cell_count
        and not any(parse_number(cell) or is_identifier(cell) for cell in cells)
    ]


def _compute_sum_share(table: RawTable, total_indices: Sequence[int], min_addends: int) -> float:
    """Return the share of numeric columns in which the rows at `total_indices` hold sums."""
    if not total_indices or not total_indices[0]:
        return 0
    table, first_group_end = table.head(total_indices[-1] + 1), total_indices[0] + 1
    is_total = np.isin(np.arange(len(table)), total_indices)
    numeric_columns = [
        cells for cells in table.columns.values() if parse_number(cells[-1]) and cells[-1] != "0"
    ]
    # The first group rules out most columns without parsing their remaining cells.
    sum_column_count = sum(
        _has_valid_sums(cells.head(first_group_end), is_total[:first_group_end], 0)
        and _has_valid_sums(cells, is_total, min_addends)
        for cells in numeric_columns
    )
    return sum_column_count / max(len(numeric_columns), 1)


def _has_valid_sums(cells: pl.Series, is_total: NDArray[np.bool_], min_addends: int) -> bool:
    """Return whether each of `cells` where `is_total` is its group's sum or the cumulative sum.

    At least `min_addends` of the other cells must be non-zero.
    """
    parsed = ParsedNumberColumn.from_cells(cells, MISSING_VALUE_KEYS)
    for convention in DecimalConvention("."), DecimalConvention(","):
        # Absolute values, because amounts that cancel out could match any total.
        amounts = np.abs(np.nan_to_num(parsed.get_values(convention)))
        with np.errstate(all="ignore"):
            cumulative_sums = np.cumsum(amounts * ~is_total)[is_total]
            sums = np.array([np.diff(cumulative_sums, prepend=0), cumulative_sums])
            matches = np.isclose(amounts[is_total], sums, rtol=_RELATIVE_TOLERANCE, atol=0)
        if matches.any(axis=0).all() and np.count_nonzero(amounts[~is_total]) >= min_addends:
            return True
    return False
