"""Size limits of an uploaded file, measured after decompression."""

from dataclasses import dataclass

from loandesk.messages import Message
from loandesk.problems import TooLarge


@dataclass(frozen=True)
class Limits:
    file_bytes: int = 2**30
    rows: int = 5_000_000
    columns: int = 1000

    def check_bytes(self, size: int) -> None:
        """Raise `TooLarge` if `size` exceeds `file_bytes`."""
        if size > self.file_bytes:
            raise TooLarge(Message("file_byte_limit_exceeded", max_bytes=self.file_bytes))

    def check_shape(self, rows: int, columns: int) -> None:
        """Raise `TooLarge` if `rows`, `columns` or their product exceeds its limit."""
        if rows > self.rows:
            raise TooLarge(Message("file_row_limit_exceeded", max_rows=self.rows))
        if columns > self.columns:
            raise TooLarge(Message("file_column_limit_exceeded", max_columns=self.columns))
        # Empty cells use memory even if they occupy no bytes in the file.
        max_cells = max(self.file_bytes // 4, 10_000_000)
        if rows * columns > max_cells:
            raise TooLarge(Message("file_cell_limit_exceeded", max_cells=max_cells))
