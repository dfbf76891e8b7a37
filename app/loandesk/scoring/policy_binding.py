"""Resolution of the names in a policy to columns. An unknown name becomes a new input."""

from collections.abc import Sequence

from loandesk.inputs.columns import Column
from loandesk.inputs.expressions.expression import Expression, compile_expression
from loandesk.inputs.expressions.operations import ValueType
from loandesk.inputs.normalization import normalize_key
from loandesk.messages import Message, MessageError
from loandesk.problems import InvalidInput
from loandesk.scoring.policy import ORDERING_OPERATORS, Rule
from loandesk.scoring.rules import BoundRule, FieldComparison

_COLUMN_ATTRIBUTES_BY_TYPE: dict[ValueType, dict[str, object]] = {
    "number": {"type": "number"},
    "text": {"type": "category"},
    "boolean": {"type": "category", "is_boolean": True},
    "date": {"type": "date"},
}


class PolicyBinder:
    """Gives each field one column and one type, which its first use determines.

    Every method raises `InvalidInput` on `path`, the location of its argument in the policy.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = {normalize_key(column.name): column for column in columns}

    def bind_rules(self, rules: Sequence[Rule]) -> list[BoundRule]:
        # Comparisons come first, because an expression can also read their columns as booleans.
        indices = sorted(range(len(rules)), key=lambda index: rules[index].when is not None)
        bound = {index: self._bind_rule(rules[index], f"rules.{index}") for index in indices}
        return [bound[index] for index in range(len(rules))]

    def bind_field(self, name: str, default_type: ValueType, path: str) -> Column:
        """Return the column of the field `name`, with `default_type` if it has no type yet."""
        key = normalize_key(name)
        column = self._columns.get(key) or Column(name=name, role="left_out")
        if column.role in ("target", "id") or key == "reference":
            raise InvalidInput.for_field(path, Message("rule_field_not_input", field=name))
        if column.type is None:
            column = column.model_copy(update=_COLUMN_ATTRIBUTES_BY_TYPE[default_type])
        self._columns[key] = column
        return column

    def bind_expression(
        self, text: str, expected_type: ValueType, path: str
    ) -> tuple[Expression, list[Column]]:
        """Return `text` compiled, and the columns that it reads."""
        known_columns = list(self._columns.values())
        try:
            expression = compile_expression(
                text, known_columns, expected_type, allow_new_fields=True
            )
        except MessageError as error:
            raise InvalidInput.for_field(path, error.message) from None
        field_types = expression.field_types.items()
        return expression, [self.bind_field(*field_type, path) for field_type in field_types]

    def _bind_rule(self, rule: Rule, path: str) -> BoundRule:
        if rule.when is not None:
            expression, columns = self.bind_expression(rule.when, "boolean", f"{path}.when")
            if not columns:
                raise InvalidInput.for_field(f"{path}.when", Message("rule_reads_no_field"))
            return BoundRule(rule, expression, columns)
        assert rule.field
        assert rule.operator
        is_numeric = all(isinstance(operand, float) for operand in rule.operands)
        column = self.bind_field(rule.field, "number" if is_numeric else "text", f"{path}.field")
        if column.type == "number" and not is_numeric:
            message = Message("rule_value_not_numeric", field=column.name)
            raise InvalidInput.for_field(f"{path}.value", message)
        if column.type != "number" and rule.operator in ORDERING_OPERATORS:
            message = Message("rule_field_unordered", field=column.name, operator=rule.operator)
            raise InvalidInput.for_field(f"{path}.operator", message)
        return BoundRule(rule, FieldComparison(column, rule.operator, rule.operands), [column])
