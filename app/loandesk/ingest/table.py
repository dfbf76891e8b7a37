"""`RawTable`: the cells of a file as text, by column name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from loandesk.inputs.column_names import normalize_words
from loandesk.inputs.columns import Column
from loandesk.inputs.normalization import DecimalSeparator, normalize_key
from loandesk.messages import Message, suggest_name, summarize_values, truncate
from loandesk.schemas.common import ApiWarning

_MAX_CITED_CELLS = 5
_MAX_LISTED_COLUMNS = 12


@dataclass(frozen=True, eq=False)
class RawTable:
    # In file order. Cells are trimmed, and an empty cell is "".
    columns: Mapping[str, pl.Series]
    # The 1-based number of each row, as an editor or a spreadsheet shows it.
    rows: NDArray[np.int64]
    # The error of each malformed row, by row number.
    row_errors: Mapping[int, Message] = field(default_factory=dict)
    warnings: tuple[ApiWarning, ...] = ()
    # The numbers of the skipped rows that the first release counted as rows of a batch.
    label_rows: tuple[int, ...] = ()
    # The caller's `decimal` option.
    decimal: DecimalSeparator | None = None
    # For a stored dataset: all columns of its source file, and that file's decimal separator.
    stored_columns: tuple[Column, ...] = ()
    stored_decimal: DecimalSeparator | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)

    def find_column(self, name: str) -> str | None:
        """Return the column name that equals `name` after key normalization, or None."""
        return self._names_by_key.get(normalize_key(name))

    @cached_property
    def _names_by_key(self) -> dict[str, str]:
        return {normalize_key(name): name for name in self.columns}

    def get_nonempty_cells(self, row_index: int) -> list[str]:
        return [cell for cells in self.columns.values() if (cell := cells[row_index])]

    def get_first_cells(self) -> pl.Series:
        """Return each row's first non-empty cell among the first four columns, or null."""
        first_columns = pl.DataFrame(dict(zip("abcd", self.columns.values(), strict=False)))
        return first_columns.select(pl.coalesce(pl.all().replace("", None))).to_series()

    def head(self, row_count: int) -> RawTable:
        """Return a table of the first `row_count` rows."""
        columns = {name: cells.head(row_count) for name, cells in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[:row_count])

    def filter_rows(self, mask: NDArray[np.bool_]) -> RawTable:
        """Return a table of the rows where `mask` is True."""
        if mask.all():
            return self
        series_mask = pl.Series(mask)
        columns = {name: cells.filter(series_mask) for name, cells in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[mask])

    def cite_cells(self, name: str, mask: NDArray[np.bool_]) -> Message:
        """Return a message that lists the first cells of column `name` where `mask` is True.

        It renders as "row 7 ('abc'), row 9 ('x') and 3 more".
        """
        indices = np.flatnonzero(mask)
        cited_indices = indices[:_MAX_CITED_CELLS].tolist()
        citations = [
            Message(
                "cell_citation",
                row=int(self.rows[index]),
                value=truncate(self.columns[name][index]),
                # A list of messages is joined by spaces only.
                separator=None if index == cited_indices[-1] else ",",
            )
            for index in cited_indices
        ]
        if omitted_count := len(indices) - len(citations):
            return Message("truncated_cell_list", cells=citations, omitted_count=omitted_count)
        return Message("cell_list", cells=citations)

    def match_cells(self, name: str, texts: Iterable[str]) -> NDArray[np.bool_]:
        """Return one bool per row: True if its cell in column `name` is one of `texts`."""
        return self.columns[name].is_in(list(texts)).to_numpy()


def suggest_columns(missing_name: str, names: Sequence[str]) -> Message:
    """Return a sentence that suggests the closest of `names` to `missing_name`, or lists them."""
    words = normalize_words(missing_name)
    if equivalents := [name for name in names if words and normalize_words(name) == words]:
        return Message("name_suggestion", name=truncate(equivalents[0]))
    return suggest_name(missing_name, names) or Message(
        "available_columns", names=summarize_values(names, _MAX_LISTED_COLUMNS)
    )
