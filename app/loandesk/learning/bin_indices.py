"""The assignment of numbers to intervals."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from loandesk.scoring.scorer import Vector


def count_edges_below(numbers: Vector, edges: Collection[float]) -> NDArray[np.unsignedinteger]:
    """Return how many `edges` are less than each of `numbers`, in the smallest type that fits.

    For up to a hundred edges this is faster than a binary search, whose branches are unpredictable.
    """
    counts = np.zeros(len(numbers), np.min_scalar_type(len(edges)))
    for edge in edges:
        counts += (numbers > edge).view(np.uint8)
    return counts
