"""`Expression`: compiled once, and evaluated on columns for training, requests and batches."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

import numpy as np

from loandesk.columnar import DictionaryColumn
from loandesk.inputs.columns import Column
from loandesk.inputs.expressions.nodes import Call, Constant, FieldReference, Node
from loandesk.inputs.expressions.operations import OPERATIONS, ValueArray, ValueType
from loandesk.inputs.expressions.type_checker import TypeChecker
from loandesk.inputs.normalization import normalize_key
from loandesk.schemas.common import Value

# Normalized spellings. Any other value of a yes/no field is NULL.
TRUE_KEYS = ("true", "1", "y", "yes", "có", "co", "đúng")
FALSE_KEYS = ("false", "0", "n", "no", "không", "khong", "sai")
_BOOLEANS = dict.fromkeys(TRUE_KEYS, 1.0) | dict.fromkeys(FALSE_KEYS, 0.0)

# Converted values by field name: floats, texts or ISO 8601 dates, with None or NaN for a blank.
type FieldColumns = Mapping[str, Sequence[Value] | ValueArray]


@dataclass(frozen=True)
class Expression:
    text: str
    root: Node
    type: ValueType
    # The fields that it reads, in order of first use.
    field_types: Mapping[str, ValueType]

    def evaluate(self, columns: FieldColumns, row_count: int) -> ValueArray:
        """Return the value for each of the `row_count` rows of `columns`.

        The result is float64 with NaN for NULL and 1 for TRUE, or for text, an object array of
        normalized keys with None for NULL. No row's value depends on another row.
        """
        with np.errstate(all="ignore"):
            values = _evaluate_node(self.root, columns)
        return values if values.shape == (row_count,) else np.repeat(values, row_count)

    def iterate_nodes(self) -> Iterator[Node]:
        """Yield every node of the typed tree, parents first."""
        pending = [self.root]
        while pending:
            yield (node := pending.pop())
            if isinstance(node, Call):
                pending += reversed(node.arguments)


def compile_expression(
    text: str,
    columns: Sequence[Column],
    expected_type: ValueType | None = None,
    *,
    allow_new_fields: bool = False,
) -> Expression:
    """Parse `text` and check it against `columns`, or raise `MessageError`.

    A column whose `type` is None, and with `allow_new_fields` any other name, is typed by its use.
    """
    # sqlglot is loaded only by installations that use expressions.
    from loandesk.inputs.expressions.parser import parse_expression

    checker = TypeChecker(columns, allow_new_fields=allow_new_fields)
    root = checker.check_node(parse_expression(text), expected_type)
    assert root.type
    return Expression(text, root, root.type, checker.field_types)


def _evaluate_node(node: Node, columns: FieldColumns) -> ValueArray:
    match node:
        case Call():
            arguments = [_evaluate_node(argument, columns) for argument in node.arguments]
            return OPERATIONS[node.operation].evaluate(*arguments)
        case Constant():
            return _encode_constant(node.value, node.type)
        case FieldReference():
            values = _encode_values(columns[node.name], node.type)
            for code in node.special_codes:
                values = np.where(values == code, np.nan, values)
            return values


@lru_cache(maxsize=4096, typed=True)
def _encode_constant(value: Value, value_type: ValueType | None) -> ValueArray:
    """Return `value` as an array of length 1, which broadcasts against any column."""
    return _encode_values([value], value_type)


def _encode_values(
    values: Sequence[Value] | ValueArray, value_type: ValueType | None
) -> ValueArray:
    if value_type == "number":
        return np.asarray(values, np.float64)
    if type(values) is DictionaryColumn:
        return _encode_values(values.values, value_type).take(values.codes)
    encode_value = _ENCODERS[value_type]
    codes = {value: encode_value(value) for value in set(values)}
    # `get`, because a NaN is not equal to itself.
    is_text = value_type == "text"
    return np.array(list(map(codes.get, values)), object if is_text else np.float64)


def _encode_text(value: Value) -> str | None:
    return normalize_key(value) if isinstance(value, str) else None


def _encode_boolean(value: Value) -> float:
    if isinstance(value, str):
        return _BOOLEANS.get(normalize_key(value), math.nan)
    return float(value) if value is not None and value in (0, 1) else math.nan


def _encode_date(value: Value) -> float:
    with suppress(ValueError):
        if isinstance(value, str):
            parsed = date.fromisoformat(value[:10])
            return float((parsed.year * 12 + parsed.month) * 100 + parsed.day)
    return math.nan


_ENCODERS: dict[ValueType | None, Callable[[Value], Value]] = {
    "text": _encode_text,
    "boolean": _encode_boolean,
    "date": _encode_date,
}
