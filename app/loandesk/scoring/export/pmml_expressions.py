"""Translation of sqlglot expressions to PMML expressions with the same values."""

from xml.etree.ElementTree import Element

from sqlglot import exp

from loandesk.messages import Message
from loandesk.problems import InvalidInput

_FUNCTIONS: dict[type[exp.Expr], str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Pow: "pow",
    exp.Abs: "abs",
    exp.Ln: "ln",
    exp.Floor: "floor",
    exp.Lower: "lowercase",
    exp.Trim: "trimBlanks",
    exp.Least: "min",
    exp.Greatest: "max",
}
# The function that tests whether each comparison is true, and the one for false.
_COMPARISONS: dict[type[exp.Expr], tuple[str, str]] = {
    exp.EQ: ("equal", "notEqual"),
    exp.NEQ: ("notEqual", "equal"),
    exp.LT: ("lessThan", "greaterOrEqual"),
    exp.LTE: ("lessOrEqual", "greaterThan"),
    exp.GT: ("greaterThan", "lessOrEqual"),
    exp.GTE: ("greaterOrEqual", "lessThan"),
    exp.In: ("isIn", "isNotIn"),
}


def translate_value(node: exp.Expr) -> Element:
    """Return the number or text `node`, in which NULL is a missing value."""
    match node:
        case exp.Paren() | exp.Cast():
            # Fields are declared with the types that the casts give.
            return translate_value(node.this)
        case exp.Column():
            return Element("FieldRef", field=node.name)
        case exp.Null():
            return Element("Constant", missing="true")
        case exp.Literal():
            return _build_constant(node.this if node.is_string else float(node.this))
        case exp.Neg(this=exp.Literal()):
            return _build_constant(-float(node.this.this))
        case exp.Case():
            return _translate_branches(node.args["ifs"], node.args.get("default"))
        case exp.Nullif() | exp.Coalesce() | exp.Sign():
            return translate_value(_rewrite_as_case(node))
    if type(node) not in _FUNCTIONS:
        raise InvalidInput(Message("export_expression_unsupported"))
    result = _apply(_FUNCTIONS[type(node)], *map(translate_value, _list_operands(node)))
    if isinstance(node, exp.Lower | exp.Trim) and node.find(exp.Column):
        # PMML4S's text functions turn a missing value into text.
        return _apply("if", _apply("isNotMissing", translate_value(node.this)), result)
    return result


def _translate_branches(branches: list[exp.If], default: exp.Expr | None) -> Element:
    """Return a CASE as nested `if` calls, whose depth is logarithmic in that of a long chain."""
    if len(branches) > 32:
        first, second = branches[: len(branches) // 2], branches[len(branches) // 2 :]
        is_in_first = _apply("or", *(_translate_test(branch.this) for branch in first))
        halves = _translate_branches(first, None), _translate_branches(second, default)
        return _apply("if", is_in_first, *halves)
    result = [] if default is None else [translate_value(default)]
    for branch in reversed(branches):
        value = translate_value(branch.args["true"])
        result = [_apply("if", _translate_test(branch.this), value, *result)]
    return result[0]


def _translate_test(node: exp.Expr, *, expected: bool = True) -> Element:
    """Return a test that `node` is `expected`. Unlike SQL's, a PMML condition cannot be NULL."""
    match node:
        case exp.Paren():
            return _translate_test(node.this, expected=expected)
        case exp.Not():
            return _translate_test(node.this, expected=not expected)
        case exp.And() | exp.Or():
            function = "and" if isinstance(node, exp.And) == expected else "or"
            tests = (_translate_test(each, expected=expected) for each in _list_operands(node))
            return _apply(function, *tests)
        case exp.Is():
            tests_missing = expected != bool(node.args.get("negate"))
            function = "isMissing" if tests_missing else "isNotMissing"
            return _apply(function, translate_value(node.this))
    if type(node) not in _COMPARISONS:
        raise InvalidInput(Message("export_expression_unsupported"))
    operands = _list_operands(node)
    test = _apply(_COMPARISONS[type(node)][not expected], *map(translate_value, operands))
    for operand in operands:
        if operand.find(exp.Column, exp.Null, exp.Nullif, exp.Case):
            is_present = _apply("isNotMissing", translate_value(operand))
            test = _apply("if", is_present, test, _build_constant(False))
    return test


def _rewrite_as_case(node: exp.Expr) -> exp.Expr:
    value, zero = node.this, exp.Literal.number(0)
    if isinstance(node, exp.Nullif):
        is_equal = exp.EQ(this=value, expression=node.expression)
        return exp.Case(ifs=[exp.If(this=is_equal, true=exp.Null())], default=value)
    if isinstance(node, exp.Coalesce):
        is_null = exp.Is(this=value, expression=exp.Null())
        return exp.Case(ifs=[exp.If(this=is_null, true=node.expressions[0])], default=value)
    signs = (exp.GT, 1), (exp.LT, -1)
    ifs = [
        exp.If(this=comparison(this=value, expression=zero), true=exp.Literal.number(sign))
        for comparison, sign in signs
    ]
    return exp.Case(ifs=ifs, default=value)


def _list_operands(node: exp.Expr) -> list[exp.Expr]:
    return [each for each in (node.this, node.expression, *node.expressions) if each is not None]


def _apply(function: str, *arguments: Element) -> Element:
    element = Element("Apply", function=function)
    element.extend(arguments)
    return element


def _build_constant(value: bool | float | str) -> Element:
    data_type = {bool: "boolean", float: "double", str: "string"}[type(value)]
    element = Element("Constant", dataType=data_type)
    element.text = value if isinstance(value, str) else repr(value).lower()
    return element
