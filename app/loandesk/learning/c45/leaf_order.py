"""The inequalities between leaves that make a tree satisfy its constraints for every applicant.

A node's region is, per feature, the set of levels that reach it, as a bit mask. Bit 0 is the
feature's first level, and the bit after its missing level represents all other values.
"""

from collections.abc import Iterator

import numpy as np

from loandesk.learning.c45.constraints import FeatureConstraints
from loandesk.learning.c45.nodes import Node, Split, iterate_preorder
from loandesk.learning.c45.presorted import Indices, PresortedFeatures

# By feature. An absent feature is unrestricted.
type _Region = dict[int, int]

_ALL_LEVELS = -1


def find_ordered_pairs(
    root: Node, leaves: list[Node], data: PresortedFeatures, constraints: FeatureConstraints
) -> Indices:
    """Return the index pairs (a, b) of `leaves` where a's probability must not exceed b's.

    Such a pair exists if one applicant moves from a to b when a single value improves by one level,
    or when a missing value is replaced by a value that bounds it.
    """
    regions = _compute_regions(root, data)
    leaf_indices = {leaf: index for index, leaf in enumerate(leaves)}
    pairs: set[tuple[int, int]] = set()
    for leaf, index in leaf_indices.items():
        for feature, levels in regions[leaf].items():
            if bounding_levels := _find_bounding_levels(levels, feature, data, constraints):
                query = regions[leaf] | {feature: bounding_levels}
                pairs.update(
                    (index, leaf_indices[other])
                    for other in _iterate_intersecting_leaves(root, regions, query)
                )
    return np.array(sorted(pairs), np.intp).reshape(-1, 2)


def _compute_regions(root: Node, data: PresortedFeatures) -> dict[Node, _Region]:
    regions: dict[Node, _Region] = {root: {}}
    for node in iterate_preorder(root):
        if node.selection:
            split, region = node.selection.split, regions[node]
            levels = region.get(split.feature, _ALL_LEVELS)
            for branch, child in node.children.items():
                branch_levels = _compute_branch_mask(split, branch, data)
                regions[child] = region | {split.feature: levels & branch_levels}
    return regions


def _compute_branch_mask(split: Split, branch: int, data: PresortedFeatures) -> int:
    is_in_branch = np.append(
        split.build_branch_table(data) == branch, split.default_branch == branch
    )
    return int.from_bytes(np.packbits(is_in_branch, bitorder="little").tobytes(), "little")


def _find_bounding_levels(
    levels: int, feature: int, data: PresortedFeatures, constraints: FeatureConstraints
) -> int:
    """Return the levels outside `levels` that must score at least as high as one of `levels`."""
    first_level = data.first_levels[feature]
    regular_mask = (1 << (data.regular_ends[feature] - first_level)) - 1
    missing_bit = 1 << (data.missing_levels[feature] - first_level)
    other_bit = missing_bit << 1
    bounding_levels = 0
    if direction := constraints.directions[feature]:
        interval = levels & regular_mask
        bounding_levels = (interval << 1 if direction > 0 else interval >> 1) & regular_mask
    if levels & missing_bit:
        if constraints.is_blank_worst[feature]:
            bounding_levels |= regular_mask | other_bit
        elif constraints.is_blank_capped[feature]:
            typical_level = int(constraints.typical_levels[feature])
            bounding_levels |= 1 << (typical_level - first_level) if regular_mask else other_bit
    return bounding_levels & ~levels


def _iterate_intersecting_leaves(
    root: Node, regions: dict[Node, _Region], query: _Region
) -> Iterator[Node]:
    stack = [root]
    while stack:
        node = stack.pop()
        if node.selection is None:
            yield node
            continue
        feature = node.selection.split.feature
        levels = query.get(feature, _ALL_LEVELS)
        stack += [child for child in node.children.values() if regions[child][feature] & levels]
