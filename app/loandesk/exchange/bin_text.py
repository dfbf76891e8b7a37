"""Parsing of the `Bin` cell of a points table."""

import ast
import math
import re
from contextlib import suppress
from typing import NamedTuple

from loandesk.inputs.normalization import (
    MISSING_VALUE_KEYS,
    DecimalConvention,
    normalize_key,
    parse_number,
)

BLANK_KEYS = MISSING_VALUE_KEYS | {"missing", "blank", "(blank)", "trống", "(trống)"}
OTHER_KEYS = frozenset({"(any other)", "(other)", "(khác)", "else", "any other", "all other"})
SPECIAL_KEY = "special"
# Joins the members of a bin in scorecardpy's tables.
MEMBER_SEPARATOR = "%,%"

_BRACKETED = re.compile(r"([\[(])(.*)([\])])")
_COMPARISON = re.compile(r"(<=|>=|<|>) ?(.+)")
_BETWEEN = re.compile(r"([^<]+?) ?(<=|<) ?[^\W\d]\w* ?(<=|<) ?(.+)")
_RANGE = re.compile(r"(.+?) ?(?:(?<=[\d ])-|\.\.| to | đến ) ?(<?) ?(.+)")
_INFINITIES = {"-inf": -math.inf, "-∞": -math.inf} | dict.fromkeys(
    ("inf", "+inf", "∞", "+∞"), math.inf
)
# A list, a NumPy array or a pandas array, as Python prints it.
_ARRAY = re.compile(r"(?:<\w+>\s*)?\[(.*?)\](?:\s*(?:Length|Categories)\b.*)?", re.DOTALL)
_QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\"""")


class Interval(NamedTuple):
    low: float
    high: float
    includes_low: bool = True
    includes_high: bool = True

    @property
    def start(self) -> float:
        """The least number in the interval."""
        is_exact = self.includes_low or math.isinf(self.low)
        return self.low if is_exact else math.nextafter(self.low, math.inf)

    @property
    def stop(self) -> float:
        """The least number above the interval."""
        return math.nextafter(self.high, math.inf) if self.includes_high else self.high


def parse_bound(text: str, convention: DecimalConvention) -> float | None:
    """Return the number or infinity in `text`, or None if it is neither or is ambiguous."""
    if (text := text.strip().lower()) in _INFINITIES:
        return _INFINITIES[text]
    parsed = parse_number(text)
    return parsed.resolve_value(convention) if parsed and not parsed.unit else None


def parse_interval(text: str, convention: DecimalConvention) -> Interval | None:
    """Return the interval in `text`, such as [1, 5), 1-5, 1 <= x < 5, < 1 or 5+, or else None."""
    text = normalize_key(text).replace("≤", "<=").replace("≥", ">=")
    if match := _BRACKETED.fullmatch(text):
        if ";" not in text:
            # The comma separates the bounds, so it is not a decimal separator.
            convention = DecimalConvention(".")
        bounds = match[2].split(";" if ";" in text else ",")
        inclusions = match[1] == "[", match[3] == "]"
    elif match := _COMPARISON.fullmatch(text):
        bounds = ["-inf", match[2]] if "<" in match[1] else [match[2], "inf"]
        inclusions = "=" in match[1], "=" in match[1]
    elif match := _BETWEEN.fullmatch(text):
        bounds, inclusions = [match[1], match[4]], ("=" in match[2], "=" in match[3])
    elif text.endswith("+"):
        bounds, inclusions = [text[:-1], "inf"], (True, True)
    elif match := _RANGE.fullmatch(text):
        bounds, inclusions = [match[1], match[3]], (True, not match[2])
    else:
        return None
    match [parse_bound(bound, convention) for bound in bounds]:
        case [float(low), float(high)]:
            return Interval(low, high, *inclusions)
    return None


def parse_array(text: str) -> list[str] | None:
    """Return the items of `text`, if it is an array as optbinning writes one, or else None."""
    if not (match := _ARRAY.fullmatch(text)):
        return None
    content = match[1].strip()
    if not content.startswith(("'", '"', "np.str_(")):
        return [item.strip() for item in content.split("," if "," in content else None)]
    # NumPy and pandas abbreviate a long array with "...", which is refused.
    if not _QUOTED.sub("", content).replace("np.str_()", "").strip(", \n"):
        with suppress(SyntaxError, ValueError):
            return [ast.literal_eval(item) for item in _QUOTED.findall(content)]
    return None
