"""Vectorized number parsing, and inference of a column's decimal separator."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from loandesk.ingest.table import RawTable
from loandesk.inputs.normalization import (
    MISSING_VALUE_KEYS,
    TYPED_NUMBER_PREFIX,
    DecimalConvention,
    DecimalSeparator,
    normalize_key,
    parse_number,
)
from loandesk.inputs.scales import is_dong_name
from loandesk.inputs.units import is_currency
from loandesk.messages import Message
from loandesk.problems import InvalidInput

# A number such as 1,234 or 1.234, whose separator may be a thousands separator.
_AMBIGUOUS_NUMBER_PATTERN = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
# An exponent, a non-ASCII digit, or more digits than a float represents exactly.
_IRREGULAR_NUMBER_PATTERN = r"[0-9].*\p{L}.*[0-9]|[\p{N}&&[^0-9]]|([0-9][^0-9]*){16}"
_SAMPLE_SIZE = 100


@dataclass(frozen=True)
class ParsedNumberColumn:
    """The results of `parse_number` for all cells of a column, as arrays of shape (rows,)."""

    # The value under each decimal separator; NaN if the cell is not a number under it.
    with_point: NDArray[np.float64]
    with_comma: NDArray[np.float64]
    # Indices into `units`, whose first item is "".
    unit_codes: NDArray[np.int32]
    units: list[str]
    # The distinct cells that are neither numbers nor missing values.
    words: list[str]

    @classmethod
    def from_cells(cls, cells: pl.Series, missing_keys: Collection[str]) -> ParsedNumberColumn:
        """Parse `cells`. A cell whose normalized text is in `missing_keys` becomes NaN."""
        with_point, with_comma = _cast_plain_numbers(cells, missing_keys)
        unit_codes = np.zeros(len(cells), dtype=np.int32)
        indices = np.flatnonzero(np.isnan(with_point))
        indices = indices[np.isnan(with_comma[indices])]
        remaining = cells.gather(indices)
        # A missing value can look like a number: the spec's `missing` may list "999 days".
        is_present = ~remaining.str.to_lowercase().is_in(list(missing_keys))
        indices, remaining = indices[is_present.to_numpy()], remaining.filter(is_present)
        if not len(indices):
            return cls(with_point, with_comma, unit_codes, [""], [])
        point_values, comma_values, unit_codes[indices], units = _parse_by_template(remaining)
        with_comma = with_comma.copy()
        with_point[indices], with_comma[indices] = point_values, comma_values
        unparsed = remaining.filter(pl.Series(np.isnan(point_values) & np.isnan(comma_values)))
        words = [
            text for text in unparsed.unique().to_list() if normalize_key(text) not in missing_keys
        ]
        return cls(with_point, with_comma, unit_codes, units, words)

    @cached_property
    def is_number(self) -> NDArray[np.bool_]:
        return ~(np.isnan(self.with_point) & np.isnan(self.with_comma))

    @cached_property
    def is_ambiguous(self) -> NDArray[np.bool_]:
        """True for each cell that is a different number under each decimal separator."""
        return (self.with_point < self.with_comma) | (self.with_point > self.with_comma)

    @cached_property
    def implied_separators(self) -> set[DecimalSeparator]:
        """The decimal separators for which some cell is a number under that separator only."""
        alternatives: dict[DecimalSeparator, NDArray[np.float64]] = {
            ".": self.with_comma,
            ",": self.with_point,
        }
        return {
            separator
            for separator, values in alternatives.items()
            if (self.is_number & np.isnan(values)).any()
        }

    def get_values(self, convention: DecimalConvention, copy: bool = True) -> NDArray[np.float64]:
        """Return the values under `convention`. Unless `copy`, the caller must not mutate them.

        A missing value, text, or a number that contradicts a declared separator gives NaN.
        """
        preferred, fallback = self.with_point, self.with_comma
        if convention.decimal == ",":
            preferred, fallback = fallback, preferred
        if convention.declared or preferred is fallback:
            return preferred.copy() if copy else preferred
        return np.where(np.isnan(preferred), fallback, preferred)


def _cast_plain_numbers(
    cells: pl.Series, missing_keys: Collection[str]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return (with_point, with_comma) for `cells` such as -12, 3.5 and 3,5; NaN for the others.

    The two may be the same array.
    """
    sample = cells.head(_SAMPLE_SIZE)
    if sample.cast(pl.Int64, strict=False).null_count() > len(sample) // 2:
        return _cast_decimals(cells, missing_keys)
    # Integers need no search for separators, which takes longer than the cast.
    with_point = cells.cast(pl.Int64, strict=False).to_numpy().astype(np.float64)
    with_comma = with_point
    if len(indices := np.flatnonzero(np.isnan(with_point))):
        with_point[indices], comma_values = _cast_decimals(cells.gather(indices), missing_keys)
        if not np.array_equal(with_point[indices], comma_values, equal_nan=True):
            with_comma = with_point.copy()
            with_comma[indices] = comma_values
    return with_point, with_comma


def _cast_decimals(
    cells: pl.Series, missing_keys: Collection[str]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    numbers = cells.cast(pl.Float64, strict=False)
    has_point = cells.str.contains(".", literal=True).to_numpy()
    has_comma = np.zeros(len(cells), dtype=np.bool_)
    if numbers.null_count():
        has_comma = cells.str.contains(",", literal=True).to_numpy()
        is_typed = cells.str.starts_with(TYPED_NUMBER_PREFIX).to_numpy()
        if has_comma.any() or is_typed.any():
            texts = cells.str.strip_prefix(TYPED_NUMBER_PREFIX).str.replace(",", ".", literal=True)
            numbers, has_point = texts.cast(pl.Float64, strict=False), has_point & ~is_typed
    values = numbers.to_numpy() + 0.0
    values[np.isinf(values)] = np.nan
    # The value if the cell's separator is a thousands separator.
    grouped_values = np.full(len(cells), np.nan)
    if (has_point | has_comma).any():
        is_ambiguous = cells.str.contains(_AMBIGUOUS_NUMBER_PATTERN).to_numpy()
        values[is_ambiguous & cells.is_in(list(missing_keys)).to_numpy()] = np.nan
        grouped_values[is_ambiguous] = np.rint(values[is_ambiguous] * 1000)
    return np.where(has_comma, grouped_values, values), np.where(has_point, grouped_values, values)


def _parse_by_template(
    cells: pl.Series,
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.int32], list[str]]:
    """Return (with_point, with_comma, unit_codes, units) of `cells`, parsing each template once.

    A template is a cell with its digits replaced by 1, such as '$1,111.11'. It determines the sign
    and the power of ten that divides the cell's digits. The digits and the power are both exact,
    so the quotient equals the result of `parse_number` bit for bit.
    """
    texts = cells.unique()
    is_irregular = texts.str.contains(_IRREGULAR_NUMBER_PATTERN)
    masked = texts.str.replace_many(list("023456789"), ["1"])
    # A leading zero rules out a thousands separator, so the template keeps it.
    masked_with_zero = masked.str.replace("1", "0", literal=True)
    masked = masked_with_zero.zip_with(texts.str.contains(r"^\D*0"), masked)
    text_templates = texts.zip_with(is_irregular, masked)
    templates = text_templates.unique()

    codes_by_unit = {"": 0}
    parsed = [parse_number(template) or (None, None, "") for template in templates.to_list()]
    unit_codes = np.array(
        [codes_by_unit.setdefault(unit, len(codes_by_unit)) for *_, unit in parsed], np.int32
    )
    template_indices = _find_indices(text_templates, templates)
    text_indices = _find_indices(cells, texts)
    # Shape (2, templates): the values under a decimal point and under a decimal comma.
    template_values = np.array([number[:2] for number in parsed], dtype=np.float64).T
    with np.errstate(all="ignore"):
        scales = np.round(_parse_digits(templates) / template_values)
        divisors = np.where(template_values == 0, 1, scales)
        quotients = _parse_digits(texts) / divisors[:, template_indices] + 0.0
    text_values = np.where(is_irregular.to_numpy(), template_values[:, template_indices], quotients)
    with_point, with_comma = text_values[:, text_indices]
    return with_point, with_comma, unit_codes[template_indices][text_indices], list(codes_by_unit)


def _parse_digits(texts: pl.Series) -> NDArray[np.float64]:
    """Return the integer formed by the digits of each of `texts`, or NaN if it has none."""
    return texts.str.replace_all("[^0-9]+", "").cast(pl.Float64, strict=False).to_numpy()


def _find_indices(texts: pl.Series, distinct_texts: pl.Series) -> NDArray[np.int64]:
    """Return the index in `distinct_texts` of each of `texts`."""
    indices = pl.Series(np.arange(len(distinct_texts)))
    return texts.replace_strict(distinct_texts, indices).to_numpy()


class DecimalResolver:
    """Takes a column's decimal separator from the `decimal` option, the column, or the file."""

    def __init__(self, table: RawTable) -> None:
        self._table = table

    def resolve(
        self, name: str, parsed: ParsedNumberColumn, subset: RawTable, unit: str | None = None
    ) -> DecimalConvention:
        """Return the convention of column `name`, or raise InvalidInput if it is ambiguous.

        `parsed` holds that column's cells in `subset`, which has some or all rows of the file.
        `unit` is the column's unit in the model, if it has one.
        """
        if self._table.decimal:
            return DecimalConvention(self._table.decimal, declared=True)
        if not parsed.is_ambiguous.any():
            return DecimalConvention()
        separators = parsed.implied_separators or _infer_currency_separators(
            subset.columns[name], parsed, is_currency(unit or "") or is_dong_name(name)
        )
        if separator := _get_unique_separator(separators) if separators else self.file_decimal:
            return DecimalConvention(separator)
        first_index = parsed.is_ambiguous.argmax()
        message = Message(
            "ambiguous_decimal_separator",
            cells=subset.cite_cells(name, parsed.is_ambiguous),
            with_point=float(parsed.with_point[first_index]),
            with_comma=float(parsed.with_comma[first_index]),
        )
        raise InvalidInput.for_field(name, message)

    @cached_property
    def file_decimal(self) -> DecimalSeparator | None:
        """The separator that the file's numeric columns imply, if they imply exactly one."""
        if self._table.stored_columns:
            return self._table.stored_decimal
        separators: set[DecimalSeparator] = set()
        for cells in self._table.columns.values():
            # Plain numbers, such as 1.234, cannot imply a decimal comma.
            is_plain = cells.cast(pl.Float64, strict=False).is_not_null() | (cells == "")
            if "." in separators and is_plain.all():
                continue
            parsed = ParsedNumberColumn.from_cells(cells, MISSING_VALUE_KEYS)
            # Only mostly numeric columns count: among text, "1.2" may be a version number.
            if cells.is_in(parsed.words).sum() < parsed.is_number.sum():
                separators |= parsed.implied_separators
        return _get_unique_separator(separators)

    def needs_file_decimal(self, name: str) -> bool:
        """Return whether column `name` may be ambiguous without `file_decimal`."""
        return bool(self._table.columns[name].str.contains(r"[.,．，]\d{3}(\D|$)").any())


def _infer_currency_separators(
    cells: pl.Series, parsed: ParsedNumberColumn, are_amounts: bool
) -> set[DecimalSeparator]:
    """Return the decimal separators that `cells` imply, given that money has no thousandths.

    Only the cells with a currency count, unless `are_amounts`.
    """
    has_currency = np.array([is_currency(unit) for unit in parsed.units])[parsed.unit_codes]
    amounts = cells.filter(pl.Series((has_currency | are_amounts) & parsed.is_number))
    amounts = amounts.filter(~amounts.str.starts_with(TYPED_NUMBER_PREFIX))
    patterns: dict[DecimalSeparator, str] = {".": r",\d{3}(\D|$)", ",": r"\.\d{3}(\D|$)"}
    return {decimal for decimal, pattern in patterns.items() if amounts.str.contains(pattern).any()}


def _get_unique_separator(separators: set[DecimalSeparator]) -> DecimalSeparator | None:
    return next(iter(separators)) if len(separators) == 1 else None
