"""Reading a stored book's rows as applicants. Imported only by workers."""

from collections.abc import Sequence
from contextlib import suppress

from loandesk.ingest.archive import unpack_chunks
from loandesk.ingest.derived_columns import read_source_values
from loandesk.ingest.numbers import DecimalResolver
from loandesk.inputs.chunks import DatasetChunk
from loandesk.inputs.columns import Column, Row
from loandesk.inputs.derived import convert_to_values
from loandesk.problems import InvalidInput


def read_book_rows(chunks: Sequence[DatasetChunk], columns: Sequence[Column]) -> list[Row]:
    """Return the rows of `chunks`, with those of the raw `columns` that are stored and valid."""
    if not any(chunk.rows for chunk in chunks):
        return []
    table = unpack_chunks(chunks)
    decimal_resolver, fields = DecimalResolver(table), {}
    for column in columns:
        if column.name in table.columns:
            # Training validates only the rows that have an outcome.
            with suppress(InvalidInput):
                values = read_source_values(table, column, decimal_resolver)
                fields[column.name] = convert_to_values(values)
    return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]
