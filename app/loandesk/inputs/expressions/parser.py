"""From text to an untyped syntax tree, through sqlglot. Imported on first use, as that is slow."""

import logging
import math
from collections.abc import Sequence

from sqlglot import Dialect, ParseError, TokenError, TokenType, exp
from sqlglot.parser import Parser

from loandesk.inputs.expressions.nodes import Call, Constant, FieldReference, Node
from loandesk.inputs.expressions.operations import OPERATIONS
from loandesk.messages import Message, MessageError, suggest_name, truncate

MAX_EXPRESSION_LENGTH = 2000
MAX_DEPTH = 40
# In SQL a function repeats its arguments, so the output grows exponentially with their nesting.
MAX_FUNCTION_NESTING = 5
_MAX_ROUND_DIGITS = 12

_BINARY_OPERATIONS: dict[type[exp.Expr], str] = {
    **{exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.And: "AND", exp.Or: "OR"},
    **{exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="},
}
_VARIADIC_FUNCTIONS = ("LEAST", "GREATEST", "COALESCE")
_FUNCTIONS = (
    *_VARIADIC_FUNCTIONS,
    *("ABS", "ROUND", "LN", "YEARS_BETWEEN", "MONTHS_BETWEEN", "PAYMENT"),
)

# sqlglot's warnings quote the text, which may hold an applicant's value.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)


class _ExpressionParser(Parser):
    """Parses every function call as `exp.Anonymous`, so that no dialect's meaning applies."""

    FUNCTIONS = {}  # noqa: RUF012
    FUNCTION_PARSERS = {}  # noqa: RUF012
    NO_PAREN_FUNCTIONS = {}  # noqa: RUF012


def parse_expression(text: str) -> Node:
    """Return the syntax tree of `text`, or raise `MessageError` with the position of an error."""
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise MessageError(Message("expression_too_long", max_length=MAX_EXPRESSION_LENGTH))
    # On one line, a token's column is its offset.
    line = text.replace("\r", " ").replace("\n", " ")
    try:
        tokens = Dialect().tokenize(line)
        for token in tokens:
            # "a --1" would otherwise silently mean "a".
            if token.comments or token.token_type == TokenType.SEMICOLON:
                raise _build_syntax_error(line, token.end + 1)
        statement = next(iter(_ExpressionParser().parse(tokens, line)), None)
    except TokenError:
        raise MessageError(Message("expression_unterminated")) from None
    except ParseError as error:
        details = error.errors[0]
        position = details["col"] - len(details["highlight"]) + 1
        raise _build_syntax_error(line, position) from None
    except RecursionError:
        raise MessageError(Message("expression_too_deep", max_depth=MAX_DEPTH)) from None
    if statement is None:
        raise MessageError(Message("expression_empty"))
    return _TreeBuilder(line).convert_node(statement)


def _build_syntax_error(text: str, position: int) -> MessageError:
    excerpt = truncate(text[position - 1 :])
    return MessageError(Message("expression_syntax_error", position=position, excerpt=excerpt))


def _get_position(node: exp.Expr) -> int:
    """Return the 1-based offset of the first token of `node` whose position sqlglot recorded."""
    while True:
        if starts := [child.meta["start"] for child in node.walk() if "start" in child.meta]:
            return int(min(starts)) + 1
        if node.parent is None:
            return 1
        node = node.parent


def _combine_arguments(operation: str, arguments: Sequence[Node], position: int) -> Node:
    """Return the associative binary `operation` over `arguments`, as a balanced tree."""
    if len(arguments) == 1:
        return arguments[0]
    middle = len(arguments) // 2
    halves = arguments[:middle], arguments[middle:]
    return Call(
        operation, tuple(_combine_arguments(operation, half, position) for half in halves), position
    )


class _TreeBuilder:
    """Converts sqlglot's tree, and rewrites IN, BETWEEN and CASE as basic operations."""

    def __init__(self, text: str) -> None:
        self._text = text

    def convert_node(self, node: exp.Expr) -> Node:
        if node.depth > MAX_DEPTH:
            raise MessageError(Message("expression_too_deep", max_depth=MAX_DEPTH))
        position = _get_position(node)
        if operation := _BINARY_OPERATIONS.get(type(node)):
            return self._build_call(operation, position, node.this, node.expression)
        match node:
            case exp.Paren():
                return self.convert_node(node.this)
            case exp.Neg():
                return self._build_call("NEGATE", position, node.this)
            case exp.Not():
                return self._build_call("NOT", position, node.this)
            case exp.Is(expression=exp.Null()):
                return self._build_call("IS NULL", position, node.this)
            case exp.In() | exp.Between():
                return self._convert_predicate(node, position)
            case exp.Case():
                return self._convert_case(node, position)
            case exp.Anonymous():
                return self._convert_function(node, position)
        return self._convert_leaf(node, position)

    def _build_call(self, operation: str, position: int, *arguments: exp.Expr) -> Call:
        return Call(operation, tuple(map(self.convert_node, arguments)), position)

    def _convert_leaf(self, node: exp.Expr, position: int) -> Node:
        match node:
            case exp.Column() if all(isinstance(part, exp.Identifier) for part in node.parts):
                # Nested fields have dotted names.
                return FieldReference(".".join(part.name for part in node.parts), position)
            case exp.Literal(is_string=True) | exp.Boolean():
                return Constant(node.this, position)
            case exp.Literal() if math.isfinite(number := self._parse_number(node, position)):
                return Constant(number, position)
            case exp.Null():
                return Constant(None, position)
            case exp.Alias():
                # Two adjacent words, most often a name with a space and without quotes.
                position = _get_position(node.args["alias"])
        raise _build_syntax_error(self._text, position)

    def _parse_number(self, node: exp.Literal, position: int) -> float:
        try:
            return float(node.this)
        except ValueError:
            raise _build_syntax_error(self._text, position) from None

    def _convert_predicate(self, node: exp.In | exp.Between, position: int) -> Node:
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            lower = self._build_call(">=", position, node.this, node.args["low"])
            upper = self._build_call("<=", position, node.this, node.args["high"])
            self._check_repeatable(node.this, position)
            return Call("AND", (lower, upper), position)
        if not node.expressions:
            raise _build_syntax_error(self._text, position)
        self._check_repeatable(node.this, position)
        tests = [self._build_call("=", position, node.this, item) for item in node.expressions]
        return _combine_arguments("OR", tests, position)

    def _convert_case(self, node: exp.Case, position: int) -> Node:
        branches, default = node.args["ifs"], node.args.get("default")
        if len(branches) > MAX_DEPTH:
            raise MessageError(Message("expression_too_deep", max_depth=MAX_DEPTH))
        if node.this:
            self._check_repeatable(node.this, position)
        result = self.convert_node(default) if default else Constant(None, position)
        for branch in reversed(branches):
            condition = (
                self._build_call("=", position, node.this, branch.this)
                if node.this
                else self.convert_node(branch.this)
            )
            value = self.convert_node(branch.args["true"])
            result = Call("CASE", (condition, value, result), position)
        return result

    def _check_repeatable(self, operand: exp.Expr, position: int) -> None:
        """Reject an `operand` whose repetition in the rewritten tree could grow exponentially."""
        if operand.find(exp.In, exp.Between) or any(c.this for c in operand.find_all(exp.Case)):
            raise _build_syntax_error(self._text, position)

    def _convert_function(self, node: exp.Anonymous, position: int) -> Node:
        name = node.name.upper()
        if name not in _FUNCTIONS:
            message = Message(
                "expression_unknown_function",
                name=truncate(node.name),
                position=position,
                suggestion=suggest_name(name, _FUNCTIONS),
                functions=_FUNCTIONS,
            )
            raise MessageError(message)
        nesting, ancestor = 1, node.find_ancestor(exp.Anonymous)
        while ancestor:
            nesting, ancestor = nesting + 1, ancestor.find_ancestor(exp.Anonymous)
        if nesting > MAX_FUNCTION_NESTING:
            raise MessageError(Message("expression_too_deep", max_depth=MAX_FUNCTION_NESTING))

        arguments = list(map(self.convert_node, node.expressions))
        if name in _VARIADIC_FUNCTIONS and len(arguments) >= 2:
            return _combine_arguments(name, arguments, position)
        if name == "ROUND" and len(arguments) == 1:
            arguments.append(Constant(0.0, position))
        if len(arguments) != (count := len(OPERATIONS[name].argument_types)):
            raise MessageError(
                Message("expression_argument_count", name=name, position=position, count=count)
            )
        if name == "ROUND":
            _check_round_digits(arguments[1])
        return Call(name, tuple(arguments), position)


def _check_round_digits(digits: Node) -> None:
    is_negative = isinstance(digits, Call) and digits.operation == "NEGATE"
    literal = digits.arguments[0] if isinstance(digits, Call) and is_negative else digits
    if not isinstance(literal, Constant) or literal.value not in range(_MAX_ROUND_DIGITS + 1):
        message = Message(
            "expression_round_digits", position=digits.position, max_digits=_MAX_ROUND_DIGITS
        )
        raise MessageError(message)
