"""Per-column converters from an input cell to a validated value."""

import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loandesk.inputs.columns import Column
from loandesk.inputs.expressions.expression import FALSE_KEYS, TRUE_KEYS
from loandesk.inputs.normalization import (
    MISSING_VALUE_KEYS,
    UNCALCULATED_FORMULA,
    CellError,
    DecimalConvention,
    clean_text,
    format_cell,
    normalize_key,
    parse_number,
)
from loandesk.inputs.scales import accepts_unit, compute_max_fraction, compute_unit_bounds
from loandesk.inputs.units import DEBIT_CREDIT_MARKERS
from loandesk.messages import Message, truncate
from loandesk.schemas.common import Value

MAX_TEXT_LENGTH = 1000

UNSTORABLE_CHARACTERS = re.compile("[\x00\ud800-\udfff]")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].+)?")
_NO_CONVENTION = DecimalConvention()


def validate_text(text: str, max_length: int = MAX_TEXT_LENGTH) -> str:
    """Return `text` cleaned. Raise `CellError` if it exceeds `max_length` or is unstorable."""
    if len(text) > max_length:
        raise CellError(Message("text_too_long", max_length=max_length))
    if UNSTORABLE_CHARACTERS.search(text):
        raise CellError(Message("text_not_storable"))
    if text == UNCALCULATED_FORMULA:
        raise CellError(Message("cell_not_calculated"))
    return clean_text(text)


def get_missing_keys(column: Column) -> frozenset[str]:
    """Return the normalized keys that denote a missing value in `column`."""
    return MISSING_VALUE_KEYS | {normalize_key(text) for text in column.missing}


def parse_missing_numbers(missing: Iterable[str]) -> frozenset[float]:
    """Return the numeric values in `missing`, so that 99999999 also matches '99,999,999'."""
    numbers = (parse_number(normalize_key(text)) for text in missing)
    values = (number.with_point for number in numbers if number and not number.unit)
    return frozenset(value for value in values if value is not None)


class NumberConverter:
    def __init__(self, column: Column, *, rejects_fractions: bool = False) -> None:
        """If `rejects_fractions`, a bare 0.95 is invalid where it could mean 0.95% or 95%."""
        self._column = column
        self._max_fraction = compute_max_fraction(column) if rejects_fractions else 0
        self._missing_keys = get_missing_keys(column)
        self._missing_numbers = parse_missing_numbers(column.missing)
        self._min = -sys.float_info.max if column.min is None else column.min
        self._max = sys.float_info.max if column.max is None else column.max
        self._has_bounds_only = not (self._missing_numbers or self._max_fraction)

    def convert(self, cell: object, convention: DecimalConvention = _NO_CONVENTION) -> float | None:
        """Return `cell` as a float, or None if it is missing. Raise `CellError` if invalid."""
        if isinstance(cell, float) or type(cell) is int:
            if self._has_bounds_only and self._min <= cell <= self._max:
                return cell + 0.0
            number, unit = cell, ""
        elif cell is None:
            return None
        elif isinstance(cell, str):
            if normalize_key(validate_text(cell)) in self._missing_keys:
                return None
            number, unit = self._parse_text(cell, convention)
        else:
            raise CellError(Message("number_type_invalid"))
        if number in self._missing_numbers:
            return None
        if number not in self._column.special:
            if not self._min <= number <= self._max:
                raise CellError(self._describe_bounds_error(number))
            if (unit or self._max_fraction) and not self.match_scale(number, unit):
                raise CellError(self._describe_scale_error(number, unit))
        return number + 0.0

    def _parse_text(self, text: str, convention: DecimalConvention) -> tuple[float, str]:
        parsed = parse_number(text)
        if parsed is None:
            raise CellError(Message("text_not_numeric", value=truncate(clean_text(text))))
        if not self.accepts_unit(parsed.unit):
            raise CellError(self._describe_unit_error(truncate(clean_text(text)), parsed.unit))
        number = parsed.resolve_value(convention)
        if number is None:
            value = truncate(clean_text(text))
            raise CellError(
                Message("number_decimal_mismatch", value=value, decimal=convention.decimal)
                if convention.decimal
                else Message(
                    "number_ambiguous",
                    value=value,
                    with_point=parsed.with_point,
                    with_comma=parsed.with_comma,
                )
            )
        return number, parsed.unit

    def are_valid(self, numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Return one bool per item of `numbers`: True only if `convert` returns it unchanged."""
        in_bounds = (self._min <= numbers) & (numbers <= self._max)
        return (
            in_bounds & ~np.isin(numbers, list(self._missing_numbers))
            if self._missing_numbers
            else in_bounds
        )

    def preserves_values(self, values: Sequence[Value]) -> bool:
        """Return True only if `convert` returns every item of `values` unchanged."""
        if not set(map(type, values)) <= {float, NoneType}:
            return False
        numbers = np.fromiter(values, np.float64, len(values))
        numbers = numbers[~(self.are_valid(numbers) | np.isnan(numbers))]
        return set(numbers.tolist()) <= set(self._column.special) - self._missing_numbers

    def accepts_unit(self, unit: str) -> bool:
        """Return True if a number with the normalized `unit` is on the scale of the column."""
        return accepts_unit(self._column, unit)

    def match_scale[T: (float, NDArray[np.float64])](self, numbers: T, unit: str) -> Any:
        """Return one bool per item of `numbers`: True if it is plausible when it has `unit`."""
        magnitudes = abs(numbers)
        if not unit:
            return (magnitudes == 0) | (magnitudes > self._max_fraction)
        lower_bound, upper_bound = compute_unit_bounds(self._column, unit)
        return (magnitudes == 0) | ((lower_bound <= magnitudes) & (magnitudes <= upper_bound))

    def _describe_scale_error(self, number: float, unit: str) -> Message:
        if unit:
            return Message("number_unit_implausible", value=float(number), unit=unit)
        percentage = float(f"{number * 100:.12g}")
        return Message("percentage_ambiguous", value=float(number), percentage=percentage)

    def _describe_unit_error(self, value: str, unit: str) -> Message:
        if unit in DEBIT_CREDIT_MARKERS:
            return Message("number_has_debit_credit_marker", value=value)
        if expected := self._column.unit:
            return Message("number_unit_mismatch", value=value, unit=unit, expected=expected)
        return Message("number_unit_unexpected", value=value, unit=unit)

    def _describe_bounds_error(self, number: float) -> Message:
        if not abs(number) <= sys.float_info.max:
            return Message("number_not_finite")
        if number < self._min:
            return Message("number_below_min", value=float(number), min=self._min)
        return Message("number_above_max", value=float(number), max=self._max)


class CategoryConverter:
    def __init__(self, column: Column) -> None:
        self._categories = frozenset(column.categories)
        self._categories_by_key: dict[str, str | None] = {
            normalize_key(text): text for text in column.categories
        }
        self._categories_by_key.update(dict.fromkeys(get_missing_keys(column)))

    def convert(self, cell: object) -> str | None:
        """Return `cell` in the training spelling of its category, or None if it is missing."""
        if type(cell) is str and cell in self._categories:
            return cell
        if cell is None:
            return None
        if not isinstance(cell, str | int | float) or (
            not isinstance(cell, str) and not abs(cell) < 1e300
        ):
            raise CellError(Message("category_type_invalid"))
        text = validate_text(format_cell(cell))
        return self._categories_by_key.get(normalize_key(text), text)

    def preserves_values(self, values: Sequence[Value]) -> bool:
        """Return True if `convert` returns every item of `values` unchanged."""
        return all(
            not isinstance(value, float) and self.convert(value) == value for value in set(values)
        )


class BooleanConverter(CategoryConverter):
    def convert(self, cell: object) -> str | None:
        """Return `cell` as text, or None if it is missing. Raise `CellError` unless yes or no."""
        text = super().convert(cell)
        if text is None or normalize_key(text) in (*TRUE_KEYS, *FALSE_KEYS):
            return text
        raise CellError(Message("text_not_boolean", value=truncate(text)))

    def preserves_values(self, values: Sequence[Value]) -> bool:
        with suppress(CellError):
            return super().preserves_values(values)
        return False


class DateConverter:
    def __init__(self, column: Column) -> None:
        self._missing_keys = get_missing_keys(column)

    def convert(self, cell: object) -> str | None:
        """Return the ISO 8601 date or timestamp `cell` as YYYY-MM-DD, or None if it is missing."""
        if cell is None:
            return None
        if isinstance(cell, str):
            text = validate_text(cell)
            if normalize_key(text) in self._missing_keys:
                return None
            with suppress(ValueError):
                if _ISO_DATE.fullmatch(text):
                    return datetime.fromisoformat(text).date().isoformat()
        raise CellError(Message("date_not_iso"))

    def preserves_values(self, values: Sequence[Value]) -> bool:
        """Return True if `convert` returns every item of `values` unchanged."""
        try:
            return all(self.convert(value) == value for value in set(values))
        except CellError:
            return False


def create_converter(
    column: Column, *, rejects_fractions: bool = False
) -> NumberConverter | CategoryConverter | DateConverter:
    if column.type == "date":
        return DateConverter(column)
    if column.type == "number":
        return NumberConverter(column, rejects_fractions=rejects_fractions)
    return BooleanConverter(column) if column.is_boolean else CategoryConverter(column)
