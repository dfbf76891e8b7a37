"""Route applicants through a decision tree.

A value that matches no edge goes to the node's default child. If the node has none, the value
follows every branch, weighted by training cases (Quinlan, 1993):

    probability = Σ over the leaves reached of weight × leaf probability

Small batches are fastest row by row in plain Python, and large batches node by node in NumPy.
Both traversals multiply and add in the same order, so their results are bit-identical.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from loandesk.inputs.columns import Column, Matrix
from loandesk.scoring.scorer import Vector
from loandesk.scoring.tree.model import TreeEdge, TreeModel, TreeNode

type EncodedRow = list[float]
type IndexArray = NDArray[np.intp]

_NO_CHILD = -1
# More codes than this are faster to search.
_MAX_COMPARED_CODES = 4
# NumPy's overhead per node is about the cost of traversing this many rows in Python.
_MAX_SCALAR_ROWS_PER_NODE = 8
# Rows are scored in blocks that fit the CPU cache.
_BLOCK_SIZE = 1 << 16


class SplitNode:
    """An internal node whose edges are indexed for constant-time lookup."""

    __slots__ = (
        "_code_children",
        "_codes",
        "child_weights",
        "children",
        "default_edge",
        "equality_edges",
        "feature",
        "left_edge",
        "missing_edge",
        "right_edge",
        "threshold",
    )

    def __init__(
        self, node: TreeNode, feature: int, column: Column, category_codes: dict[str, int]
    ) -> None:
        self.feature = feature
        self.threshold = 0.0
        # The edge of every value without a stored edge. Only its `child` is meaningful.
        self.default_edge = (
            None
            if node.default_child is None
            else TreeEdge(operator="==", operand=None, child=node.default_child, cases=0)
        )
        # The edges for value <= threshold, for value > threshold, and for a missing value.
        self.left_edge = self.right_edge = self.missing_edge = self.default_edge
        # A special code is never compared with the threshold, even if it has no edge.
        self.equality_edges = dict.fromkeys(column.special, self.default_edge)
        cases: dict[int, float] = {}
        for edge in node.ways:
            cases[edge.child] = cases.get(edge.child, 0.0) + edge.cases
            if edge.operand is None:
                self.missing_edge = edge
            elif isinstance(edge.operand, str):
                self.equality_edges[category_codes[edge.operand]] = edge
            elif edge.operator == "==":
                self.equality_edges[edge.operand] = edge
            elif edge.operator == "<=":
                self.left_edge, self.threshold = edge, edge.operand
            else:
                self.right_edge = edge
        self.children = sorted(cases)
        self._codes = np.array(sorted(self.equality_edges))
        self._code_children = np.array(
            [_get_child(self.equality_edges[c]) for c in self._codes.tolist()]
        )
        total = sum(cases.values())
        self.child_weights = {
            child: cases[child] / total for child in self.children if cases[child]
        }

    @property
    def is_threshold_split(self) -> bool:
        """False for a categorical split, and if only missing values or special codes split off."""
        left, right = self.left_edge, self.right_edge
        return bool(left and right and left.child != right.child)

    def find_edge(self, value: float) -> TreeEdge | None:
        if value != value:
            return self.missing_edge
        if value in self.equality_edges:
            return self.equality_edges[value]
        return self.left_edge if value <= self.threshold else self.right_edge

    def find_children(self, values: Vector) -> IndexArray:
        """Return the child of `find_edge` for each of `values`, or _NO_CHILD if it has no edge."""
        children = np.where(
            values <= self.threshold, _get_child(self.left_edge), _get_child(self.right_edge)
        )
        codes, targets = self._codes, self._code_children
        if len(codes) <= _MAX_COMPARED_CODES:
            for code, target in zip(codes, targets, strict=True):
                children[values == code] = target
        else:
            positions = codes[:-1].searchsorted(values)
            children = np.where(codes[positions] == values, targets[positions], children)
        children[np.isnan(values)] = _get_child(self.missing_edge)
        return children


def _get_child(edge: TreeEdge | None) -> int:
    return _NO_CHILD if edge is None else edge.child


class CompiledTree:
    """A `TreeModel` prepared for traversal. Nodes are identified by their pre-order index."""

    def __init__(self, model: TreeModel, features: Sequence[Column]) -> None:
        category_codes = [
            {category: code for code, category in enumerate(column.categories)}
            for column in features
        ]
        self.probabilities = [node.probability for node in model.nodes]
        # None for a leaf.
        self.splits = [
            None
            if node.feature is None
            else SplitNode(node, node.feature, features[node.feature], category_codes[node.feature])
            for node in model.nodes
        ]
        self._parents = {
            child: (node, split)
            for node, split in enumerate(self.splits)
            if split
            for child in split.children
        }

    def list_ancestors(self, node: int) -> list[tuple[int, SplitNode]]:
        """Return (node, split) from the parent of `node` to the root."""
        ancestors = []
        while parent := self._parents.get(node):
            ancestors.append(parent)
            node, _ = parent
        return ancestors

    def list_splits(self, root: int) -> list[SplitNode]:
        """Return the splits of the subtree at `root`."""
        splits, stack = [], [root]
        while stack:
            if split := self.splits[stack.pop()]:
                splits.append(split)
                stack += split.children
        return splits

    def follow_edges(self, row: EncodedRow, node: int = 0) -> int:
        """Return the leaf that `row` reaches from `node`, or the first node with no edge for it."""
        splits = self.splits
        while (split := splits[node]) and (edge := split.find_edge(row[split.feature])):
            node = edge.child
        return node

    def find_last_nodes(self, values: Matrix) -> IndexArray:
        """Return `follow_edges` for every row of `values`, by the faster traversal."""
        if len(values) <= _MAX_SCALAR_ROWS_PER_NODE * len(self.splits):
            return np.array([self.follow_edges(row) for row in values.tolist()], np.intp)
        last_nodes = np.empty(len(values), np.intp)
        stack = [(0, np.arange(len(values)))]
        while stack:
            node, rows = stack.pop()
            last_nodes[rows] = node
            if split := self.splits[node]:
                groups = _group_by_child(split.find_children(values[:, split.feature][rows]))
                stack += [(child, rows[group]) for child, group in groups if child != _NO_CHILD]
        return last_nodes

    def score_row(self, row: EncodedRow, root: int = 0) -> float:
        """Return the unrounded probability of `row` under the subtree at `root`."""
        node = self.follow_edges(row, root)
        if self.splits[node] is None:
            return self.probabilities[node]
        total = 0.0
        stack = [(node, 1.0)]
        while stack:
            node, weight = stack.pop()
            node = self.follow_edges(row, node)
            if split := self.splits[node]:
                stack.extend(
                    (child, weight * fraction) for child, fraction in split.child_weights.items()
                )
            else:
                total += weight * self.probabilities[node]
        return total

    def iterate_splits(
        self, row: EncodedRow
    ) -> Iterator[tuple[int, SplitNode, TreeEdge | None, float]]:
        """Yield (node, split, edge, weight) for each internal node that `row` reaches.

        The edge is None where `row` follows every branch.
        """
        stack = [(0, 1.0)]
        while stack:
            node, weight = stack.pop()
            while split := self.splits[node]:
                edge = split.find_edge(row[split.feature])
                yield node, split, edge, weight
                if edge is None:
                    stack.extend(
                        (child, weight * fraction)
                        for child, fraction in split.child_weights.items()
                    )
                    break
                node = edge.child

    def score_rows(self, values: Matrix) -> Vector:
        """Return `score_row` for every row of `values`, by the faster traversal."""
        if len(values) <= _MAX_SCALAR_ROWS_PER_NODE * len(self.splits):
            return np.array([self.score_row(row) for row in values.tolist()], np.float64)
        starts = range(0, len(values), _BLOCK_SIZE)
        return np.concatenate(
            [self._score_block(values[start : start + _BLOCK_SIZE]) for start in starts]
        )

    def _score_block(self, values: Matrix) -> Vector:
        """Return `score_row` for every row of `values`, vectorized."""
        totals = np.zeros(len(values))
        stack = [(0, np.arange(len(values)), np.ones(len(values)))]
        while stack:
            node, rows, weights = stack.pop()
            split = self.splits[node]
            if split is None:
                totals[rows] += weights * self.probabilities[node]
                continue
            groups = dict(_group_by_child(split.find_children(values[:, split.feature][rows])))
            unmatched = groups.pop(_NO_CHILD, None)
            partitions = {
                child: (rows[positions], weights[positions]) for child, positions in groups.items()
            }
            if unmatched is not None:
                for child, fraction in split.child_weights.items():
                    child_rows, child_weights = partitions.get(child, (rows[:0], weights[:0]))
                    partitions[child] = (
                        np.concatenate([child_rows, rows[unmatched]]),
                        np.concatenate([child_weights, weights[unmatched] * fraction]),
                    )
            stack.extend((child, *partitions[child]) for child in sorted(partitions))
        return totals


def _group_by_child(children: IndexArray) -> Iterator[tuple[int, IndexArray]]:
    """Yield each distinct value of `children` with the positions at which it occurs."""
    is_first_child = children == children[0]
    remaining = np.flatnonzero(~is_first_child)
    yield int(children[0]), np.flatnonzero(is_first_child)
    if len(remaining):
        # Most splits are binary, and then the remaining positions are already sorted.
        remaining = remaining[children[remaining].argsort(kind="stable")]
        for positions in np.split(remaining, np.flatnonzero(np.diff(children[remaining])) + 1):
            yield int(children[positions[0]]), positions
