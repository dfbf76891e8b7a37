"""Text normalization and number parsing for single cells.

Training, batches and single requests all use this module, so they parse a value identically.
"""

import math
import re
import unicodedata
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

from loandesk.inputs.units import CURRENCY_PATTERN, LOW_VALUE_CURRENCIES, normalize_unit
from loandesk.messages import MessageError

type DecimalSeparator = Literal[".", ","]

# Prefixes a non-integer that was typed as a number in a workbook or JSON, so that no decimal
# convention applies to it. Unicode reserves this noncharacter for internal use.
TYPED_NUMBER_PREFIX = "\ufdd0"
# The text of a workbook cell whose formula has no cached result.
UNCALCULATED_FORMULA = "#UNCALCULATED!"
# The text of a JSON array in a file.
ARRAY_PLACEHOLDER = "(an array)"
MISSING_VALUE_KEYS = frozenset({"", "?", "na", "n/a", "#n/a", "null", "nan"})

_INVISIBLE = re.compile(f"[{TYPED_NUMBER_PREFIX}\u200b\u200e\u200f\ufeff]")
# Vietnamese has two conventions for the position of these tone marks: Hoà and Hòa, Thuý and Thúy.
_TONE_ON_SECOND_VOWEL = re.compile("o[àáảãạèéẻẽẹ]|u[ỳýỷỹỵ]")
_NUMERAL = re.compile(r"[+-]?[0-9]{1,40}(\.[0-9]{1,40}|,(?![0-9]{3}$)[0-9]{1,40})?(e[+-]\d\d?)?")
_NUMBER = re.compile(
    rf"""(?P<prefix>[-+(]?\ ?(?:(?P<currency>{CURRENCY_PATTERN}|[dc]r(?=\ ))\ ?[-+(]?\ ?)?)
    (?P<digits>[.,]?[0-9](?:[0-9.,'’]|\ (?=[0-9]))*)(?P<exponent>e[-+]?[0-9]+)?
    (?P<suffix>
        \ ?(?:\)|-(?!\ ?\w))?\ ?  # The hyphen in "36-month" is not a minus sign.
        (?!xx)  # A masked postcode, "190xx", has no unit.
        (?P<unit>%(?:/[^\W\d_]+)?|{CURRENCY_PATTERN}|[^\W\d_]+(?:[ /][^\W\d_]+){{0,2}}\.?)?\)?
    )
    """,
    re.VERBOSE,
)
_SIGNS = {"": 1.0, "+": 1.0, "-": -1.0, "()": -1.0}
_NOT_A_SIGN = re.compile(r"[^-+()]")
_NOT_A_DIGIT = re.compile(r"[^0-9]")


def _compile_digits_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    group = f"[{thousands} '’]"
    # Groups of three digits, or Indian grouping: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return re.compile(rf"(\d*|{grouped})(?:[{decimal}](\d*))?")


_WITH_POINT = _compile_digits_pattern(".", ",")
_WITH_COMMA = _compile_digits_pattern(",", ".")


class CellError(MessageError):
    """A cell cannot be converted to the type of its column."""


class DecimalConvention(NamedTuple):
    """A column's decimal separator. Unless `declared`, it applies only to ambiguous cells."""

    decimal: DecimalSeparator | None = None
    declared: bool = False


class ParsedNumber(NamedTuple):
    """A number's value under each decimal separator, or None where the separator is invalid."""

    with_point: float | None
    with_comma: float | None
    unit: str

    def resolve_value(self, convention: DecimalConvention) -> float | None:
        """Return the value under `convention`.

        Return None if the text contradicts a declared separator, or if it is ambiguous and
        `convention` has no separator.
        """
        if not convention.declared and (self.with_point is None or self.with_comma is None):
            return self.with_comma if self.with_point is None else self.with_point
        if convention.decimal is None and self.with_point != self.with_comma:
            return None
        return self.with_comma if convention.decimal == "," else self.with_point


def clean_text(text: str) -> str:
    """Return `text` as it is displayed and stored: stripped, in NFC, without invisible marks."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return text.strip()


def _normalize_text(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text).casefold())
        text = text.replace("−", "-").replace("–", "-")
    return " ".join(text.lower().split())


def _move_tone_to_first_vowel(vowels: re.Match[str]) -> str:
    parts = unicodedata.normalize("NFD", vowels[0])
    return unicodedata.normalize("NFC", parts[0] + parts[2] + parts[1])


def normalize_key(text: str) -> str:
    """Return the comparison key of `text`, which ignores case, whitespace and Unicode form."""
    key = _normalize_text(text)
    if not key.isascii():
        key = _TONE_ON_SECOND_VOWEL.sub(_move_tone_to_first_vowel, key.replace("ð", "đ"))
    if _NUMERAL.fullmatch(key):
        canonical = f"{Decimal(key.replace(',', '.')):zf}"
        return canonical.rstrip("0").rstrip(".") if "." in canonical else canonical
    return key


def normalize_loose_key(name: str) -> str:
    """Return the letters and digits of `name`, unaccented: 'Loan ID' and 'loan_id' are equal."""
    letters = unicodedata.normalize("NFKD", normalize_key(name).replace("đ", "d"))
    return "".join(filter(str.isalnum, letters)) or name


def format_cell(value: object) -> str:
    """Return the text of a typed cell `value` from JSON or a workbook."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 1e21:
            return str(int(value))
        return f"{TYPED_NUMBER_PREFIX}{value}"
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if value is None else str(value)


def parse_number(text: str) -> ParsedNumber | None:
    """Return the number and unit in `text`, or None if it is not a finite number."""
    match = _NUMBER.fullmatch(_normalize_text(text)) if len(text) <= 100 else None
    if not match:
        return None
    prefix, currency, digits, exponent, suffix, unit = match.groups("")
    sign = _SIGNS.get(_NOT_A_SIGN.sub("", prefix + suffix)) if prefix or suffix else 1.0
    with_point = _parse_magnitude(_WITH_POINT, digits, exponent)
    with_comma = (
        with_point
        if text.startswith(TYPED_NUMBER_PREFIX)
        else _parse_magnitude(_WITH_COMMA, digits, exponent)
    )
    if sign is None or (with_point is None and with_comma is None):
        return None
    unit = _combine_units(currency, unit)
    if unit in LOW_VALUE_CURRENCIES and with_point and with_comma:
        # These currencies have no thousandths, so 135.000 đ and 135,000 đ are both 135000.
        with_point = with_comma = max(with_point, with_comma)
    return ParsedNumber(
        None if with_point is None else sign * with_point + 0.0,
        None if with_comma is None else sign * with_comma + 0.0,
        unit,
    )


@lru_cache(maxsize=256)
def _combine_units(prefix: str, suffix: str) -> str:
    return " ".join(dict.fromkeys(normalize_unit(part) for part in (prefix, suffix) if part))


def _parse_magnitude(pattern: re.Pattern[str], digits: str, exponent: str) -> float | None:
    match = pattern.fullmatch(digits)
    if not match:
        return None
    integer_part, fraction = match.groups("")
    if not integer_part.isdigit():
        if exponent and integer_part:
            return None
        integer_part = _NOT_A_DIGIT.sub("", integer_part)
    number = float(f"{integer_part}.{fraction}{exponent}")
    return number if math.isfinite(number) else None
