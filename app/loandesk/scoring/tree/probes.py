"""The replacement values that must be scored to find a feature's best single change."""

import math
from collections.abc import Sequence

import numpy as np

from loandesk.inputs.columns import Column
from loandesk.scoring.scorer import Vector
from loandesk.scoring.tree.traversal import CompiledTree, SplitNode


class ProbeTable:
    """Lists (feature, value) probes. No probe is a missing value or a special code."""

    def __init__(self, tree: CompiledTree, features: Sequence[Column]) -> None:
        self._tree, self._features = tree, features
        self._values_by_node: dict[tuple[int, int], list[float]] = {}
        self._probes_by_node: dict[int, Vector] = {}

    def get_probes(self, last_node: int) -> Vector:
        """Return the probes, of shape (probes, 2), of rows whose path ends at `last_node`."""
        if last_node not in self._probes_by_node:
            tree = self._tree
            # Changing a feature leaves the path unchanged above the first node that tests it.
            first_nodes = {split.feature: last_node for split in tree.list_splits(last_node)}
            first_nodes |= {split.feature: node for node, split in tree.list_ancestors(last_node)}
            probes = [
                (feature, value)
                for feature, node in first_nodes.items()
                for value in self._get_values(feature, node)
            ]
            self._probes_by_node[last_node] = np.array(probes, np.float64).reshape(-1, 2)
        return self._probes_by_node[last_node]

    def _get_values(self, feature: int, node: int) -> list[float]:
        if (feature, node) not in self._values_by_node:
            column = self._features[feature]
            splits = [split for split in self._tree.list_splits(node) if split.feature == feature]
            list_values = _list_categories if column.type == "category" else _list_numbers
            self._values_by_node[feature, node] = list_values(column, splits)
        return self._values_by_node[feature, node]


def _list_categories(column: Column, splits: list[SplitNode]) -> list[float]:
    """Return one category code for each distinct combination of children under `splits`."""
    codes = np.arange(float(len(column.categories)))
    children = np.array([split.find_children(codes) for split in splits])
    distinct_codes: list[float] = codes[np.unique(children, axis=1, return_index=True)[1]].tolist()
    return distinct_codes


def _list_numbers(column: Column, splits: list[SplitNode]) -> list[float]:
    """Return one number per interval of `splits`, or only the best if `column` is monotonic."""
    thresholds = sorted({split.threshold for split in splits if split.is_threshold_split})
    if not thresholds:
        return [math.nextafter(max(column.special, default=0.0), math.inf)]
    numbers = [*thresholds, math.nextafter(thresholds[-1], math.inf)]
    if column.monotonic is None:
        return numbers
    return numbers[-1:] if column.monotonic == "increasing" else numbers[:1]
