"""The decisions on the slices of a batch, in a form that is cheap to send between processes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loandesk.columnar import IndexArray, take_rows
from loandesk.inputs.applicants import InvalidRow
from loandesk.inputs.batch import ApplicantDetails, BatchEncoder, BatchSlice
from loandesk.messages import Language
from loandesk.schemas.common import ApiWarning
from loandesk.scoring.engine import DecisionEngine, DecisionResults


class DecidedSlice(NamedTuple):
    """Consecutive rows of a batch. `row_numbers` are the 1-based numbers of the valid rows."""

    row_numbers: IndexArray
    details: ApplicantDetails
    results: DecisionResults
    invalid_rows: dict[int, InvalidRow]

    @property
    def row_range(self) -> range:
        """The numbers of the valid and the invalid rows."""
        first_row = min([*self.row_numbers[:1].tolist(), *self.invalid_rows])
        return range(first_row, first_row + len(self.row_numbers) + len(self.invalid_rows))

    def select(self, indices: IndexArray, invalid_rows: dict[int, InvalidRow]) -> DecidedSlice:
        """Return a slice of the valid rows at `indices`, and of `invalid_rows`."""
        results = DecisionResults._make(take_rows(column, indices) for column in self.results)
        details = self.details.select(indices)
        return DecidedSlice(self.row_numbers[indices], details, results, invalid_rows)

    def split(self, max_rows: int, first_row: int = 1) -> Iterator[DecidedSlice]:
        """Yield the rows from the number `first_row` on, in slices of up to `max_rows`."""
        rows = self.row_range
        if len(rows) <= max_rows and first_row <= rows.start:
            yield self
            return
        for start in range(max(first_row, rows.start), rows.stop, max_rows):
            part = range(start, start + max_rows)
            indices = np.arange(*self.row_numbers.searchsorted((part.start, part.stop)))
            invalid_numbers = sorted(self.invalid_rows.keys() & part) if self.invalid_rows else ()
            yield self.select(indices, {each: self.invalid_rows[each] for each in invalid_numbers})


class BatchSummary(NamedTuple):
    """What is known of a batch before its first slice."""

    row_count: int
    warnings: Sequence[ApiWarning] = ()


@dataclass(frozen=True)
class SliceDecider:
    engine: DecisionEngine
    encoder: BatchEncoder
    threshold: float
    language: Language
    explanation_revision: int

    def decide_slice(self, batch_slice: BatchSlice) -> DecidedSlice:
        row_numbers, (values, fields, details), invalid_rows = batch_slice
        if not len(row_numbers):
            results = DecisionResults._make([()] * len(DecisionResults._fields))
        else:
            results = self.engine.decide_fields(
                fields, values, self.threshold, self.language, self.explanation_revision
            )
        return DecidedSlice(row_numbers, details, results, invalid_rows)
