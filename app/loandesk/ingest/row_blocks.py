"""Rows of cells as they occur in a file, before header detection."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

# Files are processed in blocks, so that no file is held entirely as Python objects.
CELLS_PER_BLOCK = 100_000


class RawRow(NamedTuple):
    # 1-based, as an editor or a spreadsheet shows it.
    number: int
    cells: list[str]

    @property
    def nonempty_cells(self) -> list[str]:
        return [cell for cell in self.cells if cell]


@dataclass(frozen=True)
class RowBlock:
    """Rows of variable width. Row i is `cells[offsets[i] : offsets[i] + widths[i]]`."""

    row_numbers: NDArray[np.int64]
    widths: NDArray[np.int64]
    offsets: NDArray[np.int64]
    cells: pl.Series

    @classmethod
    def from_cells(
        cls, row_numbers: NDArray[np.int64], widths: NDArray[np.int64], cells: pl.Series
    ) -> RowBlock:
        """Return a block of the trimmed `cells`, without the rows that are entirely empty."""
        block = RowBlock(row_numbers, widths, np.cumsum(widths) - widths, cells.str.strip_chars())
        return block.filter_rows(block.count_nonempty_cells(0) > 0)

    @classmethod
    def from_rows(cls, rows: Sequence[tuple[int, list[str]]]) -> RowBlock:
        """Return a block of `rows`, which are (row number, cells) pairs."""
        return cls.from_cells(
            np.array([row_number for row_number, _ in rows], dtype=np.int64),
            np.array([len(cells) for _, cells in rows], dtype=np.int64),
            pl.Series(list(chain.from_iterable(cells for _, cells in rows)), dtype=pl.String),
        )

    def __len__(self) -> int:
        return len(self.row_numbers)

    def filter_rows(self, mask: NDArray[np.bool_]) -> RowBlock:
        if mask.all():
            return self
        return replace(
            self,
            row_numbers=self.row_numbers[mask],
            widths=self.widths[mask],
            offsets=self.offsets[mask],
        )

    def count_nonempty_cells(self, start_column: int) -> NDArray[np.int64]:
        """Return each row's number of non-empty cells at column index `start_column` or later."""
        prefix_sums = np.concatenate([[0], np.cumsum((self.cells != "").to_numpy())])
        ends = self.offsets + self.widths
        counts: NDArray[np.int64] = (
            prefix_sums[ends] - prefix_sums[np.minimum(self.offsets + start_column, ends)]
        )
        return counts

    def get_row(self, index: int) -> RawRow:
        cells = self.cells.slice(int(self.offsets[index]), int(self.widths[index]))
        return RawRow(int(self.row_numbers[index]), cells.to_list())

    def get_column(self, index: int) -> pl.Series:
        """Return each row's cell at column `index`, or "" if the row is too short."""
        is_short = self.widths <= index
        cells = self.cells.gather(np.where(is_short, 0, self.offsets + index))
        return cells.scatter(np.flatnonzero(is_short), "") if is_short.any() else cells


@dataclass(frozen=True)
class RectangularBlock(RowBlock):
    """Rows of one width, stored by column. Row i is at index `offsets[i]` of `frame`."""

    frame: pl.DataFrame

    @classmethod
    def from_frame(cls, first_row_number: int, frame: pl.DataFrame) -> RowBlock:
        """Return a block of the trimmed `frame`, without the rows that are entirely empty."""
        indices, widths = np.arange(frame.height), np.full(frame.height, frame.width)
        block = cls(indices + first_row_number, widths, indices, frame.to_series(), frame)
        return (
            block.filter_rows(block.count_nonempty_cells(0) > 0)
            if (block.cells == "").any()
            else block
        )

    def count_nonempty_cells(self, start_column: int) -> NDArray[np.int64]:
        counts = np.zeros(len(self.cells), np.int64)
        for cells in self.frame.get_columns()[start_column:]:
            counts += (cells != "").to_numpy()
        return counts[self.offsets]

    def get_row(self, index: int) -> RawRow:
        offset = int(self.offsets[index])
        return RawRow(int(self.row_numbers[index]), list(self.frame.row(offset)))

    def get_column(self, index: int) -> pl.Series:
        if index >= self.frame.width:
            return pl.repeat("", len(self), dtype=pl.String, eager=True)
        cells = self.frame.to_series(index)
        return cells if len(self) == len(cells) else cells.gather(self.offsets)


def group_into_blocks(rows: Iterable[tuple[int, list[str]]]) -> Iterator[RowBlock]:
    """Yield `rows`, which are (row number, cells) pairs, in blocks of about CELLS_PER_BLOCK."""
    pending_rows: list[tuple[int, list[str]]] = []
    cell_count = 0
    for row in rows:
        pending_rows.append(row)
        cell_count += len(row[1]) + 1
        if cell_count >= CELLS_PER_BLOCK:
            yield RowBlock.from_rows(pending_rows)
            pending_rows, cell_count = [], 0
    if pending_rows:
        yield RowBlock.from_rows(pending_rows)
