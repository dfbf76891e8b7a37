"""A direct, unoptimized C4.5 that serves as the test oracle. A case is (row, is_good, weight)."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import NormalDist

EPSILON = 1e-6


@dataclass
class Tree:
    cases: list
    # (feature, threshold), with a threshold of None for a categorical feature. None in a leaf.
    split: tuple | None = None
    children: list = field(default_factory=list)


def sum_weights(cases):
    return sum(weight for _, _, weight in cases)


def sum_good_weights(cases):
    return sum(weight for _, is_good, weight in cases if is_good)


def count_errors(cases):
    good = sum_good_weights(cases)
    bad = sum_weights(cases) - good
    return bad if good > bad + EPSILON else good


def compute_weighted_entropy(weights):
    return -sum(weight * math.log2(weight / sum(weights)) for weight in weights if weight > 1e-12)


def compute_class_entropy(cases):
    good = sum_good_weights(cases)
    return compute_weighted_entropy([good, sum_weights(cases) - good])


def compute_gain(subsets, node_weight):
    parent_entropy = compute_class_entropy([case for subset in subsets for case in subset])
    return (parent_entropy - sum(map(compute_class_entropy, subsets))) / node_weight


def list_leaves(tree):
    if not tree.split:
        return [tree]
    return [leaf for child in tree.children for leaf in list_leaves(child)]


class ReferenceC45:
    def __init__(self, dataset, min_cases, confidence):
        self.features, self.min_cases, self.confidence = dataset.features, min_cases, confidence
        self.rows = dataset.values.tolist()
        cases = [(row, is_good, 1.0) for row, is_good in zip(self.rows, dataset.good, strict=True)]
        self.root = self.grow_tree(cases)
        self.collapse_subtrees(self.root)
        if confidence:
            self.prune_tree(self.root)

    def partition_known_cases(self, cases, split):
        feature, threshold = split
        if threshold is None:
            codes = range(len(self.features[feature].categories))
            return [[case for case in cases if case[0][feature] == code] for code in codes]
        return [
            [case for case in cases if case[0][feature] <= threshold],
            [case for case in cases if case[0][feature] > threshold],
        ]

    def partition_cases(self, cases, split):
        subsets = self.partition_known_cases(cases, split)
        missing_cases = [case for case in cases if math.isnan(case[0][split[0]])]
        known_weight = sum(map(sum_weights, subsets)) or 1
        for subset in subsets:
            fraction = sum_weights(subset) / known_weight
            if fraction > EPSILON:
                subset += [
                    (row, is_good, weight * fraction) for row, is_good, weight in missing_cases
                ]
        return subsets

    def find_best_split(self, cases, feature):
        """Return the best valid (split, gain) of `feature`, or None."""
        node_weight = sum_weights(cases)
        if self.features[feature].type == "category":
            subsets = self.partition_known_cases(cases, (feature, None))
            if sum(sum_weights(subset) > self.min_cases - EPSILON for subset in subsets) < 2:
                return None
            return (feature, None), compute_gain(subsets, node_weight)
        known_cases = [case for case in cases if not math.isnan(case[0][feature])]
        min_weight = 0.05 * sum_weights(known_cases)
        min_weight = (
            self.min_cases if min_weight < self.min_cases + EPSILON else min(min_weight, 25)
        )
        best_gain, midpoint, threshold_count = 0, None, 0
        for lower, upper in pairwise(sorted(case[0][feature] for case in known_cases)):
            if lower + 1e-5 >= upper:
                continue
            subsets = self.partition_known_cases(known_cases, (feature, lower))
            if min(map(sum_weights, subsets)) > min_weight - EPSILON:
                threshold_count += 1
                if (gain := compute_gain(subsets, node_weight)) > best_gain + EPSILON:
                    best_gain, midpoint = gain, (lower + upper) / 2
        if midpoint is None:
            return None
        corrected_gain = best_gain - math.log2(threshold_count) / node_weight
        if corrected_gain < EPSILON:
            return None
        threshold = max(row[feature] for row in self.rows if row[feature] <= midpoint)
        return (feature, threshold), corrected_gain

    def grow_tree(self, cases):
        tree, node_weight = Tree(cases), sum_weights(cases)
        if node_weight < 2 * self.min_cases - EPSILON or count_errors(cases) < EPSILON:
            return tree
        candidates = [
            candidate
            for feature in range(len(self.features))
            if (candidate := self.find_best_split(cases, feature))
        ]
        has_high_cardinality = [
            len(column.categories) >= 0.3 * len(self.rows) - EPSILON for column in self.features
        ]
        averaged_gains = [
            gain
            for (feature, _), gain in candidates
            if all(has_high_cardinality) or not has_high_cardinality[feature]
        ]
        if not averaged_gains:
            return tree
        mean_gain, best_ratio = sum(averaged_gains) / len(averaged_gains), 0
        for split, gain in candidates:
            sizes = [sum_weights(subset) for subset in self.partition_known_cases(cases, split)]
            split_info = compute_weighted_entropy([*sizes, node_weight - sum(sizes)]) / node_weight
            if gain >= mean_gain - 1e-3 and gain / split_info > best_ratio + EPSILON:
                best_ratio, tree.split = gain / split_info, split
        if tree.split:
            tree.children = list(map(self.grow_tree, self.partition_cases(cases, tree.split)))
        return tree

    def collapse_subtrees(self, tree):
        subtree_errors = sum(count_errors(leaf.cases) for leaf in list_leaves(tree))
        if subtree_errors >= count_errors(tree.cases) - 1e-3:
            tree.split, tree.children = None, []
        for child in tree.children:
            self.collapse_subtrees(child)

    def compute_upper_limit(self, weight, errors):
        if weight < EPSILON:
            return 0
        if errors < 1:
            base = weight * (1 - self.confidence ** (1 / weight))
            return base + errors * (self.compute_upper_limit(weight, 1) - base)
        if errors + 0.5 >= weight:
            return max(weight, errors)
        z, rate = NormalDist().inv_cdf(1 - self.confidence), (errors + 0.5) / weight
        margin = z * math.sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
        return weight * (rate + z * z / (2 * weight) + margin) / (1 + z * z / weight)

    def estimate_errors(self, tree):
        return sum(
            self.compute_upper_limit(sum_weights(leaf.cases), count_errors(leaf.cases))
            for leaf in list_leaves(tree)
        )

    def redistribute_cases(self, tree, cases):
        """Return a copy of `tree` that holds `cases`."""
        if not tree.split:
            return Tree(cases)
        subsets = self.partition_cases(cases, tree.split)
        children = list(map(self.redistribute_cases, tree.children, subsets, strict=True))
        return Tree(cases, tree.split, children)

    def prune_tree(self, tree):
        if not tree.split:
            return
        largest_child = tree.children[0]
        for child in tree.children:
            self.prune_tree(child)
            if sum_weights(child.cases) >= sum_weights(largest_child.cases) - EPSILON:
                largest_child = child
        raised_tree = self.redistribute_cases(largest_child, tree.cases)
        leaf_errors, subtree_errors, raised_errors = map(
            self.estimate_errors, (Tree(tree.cases), tree, raised_tree)
        )
        if leaf_errors < min(subtree_errors, raised_errors) + 0.1 + EPSILON:
            tree.split, tree.children = None, []
        elif raised_errors < subtree_errors + 0.1 + EPSILON:
            tree.split, tree.children = raised_tree.split, raised_tree.children
            self.prune_tree(tree)

    def list_splits(self, tree):
        """Return [feature name, threshold] per node in pre-order, and None for a leaf."""
        root_split = tree.split and [self.features[tree.split[0]].name, tree.split[1]]
        return [
            root_split,
            *(split for child in tree.children for split in self.list_splits(child)),
        ]

    def predict_probability(self, tree, row):
        good_rate = sum_good_weights(tree.cases) / sum_weights(tree.cases)
        if not tree.split:
            return good_rate
        if math.isnan(row[tree.split[0]]):
            weighted_sum = sum(
                sum_weights(child.cases) * self.predict_probability(child, row)
                for child in tree.children
                if child.cases
            )
            return weighted_sum / sum_weights(tree.cases)
        subsets = self.partition_known_cases([(row, True, 1.0)], tree.split)
        child = next(child for child, subset in zip(tree.children, subsets, strict=True) if subset)
        return self.predict_probability(child, row) if child.cases else good_rate
