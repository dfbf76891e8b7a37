"""The best binary split of each kind for each feature, computed for all features at once.

A threshold split divides a numeric feature, and assigns the missing value and each special code to
the side where it adds less impurity. A subset split orders categories by good rate and divides that
order in two (Breiman et al., 1984). It also applies to a numeric feature's missing value and
special codes, with all regular values as one more category.

A split that violates a constraint at its own node is not a candidate. Violations between the leaves
of different nodes are left to `projection.py`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loandesk.learning.c45.constraints import FeatureConstraints
from loandesk.learning.c45.criteria import EPSILON, Counts, ImpurityFunction
from loandesk.learning.c45.nodes import Split
from loandesk.learning.c45.presorted import Indices, NodeSamples, PresortedFeatures
from loandesk.scoring.scorer import Vector

# Choosing the side of one category gains about 1 / (2·ln 2) bits under the null hypothesis.
_PENALTY_BITS_PER_CATEGORY = 0.75
# C4.5 subtracts log₂ T bits for T thresholds, but adjacent thresholds are not independent tests.
_THRESHOLD_PENALTY_FACTOR = 0.5
# The good rate of a category with about this many cases or fewer is dominated by sampling noise.
_RARE_CATEGORY_SIZE = 10


class BinarySplits(NamedTuple):
    """Candidate splits as parallel arrays, whose last axis indexes the splits."""

    features: Indices
    # (classes, branches, splits)
    counts: Counts
    # The expected gain in bits of the best of the evaluated splits under the null hypothesis.
    penalties: Vector
    # The levels on either side of the threshold; -1 if there is none.
    lower_levels: Indices
    upper_levels: Indices


class NodeHistogram:
    """The class counts of the levels that occur at one node, concatenated by feature."""

    def __init__(
        self,
        data: PresortedFeatures,
        samples: NodeSamples,
        min_cases: int,
        compute_impurity: ImpurityFunction,
    ) -> None:
        self.data, self.min_cases, self._compute_impurity = data, min_cases, compute_impurity
        self.levels, self.cumulative_counts, bounds = data.build_histogram([samples])
        self.starts, self.regular_ends = bounds
        self.counts = np.diff(self.cumulative_counts)
        self.ends = np.append(self.starts[1:], len(self.levels))
        self.level_features = np.arange(len(self.starts)).repeat(self.ends - self.starts)
        numeric_ends = (self.regular_ends * data.is_numeric)[self.level_features]
        # Per level: true for a number that is neither a special code nor missing.
        self.is_regular_number = np.arange(len(self.levels)) < numeric_ends
        self.is_missing = self.levels == np.take(data.missing_levels, self.level_features)

    def find_best_splits(
        self, branch_counts: Counts, features: Indices, is_allowed: NDArray[np.bool_] | bool = True
    ) -> tuple[Indices, Indices]:
        """Return, per feature, the index of its first best valid split and its valid split count.

        `branch_counts` has shape (classes, branches, splits), and `features` has shape (splits,).
        A split is valid if it `is_allowed` and both branches have at least `min_cases`.
        """
        weights = branch_counts[0] + branch_counts[1]
        has_min_cases = np.minimum(weights[0], weights[1]) >= self.min_cases - EPSILON
        valid = (has_min_cases & is_allowed).nonzero()[0]
        _, starts, split_counts = np.unique(features[valid], return_index=True, return_counts=True)
        impurities = self._compute_impurity(branch_counts.take(valid, axis=2)).sum(axis=0)
        min_impurities = np.minimum.reduceat(impurities, starts).repeat(split_counts)
        minima = (impurities == min_impurities).nonzero()[0]
        return valid[minima[minima.searchsorted(starts)]], split_counts

    def is_upper_branch_better(self, branch_counts: Counts, added_counts: Counts) -> Counts:
        """Return, per split, whether `added_counts` add less impurity to the upper branch."""
        compute_impurity = self._compute_impurity
        impurity_after = compute_impurity(branch_counts + added_counts[:, None])
        increases = impurity_after - compute_impurity(branch_counts)
        is_better: Counts = increases[1] < increases[0]
        return is_better


def _compute_trends(branch_counts: Counts) -> Counts:
    """Return, per split, the sign of the upper branch's good rate minus the lower branch's."""
    (lower_bad, upper_bad), (lower_good, upper_good) = branch_counts.astype(np.float64)
    trends: Counts = np.sign(upper_good * lower_bad - lower_good * upper_bad)
    return trends


class ThresholdSearch:
    """Finds the best threshold split of each numeric feature at a node."""

    def __init__(self, histogram: NodeHistogram, constraints: FeatureConstraints) -> None:
        self._histogram, self._constraints = histogram, constraints
        is_regular, level_features = histogram.is_regular_number, histogram.level_features
        # A threshold follows each regular number except the last of its feature.
        is_boundary = is_regular[:-1] & is_regular[1:] & (level_features[:-1] == level_features[1:])
        positions = is_boundary.nonzero()[0]
        features = level_features[positions]
        regular_ends = histogram.regular_ends[features]
        start_counts, threshold_counts, end_counts = (
            histogram.cumulative_counts.take(indices, axis=1)
            for indices in (histogram.starts[features], positions + 1, regular_ends)
        )
        branch_counts = np.stack(
            [threshold_counts - start_counts, end_counts - threshold_counts], axis=1
        )

        # Greedily assign the special levels (codes and missing): each feature's first, and so on.
        special_counts = (histogram.ends - histogram.regular_ends)[features]
        assignments = np.zeros((special_counts.max(initial=0), len(positions)), np.bool_)
        for offset, assignment in enumerate(assignments):
            splits = (special_counts > offset).nonzero()[0]
            added_counts = histogram.counts.take(regular_ends[splits] + offset, axis=1)
            current_counts = branch_counts.take(splits, axis=2)
            is_upper = histogram.is_upper_branch_better(current_counts, added_counts)
            is_missing = histogram.is_missing[regular_ends[splits] + offset]
            if is_missing.any():
                is_upper[is_missing] = self._constrain_missing_branch(
                    is_upper[is_missing],
                    positions[splits[is_missing]],
                    current_counts[:, :, is_missing],
                )
            assignment[splits] = is_upper
            branch_mask = np.stack([~is_upper, is_upper])
            branch_counts[:, :, splits] = current_counts + added_counts[:, None] * branch_mask

        directions = constraints.directions[features]
        is_allowed = (directions == 0) | (directions == _compute_trends(branch_counts))
        best, split_counts = histogram.find_best_splits(branch_counts, features, is_allowed)
        penalties = (
            _THRESHOLD_PENALTY_FACTOR * np.log2(split_counts)
            + _PENALTY_BITS_PER_CATEGORY * special_counts[best]
        )
        self.candidates = BinarySplits(
            features[best],
            branch_counts[:, :, best],
            penalties,
            histogram.levels[positions[best]],
            histogram.levels[positions[best] + 1],
        )
        self._assignments = assignments[:, best]

    def _constrain_missing_branch(
        self, is_upper: NDArray[np.bool_], positions: Indices, branch_counts: Counts
    ) -> NDArray[np.bool_]:
        """Return `is_upper`, the missing value's branch, corrected for each feature's policy.

        A capped value takes the better branch only with the median, and a worst value never does.
        """
        histogram, constraints = self._histogram, self._constraints
        features = histogram.level_features[positions]
        directions = constraints.directions[features]
        is_upper_worse = np.where(directions, directions, _compute_trends(branch_counts)) < 0
        level_values = histogram.data.level_values
        lower_values, upper_values = level_values[histogram.levels[[positions, positions + 1]]]
        medians = level_values[constraints.typical_levels[features]]
        is_median_worse = (medians > lower_values / 2 + upper_values / 2) == is_upper_worse
        is_forced = constraints.is_blank_worst[features] | (
            constraints.is_blank_capped[features] & is_median_worse
        )
        return np.where(is_forced, is_upper_worse, is_upper)

    def build_split(self, index: int) -> Split:
        """Return the split at `index` of `candidates`."""
        histogram, candidates = self._histogram, self.candidates
        feature = int(candidates.features[index])
        special_levels = histogram.levels[histogram.regular_ends[feature] : histogram.ends[feature]]
        branches = map(int, self._assignments[:, index])
        branch_by_level = dict(zip(special_levels.tolist(), branches, strict=False))
        threshold_level = histogram.data.find_threshold_level(
            int(candidates.lower_levels[index]), int(candidates.upper_levels[index])
        )
        return Split(feature, 2, threshold_level, branch_by_level=branch_by_level)


class SubsetSearch:
    """Finds the best subset split of each feature at a node."""

    def __init__(self, histogram: NodeHistogram, constraints: FeatureConstraints) -> None:
        self._histogram = histogram
        feature_count, level_features = len(histogram.starts), histogram.level_features
        node_counts = histogram.cumulative_counts[:, histogram.ends[0], None]
        # A feature's rare categories form one group, because their individual rates are noise. So
        # do its regular numbers. That group has the feature's index, and singleton groups follow.
        min_size = min(histogram.min_cases / 2, _RARE_CATEGORY_SIZE)
        is_frequent = histogram.counts[0] + histogram.counts[1] >= min_size
        is_singleton = np.where(
            histogram.data.is_numeric[level_features], ~histogram.is_regular_number, is_frequent
        )
        self._level_groups = np.where(
            is_singleton, feature_count - 1 + is_singleton.cumsum(), level_features
        )
        group_features = np.append(np.arange(feature_count), level_features[is_singleton])
        group_counts, smoothed_rates = self._aggregate_groups(len(group_features), node_counts)
        if self._merge_missing_levels(smoothed_rates, constraints):
            group_counts, smoothed_rates = self._aggregate_groups(len(group_features), node_counts)

        sizes = group_counts[0] + group_counts[1]
        order = np.lexsort((smoothed_rates, group_features))
        self._group_ranks = order.argsort()
        order = order[sizes[order] > 0]
        features = group_features[order]
        # Each preceding feature adds exactly `node_counts` to the cumulative sum.
        lower_counts = group_counts[:, order].cumsum(axis=1) - node_counts * features
        branch_counts = np.stack([lower_counts, node_counts - lower_counts], axis=1)

        best, _ = histogram.find_best_splits(branch_counts, features)
        penalties = _PENALTY_BITS_PER_CATEGORY * (np.bincount(features)[features[best]] - 2)
        no_levels = np.full(len(best), -1)
        self.candidates = BinarySplits(
            features[best], branch_counts[:, :, best], penalties, no_levels, no_levels
        )
        self._last_lower_groups = order[best]

    def _aggregate_groups(self, group_count: int, node_counts: Counts) -> tuple[Counts, Vector]:
        """Return the class counts and the smoothed good rate of each group."""
        counts = np.stack(
            [
                np.bincount(self._level_groups, class_counts, group_count)
                for class_counts in self._histogram.counts
            ]
        )
        prior_good = _RARE_CATEGORY_SIZE * node_counts[1] / node_counts.sum()
        return counts, (counts[1] + prior_good) / (counts[0] + counts[1] + _RARE_CATEGORY_SIZE)

    def _merge_missing_levels(self, group_rates: Vector, constraints: FeatureConstraints) -> bool:
        """Move each missing value that its policy bounds into the group of the bounding value.

        Return whether any was moved.
        """
        histogram, groups, is_merged = self._histogram, self._level_groups, False
        for position in histogram.is_missing.nonzero()[0].tolist():
            feature = histogram.level_features[position]
            span = slice(histogram.starts[feature], histogram.regular_ends[feature])
            bounding_groups = groups[span]
            if constraints.is_blank_capped[feature]:
                if not histogram.data.is_numeric[feature]:
                    is_typical = histogram.levels[span] == constraints.typical_levels[feature]
                    bounding_groups = bounding_groups[is_typical]
                is_exceeded = group_rates[bounding_groups] < group_rates[groups[position]]
                bounding_groups = bounding_groups[is_exceeded]
            elif not constraints.is_blank_worst[feature]:
                continue
            if len(bounding_groups):
                groups[position] = bounding_groups[group_rates[bounding_groups].argmin()]
                is_merged = True
        return is_merged

    def build_split(self, index: int) -> Split:
        """Return the split at `index` of `candidates`."""
        histogram, feature = self._histogram, int(self.candidates.features[index])
        span = slice(histogram.starts[feature], histogram.ends[feature])
        ranks = self._group_ranks
        is_upper = ranks[self._level_groups[span]] > ranks[self._last_lower_groups[index]]
        regular_count = int(histogram.is_regular_number[span].sum())
        # Regular numbers, if there are any, take branch 0.
        branches = is_upper != is_upper[0] if regular_count else is_upper
        mapped_levels = histogram.levels[span][regular_count:].tolist()
        branch_by_level = dict(zip(mapped_levels, map(int, branches[regular_count:]), strict=True))
        if not regular_count:
            return Split(feature, 2, branch_by_level=branch_by_level)
        max_level = histogram.data.regular_ends[feature] - 1
        return Split(feature, 2, max_level, upper_branch=0, branch_by_level=branch_by_level)
