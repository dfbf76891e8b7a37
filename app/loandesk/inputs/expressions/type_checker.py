"""Name resolution and type checking. A field without a known type takes the type of its use."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from loandesk.inputs.columns import Column
from loandesk.inputs.expressions.nodes import Call, Constant, FieldReference, Node
from loandesk.inputs.expressions.operations import OPERATIONS, ValueType
from loandesk.inputs.normalization import normalize_key
from loandesk.messages import Message, MessageError, suggest_name, truncate

_ORDERINGS = ("<", "<=", ">", ">=")
_EQUALITIES = ("=", "<>")
_CONSTANT_TYPES: dict[type, ValueType] = {bool: "boolean", float: "number", str: "text"}


class TypeChecker:
    def __init__(self, columns: Sequence[Column], *, allow_new_fields: bool) -> None:
        self._columns = {normalize_key(column.name): column for column in columns}
        self._allow_new_fields = allow_new_fields
        self._new_names: dict[str, str] = {}
        # By the column's own spelling, or a new field's first spelling.
        self.field_types: dict[str, ValueType] = {}

    def check_node(self, node: Node, expected_type: ValueType | None) -> Node:
        """Return `node` with all types set. `expected_type` None accepts any type."""
        expected_type = expected_type or self._infer_type(node) or "number"
        match node:
            case FieldReference():
                return self._check_field(node, expected_type)
            case Constant():
                _check_type(node, self._infer_type(node), expected_type)
                return replace(node, type=expected_type)
            case Call():
                return self._check_call(node, expected_type)

    def _check_call(self, call: Call, expected_type: ValueType) -> Call:
        operation = OPERATIONS[call.operation]
        _check_type(call, operation.result_type, expected_type)
        generic_type = expected_type
        if operation.result_type:
            generic_type = self._infer_generic_type(call) or "number"
        if call.operation in _ORDERINGS and generic_type not in ("number", "date"):
            raise MessageError(Message("expression_unordered_type", position=call.position))
        arguments = [
            self.check_node(argument, argument_type or generic_type)
            for argument, argument_type in zip(
                call.arguments, operation.argument_types, strict=True
            )
        ]
        if call.operation in _EQUALITIES:
            # Only equality can test for a special code.
            arguments = [
                replace(node, special_codes=()) if isinstance(node, FieldReference) else node
                for node in arguments
            ]
        return replace(call, arguments=tuple(arguments), type=expected_type)

    def _check_field(self, field: FieldReference, expected_type: ValueType) -> FieldReference:
        name, column = self._resolve_field(field)
        actual_type = self._infer_type(field)
        # A book holds a yes/no field as a category, or as the numbers 0 and 1.
        if not (expected_type == "boolean" and column and actual_type in ("text", "number")):
            _check_type(field, actual_type, expected_type)
        self.field_types[name] = actual_type or expected_type
        special_codes = column.special if column else ()
        return FieldReference(name, field.position, expected_type, special_codes)

    def _resolve_field(self, field: FieldReference) -> tuple[str, Column | None]:
        key = normalize_key(field.name)
        column = self._columns.get(key)
        if key == "reference" or (column and column.role in ("target", "id")):
            raise MessageError(
                Message("expression_field_not_input", name=field.name, position=field.position)
            )
        if column:
            return column.name, column
        if not self._allow_new_fields:
            known_names = [column.name for column in self._columns.values()]
            message = Message(
                "expression_unknown_field",
                name=truncate(field.name),
                position=field.position,
                suggestion=suggest_name(field.name, known_names),
            )
            raise MessageError(message)
        return self._new_names.setdefault(key, field.name), None

    def _infer_type(self, node: Node) -> ValueType | None:
        """Return the type that `node` has regardless of its context, if there is one."""
        match node:
            case Constant():
                return _CONSTANT_TYPES.get(type(node.value))
            case Call():
                return OPERATIONS[node.operation].result_type or self._infer_generic_type(node)
            case FieldReference():
                name, column = self._resolve_field(node)
                if column and column.type:
                    return "text" if column.type == "category" else column.type
                return self.field_types.get(name)

    def _infer_generic_type(self, call: Call) -> ValueType | None:
        argument_types = OPERATIONS[call.operation].argument_types
        pairs = zip(call.arguments, argument_types, strict=True)
        return _select_type(self._infer_type(node) for node, fixed in pairs if fixed is None)


def _select_type(types: Iterable[ValueType | None]) -> ValueType | None:
    """Return the first of `types`. Boolean has priority, so that `flag = TRUE` converts `flag`."""
    known_types = [value_type for value_type in types if value_type]
    return "boolean" if "boolean" in known_types else next(iter(known_types), None)


def _check_type(node: Node, actual_type: ValueType | None, expected_type: ValueType) -> None:
    if actual_type not in (None, expected_type):
        message = Message(
            "expression_type_mismatch",
            position=node.position,
            actual=actual_type,
            expected=expected_type,
        )
        raise MessageError(message)
