"""The amounts that are tried as counter-offers."""

from decimal import Decimal
from functools import lru_cache
from math import ceil

MAX_CANDIDATES = 200


@lru_cache(maxsize=1024)
def list_candidate_amounts(requested: float, min_amount: float, step: float) -> list[float]:
    """Return the multiples of `step` from `min_amount` to below `requested`, largest first.

    If there are more than MAX_CANDIDATES, return that many, evenly spread and with both ends.
    """
    # In binary floating point, 0.3 is not a multiple of 0.1.
    exact_step = Decimal(repr(step))
    first = max(1, ceil(Decimal(repr(min_amount)) / exact_step))
    last = ceil(Decimal(repr(requested)) / exact_step) - 1
    count = min(last - first + 1, MAX_CANDIDATES)
    numerator, denominator = exact_step.as_integer_ratio()
    multiples = (first + (last - first) * index // max(1, count - 1) for index in range(count))
    return [multiple * numerator / denominator for multiple in multiples][::-1]
