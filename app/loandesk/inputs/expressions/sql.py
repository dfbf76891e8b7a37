"""Translation of an expression to SQL that gives the same values as `Expression.evaluate`."""

from collections.abc import Callable
from functools import cache

from sqlglot import exp, parse_one

from loandesk.inputs.expressions.expression import FALSE_KEYS, TRUE_KEYS, Expression
from loandesk.inputs.expressions.nodes import Call, Constant, FieldReference, Node
from loandesk.inputs.expressions.operations import OPERATIONS
from loandesk.inputs.normalization import normalize_key

_DOUBLE_TEMPLATE = "CAST(:a AS DOUBLE PRECISION)"
_TEXT_KEY_TEMPLATE = "LOWER(TRIM(CAST(:a AS TEXT)))"
# A DATE casts to ISO 8601 text in every supported database, and SQLite stores that text.
_DATE_TEMPLATE = (
    "(CAST(SUBSTRING(CAST(:a AS TEXT), 1, 4) AS DOUBLE PRECISION) * 12"
    " + CAST(SUBSTRING(CAST(:a AS TEXT), 6, 2) AS DOUBLE PRECISION)) * 100"
    " + CAST(SUBSTRING(CAST(:a AS TEXT), 9, 2) AS DOUBLE PRECISION)"
)


def translate_to_sql(expression: Expression, get_column: Callable[[str], exp.Expr]) -> exp.Expr:
    """Return `expression` as a sqlglot tree. `get_column` gives the SQL of a field's raw value."""

    def translate_node(node: Node) -> exp.Expr:
        match node:
            case Call():
                arguments = map(translate_node, node.arguments)
                return _fill_template(OPERATIONS[node.operation].sql_template, *arguments)
            case Constant():
                return _translate_constant(node)
            case FieldReference():
                is_numeric = expression.field_types[node.name] == "number"
                return _translate_field(node, get_column(node.name), is_numeric=is_numeric)

    return translate_node(expression.root)


def _translate_constant(constant: Constant) -> exp.Expr:
    if isinstance(constant.value, str):
        return exp.Literal.string(normalize_key(constant.value))
    literal = exp.convert(constant.value)
    # Without the cast, PostgreSQL would compute in NUMERIC and SQLite in integers.
    if constant.type in ("number", "date"):
        return _fill_template(_DOUBLE_TEMPLATE, literal)
    return exp.cast(literal, "boolean") if constant.type == "boolean" else literal


def _translate_field(field: FieldReference, column: exp.Expr, *, is_numeric: bool) -> exp.Expr:
    if field.type == "date":
        return _fill_template(_DATE_TEMPLATE, column)
    value = _fill_template(_DOUBLE_TEMPLATE if is_numeric else _TEXT_KEY_TEMPLATE, column)
    for code in field.special_codes:
        value = _fill_template("NULLIF(:a, :b)", value, exp.convert(code))
    if field.type != "boolean":
        return value
    true_values, false_values = ((1,), (0,)) if is_numeric else (TRUE_KEYS, FALSE_KEYS)
    is_true, is_false = value.isin(*true_values), value.isin(*false_values)
    return _fill_template("CASE WHEN :a THEN TRUE WHEN :b THEN FALSE END", is_true, is_false)


def _fill_template(template: str, *arguments: exp.Expr) -> exp.Expr:
    values = {name: exp.paren(value) for name, value in zip("abc", arguments, strict=False)}
    return exp.replace_placeholders(_parse_template(template), **values)


@cache
def _parse_template(template: str) -> exp.Expr:
    return parse_one(template, read="postgres")
