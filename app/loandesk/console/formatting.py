"""Locale-specific display of numbers and timestamps."""

from dataclasses import dataclass
from datetime import UTC, date, datetime

from babel.dates import format_date, format_datetime

from loandesk.messages import Language, format_number

_NULL_PLACEHOLDER = "–"
_MINUS_SIGN = "−"
# Larger magnitudes are shown in scientific notation.
_MAX_FIXED_POINT = 1e15
_MIN_ABBREVIATED = 1e4
_MAGNITUDE_SUFFIXES = {
    "en": ((1e9, "bn"), (1e6, "m"), (1e3, "k")),
    "vi": ((1e9, " tỷ"), (1e6, " tr"), (1e3, "k")),
}
_DATE_PATTERNS = {"en": "yyyy-MM-dd", "vi": "dd/MM/yyyy"}
_MONTH_PATTERNS = {"en": "yyyy-MM", "vi": "MM/yyyy"}


@dataclass(frozen=True)
class Formatter:
    """Formats values for `language`. Every `format_` method is also a template filter."""

    language: Language

    def format_number(self, number: float | None, decimals: int = 0) -> str:
        return self._apply_spec(number, f"z,.{decimals}f")

    def format_signed(self, number: float | None, decimals: int = 0) -> str:
        return self._apply_spec(number, f"+z,.{decimals}f")

    def format_percent(self, fraction: float | None, decimals: int = 1) -> str:
        return self._apply_spec(fraction, f"z.{decimals}%")

    def format_exact(self, value: float | str | None) -> str:
        """Return a number with up to 15 significant digits, and any other `value` as text."""
        return str(value) if isinstance(value, str | bool) else self._apply_spec(value, "z,.15g")

    def format_field_value(self, value: float | str | None) -> str:
        """Return `value` for a form field, with every digit, so that it is parsed back exactly."""
        if value is None or isinstance(value, str | bool):
            return "" if value is None else str(value)
        is_integer = value.is_integer() and abs(value) < _MAX_FIXED_POINT
        return format_number(value, ",.0f" if is_integer else ",", self.language)

    def format_rounded(self, number: float | None) -> str:
        """Return `number` with 4 significant digits, or as an integer if it is 1,000 or more."""
        if number is not None and 1000 <= abs(number) < _MAX_FIXED_POINT:
            return self.format_number(number)
        return self._apply_spec(number, "z,.4g")

    def format_compact(self, number: float) -> str:
        """Return `number` as a tick label. Four-digit numbers, such as years, get no suffix."""
        for magnitude, suffix in _MAGNITUDE_SUFFIXES[self.language]:
            if max(magnitude, _MIN_ABBREVIATED) <= abs(number) < _MAX_FIXED_POINT:
                return self._apply_spec(number / magnitude, "z,.5g") + suffix
        return self._apply_spec(number, "z.5g")

    def format_month(self, month: str) -> str:
        """Return `month`, which is in the form 2025-12."""
        first_day = date.fromisoformat(f"{month}-01")
        return format_date(first_day, _MONTH_PATTERNS[self.language], locale=self.language)

    def format_minute(self, timestamp: datetime) -> str:
        pattern = f"{_DATE_PATTERNS[self.language]} HH:mm"
        return format_datetime(timestamp, pattern, locale=self.language)

    def format_timestamp(self, timestamp: datetime | str) -> str:
        """Return `timestamp`, which may be ISO 8601 text, in UTC to the second."""
        if isinstance(timestamp, str):
            timestamp = datetime.fromisoformat(timestamp)
        pattern = f"{_DATE_PATTERNS[self.language]} HH:mm:ss 'UTC'"
        return format_datetime(timestamp, pattern, UTC, self.language)

    def _apply_spec(self, number: float | None, format_spec: str) -> str:
        if number is None:
            return _NULL_PLACEHOLDER
        return format_number(number, format_spec, self.language).replace("-", _MINUS_SIGN)
