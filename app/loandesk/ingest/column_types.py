"""Column type inference (number, category, date or free text) and conversion."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from loandesk.ingest.categories import Categories
from loandesk.ingest.dates import are_mostly_dates
from loandesk.ingest.numbers import DecimalResolver, ParsedNumberColumn
from loandesk.ingest.table import RawTable
from loandesk.inputs.column_names import is_date_name
from loandesk.inputs.columns import Column, NumberRange
from loandesk.inputs.converters import get_missing_keys, parse_missing_numbers
from loandesk.inputs.normalization import DecimalConvention, normalize_key
from loandesk.inputs.units import DEBIT_CREDIT_MARKERS, is_currency
from loandesk.messages import Message, summarize_values
from loandesk.problems import InvalidInput
from loandesk.schemas.models import ColumnType

# A column with at most this many distinct values may be a code list.
_MAX_CODE_COUNT = 20

# A number takes only the values seen if each is frequent on average, and they are this few.
_MAX_DISCRETE_VALUE_COUNT = 12
_MIN_ROWS_PER_DISCRETE_VALUE = 10

# More distinct suffixes than this indicate text such as street addresses, not units.
_MAX_UNIT_COUNT = 8
_SPLIT_BY_UNIT = re.compile(r"\d+ ?(tr|triệu|tỷ|tỉ) ?\d+")
_INTERVAL_LABEL = re.compile(r"[<>≤≥].*\d.*|\d+ ?\+.*|\d+ ?(-|to) ?\d+.*|\d+ or (more|less|over)")


@dataclass(frozen=True)
class TypedColumn:
    """A column with its training statistics, and its encoded values of shape (rows,)."""

    column: Column
    values: NDArray[np.float64]


class ColumnProfile:
    """Lazily computed properties of one column's cells."""

    def __init__(
        self, table: RawTable, declared: Column, decimal_resolver: DecimalResolver
    ) -> None:
        self._table, self._declared, self._decimal_resolver = table, declared, decimal_resolver
        self._name = declared.name
        self._cells = table.columns[declared.name]
        self._missing_keys = get_missing_keys(declared)

    def redeclare(self, declared: Column) -> ColumnProfile:
        """Return a profile of the same cells under the settings of `declared`."""
        return ColumnProfile(self._table, declared, self._decimal_resolver)

    @cached_property
    def parsed_numbers(self) -> ParsedNumberColumn:
        return ParsedNumberColumn.from_cells(self._cells, self._missing_keys)

    @cached_property
    def categories(self) -> Categories:
        return Categories.from_cells(self._cells, self._missing_keys)

    @cached_property
    def type(self) -> ColumnType:
        """The declared or inferred type. A few words in a numeric column are errors to report."""
        if self._declared.type and self._declared.type != "date":
            return self._declared.type
        words = self.parsed_numbers.words
        if len(self.parsed_numbers.units) > _MAX_UNIT_COUNT:
            return "category"
        if not words:
            return "number"
        number_count = int(self.parsed_numbers.is_number.sum())
        word_count = int(self._table.match_cells(self._name, words).sum())
        if (
            self._cells.filter(pl.Series(self.parsed_numbers.is_number)).n_unique()
            > _MAX_CODE_COUNT
        ):
            is_number = number_count >= 4 * word_count or len(words) <= _MAX_CODE_COUNT // 2
        elif any(_INTERVAL_LABEL.fullmatch(normalize_key(word)) for word in words):
            is_number = False
        else:
            # Small integers mixed with a frequent word are codes: 1, 2, 3, X.
            values = self.parsed_numbers.get_values(DecimalConvention())[
                self.parsed_numbers.is_number
            ]
            are_small = np.isin(values, range(-9, 100)).all()
            are_codes = are_small and word_count > max(2, number_count // 20)
            # Amounts are numeric at any frequency of "-" for zero, or of "10tr5" for 10.5 triệu.
            are_amounts = not are_small and len(words) == 1
            has_infix_unit = any(_SPLIT_BY_UNIT.fullmatch(normalize_key(word)) for word in words)
            is_number = (
                has_infix_unit or are_amounts or (number_count > word_count and not are_codes)
            )
        return "number" if is_number else "category"

    def has_dates(self) -> bool:
        if self._declared.type == "number":
            return False
        # 45321 and 20240131 are dates only if the column name denotes a date.
        if is_date_name(self._name):
            return are_mostly_dates(self._cells.unique())
        parsed_numbers = self.parsed_numbers
        is_unitless = parsed_numbers.is_number & (parsed_numbers.unit_codes == 0)
        other_cells = self._cells.filter(pl.Series(~is_unitless) & (self._cells != ""))
        return len(other_cells) > int(is_unitless.sum()) and are_mostly_dates(other_cells.unique())

    def has_free_text(self) -> bool:
        if self.type == "number":
            return False
        categories = self.categories
        has_many_singletons = categories.singleton_count > 0.1 * sum(categories.counts)
        return len(categories.names) > _MAX_CODE_COUNT and has_many_singletons

    def has_zero_padded_serials(self) -> bool:
        """Return True for long, unique, fixed-width digit strings, such as phone numbers.

        At least one must have a leading zero, which an amount never has.
        """
        nonempty = self._cells.filter(self._cells != "")
        if not len(nonempty) or not nonempty.head(50).str.contains(r"^\d{9,}$").all():
            return False
        is_fixed_width = nonempty.str.len_bytes().n_unique() == 1
        are_unique = nonempty.n_unique() > 0.99 * len(nonempty)
        return is_fixed_width and are_unique and nonempty.str.contains(r"^0[1-9]").any()

    def has_increasing_integers(self) -> bool:
        numbers = self.parsed_numbers.with_point
        return bool((numbers[1:] > numbers[:-1]).all() and (numbers == np.floor(numbers)).all())

    def convert(self) -> TypedColumn:
        """Return the encoded values and statistics. Raise `InvalidInput` for invalid cells."""
        statistics: dict[str, object]
        column = self._declared
        if self.type == "category":
            # `column_defaults` may have supplied them.
            column = column.clear_numeric_settings()
            values = self.categories.codes
            statistics = {
                "categories": self.categories.names,
                "open_ended": self.categories.singleton_count >= 0.01 * len(values),
            }
        else:
            values = self._convert_numbers()
            is_regular = column.find_ordinary(values)
            statistics = {"unit": self._infer_unit(is_regular & (values != 0))}
            self._check_bounds(values, is_regular)
            statistics |= compute_number_statistics(values[is_regular])
        statistics |= {"type": self.type, "blanks": int(np.isnan(values).sum())}
        return TypedColumn(column.model_copy(update=statistics), values)

    def _cite_cells(self, mask: NDArray[np.bool_]) -> Message:
        return self._table.cite_cells(self._name, mask)

    def _convert_numbers(self) -> NDArray[np.float64]:
        parsed_numbers = self.parsed_numbers
        if parsed_numbers.words:
            cells = self._cite_cells(self._table.match_cells(self._name, parsed_numbers.words))
            hint = Message("accounting_dash_hint") if "-" in parsed_numbers.words else None
            raise InvalidInput.for_field(
                self._name, Message("column_cells_not_numeric", cells=cells, hint=hint)
            )
        convention = self._decimal_resolver.resolve(self._name, parsed_numbers, self._table)
        values = parsed_numbers.get_values(convention)
        if (is_invalid := parsed_numbers.is_number & np.isnan(values)).any():
            cells = self._cite_cells(is_invalid)
            raise InvalidInput.for_field(
                self._name,
                Message("column_decimal_mismatch", decimal=convention.decimal, cells=cells),
            )
        values[np.isin(values, list(parse_missing_numbers(self._declared.missing)))] = np.nan
        return values

    def _infer_unit(self, mask: NDArray[np.bool_]) -> str | None:
        """Return the unit common to the rows in `mask`, which omits zeros and special codes."""
        units, codes = self.parsed_numbers.units, self.parsed_numbers.unit_codes
        counts = np.bincount(codes[mask], minlength=len(units))
        unit_counts = {unit: count for unit, count in zip(units, counts, strict=True) if count}
        if all(is_currency(unit) for unit in unit_counts if unit):
            unit_counts.pop("", None)
        if len(unit_counts) > 1:
            dominant_unit = max(sorted(unit_counts), key=unit_counts.__getitem__)
            other_codes = [units.index(unit) for unit in unit_counts if unit != dominant_unit]
            cells = self._cite_cells(mask & np.isin(codes, other_codes))
            if not DEBIT_CREDIT_MARKERS.isdisjoint(unit_counts):
                message = Message("column_has_debit_credit_markers", cells=cells)
                raise InvalidInput.for_field(self._name, message)
            message = Message(
                "column_units_mixed",
                units=summarize_values(unit for unit in sorted(unit_counts) if unit),
                unitless=Message("column_units_include_none") if "" in unit_counts else None,
                cells=cells,
            )
            raise InvalidInput.for_field(self._name, message)
        return next(iter(unit_counts), None)

    def _check_bounds(self, values: NDArray[np.float64], is_regular: NDArray[np.bool_]) -> None:
        bounds = ("min", self._declared.min, np.less), ("max", self._declared.max, np.greater)
        for key, bound, violates in bounds:
            if bound is not None and (is_invalid := is_regular & violates(values, bound)).any():
                cells = self._cite_cells(is_invalid)
                raise InvalidInput.for_field(
                    self._name, Message("column_bound_violated", key=key, bound=bound, cells=cells)
                )


def compute_number_statistics(numbers: NDArray[np.float64]) -> dict[str, object]:
    """Return the `range` and `discrete_values` of a column whose ordinary values are `numbers`."""
    if not len(numbers):
        return {"range": None, "discrete_values": ()}
    numbers = np.sort(numbers)
    distinct = numbers[np.append(True, numbers[1:] != numbers[:-1])]
    max_count = min(_MAX_DISCRETE_VALUE_COUNT, len(numbers) // _MIN_ROWS_PER_DISCRETE_VALUE)
    discrete_values = tuple(distinct.tolist()) if len(distinct) <= max_count else ()
    return {"range": _compute_range(numbers), "discrete_values": discrete_values}


def _compute_range(numbers: NDArray[np.float64]) -> NumberRange:
    """Return the statistics of the sorted `numbers`."""
    magnitudes = np.abs(numbers[numbers != 0])
    small, large = np.percentile(magnitudes, [1, 99]) if len(magnitudes) else (0.0, 0.0)
    return NumberRange(
        lowest=numbers[0],
        median=numbers[(len(numbers) - 1) // 2] / 2 + numbers[len(numbers) // 2] / 2,
        highest=numbers[-1],
        small=small,
        large=large,
        whole=bool((numbers == np.floor(numbers)).all()),
    )
