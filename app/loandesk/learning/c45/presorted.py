"""The training data, sorted once so that one pass builds a node's histogram of all features.

A *level* is a distinct value of a feature. Levels are numbered consecutively across features: the
first feature's regular values in ascending order, its special codes, its missing value, and then
those of the next feature.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loandesk.inputs.columns import Column, Matrix
from loandesk.learning.c45.criteria import MIN_VALUE_GAP, Counts
from loandesk.learning.parallel import map_in_threads
from loandesk.scoring.scorer import Vector

type Indices = NDArray[np.intp]


class NodeSamples(NamedTuple):
    """The row indices at a node. `weights` is None while every weight is 1."""

    rows: Indices
    weights: Vector | None = None

    def take_subset(self, indices: Indices) -> NodeSamples:
        weights = None if self.weights is None else self.weights.take(indices)
        return NodeSamples(self.rows.take(indices), weights)


class Histogram(NamedTuple):
    """The levels that occur at each of several nodes, concatenated, with their class weights."""

    levels: Indices
    # (2, levels + 1): the prefix sums of the bad and the good weight, starting with 0.
    cumulative_counts: Counts
    # (2, nodes × features): where a feature's levels start, and where its regular levels end.
    bounds: Indices


class PresortedFeatures:
    def __init__(
        self,
        features: Sequence[Column],
        values: Matrix,
        good: NDArray[np.bool_],
        *,
        special_as_missing: bool,
        max_bins: int | None = None,
        weights: Vector | None = None,
    ) -> None:
        self.features = features
        self.good = good
        self.all_samples = NodeSamples(np.arange(len(good)), weights)
        self.is_numeric = np.array([column.type == "number" for column in features])
        self._levels_by_feature = np.empty(
            values.shape[::-1], np.int32 if values.size < 1 << 29 else np.int64
        )
        level_values: list[Vector] = []
        bounds = []
        first_level = 0

        def rank_feature(feature: int) -> tuple[Vector, list[float]]:
            column, cells = features[feature], values[:, feature].copy()
            codes = [] if special_as_missing else sorted(set(column.special))
            code_masks = [cells == code for code in codes]
            regular_values, ranks = _rank_values(column, cells, max_bins)
            ranks[ranks == len(regular_values)] += len(codes)
            for index, is_code in enumerate(code_masks):
                ranks[is_code] = len(regular_values) + index
            self._levels_by_feature[feature] = ranks
            return regular_values, codes

        ranked_features = map_in_threads(rank_feature, range(len(features)), len(good))
        for feature, (regular_values, codes) in enumerate(ranked_features):
            self._levels_by_feature[feature] += first_level
            level_values.append(np.concatenate([regular_values, codes, [np.nan]]))
            regular_end = first_level + len(regular_values)
            bounds.append((first_level, regular_end, regular_end + len(codes)))
            first_level += len(level_values[-1])
        # (rows, features): 2·level + class, so that one bincount counts both classes per level.
        self._keys = np.multiply(self._levels_by_feature.T, 2, order="C")
        self._keys += good[:, None]
        # The value of each level; for a binned feature, the maximum of the bin.
        self.level_values = np.concatenate(level_values)
        # Per feature: the first level, the end of the regular levels, and the missing level.
        self.first_levels, self.regular_ends, self.missing_levels = np.array(bounds).T.tolist()
        self.regular_bounds = np.array([self.first_levels, self.regular_ends])
        self.has_missing = (self._levels_by_feature.max(axis=1) == self.missing_levels).tolist()

    @cached_property
    def has_near_duplicates(self) -> bool:
        """Whether any feature has two values within MIN_VALUE_GAP of each other."""
        return bool((self.level_values[:-1] + MIN_VALUE_GAP >= self.level_values[1:]).any())

    def get_levels(self, feature: int, rows: Indices) -> Indices:
        levels: Indices = self._levels_by_feature[feature].take(rows)
        return levels

    def sum_class_weights(self, samples: NodeSamples) -> tuple[float, float]:
        """Return the (bad, good) weights of `samples`."""
        if samples.weights is None:
            good_count = int(np.count_nonzero(self.good.take(samples.rows)))
            return len(samples.rows) - good_count, good_count
        bad, good = np.bincount(self.good[samples.rows], samples.weights, minlength=2).tolist()
        return bad, good

    def build_histogram(self, nodes: Sequence[NodeSamples]) -> Histogram:
        node_counts = [self._count_levels(samples) for samples in nodes]
        dtype = np.result_type(*(total for _, total, _ in node_counts))
        all_levels = np.concatenate([levels for levels, _, _ in node_counts])
        cumulative_counts = np.zeros((2, 1 + len(all_levels)), dtype)
        bounds, start = [], 0
        for levels, total, good in node_counts:
            node_view = cumulative_counts[:, start + 1 : start + 1 + len(levels)]
            np.subtract(total, good, out=node_view[0])
            node_view[1] = good
            if start:
                node_view += cumulative_counts[:, start, None]
            bounds.append(start + levels.searchsorted(self.regular_bounds))
            start += len(levels)
        return Histogram(all_levels, cumulative_counts, np.hstack(bounds))

    def _count_levels(self, samples: NodeSamples) -> tuple[Counts, Counts, Counts]:
        """Return the levels in `samples`, and their cumulative total and good weights."""
        keys = self._keys.take(samples.rows, axis=0).ravel()
        weights = None if samples.weights is None else samples.weights.repeat(len(self.features))
        if len(keys) > len(self.level_values):
            counts = np.bincount(keys, weights, minlength=2 * len(self.level_values))
            total = counts[::2] + counts[1::2]
            levels = (total > 0).nonzero()[0]
            return levels, total.take(levels).cumsum(), counts.take(2 * levels + 1).cumsum()
        # With fewer keys than levels, sorting is faster than counting.
        if weights is None:
            keys.sort()
        else:
            order = keys.argsort()
            keys, weights = keys[order], weights[order]
        sorted_levels = keys >> 1
        is_last_of_level = np.empty(len(keys), np.bool_)
        is_last_of_level[-1] = True
        np.not_equal(sorted_levels[1:], sorted_levels[:-1], out=is_last_of_level[:-1])
        ends = is_last_of_level.nonzero()[0]
        if weights is None:
            cumulative_good = np.add.accumulate(keys & 1, 0, keys.dtype)
            return sorted_levels.take(ends), ends + 1, cumulative_good.take(ends)
        return sorted_levels[ends], weights.cumsum()[ends], ((keys & 1) * weights).cumsum()[ends]

    def find_threshold_level(self, lower_level: int, upper_level: int) -> int:
        """Return the highest level not above the midpoint of `lower_level` and `upper_level`.

        C4.5's thresholds are values that occur in the training data.
        """
        if upper_level == lower_level + 1:
            return lower_level
        midpoint = self.level_values[lower_level] / 2 + self.level_values[upper_level] / 2
        inner_values = self.level_values[lower_level + 1 : upper_level]
        return lower_level + int(inner_values.searchsorted(midpoint, "right"))


def _rank_values(column: Column, values: Vector, max_bins: int | None) -> tuple[Vector, Indices]:
    """Return the sorted regular values of `column`, and each row's index into them.

    Missing values and special codes get the index one past the end. `values` is overwritten.
    """
    values[np.isin(values, column.special)] = np.nan
    if column.type == "category":
        count = len(column.categories)
        return np.arange(float(count)), np.where(values >= 0, values, count).astype(np.intp)
    distinct, ranks, counts = np.unique(values + 0.0, return_inverse=True, return_counts=True)
    regular_values = distinct[~np.isnan(distinct)]
    if not max_bins or len(regular_values) <= max_bins:
        return regular_values, ranks
    counts = counts[: len(regular_values)]
    bin_size = counts.sum() / max_bins
    quantile_indices = counts.cumsum().searchsorted(np.arange(1, max_bins + 1) * bin_size)
    # A frequent value such as 0 often has a distinct risk, so it starts a new bin.
    frequent_predecessors = (counts[1:] >= bin_size).nonzero()[0]
    bin_maxima = regular_values[np.union1d(quantile_indices, frequent_predecessors)]
    return bin_maxima, bin_maxima.searchsorted(distinct)[ranks]
