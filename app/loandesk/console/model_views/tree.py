"""Subtrees that fit a page: the nodes with the most training weight, or one decision path."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loandesk.artifact import ModelArtifact
from loandesk.console.model_views.effects import (
    Direction,
    InputEffect,
    WeightBasis,
    classify_changes,
    rank_categories,
)
from loandesk.console.model_views.limits import round_limits
from loandesk.inputs.columns import Column
from loandesk.schemas.common import Decision
from loandesk.schemas.decisions import PathStep
from loandesk.scoring.policy import Policy
from loandesk.scoring.scorer import PROBABILITY_DECIMALS
from loandesk.scoring.tree.model import TreeEdge, TreeModel, TreeNode

# A credit tree with the default 64 leaves is never deeper.
_MAX_DEPTH = 64
_MAX_DIAGRAM_LEAVES = 6
_MAX_PATH_SIBLINGS = 5
_THRESHOLD_OPERATORS = ("<=", ">")


@dataclass(frozen=True)
class NodeView:
    index: int
    cases: float
    probability: float
    points: int
    # By score alone, without the policy's rules.
    decision: Decision
    # The feature that the parent splits on, and its edges to this node. The root has neither.
    parent_column: Column | None
    incoming_edges: Sequence[TreeEdge]
    # The short form of the threshold in `incoming_edges`, if they have one.
    rounded_threshold: float | None
    # If every ordinary number leads to this node: the parent's edges to its other children.
    excluded_edges: Sequence[TreeEdge]
    # None for a leaf.
    split_column: Column | None
    # Including the children that are not displayed.
    child_count: int
    is_on_path: bool
    children: list[NodeView]


class TreeView:
    report_template = "report/tree.html"
    weight_basis: WeightBasis = "gain"
    page_size = 1000

    def __init__(self, artifact: ModelArtifact, model: TreeModel, policy: Policy) -> None:
        self._nodes = model.nodes
        self._features = artifact.feature_columns
        self.node_count = len(model.nodes)
        probabilities = np.round(
            [node.probability for node in model.nodes], PROBABILITY_DECIMALS
        ).tolist()
        self._points = policy.points.compute_points(probabilities).tolist()
        self._decisions = policy.decide_by_score(probabilities, policy.threshold)
        self._parents: dict[int, int] = {}
        self._incoming_edges: dict[int, list[TreeEdge]] = {}
        for index, node in enumerate(model.nodes):
            for edge in node.ways:
                self._parents[edge.child] = index
                self._incoming_edges.setdefault(edge.child, []).append(edge)

    def build_subtree(self, root: int = 0, offset: int = 0) -> NodeView:
        """Return `root` with up to `page_size` descendants, expanded by descending weight.

        `offset` skips the heaviest children of `root`, for a node with more than fit a page.
        """
        root_children = sorted(self._get_children(root), key=lambda i: -self._nodes[i].cases)
        visible = {root, *root_children[offset : offset + self.page_size]}
        frontier = [(-self._nodes[child].cases, child, 1) for child in visible - {root}]
        heapq.heapify(frontier)
        while frontier:
            _, index, depth = heapq.heappop(frontier)
            children = self._get_children(index)
            if depth < _MAX_DEPTH and len(visible) + len(children) <= self.page_size:
                visible.update(children)
                for child in children:
                    heapq.heappush(frontier, (-self._nodes[child].cases, child, depth + 1))
        return self._build_node(root, visible)

    def build_diagram(self, root: int = 0) -> NodeView | None:
        """Return the levels below `root` that fit side by side, or None if none does."""
        visible, level = {root}, [root]
        for _ in range(_MAX_DIAGRAM_LEAVES):
            level = [child for index in level for child in self._get_children(index) or [index]]
            if len(level) > _MAX_DIAGRAM_LEAVES:
                break
            visible.update(level)
        return self._build_node(root, visible) if len(visible) > 1 else None

    def build_path_tree(self, path: Sequence[PathStep]) -> NodeView:
        """Return the nodes on `path`, each with its first few children."""
        path_indices = [0]
        for step in path[:_MAX_DEPTH]:
            condition = (step.get("operator"), step.get("operand"))
            node = self._nodes[path_indices[-1]]
            matches = [edge for edge in node.ways if (edge.operator, edge.operand) == condition]
            child = matches[0].child if matches else node.default_child
            if "branches" in step or child is None:
                break
            path_indices.append(child)
        siblings = [
            child
            for index in path_indices
            for child in self._get_children(index)[:_MAX_PATH_SIBLINGS]
        ]
        return self._build_node(0, {*path_indices, *siblings}, path_indices)

    def list_ancestors(self, index: int) -> list[NodeView]:
        """Return the nodes from the root to `index` inclusive, without their children."""
        indices = [index]
        while indices[-1] in self._parents:
            indices.append(self._parents[indices[-1]])
        return [self._build_node(ancestor, ()) for ancestor in reversed(indices)]

    @staticmethod
    def list_nodes(root: NodeView) -> list[NodeView]:
        """Return `root` and its displayed descendants, in pre-order."""
        return list(_iterate_nodes(root))

    def list_effects(self) -> list[InputEffect]:
        return [
            self._build_effect(column, self._splits_by_feature[index])
            for index, column in enumerate(self._features)
        ]

    @cached_property
    def _splits_by_feature(self) -> dict[int | None, list[TreeNode]]:
        splits = defaultdict[int | None, list[TreeNode]](list)
        for node in self._nodes:
            splits[node.feature].append(node)
        return splits

    def _build_effect(self, column: Column, splits: Sequence[TreeNode]) -> InputEffect:
        """Return the effect of `column`, which all of `splits` test."""
        if not splits:
            return InputEffect(column, "unused", 0)
        gain = sum(map(self._compute_gain, splits))
        changes = self._compute_mean_changes(splits)
        direction = self._find_direction(column, splits) if column.type == "number" else "category"
        categories = {key: change for key, change in changes.items() if isinstance(key, str)}
        return InputEffect(
            column,
            direction,
            gain,
            rank_categories(categories),
            blank_probability_change=changes.get(None),
        )

    def _compute_mean_changes(self, splits: Sequence[TreeNode]) -> dict[float | str | None, float]:
        """Return the mean change of probability along the edges of `splits`, by operand."""
        totals = defaultdict[float | str | None, float](float)
        weights = totals.copy()
        for node in splits:
            for edge in node.ways:
                change = self._nodes[edge.child].probability - node.probability
                totals[edge.operand] += edge.cases * change
                weights[edge.operand] += edge.cases
        return {operand: totals[operand] / weight for operand, weight in weights.items() if weight}

    def _find_direction(self, column: Column, splits: Sequence[TreeNode]) -> Direction:
        changes = []
        for node in splits:
            sides = {edge.operator: self._nodes[edge.child].probability for edge in node.ways}
            if ">" in sides and "<=" in sides:
                changes.append(sides[">"] - sides["<="])
        direction = classify_changes(changes)
        # A constraint holds for each applicant, even where a branch's mean runs the other way.
        return direction if direction == "flat" else column.monotonic or direction

    def _compute_gain(self, node: TreeNode) -> float:
        """Return the decrease of total entropy from `node` to its children, in bits."""
        children = {edge.child for edge in node.ways}
        child_entropy = sum(_compute_total_entropy(self._nodes[child]) for child in children)
        return max(_compute_total_entropy(node) - child_entropy, 0)

    def _round_threshold(self, index: int) -> float | None:
        """Return the short form of the threshold on the edges to node `index`, if there is one."""
        for edge in self._incoming_edges.get(index, ()):
            if edge.operator in _THRESHOLD_OPERATORS and isinstance(edge.operand, float):
                feature = self._nodes[self._parents[index]].feature
                return self._rounded_thresholds[feature][edge.operand]
        return None

    @cached_property
    def _rounded_thresholds(self) -> dict[int | None, dict[float, float]]:
        return {
            feature: round_limits(
                edge.operand
                for node in splits
                for edge in node.ways
                if edge.operator in _THRESHOLD_OPERATORS and isinstance(edge.operand, float)
            )
            for feature, splits in self._splits_by_feature.items()
        }

    def _find_excluded_edges(self, index: int) -> list[TreeEdge]:
        operators = {edge.operator for edge in self._incoming_edges.get(index, ())}
        if not operators.issuperset(_THRESHOLD_OPERATORS):
            return []
        return [edge for edge in self._nodes[self._parents[index]].ways if edge.child != index]

    def _get_children(self, index: int) -> list[int]:
        return list(dict.fromkeys(edge.child for edge in self._nodes[index].ways))

    def _get_split_column(self, index: int | None) -> Column | None:
        feature_index = None if index is None else self._nodes[index].feature
        return None if feature_index is None else self._features[feature_index]

    def _build_node(
        self, index: int, visible: Collection[int], path_indices: Collection[int] = ()
    ) -> NodeView:
        node, children = self._nodes[index], self._get_children(index)
        return NodeView(
            index=index,
            cases=node.cases,
            probability=node.probability,
            points=self._points[index],
            decision=self._decisions[index],
            parent_column=self._get_split_column(self._parents.get(index)),
            incoming_edges=self._incoming_edges.get(index, ()),
            rounded_threshold=self._round_threshold(index),
            excluded_edges=self._find_excluded_edges(index),
            split_column=self._get_split_column(index),
            child_count=len(children),
            is_on_path=index in path_indices,
            children=[
                self._build_node(child, visible, path_indices)
                for child in children
                if child in visible
            ],
        )


def _iterate_nodes(node: NodeView) -> Iterator[NodeView]:
    yield node
    for child in node.children:
        yield from _iterate_nodes(child)


def _compute_total_entropy(node: TreeNode) -> float:
    fractions = filter(None, (node.probability, 1 - node.probability))
    return -node.cases * sum(fraction * math.log2(fraction) for fraction in fractions)
