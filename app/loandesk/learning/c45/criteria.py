"""Split criteria (Quinlan, 1993). Axis 0 of class counts is (bad, good); information is in bits.

gain       = (K/W)·(H − Σ (Kᵢ/K)·Hᵢ)     W: the node's weight; K: the weight with a known value
split info = entropy of (K₁, …, Kₙ, W − K)
gain ratio = gain / split info
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loandesk.inputs.columns import Matrix
from loandesk.learning.c45.options import Criterion
from loandesk.scoring.scorer import Vector

# A smaller difference is a tie, which is resolved in favor of the earlier candidate.
EPSILON = 1e-6
# C4.5 puts no threshold between values that differ by less than this.
MIN_VALUE_GAP = 1e-5

# Summed sample weights: integers until a missing value is distributed over branches.
type Counts = NDArray[Any]
type ImpurityFunction = Callable[[Counts], Vector]


class SplitCandidate(NamedTuple):
    """A split that was evaluated at a node."""

    feature: int
    # The adjacent levels on either side of the threshold; None if the split has no threshold.
    boundary_levels: tuple[int, int] | None
    gain: float
    split_info: float
    # The multiple-comparison penalty that is subtracted from the gain.
    correction: float
    # The value that the `gini` criterion compares. None under another criterion.
    gini_decrease: float | None = None


def compute_x_log_x(weights: Counts) -> Matrix:
    """Return weights · log₂(weights) elementwise, with 0 for a weight of 0."""
    if weights.dtype.kind == "i":
        # A table lookup is several times faster than a logarithm.
        return _build_x_log_x_table(int(weights.max(initial=0)).bit_length()).take(weights)
    products: Matrix = np.log2(np.maximum(weights, 1e-15))
    products *= weights
    return products


@cache
def _build_x_log_x_table(bit_count: int) -> Vector:
    return compute_x_log_x(np.arange(2.0**bit_count))


def compute_weighted_entropy(counts: Counts) -> Vector:
    """Return weight × entropy of `counts`, which equals the negative log-likelihood in bits."""
    class_terms = compute_x_log_x(counts)
    entropy: Vector = compute_x_log_x(counts[0] + counts[1])
    entropy -= class_terms[0]
    entropy -= class_terms[1]
    return entropy


def compute_weighted_gini(counts: Counts) -> Vector:
    """Return weight × Gini impurity of `counts`."""
    impurity: Vector = 2 * counts[0] * counts[1] / np.maximum(counts[0] + counts[1], 1e-300)
    return impurity


def get_impurity_function(criterion: Criterion) -> ImpurityFunction:
    return compute_weighted_gini if criterion == "gini" else compute_weighted_entropy


def find_best_index(scores: list[float], tolerance: float = EPSILON) -> int | None:
    """Return the index of the last score to exceed the best so far by more than `tolerance`.

    The scan starts from a best score of 0, and returns None if no score exceeds it.
    """
    best_score, best_index = 0.0, None
    for index, score in enumerate(scores):
        if score > best_score + tolerance:
            best_score, best_index = score, index
    return best_index


def compute_gain_ratios(gains: Vector, split_infos: Vector, mean_gain: Vector) -> Vector:
    """Return `gains` / `split_infos`, or 0 where the gain is below `mean_gain`.

    C4.5 requires the mean gain because a very unbalanced split has a split info near 0.
    """
    return np.where(gains >= mean_gain - 1e-3, gains / np.maximum(split_infos, 1e-300), 0.0)
