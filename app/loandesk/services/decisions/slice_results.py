"""The results of consecutive rows of a batch."""

from collections.abc import Sequence
from typing import NamedTuple

from loandesk.problems import Problem
from loandesk.schemas.decisions import DecisionResponse


class FailedRow(NamedTuple):
    row: int
    reference: str | None
    problem: Problem


class SliceResults(NamedTuple):
    """Each member is in row order. `row_numbers` are those of `responses`."""

    row_numbers: Sequence[int]
    responses: Sequence[DecisionResponse]
    failures: Sequence[FailedRow]

    @classmethod
    def from_rows(cls, rows: dict[int, DecisionResponse | FailedRow]) -> SliceResults:
        """Return the results that `rows` holds by row number."""
        items = sorted(rows.items())
        responses = {number: row for number, row in items if not isinstance(row, FailedRow)}
        failures = [row for _, row in items if isinstance(row, FailedRow)]
        return cls(list(responses), list(responses.values()), failures)

    @property
    def row_count(self) -> int:
        return len(self.responses) + len(self.failures)

    def to_rows(self) -> dict[int, DecisionResponse | FailedRow]:
        """Return the results by row number, in row order."""
        rows: dict[int, DecisionResponse | FailedRow]
        rows = dict(zip(self.row_numbers, self.responses, strict=True))
        if not self.failures:
            return rows
        return dict(sorted((rows | {each.row: each for each in self.failures}).items()))
