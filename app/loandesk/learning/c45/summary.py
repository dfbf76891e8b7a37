"""The stored summary of a tree: one rule per leaf, and the candidate splits of each node."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NotRequired, TypedDict

from loandesk.learning.c45.criteria import SplitCandidate
from loandesk.learning.c45.nodes import Node, iterate_preorder
from loandesk.learning.c45.presorted import PresortedFeatures
from loandesk.scoring.tree.model import TreeEdge, TreeModel

# A node lists its split feature first and then those with the highest gain, within both limits.
_MAX_CANDIDATES_PER_NODE = 25
_MAX_CANDIDATES_PER_TREE = 10_000


class _CandidateSummary(TypedDict):
    feature: str
    threshold: float | None
    gain: float
    split_info: float
    ratio: float
    corrected_gain: float
    corrected_ratio: float
    chosen: bool
    gini_decrease: NotRequired[float]


@dataclass(frozen=True)
class _Condition:
    """A path's constraint on one feature: in `interval`, or one of `values`, or missing."""

    # The half-open interval (lower, upper]; None if no regular number satisfies the condition.
    interval: tuple[float, float] | None = (-math.inf, math.inf)
    values: tuple[float | str, ...] = ()
    allows_missing: bool = False

    def apply_edges(self, edges: Sequence[TreeEdge]) -> _Condition:
        """Return this condition restricted to the union of `edges`, which share one child."""
        limits = {edge.operator: edge.operand for edge in edges if isinstance(edge.operand, float)}
        interval = None
        if self.interval and ("<=" in limits or ">" in limits):
            lower, upper = self.interval
            if ">" not in limits:
                upper = min(upper, limits["<="])
            elif "<=" not in limits:
                lower = max(lower, limits[">"])
            interval = (lower, upper)
        values = tuple(
            edge.operand for edge in edges if edge.operator == "==" and edge.operand is not None
        )
        return _Condition(interval, values, any(edge.operand is None for edge in edges))

    def format_expression(self, name: str) -> str:
        """Return the condition as a boolean expression over the feature `name`."""
        clauses = [_format_interval(name, *self.interval)] if self.interval else []
        if self.values:
            literals = ", ".join(map(_format_literal, self.values))
            clauses.append(
                f"{name} in ({literals})" if len(self.values) > 1 else f"{name} == {literals}"
            )
        if self.allows_missing:
            clauses.append(f"{name} is blank")
        return clauses[0] if len(clauses) == 1 else f"({' or '.join(clauses)})"


class _Path(NamedTuple):
    """The path from the root to a node."""

    parent: int | None
    # The expression of the edges from the parent.
    last_test: str | None
    conditions_by_feature: dict[int, _Condition]


def summarize_tree(root: Node, model: TreeModel, data: PresortedFeatures) -> dict[str, Any]:
    """Return the JSON summary of `root`, whose serialized form is `model`. See docs/c45.md."""
    names = [column.name for column in data.features]
    pending_paths = {0: _Path(None, None, {})}
    split_count = sum(node.feature is not None for node in model.nodes)
    max_candidates = min(
        _MAX_CANDIDATES_PER_NODE, max(2, _MAX_CANDIDATES_PER_TREE // max(split_count, 1))
    )
    node_summaries, rules = [], []
    node_pairs = zip(iterate_preorder(root), model.nodes, strict=True)
    for index, (node, stored_node) in enumerate(node_pairs):
        parent, last_test, conditions = pending_paths.pop(index)
        feature = stored_node.feature
        statistics = {"node": index, "cases": node.weight, "probability": stored_node.probability}
        node_summaries.append(
            {
                **statistics,
                "parent": parent,
                "test": last_test,
                "good": node.good,
                "entropy": _compute_entropy(node),
                "feature": None if feature is None else names[feature],
                "default_child": stored_node.default_child,
                "candidates": _summarize_candidates(node, data, max_candidates),
            }
        )
        if feature is None:
            expressions = [
                condition.format_expression(names[tested_feature])
                for tested_feature, condition in conditions.items()
            ]
            rules.append({"when": " and ".join(expressions) or "always", **statistics})
            continue
        edges_by_child: dict[int, list[TreeEdge]] = {}
        for edge in stored_node.ways:
            edges_by_child.setdefault(edge.child, []).append(edge)
        for child, edges in edges_by_child.items():
            condition = conditions.get(feature, _Condition()).apply_edges(edges)
            test = _Condition().apply_edges(edges).format_expression(names[feature])
            pending_paths[child] = _Path(index, test, conditions | {feature: condition})
    return {
        "leaves": len(rules),
        "nodes": len(node_summaries),
        "rules": rules,
        "tree": node_summaries,
    }


def _summarize_candidates(
    node: Node, data: PresortedFeatures, max_count: int
) -> list[_CandidateSummary]:
    if node.selection is None:
        return []
    split = node.selection.split
    selected_level = split.threshold_level if split.upper_branch else None

    def summarize_candidate(candidate: SplitCandidate) -> _CandidateSummary:
        feature, boundary_levels, gain, split_info, correction, gini_decrease = candidate
        level = data.find_threshold_level(*boundary_levels) if boundary_levels else None
        summary: _CandidateSummary = {
            "feature": data.features[feature].name,
            "threshold": None if level is None else float(data.level_values[level]),
            "gain": gain,
            "split_info": split_info,
            "ratio": gain / split_info,
            "corrected_gain": gain - correction,
            "corrected_ratio": (gain - correction) / split_info,
            "chosen": feature == split.feature and level == selected_level,
        }
        if gini_decrease is not None:
            summary["gini_decrease"] = gini_decrease
        return summary

    def get_sort_key(candidate: SplitCandidate) -> tuple[bool, float]:
        return candidate.feature != split.feature, candidate.correction - candidate.gain

    candidates = sorted(node.selection.list_candidates(), key=get_sort_key)
    return [summarize_candidate(candidate) for candidate in candidates[:max_count]]


def _compute_entropy(node: Node) -> float:
    fractions = [weight / node.weight for weight in (node.bad, node.good) if weight > 0]
    return sum((fraction * math.log2(1 / fraction) for fraction in fractions), 0.0)


def _format_interval(name: str, lower: float, upper: float) -> str:
    if math.isinf(lower) and math.isinf(upper):
        return f"{name} is a number"
    if math.isinf(lower):
        return f"{name} <= {_format_literal(upper)}"
    if math.isinf(upper):
        return f"{name} > {_format_literal(lower)}"
    return f"{_format_literal(lower)} < {name} <= {_format_literal(upper)}"


def _format_literal(value: float | str) -> str:
    """Return a string `value` in quotes, or a number without loss of precision."""
    return f'"{value}"' if isinstance(value, str) else repr(value).removesuffix(".0")
