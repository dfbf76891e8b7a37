"""A policy's rules, bound to the columns of one model version and evaluated on columns."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loandesk.columnar import DictionaryColumn, convert_to_array, encode_dictionary, map_column
from loandesk.inputs.columns import Column
from loandesk.inputs.expressions.expression import Expression, FieldColumns
from loandesk.inputs.expressions.nodes import Call, Constant, FieldReference, Node
from loandesk.inputs.normalization import normalize_key
from loandesk.messages import Message, suggest_name
from loandesk.schemas.common import ApiWarning, Value
from loandesk.schemas.errors import build_warning
from loandesk.scoring.policy import ORDERING_OPERATORS, Operand, Rule
from loandesk.scoring.scorer import Vector

_COMPARATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPERATORS_BY_OPERATION = {"=": "==", "<>": "!="} | {name: name for name in _COMPARATORS}
BOOLEAN_LITERAL_PAIRS = (
    *({"true", "false"}, {"y", "n"}, {"yes", "no"}, {"1", "0"}),
    *({"có", "không"}, {"co", "khong"}, {"đúng", "sai"}),
)


class FieldComparison:
    """A comparison of one field with constant operands."""

    def __init__(self, column: Column, operator_name: str, operands: Sequence[Operand]) -> None:
        self.column = column
        self.operator = operator_name
        self.operands = operands
        self.is_boolean = all(isinstance(operand, bool) for operand in operands)
        self._keys = {self._normalize_value(operand) for operand in operands}
        self.boolean_domain = self._infer_boolean_domain()

    def _normalize_value(self, value: Operand) -> Operand:
        return normalize_key(str(value)) if self.column.type != "number" else value

    def _infer_boolean_domain(self) -> set[str]:
        """Return the values on which a yes/no test can be evaluated; empty for any other test."""
        literals = set().union(*(pair for pair in BOOLEAN_LITERAL_PAIRS if pair & self._keys))
        # The operand 1 by itself is as likely to be a grade as a boolean.
        if not self._keys <= literals or literals <= {"1", "0"}:
            return set()
        categories = set(self.column.category_keys)
        if categories & self._keys and not self.is_boolean:
            # The pooled values are valid, but cannot be listed.
            return set() if self.column.pooled else literals | categories
        return literals

    def evaluate(self, fields: FieldColumns, row_count: int) -> Vector:
        """Return per row of `fields` 1 for a match, 0 for none, or NaN if it is not comparable."""
        values = fields[self.column.name]
        if self.column.type != "number":
            texts = values if type(values) is DictionaryColumn else encode_dictionary(list(values))
            return convert_to_array(map_column(self._evaluate_text, texts))
        numbers = np.asarray(values, np.float64)
        is_unknown = np.isnan(numbers)
        if self.operator in ORDERING_OPERATORS:
            is_match = _COMPARATORS[self.operator](numbers, self.operands[0])
            # A special code, such as a bureau's -9 for age, is neither below nor above a limit.
            for code in self.column.special:
                is_unknown |= numbers == code
        else:
            is_operand = map(self._keys.__contains__, numbers.tolist())
            is_match = np.fromiter(is_operand, np.bool_, row_count) == self._is_inclusive
        matches: Vector = np.where(is_unknown, np.nan, is_match)
        return matches

    @property
    def _is_inclusive(self) -> bool:
        return self.operator in ("==", "in")

    def _evaluate_text(self, value: Value) -> float:
        if value is None:
            return np.nan
        key = self._normalize_value(value)
        # A blacklist flag sent as 1 or "Có" must not pass only because the rule's operand is "Y".
        if self.boolean_domain and key not in self.boolean_domain:
            return np.nan
        return float((key in self._keys) == self._is_inclusive)

    def find_unseen_operands(self) -> list[Operand]:
        """Return the operands that are not training categories, and may be misspelled."""
        keys = set(self.column.category_keys)
        return [each for each in self.operands if keys and self._normalize_value(each) not in keys]


@dataclass(frozen=True, eq=False)
class BoundRule:
    """A rule, its executable condition, and the columns that the condition reads."""

    rule: Rule
    condition: FieldComparison | Expression
    columns: Sequence[Column]

    @cached_property
    def comparisons(self) -> list[FieldComparison]:
        """The parts of the condition that compare a field with a constant."""
        if isinstance(self.condition, FieldComparison):
            return [self.condition]
        return list(_extract_comparisons(self.condition, self.columns))

    def find_warnings(self) -> list[ApiWarning]:
        """Return a warning per operand that is not a training category."""
        return [
            build_warning(
                Message(
                    "unseen_rule_value",
                    rule=self.rule.code,
                    value=str(operand),
                    suggestion=suggest_name(str(operand), comparison.column.named_categories),
                ),
                comparison.column.name,
            )
            for comparison in self.comparisons
            for operand in comparison.find_unseen_operands()
        ]


def _extract_comparisons(
    expression: Expression, columns: Sequence[Column]
) -> Iterator[FieldComparison]:
    """Yield the comparisons of a number or text field with a literal. Their side is not kept."""
    columns_by_name = {column.name: column for column in columns}
    for node in expression.iterate_nodes():
        if isinstance(node, Call) and (name := _OPERATORS_BY_OPERATION.get(node.operation)):
            for field, other in (node.arguments, node.arguments[::-1]):
                is_field = isinstance(field, FieldReference) and field.type in ("number", "text")
                if is_field and (operand := _get_literal(other)) is not None:
                    assert isinstance(field, FieldReference)
                    yield FieldComparison(columns_by_name[field.name], name, [operand])


def _get_literal(node: Node) -> Operand | None:
    match node:
        case Constant():
            return node.value
        case Call(operation="NEGATE", arguments=[Constant(value=float(number))]):
            return -number
    return None
