"""Columnar batches of applicants."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import numpy as np
import orjson

from loandesk.columnar import ConstantColumn, IndexArray, take_rows
from loandesk.inputs.applicants import Applicant, ApplicantValidator, InvalidRow
from loandesk.inputs.columns import Matrix, Row
from loandesk.inputs.derived import convert_to_values
from loandesk.inputs.encoding import FeatureEncoder, extract_fields
from loandesk.inputs.expressions.expression import FieldColumns
from loandesk.inputs.metadata import Metadata
from loandesk.schemas.common import Value

_MAX_SLICE_ROWS = 16_000
_MAX_SLICE_CELLS = 500_000


class ApplicantDetails(NamedTuple):
    """What decisions hold besides their results. Each member has one item per applicant."""

    references: Sequence[str | None]
    metadata: Sequence[Metadata | None]
    # The JSON that is stored with each decision. It is "" if nothing will be stored.
    serialized: Sequence[str]

    def select(self, indices: IndexArray) -> ApplicantDetails:
        return ApplicantDetails._make(take_rows(column, indices) for column in self)


class ApplicantBatch(NamedTuple):
    """Validated applicants, encoded for one engine."""

    values: Matrix
    # The engine's `field_names`.
    fields: FieldColumns
    details: ApplicantDetails


class ApplicantBlock(NamedTuple):
    """Consecutive rows of a batch, which are numbered from 1."""

    # The numbers of the valid rows. The next three members have one item for each.
    row_numbers: IndexArray
    # An optional field is absent if these rows do not have it. A number's column is an array.
    fields: FieldColumns
    references: Sequence[str | None]
    metadata: Sequence[Metadata | None]
    invalid_rows: dict[int, InvalidRow]

    def iterate_values(self) -> Iterator[dict[str, Value]]:
        """Yield the values of each valid row."""
        columns = (
            convert_to_values(column) if isinstance(column, np.ndarray) else column
            for column in self.fields.values()
        )
        return map(dict, map(zip, repeat(list(self.fields)), zip(*columns, strict=True)))

    def list_rows(self) -> list[Applicant | InvalidRow]:
        """Return the valid and the invalid rows, in order."""
        applicants = map(
            Applicant, self.iterate_values(), self.references, self.metadata, strict=True
        )
        rows = dict(zip(self.row_numbers.tolist(), applicants, strict=True)) | self.invalid_rows
        return [rows[number] for number in sorted(rows)]


class BatchSlice(NamedTuple):
    """Consecutive rows of a batch. `row_numbers` are the 1-based numbers of the valid rows."""

    row_numbers: IndexArray
    applicants: ApplicantBatch
    invalid_rows: dict[int, InvalidRow]


@dataclass(frozen=True)
class BatchEncoder:
    """Encodes applicants for one model version and policy."""

    validator: ApplicantValidator
    encoder: FeatureEncoder
    field_names: Sequence[str]
    # False for a dry run.
    serializes_values: bool = True

    @property
    def slice_size(self) -> int:
        size = compute_slice_size(self.validator)
        # Serialized values go to the server, whose memory they would dominate.
        return max(size // 8, 1) if self.serializes_values else size

    def encode(self, applicants: Sequence[Applicant]) -> ApplicantBatch:
        rows = [applicant.values for applicant in applicants]
        details = ApplicantDetails(
            [applicant.reference for applicant in applicants],
            [applicant.metadata for applicant in applicants],
            self._serialize_rows(rows) if self.serializes_values else ConstantColumn("", len(rows)),
        )
        fields = extract_fields(rows, self.field_names)
        return ApplicantBatch(self.encoder.encode(rows), fields, details)

    def encode_rows(self, rows: Sequence[Applicant | InvalidRow], first_row: int) -> BatchSlice:
        """Return the slice of `rows`, of which the first has the number `first_row`."""
        numbered_rows = list(enumerate(rows, first_row))
        invalid = {number: row for number, row in numbered_rows if isinstance(row, InvalidRow)}
        valid = {number: row for number, row in numbered_rows if isinstance(row, Applicant)}
        return BatchSlice(np.fromiter(valid, np.intp), self.encode(list(valid.values())), invalid)

    def encode_block(self, block: ApplicantBlock) -> BatchSlice:
        row_count = len(block.row_numbers)
        serialized: Sequence[str] = ConstantColumn("", row_count)
        if self.serializes_values:
            serialized = self._serialize_rows(block.iterate_values())
        blanks = np.full(row_count, np.nan)
        applicants = ApplicantBatch(
            self.encoder.encode_fields(block.fields, row_count),
            {name: block.fields.get(name, blanks) for name in self.field_names},
            ApplicantDetails(block.references, block.metadata, serialized),
        )
        return BatchSlice(block.row_numbers, applicants, block.invalid_rows)

    @staticmethod
    def _serialize_rows(rows: Iterable[Row]) -> list[str]:
        return list(map(bytes.decode, map(orjson.dumps, rows)))


def compute_slice_size(validator: ApplicantValidator) -> int:
    """Return how many rows to read and decide at once: enough to amortize the cost of a call."""
    return min(_MAX_SLICE_ROWS, _MAX_SLICE_CELLS // len(validator.columns) + 1)
