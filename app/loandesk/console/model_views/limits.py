"""Rounding of knots, band edges and thresholds, which are stored with every digit of a book."""

import math
from collections.abc import Iterable
from decimal import ROUND_FLOOR, Decimal

_MIN_DIGITS = 4
# A number with up to this many significant digits is left as it is.
_MAX_EXACT_DIGITS = 6


def round_limits(limits: Iterable[float]) -> dict[float, float]:
    """Map each of `limits` to a short number that is above all smaller `limits`.

    Rounding is downward, and keeps the integer part. `x ≤ limit` thus stays exact for an integer x.
    """
    rounded, previous = {}, -math.inf
    for limit in sorted(set(limits)):
        rounded[limit], previous = _round_down(limit, previous), limit
    return rounded


def _round_down(limit: float, lower_bound: float) -> float:
    exact = Decimal(repr(limit)).normalize()
    digit_count = len(exact.as_tuple().digits)
    if digit_count > _MAX_EXACT_DIGITS:
        for kept_count in range(max(_MIN_DIGITS, exact.adjusted() + 1), digit_count):
            quantum = Decimal(1).scaleb(exact.adjusted() + 1 - kept_count)
            if (rounded := float(exact.quantize(quantum, ROUND_FLOOR))) > lower_bound:
                return rounded
    return limit
