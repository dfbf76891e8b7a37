"""A decision tree as a formula, whose size is linear in the number of nodes."""

from collections.abc import Callable, Sequence

from sqlglot import exp

from loandesk.inputs.columns import UNSEEN_CATEGORY
from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.scoring.export.features import FeatureValue
from loandesk.scoring.export.formula import (
    Formula,
    Operand,
    build_binary,
    build_case,
    build_sum,
    to_expression,
)
from loandesk.scoring.tree.model import TreeEdge, TreeModel
from loandesk.scoring.tree.traversal import CompiledTree, SplitNode

# Parsers of SQL and XML limit nesting.
_MAX_DEPTH = 50


def build_tree_formula(model: TreeModel, features: Sequence[FeatureValue]) -> Formula:
    tree = CompiledTree(model, [feature.column for feature in features])

    def build_subtree(node: int, depth: int) -> Operand:
        if (split := tree.splits[node]) is None:
            return tree.probabilities[node]
        if depth >= _MAX_DEPTH:
            raise InvalidInput(Message("export_tree_too_deep", max_depth=_MAX_DEPTH))
        subtrees = {child: build_subtree(child, depth + 1) for child in split.children}
        return _combine_subtrees(features[split.feature], split, subtrees)

    return Formula("probability", 0, {"tree": to_expression(build_subtree(0, 0))})


def _combine_subtrees(
    feature: FeatureValue, split: SplitNode, subtrees: dict[int, Operand]
) -> exp.Expr:
    """Return the probability at `split`. Each of `subtrees`, by child, occurs in it once."""

    def build_weight(child: int) -> exp.Expr:
        fraction = split.child_weights.get(child, 0.0)
        return _select_by_edge(
            feature, split, lambda edge: float(edge.child == child) if edge else fraction
        )

    if split.default_edge is None:
        return build_sum(
            [build_binary(exp.Mul, build_weight(child), each) for child, each in subtrees.items()]
        )
    *others, last = subtrees
    branches = [(build_binary(exp.EQ, build_weight(child), 1), subtrees[child]) for child in others]
    return build_case(branches, subtrees[last])


def _select_by_edge(
    feature: FeatureValue, split: SplitNode, get_result: Callable[[TreeEdge | None], float]
) -> exp.Expr:
    column = feature.column
    other: Operand
    if column.type == "number":
        levels: Sequence[float] = column.special
        sides = [get_result(split.left_edge), get_result(split.right_edge)]
        other = feature.select_by_interval([split.threshold], sides)
    else:
        levels, other = range(len(column.categories)), get_result(split.find_edge(UNSEEN_CATEGORY))
    results = [get_result(split.find_edge(level)) for level in levels]
    return feature.select_by_level(get_result(split.missing_edge), results, other)
