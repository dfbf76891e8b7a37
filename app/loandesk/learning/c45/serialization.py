"""Convert a pruned tree to the flat `TreeModel` that is stored and scored."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from loandesk.learning.c45.nodes import Node, Split, iterate_preorder, partition_samples
from loandesk.learning.c45.presorted import NodeSamples, PresortedFeatures
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.schemas.decisions import SplitOperator
from loandesk.scoring.tree.model import TreeEdge, TreeModel, TreeNode

_MAX_NODES = 250_000


class _BranchCondition(NamedTuple):
    operator: SplitOperator
    operand: float | str | None
    branch: int
    # The training weight that satisfied the condition.
    cases: float


def add_empty_leaves(root: Node, probabilities: dict[Node, float]) -> None:
    """Add a leaf for each branch without samples, with its parent's entry in `probabilities`.

    C4.5 has a branch for every category. Raise InvalidInput if the tree would exceed _MAX_NODES.
    """
    splits = [(node, node.selection.split) for node in iterate_preorder(root) if node.selection]
    node_count = 1 + sum(split.branch_count for _, split in splits)
    if node_count > _MAX_NODES:
        raise InvalidInput.for_field(
            "options", Message("tree_too_large", node_count=node_count, max_node_count=_MAX_NODES)
        )
    for node, split in splits:
        node.children = {
            branch: node.children.get(branch) or Node(0.0, 0.0)
            for branch in range(split.branch_count)
        }
        for child in node.children.values():
            probabilities.setdefault(child, probabilities[node])


def serialize_tree(
    root: Node, probabilities: Mapping[Node, float], data: PresortedFeatures
) -> TreeModel:
    node_indices = {node: index for index, node in enumerate(iterate_preorder(root))}
    samples_by_node = {root: data.all_samples}
    stored_nodes = []
    for node in node_indices:
        feature, edges, default_child = None, [], None
        if node.selection:
            split = node.selection.split
            if split.branch_by_level is None:
                conditions = _iterate_classic_conditions(node, split, data)
            else:
                # Several conditions may share a child, so their cases are counted separately.
                samples = samples_by_node.pop(node)
                conditions = _iterate_credit_conditions(samples, split, split.branch_by_level, data)
                for branch, subset in partition_samples(data, split, samples).items():
                    samples_by_node[node.children[branch]] = subset
            feature = split.feature
            if split.default_branch is not None:
                default_child = node_indices[node.children[split.default_branch]]
            edges = [
                TreeEdge(
                    operator=operator,
                    operand=operand,
                    child=node_indices[node.children[branch]],
                    cases=cases,
                )
                for operator, operand, branch, cases in conditions
            ]
        stored_nodes.append(
            TreeNode(
                probability=probabilities[node],
                cases=node.weight,
                feature=feature,
                ways=tuple(edges),
                default_child=default_child,
            )
        )
    return TreeModel(nodes=tuple(stored_nodes))


def _iterate_classic_conditions(
    node: Node, split: Split, data: PresortedFeatures
) -> Iterator[_BranchCondition]:
    """Yield one condition per child of `node`."""
    for branch, child in node.children.items():
        if split.threshold_level is None:
            category = data.features[split.feature].categories[branch]
            yield _BranchCondition("==", category, branch, child.weight)
        else:
            threshold = float(data.level_values[split.threshold_level])
            yield _BranchCondition(">" if branch else "<=", threshold, branch, child.weight)


def _iterate_credit_conditions(
    samples: NodeSamples, split: Split, branch_by_level: dict[int, int], data: PresortedFeatures
) -> Iterator[_BranchCondition]:
    """Yield the threshold conditions of `split`, then one per entry of `branch_by_level`."""
    feature = split.feature
    first_level = data.first_levels[feature]
    offsets = data.get_levels(feature, samples.rows) - first_level
    level_count = data.missing_levels[feature] + 1 - first_level
    counts = np.bincount(offsets, samples.weights, level_count).tolist()
    if split.threshold_level is not None:
        threshold = float(data.level_values[split.threshold_level])
        upper_start = split.threshold_level + 1 - first_level
        upper_end = data.regular_ends[feature] - first_level
        yield _BranchCondition("<=", threshold, 0, sum(counts[:upper_start]))
        yield _BranchCondition(
            ">", threshold, split.upper_branch, sum(counts[upper_start:upper_end])
        )
    for level, branch in branch_by_level.items():
        cases = counts[level - first_level]
        if level == data.missing_levels[feature]:
            yield _BranchCondition("is blank", None, branch, cases)
        elif data.is_numeric[feature]:
            yield _BranchCondition("==", float(data.level_values[level]), branch, cases)
        else:
            category = data.features[feature].categories[level - first_level]
            yield _BranchCondition("==", category, branch, cases)
