"""One chunk of a stored dataset. Separate from `ingest.archive`, which imports polars."""

from typing import NamedTuple


class DatasetChunk(NamedTuple):
    rows: int
    # The concatenated reference hashes of the rows; empty if the dataset has no id column.
    references: bytes
    cells: bytes
