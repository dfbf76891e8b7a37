"""The mutable tree used in growth and pruning. No function recurses, so depth is unlimited."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from loandesk.learning.c45.criteria import EPSILON, SplitCandidate
from loandesk.learning.c45.presorted import Indices, NodeSamples, PresortedFeatures

_UNKNOWN_BRANCH = -1


@dataclass(frozen=True, slots=True)
class Split:
    feature: int
    branch_count: int
    # For a numeric feature, the highest level of branch 0.
    threshold_level: int | None = None
    # The branch of the higher levels; 0 if only missing values or special codes are split off.
    upper_branch: int = 1
    # The branch of each level that is not compared with the threshold. If None, every category
    # has a separate branch and a missing value is distributed over the branches.
    branch_by_level: dict[int, int] | None = None
    # The branch of every other value. If None, scoring distributes those over the branches.
    default_branch: int | None = None

    def build_branch_table(self, data: PresortedFeatures) -> Indices:
        """Return the branch of each level of the feature, for a split with `branch_by_level`."""
        first_level = data.first_levels[self.feature]
        level_count = data.missing_levels[self.feature] + 1 - first_level
        table = np.full(level_count, self.default_branch or 0, np.intp)
        if self.threshold_level is not None:
            upper_start = self.threshold_level + 1 - first_level
            table[:upper_start] = 0
            table[upper_start : data.regular_ends[self.feature] - first_level] = self.upper_branch
        for level, branch in (self.branch_by_level or {}).items():
            table[level - first_level] = branch
        return table

    def assign_branches(self, data: PresortedFeatures, rows: Indices) -> Indices:
        """Return the branch of each of `rows`, or _UNKNOWN_BRANCH if it is to be distributed."""
        levels = data.get_levels(self.feature, rows)
        first_level = data.first_levels[self.feature]
        missing_level = data.missing_levels[self.feature]
        if self.branch_by_level is not None:
            mapped_branches: Indices = self.build_branch_table(data)[levels - first_level]
            return mapped_branches
        if self.threshold_level is None:
            branches: Indices = levels - first_level
        else:
            branches = (levels > self.threshold_level).astype(np.intp)
        if data.has_missing[self.feature]:
            branches[levels == missing_level] = _UNKNOWN_BRANCH
        return branches


@dataclass(frozen=True, slots=True)
class SelectedSplit:
    """The best split of a node, with its statistics."""

    split: Split
    # The corrected gain times the node's weight, in bits.
    total_gain: float
    # Evaluated lazily, because most nodes are pruned.
    list_candidates: Callable[[], list[SplitCandidate]]


@dataclass(eq=False, slots=True)
class Node:
    # The sample weight of each class.
    bad: float
    good: float
    # None in a leaf.
    selection: SelectedSplit | None = None
    # By branch index, ascending. A branch without samples is absent.
    children: dict[int, Node] = field(default_factory=dict, repr=False)

    @property
    def weight(self) -> float:
        return self.bad + self.good

    @property
    def good_rate(self) -> float:
        return self.good / self.weight

    @property
    def error_weight(self) -> float:
        """The weight of the minority class. In a tie the majority class is bad."""
        return self.bad if self.good > self.bad + EPSILON else self.good

    def make_leaf(self) -> None:
        self.selection, self.children = None, {}


def iterate_preorder(root: Node) -> Iterator[Node]:
    """Yield the nodes under `root`, skipping the subtree of a node that the caller makes a leaf."""
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(node.children.values()))


def list_bottom_up(root: Node) -> list[Node]:
    """Return the nodes under `root`, with every node after its children."""
    return list(iterate_preorder(root))[::-1]


def partition_samples(
    data: PresortedFeatures, split: Split, samples: NodeSamples
) -> dict[int, NodeSamples]:
    """Return the non-empty subsets of `samples` by branch of `split`.

    A sample with an unknown value enters every subset, in proportion to the subsets' weights.
    """
    if (
        split.threshold_level is not None
        and split.branch_by_level is None
        and not data.has_missing[split.feature]
    ):
        # Fast path for the most frequent kind of split, which pruning applies thousands of times.
        is_above = data.get_levels(split.feature, samples.rows) > split.threshold_level
        sides = enumerate([(~is_above).nonzero()[0], is_above.nonzero()[0]])
        return {branch: samples.take_subset(indices) for branch, indices in sides if len(indices)}
    branches = split.assign_branches(data, samples.rows)
    if split.branch_count == 2:
        indices_by_branch = {0: (branches == 0).nonzero()[0], 1: (branches == 1).nonzero()[0]}
    else:
        order = branches.argsort(kind="stable")
        distinct_branches, starts = np.unique(branches[order], return_index=True)
        indices_by_branch = dict(
            zip(distinct_branches.tolist(), np.split(order, starts[1:]), strict=True)
        )
        indices_by_branch.pop(_UNKNOWN_BRANCH, None)
    subsets = {
        branch: samples.take_subset(indices)
        for branch, indices in indices_by_branch.items()
        if len(indices)
    }
    if sum(map(len, indices_by_branch.values())) == len(branches):
        return subsets

    weights = np.ones(len(branches)) if samples.weights is None else samples.weights
    unknown_indices = (branches == _UNKNOWN_BRANCH).nonzero()[0]
    known_weights = {branch: float(weights[indices_by_branch[branch]].sum()) for branch in subsets}
    total_weight = sum(known_weights.values())
    for branch, known_weight in known_weights.items():
        if known_weight > EPSILON * total_weight:
            fractional_weights = weights[unknown_indices] * (known_weight / total_weight)
            subsets[branch] = NodeSamples(
                np.concatenate([subsets[branch].rows, samples.rows[unknown_indices]]),
                np.concatenate([weights[indices_by_branch[branch]], fractional_weights]),
            )
    return subsets
