"""The syntax tree of an expression. `position` is a node's 1-based character offset in the text."""

from dataclasses import dataclass

from loandesk.inputs.expressions.operations import ValueType


@dataclass(frozen=True, slots=True)
class Constant:
    value: bool | float | str | None
    position: int
    # None until the types are checked.
    type: ValueType | None = None


@dataclass(frozen=True, slots=True)
class FieldReference:
    name: str
    position: int
    type: ValueType | None = None
    # The values that count as NULL at this position.
    special_codes: tuple[float, ...] = ()


@dataclass(frozen=True, slots=True)
class Call:
    # A key of OPERATIONS.
    operation: str
    arguments: tuple[Node, ...]
    position: int
    type: ValueType | None = None


type Node = Constant | FieldReference | Call
