"""Rules that decide whether a number, with or without a unit, is on the scale of its column."""

import math
import re

from loandesk.inputs.column_names import normalize_words
from loandesk.inputs.columns import Column
from loandesk.inputs.normalization import normalize_key
from loandesk.inputs.units import LOW_VALUE_CURRENCIES, is_currency, normalize_unit

_SCALE_WORDS = frozenset({"nghin", "ngan", "trieu", "ty", "thousand", "million", "billion"})
# Without its accents or parentheses, "đồng" is also part of "contract" and "labour".
_DONG_NAME_PATTERN = re.compile(r"\((đồng|dong|đ)\)|vn[dđ]|₫")
_PERCENT_WORDS_PATTERN = re.compile(r"\b(pct|percent|percentage|phan tram)\b")
# Percentages above this are rare, and fractions above a hundredth of it are too.
_MAX_PERCENTAGE = 200
# Amounts in a low-value currency reach the first. Their median often exceeds the second.
_MIN_LOW_VALUE_AMOUNT = 100_000
_TYPICAL_LOW_VALUE_AMOUNT = 1_000_000


def _get_name_words(name: str) -> set[str]:
    return {normalize_unit(word) for word in normalize_words(name).split()}


def is_dong_name(name: str) -> bool:
    """Return True if the column `name` states that its amounts are in đồng, with no scale."""
    is_scaled = not _get_name_words(name).isdisjoint(_SCALE_WORDS)
    return not is_scaled and bool(_DONG_NAME_PATTERN.search(normalize_key(name)))


def _is_percent_name(name: str) -> bool:
    return "%" in name or bool(_PERCENT_WORDS_PATTERN.search(normalize_words(name)))


def infer_unit(column: Column) -> str | None:
    """Return the unit that the training data of `column` stated, in its cells or in its name."""
    if column.unit or column.range is None:
        return column.unit
    if _is_percent_name(column.name) and column.range.median > 1:
        return "%"
    return "₫" if is_dong_name(column.name) else None


def accepts_unit(column: Column, unit: str) -> bool:
    """Return True if some number with the normalized `unit` is on the scale of `column`."""
    if column.unit or not unit:
        return unit in (column.unit, "")
    if unit == "%":
        if column.range is None:
            return True
        # In a column of fractions, 17% would be misread as 17.0.
        are_fractions = column.range.median <= 1 and column.range.large <= 10
        are_amounts = column.range.median > _MAX_PERCENTAGE and not _is_percent_name(column.name)
        return not (are_fractions or are_amounts)
    name_words = _get_name_words(column.name)
    if is_currency(unit):
        # Neither "20 USD" nor "20 ₫" is valid for a column in millions of đồng.
        return name_words.isdisjoint(_SCALE_WORDS) and all(
            word == unit for word in name_words if is_currency(word)
        )
    return normalize_words(unit) in name_words


def compute_unit_bounds(column: Column, unit: str) -> tuple[float, float]:
    """Return the least and greatest non-zero magnitude that `column` accepts with `unit`.

    If the training data stated no unit, only the magnitude can show that `unit` is a different one.
    """
    training_range = column.range
    is_assumed = unit == "%" or (is_currency(unit) and unit not in _get_name_words(column.name))
    if column.unit or training_range is None or not is_assumed:
        return 0, math.inf
    if unit == "%":
        return 0, max(_MAX_PERCENTAGE, 2 * training_range.large)
    has_large_amounts = abs(training_range.median) >= _TYPICAL_LOW_VALUE_AMOUNT
    if unit not in LOW_VALUE_CURRENCIES:
        is_low_value = training_range.small >= _MIN_LOW_VALUE_AMOUNT or has_large_amounts
        upper_bound = max(2 * training_range.large, training_range.highest)
        return training_range.small / 2 if is_low_value else 0, upper_bound
    if training_range.large < _MIN_LOW_VALUE_AMOUNT:
        return 0, 0
    return 0, math.inf if has_large_amounts else 2 * training_range.large


def compute_max_fraction(column: Column) -> float:
    """Return the greatest bare number that may be a fraction sent for a percentage, or 0.

    Up to this limit, 100 times the number is also a plausible value of `column`.
    """
    if column.range is None:
        return 0
    large, median = column.range.large, abs(column.range.median)
    if not (infer_unit(column) or "").startswith("%"):
        return 0
    # A ratio such as loan-to-value can exceed 100%.
    limit = min(max(1, 1.25 * large / 100), _MAX_PERCENTAGE / 100) if large > 10 else large / 50
    return median / 2 if 0 < median <= limit else limit
