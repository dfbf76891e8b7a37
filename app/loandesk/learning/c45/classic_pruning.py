"""C4.5's error-based pruning with subtree raising (Quinlan, 1993, chapter 4)."""

import math
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from loandesk.learning.c45.criteria import EPSILON
from loandesk.learning.c45.nodes import Node, iterate_preorder, list_bottom_up, partition_samples
from loandesk.learning.c45.presorted import NodeSamples, PresortedFeatures

# The simpler tree is preferred unless its estimated errors are higher by this amount.
_ERROR_TOLERANCE = 0.1 + EPSILON


def collapse_subtrees(root: Node) -> None:
    """Replace by a leaf each subtree of `root` that does not reduce the training errors."""
    subtree_errors: dict[Node, float] = {}
    for node in list_bottom_up(root):
        child_errors = [subtree_errors[child] for child in node.children.values()]
        subtree_errors[node] = sum(child_errors) if child_errors else node.error_weight
    for node in iterate_preorder(root):
        if subtree_errors[node] >= node.error_weight - 1e-3:
            node.make_leaf()


class ErrorBasedPruner:
    def __init__(self, data: PresortedFeatures, confidence: float) -> None:
        self._data = data
        self._confidence = confidence
        self._z_score = NormalDist().inv_cdf(1 - confidence)
        # The estimated errors of each subtree that is already pruned.
        self._estimated_errors: dict[Node, float] = {}
        # The roots of the subtrees that split on a feature with missing values.
        self._fractional_subtrees: set[Node] = set()

    def prune_tree(self, root: Node) -> None:
        # A node is visited twice: to partition its samples, and after its children are pruned.
        stack: list[tuple[Node, NodeSamples, dict[int, NodeSamples] | None]]
        stack = [(root, NodeSamples(np.arange(len(self._data.good))), None)]
        while stack:
            node, samples, subsets = stack.pop()
            if subsets:
                if self._simplify_node(node, samples, subsets):
                    stack.append((node, samples, None))
                continue
            node.bad, node.good = self._data.sum_class_weights(samples)
            if node.selection is None:
                self._estimated_errors[node] = self._estimate_leaf_errors(node)
                continue
            subsets = partition_samples(self._data, node.selection.split, samples)
            node.children = {branch: node.children.get(branch) or Node(0, 0) for branch in subsets}
            stack.append((node, samples, subsets))
            stack.extend(
                (node.children[branch], subset, None) for branch, subset in subsets.items()
            )

    def _simplify_node(
        self, node: Node, samples: NodeSamples, subsets: dict[int, NodeSamples]
    ) -> bool:
        """Keep `node`, make it a leaf, or raise its largest child, by the estimated errors.

        Return True if a child was raised, in which case `node` must be pruned again.
        """
        children = node.children
        largest_branch, *other_branches = children
        for branch in other_branches:
            if children[branch].weight >= children[largest_branch].weight - EPSILON:
                largest_branch = branch
        largest_child = children[largest_branch]
        if self._has_fractional_split(node):
            self._fractional_subtrees.add(node)

        leaf_errors = self._estimate_leaf_errors(node)
        subtree_errors = sum(self._estimated_errors[child] for child in children.values())
        if largest_child.selection is None:
            raised_errors = leaf_errors
        elif node in self._fractional_subtrees:
            raised_errors = sum(
                self._estimate_leaf_errors(counts)
                for _, counts in self._route_samples(largest_child, samples)
            )
        else:
            sibling_samples = _concatenate_samples(
                [subset for branch, subset in subsets.items() if branch != largest_branch]
            )
            raised_errors = self._estimate_errors_incrementally(largest_child, sibling_samples)

        if leaf_errors < min(subtree_errors, raised_errors) + _ERROR_TOLERANCE:
            node.make_leaf()
            self._estimated_errors[node] = leaf_errors
        elif raised_errors < subtree_errors + _ERROR_TOLERANCE:
            node.selection, node.children = largest_child.selection, largest_child.children
            return True
        else:
            self._estimated_errors[node] = subtree_errors
        return False

    def _has_fractional_split(self, node: Node) -> bool:
        """Return whether `node` or a descendant splits on a feature with missing values."""
        if node.selection is not None and self._data.has_missing[node.selection.split.feature]:
            return True
        return not self._fractional_subtrees.isdisjoint(node.children.values())

    def _estimate_errors_incrementally(self, subtree: Node, added_samples: NodeSamples) -> float:
        """Return the estimated errors of `subtree` after it receives `added_samples`.

        Without fractional splits, the existing samples keep their leaves and need no routing.
        """
        errors = self._estimated_errors[subtree]
        for leaf, counts in self._route_samples(subtree, added_samples):
            if leaf:
                errors -= self._estimated_errors[leaf]
                counts = Node(leaf.bad + counts.bad, leaf.good + counts.good)
            errors += self._estimate_leaf_errors(counts)
        return errors

    def _route_samples(
        self, subtree: Node, samples: NodeSamples
    ) -> Iterator[tuple[Node | None, Node]]:
        """Yield each leaf that `samples` reach (None if empty), and a node with their weights."""
        stack: list[tuple[Node | None, NodeSamples]] = [(subtree, samples)]
        while stack:
            node, samples = stack.pop()
            if node is None or node.selection is None:
                yield node, Node(*self._data.sum_class_weights(samples))
            else:
                subsets = partition_samples(self._data, node.selection.split, samples)
                stack.extend(
                    (node.children.get(branch), subset) for branch, subset in subsets.items()
                )

    def _estimate_leaf_errors(self, node: Node) -> float:
        if node.weight < EPSILON:
            return 0.0
        return self._compute_upper_limit(node.weight, node.error_weight)

    def _compute_upper_limit(self, weight: float, errors: float) -> float:
        """Return the upper confidence limit of a binomial count of `errors` in `weight` trials."""
        if errors < 1:
            # Exact for 0 errors, and interpolated linearly between 0 and 1 error.
            zero_error_limit = weight * (1 - math.pow(self._confidence, 1 / weight))
            one_error_limit = self._compute_upper_limit(weight, 1)
            return zero_error_limit + errors * (one_error_limit - zero_error_limit)
        if errors + 0.5 >= weight:
            return max(weight, errors)
        # The Wilson score limit, with a continuity correction.
        z, rate = self._z_score, (errors + 0.5) / weight
        margin = z * math.sqrt(rate * (1 - rate) / weight + (z / (2 * weight)) ** 2)
        return weight * (rate + z * z / (2 * weight) + margin) / (1 + z * z / weight)


def _concatenate_samples(subsets: list[NodeSamples]) -> NodeSamples:
    """Return the union of the disjoint `subsets`, of which either all or none have weights."""
    weights = [subset.weights for subset in subsets if subset.weights is not None]
    rows = np.concatenate([subset.rows for subset in subsets])
    return NodeSamples(rows, np.concatenate(weights) if weights else None)
