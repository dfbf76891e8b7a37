"""Split selection for the `credit` preset: binary splits that rank risk with few leaves."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from loandesk.inputs.columns import Matrix
from loandesk.learning.c45.constraints import FeatureConstraints
from loandesk.learning.c45.credit_candidates import (
    BinarySplits,
    NodeHistogram,
    SubsetSearch,
    ThresholdSearch,
)
from loandesk.learning.c45.criteria import (
    EPSILON,
    SplitCandidate,
    compute_gain_ratios,
    compute_weighted_entropy,
    compute_x_log_x,
    get_impurity_function,
)
from loandesk.learning.c45.nodes import SelectedSplit
from loandesk.learning.c45.options import Criterion
from loandesk.learning.c45.presorted import NodeSamples, PresortedFeatures


class CreditSplitter:
    def __init__(
        self,
        data: PresortedFeatures,
        constraints: FeatureConstraints,
        min_cases: int,
        criterion: Criterion,
    ) -> None:
        self._data = data
        self._constraints = constraints
        self.min_cases = min_cases
        self._criterion = criterion
        self._compute_impurity = get_impurity_function(criterion)
        # Ties are resolved by feature name, so that the column order does not affect the tree.
        names = [column.name for column in data.features]
        self._name_ranks = np.argsort(sorted(range(len(names)), key=names.__getitem__))

    def select_splits(
        self, nodes: Sequence[NodeSamples], max_branches: float
    ) -> Iterator[SelectedSplit | None]:
        """Yield the best split of each of `nodes`. `max_branches` always permits a binary split."""
        return map(self._select_split, nodes)

    def _select_split(self, samples: NodeSamples) -> SelectedSplit | None:
        weight = len(samples.rows) if samples.weights is None else float(samples.weights.sum())
        compute_impurity = self._compute_impurity
        histogram = NodeHistogram(self._data, samples, self.min_cases, compute_impurity)
        thresholds = ThresholdSearch(histogram, self._constraints)
        subsets = SubsetSearch(histogram, self._constraints)
        array_pairs = zip(thresholds.candidates, subsets.candidates, strict=True)
        unsorted = BinarySplits(*(np.concatenate(pair, axis=-1) for pair in array_pairs))
        order = self._name_ranks[unsorted.features].argsort(kind="stable")
        if not len(order):
            return None
        candidates = BinarySplits._make(array[..., order] for array in unsorted)

        counts = candidates.counts
        node_counts = counts.sum(axis=1)
        child_entropy = compute_weighted_entropy(counts).sum(axis=0)
        gains = (compute_weighted_entropy(node_counts) - child_entropy) / weight
        split_infos = math.log2(weight) - compute_x_log_x(counts.sum(axis=0)).sum(axis=0) / weight
        corrections = candidates.penalties / weight
        scores = gains - corrections
        if self._criterion == "gini":
            # The decrease in Gini impurity, corrected by the same proportion as the gain.
            child_impurity = compute_impurity(counts).sum(axis=0)
            decreases = (compute_impurity(node_counts) - child_impurity) / weight
            scores *= decreases / np.maximum(gains, EPSILON)
        elif self._criterion == "gain_ratio" and scores.max() > 0:
            mean_gain = scores[scores > 0].mean(keepdims=True)
            scores = compute_gain_ratios(scores, split_infos, mean_gain)
        best = int(np.where(gains > EPSILON, scores.round(12), -np.inf).argmax())
        if gains[best] <= EPSILON:
            return None

        index, threshold_count = int(order[best]), len(thresholds.candidates.features)
        if index < threshold_count:
            split = thresholds.build_split(index)
        else:
            split = subsets.build_split(index - threshold_count)
        gini_columns = [scores] if self._criterion == "gini" else []
        statistics = np.stack([gains, split_infos, corrections, *gini_columns], axis=1)
        return SelectedSplit(
            split,
            gains[best] * weight - candidates.penalties[best],
            partial(_list_candidates, candidates, statistics),
        )


def _list_candidates(splits: BinarySplits, statistics: Matrix) -> list[SplitCandidate]:
    """Return `splits` as records. A row of `statistics` has the fields from `gain` on."""
    arrays = (splits.features, splits.lower_levels, splits.upper_levels, statistics)
    return [
        SplitCandidate(feature, (lower, upper) if lower >= 0 else None, *row)
        for feature, lower, upper, row in zip(*(array.tolist() for array in arrays), strict=True)
    ]
