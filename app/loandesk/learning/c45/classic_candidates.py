"""Score every split that C4.5 permits, for all features of several nodes at once.

Most nodes are small, so NumPy's per-call overhead dominates. The nodes' histograms are therefore
concatenated, with one *segment* of levels per feature per node.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from loandesk.learning.c45.criteria import (
    EPSILON,
    MIN_VALUE_GAP,
    Counts,
    ImpurityFunction,
    compute_weighted_entropy,
    compute_x_log_x,
    find_best_index,
)
from loandesk.learning.c45.presorted import Indices, NodeSamples, PresortedFeatures
from loandesk.scoring.scorer import Vector

# Thresholds are scored in blocks that fit the CPU cache.
_BLOCK_SIZE = 1 << 13


class SplitScores(NamedTuple):
    """Candidate splits as parallel arrays of shape (splits,)."""

    # node index × feature count + feature index
    segments: Indices
    # The levels on either side of the threshold; -1 for a categorical split.
    lower_levels: Indices
    upper_levels: Indices
    # The decrease in the criterion's impurity, which equals the gain unless the criterion is Gini.
    impurity_decreases: Vector
    gains: Vector
    split_infos: Vector
    # The MDL cost of one of T thresholds: log₂ T bits over the node's weight (Quinlan, 1996).
    corrections: Vector


class BatchHistogram:
    """The concatenated histograms of `nodes`, from which their splits are scored."""

    def __init__(
        self, data: PresortedFeatures, nodes: Sequence[NodeSamples], min_cases: int
    ) -> None:
        self._data = data
        self._min_cases = min_cases
        self._is_numeric = np.tile(data.is_numeric, len(nodes))
        self._levels, self._cumulative_counts, bounds = data.build_histogram(nodes)
        self._starts, self._regular_ends = bounds[0], bounds[1]
        get_prefix_sums = partial(self._cumulative_counts.take, axis=1)
        self._start_counts = get_prefix_sums(self._starts)
        self._known_counts = get_prefix_sums(self._regular_ends) - self._start_counts
        ends = np.append(self._starts[1:], len(self._levels))
        # W per segment: the total weight of its node, including missing values.
        self.weights = (get_prefix_sums(ends) - self._start_counts).sum(axis=0)
        self._positions, self._threshold_counts = self._find_valid_thresholds()

    def score_best_thresholds(self, compute_impurity: ImpurityFunction) -> SplitScores:
        """Return the threshold with the largest impurity decrease in each segment that has one."""
        segments = _repeat_indices(self._threshold_counts)
        child_impurities = np.empty(len(segments))
        for start in range(0, len(segments), _BLOCK_SIZE):
            block = slice(start, start + _BLOCK_SIZE)
            branch_counts = self._count_branches(segments[block], self._positions[block])
            impurities = compute_impurity(branch_counts)
            np.add(impurities[0], impurities[1], out=child_impurities[block])
        has_threshold = self._threshold_counts > 0
        best = _find_segment_minima(
            child_impurities,
            self._threshold_counts[has_threshold],
            compute_impurity(self._known_counts)[has_threshold],
            EPSILON * self.weights[has_threshold],
        )
        return self._score_thresholds(segments[best], self._positions[best], compute_impurity)

    def score_all_thresholds(self, compute_impurity: ImpurityFunction) -> SplitScores:
        segments = _repeat_indices(self._threshold_counts)
        return self._score_thresholds(segments, self._positions, compute_impurity)

    def score_categorical_splits(self, compute_impurity: ImpurityFunction) -> SplitScores:
        """Return the split of each categorical segment with two or more branches of `min_cases`."""
        sizes = (self._regular_ends - self._starts) * ~self._is_numeric
        positions = _concatenate_ranges(self._starts, sizes)
        cumulative = self._cumulative_counts
        counts = cumulative.take(positions + 1, axis=1) - cumulative.take(positions, axis=1)
        weights = counts[0] + counts[1]
        sum_by_segment = partial(np.bincount, _repeat_indices(sizes), minlength=len(sizes))
        segments = (sum_by_segment(weights > self._min_cases - EPSILON) >= 2).nonzero()[0]
        decreases, gains = (
            self._compute_decreases(function, segments, sum_by_segment(function(counts))[segments])
            for function in (compute_impurity, compute_weighted_entropy)
        )
        branch_terms = sum_by_segment(compute_x_log_x(weights))[segments]
        split_infos = self._compute_split_infos(segments, branch_terms)
        no_levels, corrections = np.full(len(segments), -1), np.zeros(len(segments))
        return SplitScores(
            segments, no_levels, no_levels, decreases, gains, split_infos, corrections
        )

    def _find_valid_thresholds(self) -> tuple[Indices, Indices]:
        """Return the histogram position of every valid threshold, and their count per segment."""
        cumulative_weights = self._cumulative_counts[0] + self._cumulative_counts[1]
        # A branch needs 5% of the known weight: at least min_cases, and otherwise at most 25.
        min_weights = 0.05 * self._known_counts.sum(axis=0)
        min_weights = np.where(
            min_weights < self._min_cases + EPSILON, self._min_cases, np.minimum(min_weights, 25)
        )
        min_weights -= EPSILON
        if cumulative_weights.dtype.kind == "i":
            # Integer search keys keep searchsorted from copying the array to floats.
            min_weights = np.floor(min_weights).astype(np.intp)
        find_positions = cumulative_weights.searchsorted
        starts = find_positions(cumulative_weights[self._starts] + min_weights, "right")
        ends = find_positions(cumulative_weights[self._regular_ends] - min_weights)
        counts = (ends - starts).clip(0) * self._is_numeric
        positions = _concatenate_ranges(starts, counts)
        if self._data.has_near_duplicates:
            values = self._data.level_values[self._levels]
            is_separable = values[positions - 1] + MIN_VALUE_GAP < values[positions]
            counts = np.bincount(_repeat_indices(counts)[is_separable], minlength=len(counts))
            positions = positions[is_separable]
        return positions, counts

    def _count_branches(self, segments: Indices, positions: Indices) -> Counts:
        """Return the weights of the thresholds at `positions`: (classes, branches, thresholds)."""
        branch_counts = np.empty((2, 2, len(positions)), self._cumulative_counts.dtype)
        for class_index, (lower, upper) in enumerate(branch_counts):
            prefix_sums = self._cumulative_counts[class_index].take(positions)
            np.subtract(prefix_sums, self._start_counts[class_index].take(segments), out=lower)
            np.subtract(self._known_counts[class_index].take(segments), lower, out=upper)
        return branch_counts

    def _score_thresholds(
        self, segments: Indices, positions: Indices, compute_impurity: ImpurityFunction
    ) -> SplitScores:
        counts = self._count_branches(segments, positions)
        decreases, gains = (
            self._compute_decreases(function, segments, function(counts).sum(axis=0))
            for function in (compute_impurity, compute_weighted_entropy)
        )
        return SplitScores(
            segments,
            self._levels[positions - 1],
            self._levels[positions],
            decreases,
            gains,
            self._compute_split_infos(segments, compute_x_log_x(counts[0] + counts[1]).sum(axis=0)),
            np.log2(self._threshold_counts[segments]) / self.weights[segments],
        )

    def _compute_decreases(
        self, compute_impurity: ImpurityFunction, segments: Indices, child_impurities: Counts
    ) -> Vector:
        """Return the impurity of `segments` minus `child_impurities`, per unit of weight."""
        parent_impurities = compute_impurity(self._known_counts[:, segments])
        decreases: Vector = (parent_impurities - child_impurities) / self.weights[segments]
        return decreases

    def _compute_split_infos(self, segments: Indices, branch_terms: Counts) -> Vector:
        """Return the split info from `branch_terms`, Σ Kᵢ·log₂ Kᵢ. Missing is one more branch."""
        weights = self.weights[segments]
        missing_term = compute_x_log_x(weights - self._known_counts[:, segments].sum(axis=0))
        split_infos: Vector = np.log2(weights) - (branch_terms + missing_term) / weights
        return split_infos


def _repeat_indices(sizes: Indices) -> Indices:
    """Return each index of `sizes`, repeated `sizes[index]` times."""
    return np.arange(len(sizes)).repeat(sizes)


def _concatenate_ranges(starts: Indices, sizes: Indices) -> Indices:
    """Return the concatenation of range(start, start + size) over `starts` and `sizes`."""
    indices: Indices = (starts + sizes - sizes.cumsum()).repeat(sizes)
    indices += np.arange(len(indices))
    return indices


def _find_segment_minima(
    child_impurities: Vector, sizes: Indices, parent_impurities: Vector, tolerances: Vector
) -> Indices:
    """Return, per segment, the index into `child_impurities` that `find_best_index` would select.

    The other arguments have one entry per segment. The default is a segment's first index.
    """
    starts = sizes.cumsum() - sizes
    minima = np.minimum.reduceat(child_impurities, starts)
    near_minima = (child_impurities <= (minima + 2 * tolerances).repeat(sizes)).nonzero()[0]
    best: Indices = near_minima[near_minima.searchsorted(starts)]
    # The first near-minimum is correct if it ties with the minimum: it beats every earlier entry,
    # and no later entry can beat it. Otherwise ties may chain, which needs the sequential scan.
    for segment in (child_impurities[best] > minima + tolerances).nonzero()[0].tolist():
        start = starts[segment]
        decreases = parent_impurities[segment] - child_impurities[start : start + sizes[segment]]
        running_maxima = (decreases == np.maximum.accumulate(decreases)).nonzero()[0]
        index = find_best_index(decreases[running_maxima].tolist(), tolerances[segment])
        best[segment] = start + running_maxima[index or 0]
    return best
