"""Each feature's value as an expression over the applicant's raw fields."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from sqlglot import exp

from loandesk.inputs.columns import POOLED_CATEGORY, Column
from loandesk.inputs.converters import get_missing_keys, parse_missing_numbers
from loandesk.inputs.expressions.expression import compile_expression
from loandesk.inputs.expressions.sql import translate_to_sql
from loandesk.inputs.normalization import normalize_key
from loandesk.scoring.export.formula import Operand, build_binary, build_case, to_expression


@dataclass(frozen=True)
class FeatureValue:
    column: Column
    # A double that is NULL if missing, or a category's trimmed text in lower case.
    value: exp.Expr

    def select_by_level(
        self, blank: Operand, levels: Sequence[Operand], other: Operand
    ) -> exp.Expr:
        """Return `blank`, the item of `levels` for a category or special code, or else `other`."""
        column, value = self.column, self.value
        branches = [(exp.Is(this=value, expression=exp.Null()), blank)]
        if column.type == "number":
            matches = (build_binary(exp.EQ, value, code) for code in column.special)
            return build_case([*branches, *zip(matches, levels, strict=True)], other)
        if column.pooled:
            other = levels[column.categories.index(POOLED_CATEGORY)]
        texts_by_result: dict[Operand, list[str]] = {blank: sorted(get_missing_keys(column))}
        for category, result in zip(column.categories, levels, strict=True):
            texts_by_result.setdefault(result, []).append(category)
        return build_case(
            branches
            + [
                (_build_membership(value, texts), result)
                for result, texts in texts_by_result.items()
                if result != other
            ],
            other,
        )

    def select_by_interval(
        self,
        edges: Sequence[float],
        results: Sequence[Operand],
        comparison: type[exp.Binary] = exp.LTE,
    ) -> exp.Expr:
        """Return the result for the first of `edges` that `comparison` holds for, else the last."""
        conditions = (build_binary(comparison, self.value, edge) for edge in edges)
        return build_case(list(zip(conditions, results[:-1], strict=True)), results[-1])


def build_feature_values(
    columns: Sequence[Column],
    feature_names: Sequence[str],
    get_field: Callable[[Column], exp.Expr],
    define_value: Callable[[Column, exp.Expr], exp.Expr],
) -> list[FeatureValue]:
    """Return the values of `feature_names` among a version's `columns`.

    `get_field` gives a raw field. `define_value` receives each column's value once, and returns
    the expression that refers to it.
    """
    columns_by_name = {column.name: column for column in columns}
    values: dict[str, exp.Expr] = {}

    def get_value(name: str) -> exp.Expr:
        if name not in values:
            column = columns_by_name[name]
            if column.expression:
                expression = compile_expression(column.expression, columns)
                value = translate_to_sql(expression, get_source)
                if expression.type == "boolean":
                    value = exp.Paren(this=value)
                    value = build_case([(value, 1), (exp.Not(this=value), 0)], exp.Null())
            else:
                value = get_field(column)
            values[name] = define_value(column, _normalize_value(column, value))
        return values[name]

    def get_source(name: str) -> exp.Expr:
        column, value = columns_by_name[name], get_value(name)
        if column.type != "category":
            return value
        is_missing = _build_membership(value, sorted(get_missing_keys(column)))
        # An expression compares normalized keys, which LOWER gives only for ASCII text.
        keys = [
            (_build_membership(value, [text]), exp.Literal.string(normalize_key(text)))
            for text in column.categories
            if not text.isascii() or normalize_key(text) != text.lower()
        ]
        return build_case([(is_missing, exp.Null()), *keys], value)

    return [FeatureValue(columns_by_name[name], get_value(name)) for name in feature_names]


def _normalize_value(column: Column, value: exp.Expr) -> exp.Expr:
    if column.type == "date":
        return value
    if column.type == "category":
        return exp.Lower(this=exp.Trim(this=exp.cast(value, "text", copy=False)))
    value = exp.cast(value, "double", copy=False)
    for number in sorted(parse_missing_numbers(column.missing)):
        value = exp.Nullif(this=value, expression=to_expression(number))
    return value


def _build_membership(value: exp.Expr, texts: Iterable[str]) -> exp.Expr:
    """Return a test that the lower-case `value` is a spelling of one of `texts`."""
    spellings: dict[str, None] = {}
    for text in texts:
        key = normalize_key(text)
        # LOWER changes only ASCII letters in some databases, so it is applied to both sides.
        variants = [text.lower()] if text.isascii() else [text, text.upper(), text.capitalize()]
        spellings |= dict.fromkeys([key, *variants])
        if key.isascii() and key.removeprefix("-").isdigit():
            # How a floating-point column casts to text.
            spellings[f"{key}.0"] = None
    literals = [
        exp.Literal.string(text)
        if text == text.lower()
        else exp.Lower(this=exp.Literal.string(text))
        for text in spellings
    ]
    return exp.In(this=value, expressions=literals)
