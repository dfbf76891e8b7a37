"""Numbers in form fields, which use the separators of the language of their page."""

import re
from dataclasses import dataclass

from loandesk.messages import Language, Message, format_number, truncate
from loandesk.problems import InvalidInput

# One numeral with any separators, and the text around it, such as a unit.
_NUMERAL = re.compile(r"([^\d.,]*?)([+-]?[\d.,]*\d(?:[eE][+-]?\d+)?)([^\d]*)")
# A numeral with English separators. Every group after the first has exactly three digits.
_VALID_NUMERAL = re.compile(r"[+-]?(?:\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?(?:[eE][+-]?\d+)?")
_SWAPPED_SEPARATORS = str.maketrans(".,", ",.")


@dataclass(frozen=True)
class NumberParser:
    """Parses fields from a page in `language`. `field` names the field in an `InvalidInput`."""

    language: Language

    def parse_number(self, field: str, text: str) -> float | str:
        """Return `text` as a number if it is a bare numeral, or else unchanged."""
        match = _match_numeral(text)
        if match is None or match[1] or match[3]:
            return text
        return float(self._normalize_numeral(field, match[2]))

    def parse_quantity(self, field: str, text: str) -> float | str:
        """Like `parse_number`, but return a numeral with a unit as text with one reading."""
        match = _match_numeral(text)
        if match is None or not (match[1] or match[3]):
            return self.parse_number(field, text)
        numeral = self._normalize_numeral(field, match[2])
        # The service has no language, and would take three decimals for a possible digit group.
        return match[1] + re.sub(r"\.\d{3}$", r"\g<0>0", numeral) + match[3]

    def _normalize_numeral(self, field: str, numeral: str) -> str:
        """Return `numeral` with a decimal point and no group separators."""
        has_decimal_comma = "," in format_number(0.5, "g", self.language)
        english = numeral.translate(_SWAPPED_SEPARATORS) if has_decimal_comma else numeral
        if not _VALID_NUMERAL.fullmatch(english):
            example = format_number(1234.5, ",", self.language)
            message = Message("form_number_ambiguous", value=truncate(numeral), example=example)
            raise InvalidInput.for_field(field, message)
        return english.replace(",", "")


def _match_numeral(text: str) -> re.Match[str] | None:
    return _NUMERAL.fullmatch(text.strip().replace("−", "-"))
