"""Round numbers as candidate edges of [low, high) bins."""

import math
from decimal import Decimal
from itertools import pairwise

import numpy as np

from loandesk.learning.logistic.knots import cap_counts
from loandesk.scoring.scorer import Vector

_QUANTILE_COUNT = 48
# An edge is sought in a window of this many quantiles. A wider one holds a rounder number.
_WINDOW_QUANTILES = 2
_TAIL_FRACTION = 0.003
_DOMINANT_FRACTION = 0.05


def find_candidate_edges(numbers: Vector) -> Vector:
    """Return ascending edges: the roundest number near each quantile of `numbers`."""
    values, counts = np.unique(numbers, return_counts=True)
    windows = set(pairwise(range(len(values)))) if len(values) <= _QUANTILE_COUNT else set()
    if len(values) > _QUANTILE_COUNT:
        capped_counts = cap_counts(counts.astype(np.float64), _QUANTILE_COUNT)
        fractions = np.linspace(_TAIL_FRACTION, 1 - _TAIL_FRACTION, _QUANTILE_COUNT)
        quantiles = capped_counts.cumsum().searchsorted(fractions * capped_counts.sum()).tolist()
        windows.update(zip(quantiles, quantiles[_WINDOW_QUANTILES:], strict=False))
        # A dominant value, such as 0, can have a bin of its own.
        for index in np.flatnonzero(counts > _DOMINANT_FRACTION * len(numbers)).tolist():
            windows.update([(index - 1, index), (index, index + 1)])
    return np.unique(
        [
            find_roundest_number(float(values[lower]), float(values[upper]))
            for lower, upper in windows
            if 0 <= lower < upper < len(values)
        ]
    )


def find_roundest_number(lower: float, upper: float) -> float:
    """Return the number in (`lower`, `upper`] with the fewest digits, preferring a final 5."""
    if lower < 0 <= upper:
        return 0.0
    middle = (Decimal(lower) + Decimal(upper)) / 2
    max_exponent = math.floor(math.log10(max(-lower, upper)))
    for exponent in range(max_exponent, max_exponent - 17, -1):
        for multiple in (5, 1):
            step = Decimal(multiple).scaleb(exponent)
            index = math.floor(middle / step + Decimal("0.5"))
            for candidate in (float(index * step), float((index + 1) * step)):
                if lower < candidate <= upper:
                    return candidate
    return upper
