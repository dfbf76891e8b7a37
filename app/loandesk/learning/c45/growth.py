"""Best-first tree growth, which minimizes the information lost to a limit on the leaf count."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from loandesk.learning.c45.criteria import EPSILON
from loandesk.learning.c45.nodes import Node, SelectedSplit, partition_samples
from loandesk.learning.c45.presorted import NodeSamples, PresortedFeatures


class Splitter(Protocol):
    min_cases: int

    def select_splits(
        self, nodes: Sequence[NodeSamples], max_branches: float
    ) -> Iterable[SelectedSplit | None]:
        """Return the best split of at most `max_branches` for each of `nodes`, or None."""


def grow_tree(
    data: PresortedFeatures,
    splitter: Splitter,
    max_leaves: float,
    report_progress: Callable[[float], None],
) -> Node:
    """Return the root of a tree with at most `max_leaves` leaves, which may be infinite."""
    root = Node(*data.sum_class_weights(data.all_samples))
    unevaluated = {root: data.all_samples}
    heap: list[tuple[float, int, Node, SelectedSplit, NodeSamples]] = []
    sequence_numbers = itertools.count()
    leaf_count, queued_weight = 1, 0.0
    while leaf_count < max_leaves:
        splittable = {
            node: samples for node, samples in unevaluated.items() if _is_splittable(node, splitter)
        }
        selections = splitter.select_splits(
            list(splittable.values()), max_branches=max_leaves - leaf_count + 1
        )
        for (node, samples), selection in zip(splittable.items(), selections, strict=True):
            if selection:
                gain_per_leaf = selection.total_gain / (selection.split.branch_count - 1)
                heapq.heappush(
                    heap, (-gain_per_leaf, next(sequence_numbers), node, selection, samples)
                )
                queued_weight += node.weight
        if not heap:
            break
        report_progress(max(1 - queued_weight / root.weight, leaf_count / max_leaves))

        unevaluated = {}
        # Without a limit the order does not matter, and evaluating nodes in a batch is faster.
        for _ in range(len(heap) if math.isinf(max_leaves) else 1):
            _, _, node, selection, samples = heapq.heappop(heap)
            queued_weight -= node.weight
            if leaf_count + selection.split.branch_count - 1 > max_leaves:
                unevaluated[node] = samples
                continue
            leaf_count += selection.split.branch_count - 1
            node.selection = selection
            for branch, subset in partition_samples(data, selection.split, samples).items():
                node.children[branch] = Node(*data.sum_class_weights(subset))
                unevaluated[node.children[branch]] = subset
    return root


def _is_splittable(node: Node, splitter: Splitter) -> bool:
    return node.weight >= 2 * splitter.min_cases - EPSILON and node.error_weight >= EPSILON
