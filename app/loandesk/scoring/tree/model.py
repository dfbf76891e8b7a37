"""A fitted decision tree as a flat node list, so that depth is limited by no recursion."""

from typing import Literal

from pydantic import Field

from loandesk.base_models import StoredModel
from loandesk.schemas.decisions import SplitOperator


class TreeEdge(StoredModel):
    """A condition that leads from a node to a child. Several edges may share one child."""

    operator: SplitOperator
    # A threshold, a special code, or a category's text; None for a missing value.
    operand: float | str | None
    child: int
    # The training weight that satisfied the condition.
    cases: float


class TreeNode(StoredModel):
    probability: float
    cases: float
    # The index of the split feature; None in a leaf.
    feature: int | None = None
    # The outgoing edges. The name is a stored JSON key.
    ways: tuple[TreeEdge, ...] = ()
    # The child of a value that matches no edge. If None, such a value follows every branch.
    default_child: int | None = Field(default=None, exclude_if=lambda child: child is None)


class TreeModel(StoredModel):
    kind: Literal["tree"] = "tree"
    format: Literal[1] = 1
    # In pre-order: the root first, and every node before its children.
    nodes: tuple[TreeNode, ...]
