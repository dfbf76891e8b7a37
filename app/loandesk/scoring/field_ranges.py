"""The plausible range of a number that a policy reads and the model does not check.

Recorded decisions are replayed with these ranges, so a change needs a new `POLICY_REVISION`.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loandesk.inputs.columns import Column
from loandesk.inputs.normalization import normalize_key
from loandesk.scoring.policy import ORDERING_OPERATORS, FieldBounds
from loandesk.scoring.rules import FieldComparison
from loandesk.scoring.scorer import Vector

_MAX_MAGNITUDE = 1e15
# A book's range grows at each end by this fraction of that end's distance from the median.
_BOOK_MARGIN = 0.5
_MAX_AGE = 120.0
_AGE_NAME = re.compile(r"((applicant|borrower|customer|client|person|do|độ)[ ._]?)?(age|tu[oổ]i)")
# A limit up to this is taken for a count, a duration or a ratio. Its maximum excludes a year.
_MAX_COUNT_LIMIT = 100
_MAX_COUNT = 1500.0
# A larger limit is taken for an amount, and amounts span orders of magnitude.
_MAX_AMOUNT_RATIO = 1000


class FieldRange(NamedTuple):
    column: Column
    min: float
    max: float
    # True if only 0 and 1 are valid.
    is_flag: bool = False

    def find_outside(self, numbers: Vector) -> NDArray[np.bool_]:
        """Return a mask of the `numbers` out of range. Blanks and special codes are in range."""
        is_outside = (numbers < self.min) | (numbers > self.max)
        if self.is_flag:
            is_outside |= (numbers > 0) & (numbers < 1)
        for code in self.column.special:
            is_outside &= numbers != code
        return is_outside


def resolve_field_range(
    column: Column, comparisons: Sequence[FieldComparison], declared: FieldBounds | None
) -> FieldRange:
    """Return the range of `column`: as `declared`, else from the book, else from `comparisons`."""
    inferred = _infer_range(column, comparisons)
    if declared is None:
        return inferred
    lower = inferred.min if declared.min is None else declared.min
    upper = inferred.max if declared.max is None else declared.max
    if lower >= upper and declared.max is None:
        upper = np.inf
    elif lower >= upper and declared.min is None:
        lower = -np.inf
    return FieldRange(column, lower, upper, inferred.is_flag and (lower, upper) == (0, 1))


def _infer_range(column: Column, comparisons: Sequence[FieldComparison]) -> FieldRange:
    operands = [
        float(operand)
        for comparison in comparisons
        for operand in comparison.operands
        if operand not in column.special
    ]
    limits = [
        abs(float(comparison.operands[0]))
        for comparison in comparisons
        if comparison.operator in ORDERING_OPERATORS
    ]
    book = column.range
    is_binary = not book or (book.whole and book.lowest >= 0 and book.highest <= 1)
    if is_binary and operands and not limits and set(operands) <= {0, 1}:
        return FieldRange(column, 0, 1, is_flag=True)
    if book:
        lower = book.lowest - _BOOK_MARGIN * (book.median - book.lowest)
        upper = book.highest + _BOOK_MARGIN * (book.highest - book.median)
        lower = max(lower, 0) if book.lowest >= 0 else lower
        # A book of granted loans may hold no value near a limit, though the rule allows it.
        lower, upper = min([lower, *operands]), max([upper, *operands])
    else:
        upper = max([_infer_max_magnitude(column, max(limits, default=0)), *map(abs, operands)])
        lower = 0 if min(operands, default=0) >= 0 else -upper
    # The training spec's bounds are enforced on input, and are more exact than any inference.
    return FieldRange(
        column,
        lower if column.min is None else column.min,
        upper if column.max is None else column.max,
    )


def _infer_max_magnitude(column: Column, max_limit: float) -> float:
    if max_limit <= _MAX_AGE and _AGE_NAME.fullmatch(normalize_key(column.name)):
        return _MAX_AGE
    if not max_limit:
        return _MAX_MAGNITUDE
    return _MAX_COUNT if max_limit <= _MAX_COUNT_LIMIT else _MAX_AMOUNT_RATIO * max_limit
