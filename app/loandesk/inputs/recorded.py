"""Conversion of recorded applicants to the input columns of another model version."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from loandesk.inputs.applicants import Applicant, ApplicantValidator
from loandesk.inputs.columns import MAX_SCALE_RATIO, Column, Row
from loandesk.inputs.converters import create_converter
from loandesk.inputs.encoding import extract_columns
from loandesk.inputs.normalization import normalize_key
from loandesk.inputs.units import is_currency


class RecordedLoan(NamedTuple):
    """A recorded applicant whose loan has an outcome."""

    reference_hash: bytes | None
    applicant: Row
    good: bool


class RecordedLoanGroup(NamedTuple):
    """Loans decided by one version, with that version's numeric columns."""

    columns: Sequence[Column]
    loans: Sequence[RecordedLoan]


class ConversionFailure(NamedTuple):
    """The inputs that are absent from a recorded applicant, and those that are invalid."""

    missing_fields: tuple[str, ...]
    invalid_fields: tuple[str, ...]


def has_different_scale(current: Column, previous: Column) -> bool:
    """Return True if the numbers of `current` and `previous` appear to be in different units."""
    if not (current.range and previous.range and current.range.small and previous.range.small):
        return False
    ratios = current.range.small / previous.range.small, current.range.large / previous.range.large
    scale_ratio = max(min(ratios), 1 / max(ratios))
    if current.unit and previous.unit and current.unit != previous.unit:
        # "tr" and "triệu đồng" are the same unit, which only the magnitudes can show.
        return scale_ratio > 2 or (is_currency(current.unit) and is_currency(previous.unit))
    # A mostly zero column has too few non-zero values for a reliable ratio.
    return scale_ratio > MAX_SCALE_RATIO and bool(current.range.median and previous.range.median)


class RecordedApplicantConverter:
    def __init__(self, inputs: Sequence[Column], optional: Sequence[Column] = ()) -> None:
        self._validator = ApplicantValidator(inputs, optional, (), None, rejects_fractions=False)
        self._inputs = {normalize_key(column.name): column for column in inputs}
        names = {normalize_key(column.name): column.name for column in self._validator.columns}
        self._find_input_name = cache(lambda recorded: names.get(normalize_key(recorded)))
        self._converters = {column.name: create_converter(column) for column in inputs}

    def convert(
        self, applicants: Sequence[Row], recorded_by: Sequence[Column]
    ) -> Sequence[Row | ConversionFailure]:
        """Return the values of each of `applicants` for the input columns, or a failure.

        `recorded_by` holds the columns of the version that recorded `applicants`.
        """
        column_pairs = (
            (self._inputs.get(normalize_key(previous.name)), previous) for previous in recorded_by
        )
        if rescaled := tuple(
            current.name
            for current, previous in column_pairs
            if current and has_different_scale(current, previous)
        ):
            return [ConversionFailure(missing_fields=(), invalid_fields=rescaled)] * len(applicants)
        # Fast path: a column-wise check usually shows that no value needs conversion.
        with suppress(KeyError):
            columns = zip(
                self._converters.values(),
                extract_columns(applicants, [*self._converters]),
                strict=False,
            )
            if all(converter.preserves_values(values) for converter, values in columns):
                return applicants
        return [self._convert_applicant(applicant) for applicant in applicants]

    def _convert_applicant(self, recorded: Row) -> Row | ConversionFailure:
        find_input_name = self._find_input_name
        body = {name: value for key, value in recorded.items() if (name := find_input_name(key))}
        applicant = self._validator.try_validate(body)
        if isinstance(applicant, Applicant):
            return applicant.values
        error_fields = [error.field for error in applicant.problem.errors]
        return ConversionFailure(
            missing_fields=tuple(name for name in error_fields if name not in body),
            invalid_fields=tuple(name for name in error_fields if name in body),
        )
