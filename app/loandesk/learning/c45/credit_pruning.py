"""Likelihood pruning and hierarchical shrinkage for the `credit` preset.

Unlike error-based pruning, this keeps a split between bad rates of 2% and 20%.
"""

import math
from statistics import NormalDist

from loandesk.learning.c45.nodes import Node, iterate_preorder, list_bottom_up

_BISECTION_ITERATIONS = 50


def prune_by_likelihood(root: Node, confidence: float, max_leaves: int) -> None:
    """Prune `root` to the subtree that maximizes the total gain minus a penalty per leaf.

    The penalty is the critical value of a one-sided likelihood-ratio test at `confidence`,
    z² / (2·ln 2) bits, or the smallest larger penalty that leaves at most `max_leaves`.
    """
    nodes = list_bottom_up(root)
    penalty = NormalDist().inv_cdf(1 - confidence) ** 2 / (2 * math.log(2))
    retained_nodes, leaf_count = _select_subtree(nodes, penalty)
    if leaf_count > max_leaves:
        lower_bound, upper_bound = penalty, penalty + root.weight
        for _ in range(_BISECTION_ITERATIONS):
            midpoint = (lower_bound + upper_bound) / 2
            if _select_subtree(nodes, midpoint)[1] > max_leaves:
                lower_bound = midpoint
            else:
                upper_bound = midpoint
        retained_nodes, _ = _select_subtree(nodes, upper_bound)
    for node in iterate_preorder(root):
        if node not in retained_nodes:
            node.make_leaf()


def _select_subtree(nodes: list[Node], penalty: float) -> tuple[set[Node], int]:
    """Return the `nodes` whose subtree has a positive gain after `penalty`, and the leaf count.

    `nodes` is in bottom-up order.
    """
    net_gains: dict[Node, float] = {}
    leaf_counts: dict[Node, int] = {}
    for node in nodes:
        net_gains[node], leaf_counts[node] = 0.0, 1
        if node.selection:
            children = node.children.values()
            children_gain = sum(net_gains[child] for child in children)
            net_gain = node.selection.total_gain - penalty + children_gain
            if net_gain > 0:
                net_gains[node] = net_gain
                leaf_counts[node] = sum(leaf_counts[child] for child in children)
    return {node for node in nodes if net_gains[node] > 0}, leaf_counts[nodes[-1]]


def compute_shrunk_probabilities(root: Node, strength: float) -> dict[Node, float]:
    """Return each node's probability by hierarchical shrinkage (Agarwal et al., 2022):

        p(child) = p(parent) + (rate(child) − rate(parent)) · N(parent) / (N(parent) + strength)

    N decreases along a path, so p is a weighted mean of the rates on the path, and never 0 or 1.
    """
    probabilities = {root: root.good_rate}
    for node in iterate_preorder(root):
        factor = node.weight / (node.weight + strength)
        for child in node.children.values():
            probabilities[child] = probabilities[node] + factor * (child.good_rate - node.good_rate)
    return probabilities
