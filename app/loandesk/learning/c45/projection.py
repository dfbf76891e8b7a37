"""Project the probabilities of a `credit` tree onto its constraints."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from loandesk.learning.c45.constraints import FeatureConstraints
from loandesk.learning.c45.isotonic import fit_isotonic
from loandesk.learning.c45.leaf_order import find_ordered_pairs
from loandesk.learning.c45.nodes import Node, Split, iterate_preorder, list_bottom_up
from loandesk.learning.c45.presorted import PresortedFeatures


def enforce_constraints(
    root: Node,
    probabilities: Mapping[Node, float],
    data: PresortedFeatures,
    constraints: FeatureConstraints,
) -> dict[Node, float]:
    """Return the node probabilities nearest to `probabilities` that satisfy `constraints`.

    Every split under `root` gets a default branch, and is removed if all its leaves are equal.
    """
    leaves = []
    for node in iterate_preorder(root):
        if node.selection:
            split = _add_default_branch(node, node.selection.split, data, constraints)
            node.selection = replace(node.selection, split=split)
        else:
            leaves.append(node)
    fitted = fit_isotonic(
        np.array([probabilities[leaf] for leaf in leaves]),
        np.array([leaf.weight for leaf in leaves], np.float64),
        find_ordered_pairs(root, leaves, data, constraints),
    )
    projected: dict[Node, float] = dict(zip(leaves, fitted.tolist(), strict=True))
    for node in list_bottom_up(root):
        if not node.children:
            continue
        left, right = node.children.values()
        difference = projected[right] - projected[left]
        projected[node] = projected[left] + difference * right.weight / node.weight
        if not (difference or left.children or right.children):
            node.make_leaf()
    return projected


def _add_default_branch(
    node: Node, split: Split, data: PresortedFeatures, constraints: FeatureConstraints
) -> Split:
    """Return `split` with a branch for the values that no training row brought to `node`.

    A weighted mean of both branches would mix leaves that no inequality relates, so it could
    violate the direction of another feature.
    """
    feature, children = split.feature, node.children
    branch_by_level = dict(split.branch_by_level or {})
    typical_level = int(constraints.typical_levels[feature])
    if split.threshold_level is not None:
        default_branch = split.upper_branch if typical_level > split.threshold_level else 0
    else:
        larger_branch = int(children[1].weight > children[0].weight)
        default_branch = branch_by_level.get(typical_level, larger_branch)
    has_threshold = split.threshold_level is not None and split.upper_branch == 1
    if constraints.is_blank_worst[feature] and (has_threshold or not data.is_numeric[feature]):
        worse_branch = int(children[1].good_rate < children[0].good_rate)
        branch_by_level.setdefault(data.missing_levels[feature], worse_branch)
    return replace(split, branch_by_level=branch_by_level, default_branch=default_branch)
