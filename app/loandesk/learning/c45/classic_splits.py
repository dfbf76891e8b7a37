"""Split selection for the `classic` preset, as in C4.5 release 8 (Quinlan, 1993 and 1996)."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from loandesk.inputs.columns import Matrix
from loandesk.learning.c45.classic_candidates import BatchHistogram, SplitScores
from loandesk.learning.c45.criteria import (
    EPSILON,
    SplitCandidate,
    compute_gain_ratios,
    find_best_index,
    get_impurity_function,
)
from loandesk.learning.c45.nodes import SelectedSplit, Split
from loandesk.learning.c45.options import Criterion
from loandesk.learning.c45.presorted import NodeSamples, PresortedFeatures

# Up to this row count, the summary lists every threshold as a candidate, as a textbook does.
_MAX_ROWS_FOR_ALL_CANDIDATES = 50
# Nodes are evaluated in batches of about this many values (rows × features).
_VALUES_PER_BATCH = 1 << 16


class ClassicSplitter:
    def __init__(self, data: PresortedFeatures, min_cases: int, criterion: Criterion) -> None:
        self.min_cases = min_cases
        self._data = data
        self._feature_count = len(data.features)
        self._uses_gain_ratio = criterion == "gain_ratio"
        self._uses_gini = criterion == "gini"
        self._compute_impurity = get_impurity_function(criterion)
        level_counts = data.regular_bounds[1] - data.regular_bounds[0]
        self._branch_counts = np.where(data.is_numeric, 2, level_counts)
        # C4.5 excludes high-cardinality features from the mean gain, unless there are no others.
        has_high_cardinality = ~data.is_numeric & (level_counts >= 0.3 * len(data.good) - EPSILON)
        self._is_in_mean_gain = ~has_high_cardinality | has_high_cardinality.all()

    def select_splits(
        self, nodes: Sequence[NodeSamples], max_branches: float
    ) -> Iterator[SelectedSplit | None]:
        start = value_count = 0
        for end, samples in enumerate(nodes, 1):
            value_count += len(samples.rows) * self._feature_count
            if value_count >= _VALUES_PER_BATCH or end == len(nodes):
                yield from self._select_batch_splits(nodes[start:end], max_branches)
                start, value_count = end, 0

    def _select_batch_splits(
        self, nodes: Sequence[NodeSamples], max_branches: float
    ) -> Iterator[SelectedSplit | None]:
        histogram = BatchHistogram(self._data, nodes, self.min_cases)
        threshold_scores = histogram.score_best_thresholds(self._compute_impurity)
        scores = self._add_categorical_splits(threshold_scores, histogram)
        criterion_values = self._evaluate_criterion(scores, len(nodes), max_branches).tolist()
        total_gains = (scores.gains - scores.corrections) * histogram.weights[scores.segments]
        lists_all_candidates = len(self._data.good) <= _MAX_ROWS_FOR_ALL_CANDIDATES
        for node_index, samples in enumerate(nodes):
            feature = find_best_index(criterion_values[node_index])
            if feature is None:
                yield None
                continue
            index = scores.segments.searchsorted(node_index * self._feature_count + feature)
            lower, upper = int(scores.lower_levels[index]), int(scores.upper_levels[index])
            threshold_level = self._data.find_threshold_level(lower, upper) if lower >= 0 else None
            yield SelectedSplit(
                Split(feature, int(self._branch_counts[feature]), threshold_level),
                float(total_gains[index]),
                partial(self._list_all_candidates, samples)
                if lists_all_candidates
                else partial(self._list_candidates, scores, node_index),
            )

    def _add_categorical_splits(
        self, threshold_scores: SplitScores, histogram: BatchHistogram
    ) -> SplitScores:
        """Return `threshold_scores` and the categorical splits of `histogram`, in segment order."""
        if not self._uses_gain_ratio:
            zeros = np.zeros(len(threshold_scores.segments))
            threshold_scores = threshold_scores._replace(corrections=zeros)
        if self._data.is_numeric.all():
            return threshold_scores
        categorical_scores = histogram.score_categorical_splits(self._compute_impurity)
        array_pairs = zip(threshold_scores, categorical_scores, strict=True)
        unsorted = SplitScores(*map(np.concatenate, array_pairs))
        order = unsorted.segments.argsort(kind="stable")
        return SplitScores._make(array[order] for array in unsorted)

    def _evaluate_criterion(
        self, scores: SplitScores, node_count: int, max_branches: float
    ) -> Matrix:
        """Return the criterion with shape (`node_count`, features); 0 for an invalid split."""
        nodes, features = np.divmod(scores.segments, self._feature_count)
        values, is_valid = scores.impurity_decreases, self._branch_counts[features] <= max_branches
        if self._uses_gain_ratio:
            gains = scores.gains - scores.corrections
            is_valid &= (gains >= EPSILON) | (scores.lower_levels < 0)
            is_in_mean = is_valid & self._is_in_mean_gain[features]
            counts = np.bincount(nodes, is_in_mean)[nodes]
            mean_gains = np.bincount(nodes, gains * is_in_mean)[nodes] / np.maximum(counts, 1)
            values = compute_gain_ratios(gains, scores.split_infos, mean_gains)
            is_valid &= counts > 0
        criterion_values = np.zeros((node_count, self._feature_count))
        criterion_values[nodes, features] = values * is_valid
        return criterion_values

    def _list_all_candidates(self, samples: NodeSamples) -> list[SplitCandidate]:
        histogram = BatchHistogram(self._data, [samples], self.min_cases)
        threshold_scores = histogram.score_all_thresholds(self._compute_impurity)
        return self._list_candidates(self._add_categorical_splits(threshold_scores, histogram), 0)

    def _list_candidates(self, scores: SplitScores, node_index: int) -> list[SplitCandidate]:
        first_segment = node_index * self._feature_count
        segment_range = [first_segment, first_segment + self._feature_count]
        span = slice(*scores.segments.searchsorted(segment_range))
        rows = zip(*(array[span].tolist() for array in scores), strict=True)
        return [
            SplitCandidate(
                segment - first_segment,
                (lower, upper) if lower >= 0 else None,
                gain,
                split_info,
                correction,
                decrease if self._uses_gini else None,
            )
            for segment, lower, upper, decrease, gain, split_info, correction in rows
        ]
