"""Principal reasons under a decision tree.

Features are ranked by the largest increase in probability that changing one alone achieves. If no
single change achieves any, the reasons are the splits on the path that led away from a better leaf.
"""

import math
from collections.abc import Sequence

import numpy as np

from loandesk.inputs.columns import Column, Matrix
from loandesk.scoring.scorer import (
    MAX_REASONS,
    PROBABILITY_DECIMALS,
    AdverseFeatures,
    rank_features,
)
from loandesk.scoring.tree.probes import ProbeTable
from loandesk.scoring.tree.traversal import CompiledTree, EncodedRow, IndexArray, SplitNode

# A smaller difference between probabilities might vanish when they are rounded.
_TOLERANCE = 2 * 10.0**-PROBABILITY_DECIMALS
# A gain under this fraction of the largest gain is not a principal reason, and is often noise.
_MIN_RELATIVE_GAIN = 0.15
# The maximum size of a matrix of modified rows.
_MAX_PROBE_CELLS = 1 << 22


class TreeReasonFinder:
    def __init__(self, tree: CompiledTree, features: Sequence[Column]) -> None:
        self._tree, self._features = tree, features
        self._probe_table = ProbeTable(tree, features)
        self._is_numeric = np.array([column.type == "number" for column in features])
        self._special_codes = [
            (feature, code) for feature, column in enumerate(features) for code in column.special
        ]
        # The maximum leaf probability of each subtree. Children follow their parents.
        self._subtree_max = list(tree.probabilities)
        for node in reversed(range(len(tree.splits))):
            if split := tree.splits[node]:
                self._subtree_max[node] = max(self._subtree_max[child] for child in split.children)

    def find_reasons(self, values: Matrix) -> AdverseFeatures:
        nodes = self._tree.find_last_nodes(values).tolist()
        probes_by_node = {node: self._probe_table.get_probes(node) for node in set(nodes)}
        probes = list(map(probes_by_node.__getitem__, nodes))
        shape = (len(values), MAX_REASONS)
        reasons = AdverseFeatures(np.full(shape, -1, np.intp), np.zeros(shape, np.intp))
        max_probe_count = max([1, *map(len, probes_by_node.values())])
        block_size = max(1, _MAX_PROBE_CELLS // (values.shape[1] * max_probe_count))
        for start in range(0, len(values), block_size):
            block = slice(start, start + block_size)
            gains, directions = self._compute_gains(values[block], probes[block])
            for index in (gains.max(axis=1) <= _TOLERANCE).nonzero()[0].tolist():
                path_ranking = self._rank_path(values[start + index].tolist())
                for feature, (gain, direction) in path_ranking.items():
                    gains[index, feature], directions[index, feature] = gain, direction
            ranking, gains = rank_features(gains)
            cells = np.arange(len(ranking))[:, None], ranking
            is_reason = gains > np.maximum(_TOLERANCE, _MIN_RELATIVE_GAIN * gains[:, :1])
            reasons.features[block, : ranking.shape[1]] = np.where(is_reason, ranking, -1)
            reasons.directions[block, : ranking.shape[1]] = directions[cells] * is_reason
        return reasons

    def _compute_gains(self, values: Matrix, probes: list[Matrix]) -> tuple[Matrix, IndexArray]:
        """Return, per cell of `values`, the gain of its best replacement, and that direction."""
        row_indices = np.arange(len(values)).repeat(list(map(len, probes)))
        features, replacements = np.concatenate(probes).T
        cells = row_indices, features.astype(np.intp)
        modified_rows = values.T.take(row_indices, axis=1).T
        modified_rows[np.arange(len(row_indices)), cells[1]] = replacements
        probe_gains = self._tree.score_rows(modified_rows)
        probe_gains -= self._tree.score_rows(values)[row_indices]
        # Axis 0 is (decrease, increase).
        gains = np.zeros((2, *values.shape))
        sides = (replacements > values[cells]).astype(np.intp)
        flat_cells = (sides * len(values) + row_indices) * values.shape[1] + cells[1]
        np.maximum.at(gains.ravel(), flat_cells, probe_gains)
        is_ordinary_number = self._is_numeric & ~np.isnan(values)
        for feature, code in self._special_codes:
            is_ordinary_number[:, feature] &= values[:, feature] != code
        return gains.max(axis=0), np.where(gains[1] >= gains[0], 1, -1) * is_ordinary_number

    def _rank_path(self, row: EncodedRow) -> dict[int, tuple[float, int]]:
        """Return (gain, direction) by feature, for the splits that led away from a better leaf.

        A split qualifies only if the branch that was not taken is also better on average.
        """
        probabilities, probability = self._tree.probabilities, self._tree.score_row(row)
        ranking: dict[int, tuple[float, int]] = {}
        for node, split, edge, weight in self._tree.iterate_splits(row):
            feature = split.feature
            reached_probability = probabilities[edge.child if edge else node]
            for child, direction in self._list_alternatives(split, row[feature]):
                gain = weight * (probabilities[child] - reached_probability)
                is_largest_gain = gain > ranking.get(feature, (_TOLERANCE, 0))[0]
                if is_largest_gain and self._subtree_max[child] > probability + _TOLERANCE:
                    ranking[feature] = gain, direction
        return ranking

    def _list_alternatives(self, split: SplitNode, value: float) -> list[tuple[int, int]]:
        """Return (child, direction) for the children of `split` that ordinary values reach."""
        column = self._features[split.feature]
        if column.type == "category":
            return [(edge.child, 0) for edge in split.equality_edges.values() if edge]
        if split.left_edge is None or split.right_edge is None:
            return []
        if math.isnan(value) or value in column.special:
            return [(split.left_edge.child, 0), (split.right_edge.child, 0)]
        edge, direction = (
            (split.right_edge, 1) if value <= split.threshold else (split.left_edge, -1)
        )
        trend = "increasing" if direction > 0 else "decreasing"
        return [(edge.child, direction)] if column.monotonic in (None, trend) else []
