"""`Formula`: a model as sqlglot expressions, from which both SQL and PMML are written.

The builders share subtrees instead of copying them, so no expression may be modified in place.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from sqlglot import exp, parse_one

from loandesk.scoring.policy import PointsScale
from loandesk.scoring.scorer import PROBABILITY_DECIMALS

type Operand = exp.Expr | float

OUTPUT_NAMES = ("probability", "points")

_MIN_PROBABILITY = 10.0**-PROBABILITY_DECIMALS
_MAX_FLAT_SUM_TERMS = 32


@dataclass(frozen=True)
class Formula:
    """`intercept` plus the sum of `terms`, by name, is a total in `unit`."""

    unit: Literal["probability", "log_odds", "points"]
    intercept: float
    terms: dict[str, exp.Expr]

    def build_total(self) -> exp.Expr:
        terms = list(self.terms.values())
        return build_sum([*terms, self.intercept] if self.intercept else terms)


def to_expression(operand: Operand) -> exp.Expr:
    if isinstance(operand, exp.Expr):
        return operand
    # With an exponent, a literal is a double. DuckDB would otherwise round it through DECIMAL.
    text = repr(abs(float(operand)))
    literal = exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)
    return exp.Paren(this=exp.Neg(this=literal)) if operand < 0 else literal


def build_binary(operator: type[exp.Binary], left: Operand, right: Operand) -> exp.Expr:
    """Return `operator` applied to `left` and `right`, which are parenthesized as necessary."""
    this, expression = (
        exp.Paren(this=operand) if isinstance(operand, exp.Binary) else operand
        for operand in map(to_expression, (left, right))
    )
    if operator is exp.Div:
        # Operands are doubles, so no dialect needs a cast.
        return exp.Div(this=this, expression=expression, typed=True)
    return operator(this=this, expression=expression)


def build_sum(terms: Sequence[Operand]) -> exp.Expr:
    """Return the sum of `terms`. A long sum is balanced, because parsers limit the depth."""
    if len(terms) > _MAX_FLAT_SUM_TERMS:
        middle = len(terms) // 2
        return build_binary(exp.Add, build_sum(terms[:middle]), build_sum(terms[middle:]))
    total = to_expression(terms[0])
    for term in terms[1:]:
        total = exp.Add(this=total, expression=to_expression(term))
    return total


def build_case(branches: Sequence[tuple[exp.Expr, Operand]], default: Operand) -> exp.Expr:
    """Return the result of the first of `branches` whose condition is true, or else `default`."""
    ifs = [exp.If(this=condition, true=to_expression(result)) for condition, result in branches]
    default = to_expression(default)
    if ifs and isinstance(default, exp.Case):
        return exp.Case(ifs=ifs + default.args["ifs"], default=default.args.get("default"))
    return exp.Case(ifs=ifs, default=default) if ifs else default


def build_logistic(log_odds: exp.Expr) -> exp.Expr:
    """Return the probability of `log_odds`, clipped because EXP raises an error on overflow."""
    return _fill_template("1 / (1 + EXP(0 - GREATEST(-700, LEAST(700, :value))))", log_odds)


def build_points(probability: exp.Expr, scale: PointsScale) -> exp.Expr:
    """Return `PointsScale.compute_points` of `probability`, before rounding."""
    # The service rounds first, which changes the points of a probability near 0 or 1.
    factor = 10.0**PROBABILITY_DECIMALS
    scaled = build_sum([build_binary(exp.Mul, probability, factor), 0.5])
    probability = build_binary(exp.Div, exp.Floor(this=scaled), factor)
    lower, upper = _MIN_PROBABILITY, 1 - _MIN_PROBABILITY
    clipped = build_case(
        [
            (build_binary(exp.LT, probability, lower), lower),
            (build_binary(exp.GT, probability, upper), upper),
        ],
        probability,
    )
    odds = build_binary(exp.Div, clipped, build_binary(exp.Sub, 1, clipped))
    log_ratio = exp.Ln(this=build_binary(exp.Div, odds, scale.odds))
    return build_sum([scale.base, build_binary(exp.Mul, scale.per_log_odds, log_ratio)])


def build_rounded(value: exp.Expr) -> exp.Expr:
    """Return `value` rounded half away from zero. Databases disagree on how ROUND breaks ties."""
    magnitude = exp.Floor(this=build_sum([exp.Abs(this=value), 0.5]))
    return build_binary(exp.Mul, exp.Sign(this=value), magnitude)


def _fill_template(template: str, value: exp.Expr) -> exp.Expr:
    result = _parse_template(template).copy()
    placeholder = result.find(exp.Placeholder)
    assert placeholder
    placeholder.replace(value)
    return result


@cache
def _parse_template(template: str) -> exp.Expr:
    return parse_one(template, read="postgres")
