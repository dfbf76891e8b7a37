"""Multiple-testing correction for the hypothesis tests of one report."""

from collections.abc import Sequence
from typing import NamedTuple

from loandesk.messages import Message

# The probability of any finding about the whole period, and about its recent end, when nothing has
# changed. The documented bound is 5%; the margin covers approximation error on small samples.
FAMILY_WISE_ERROR_RATE = 0.03
RECENT_ERROR_RATE = 0.01
# Fewer decisions or loans than this are not tested.
MIN_SAMPLE_SIZE = 30


class HypothesisTest(NamedTuple):
    p_value: float
    # Whether the effect size warrants action. In a large sample almost any effect is significant.
    is_material: bool
    # The finding to report if the null hypothesis is rejected, and the input that it concerns.
    message: Message
    feature: str | None = None


def select_significant(
    tests: Sequence[HypothesisTest], error_rate: float = FAMILY_WISE_ERROR_RATE
) -> list[HypothesisTest]:
    """Return the material `tests` that are significant by Holm's method, by ascending p-value."""
    significant = []
    for rank, test in enumerate(sorted(tests, key=lambda test: test.p_value)):
        if test.p_value > error_rate / (len(tests) - rank):
            break
        if test.is_material:
            significant.append(test)
    return significant
