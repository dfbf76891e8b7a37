"""Each operation of the language: its types, its NumPy implementation and its SQL template.

Numbers, booleans (0 or 1) and dates are float64 arrays in which NaN is NULL. Text is an object
array in which None is NULL. A date is encoded as (year * 12 + month) * 100 + day, so that it
orders correctly and a difference divided by 100 is the number of complete months.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

type ValueType = Literal["number", "text", "boolean", "date"]
type ValueArray = NDArray[Any]


class Operation(NamedTuple):
    # None stands for any one type, the same in every position that has it.
    argument_types: tuple[ValueType | None, ...]
    result_type: ValueType | None
    evaluate: Callable[..., ValueArray]
    # In PostgreSQL's dialect, with the arguments as :a, :b and :c.
    sql_template: str


def is_null(values: ValueArray) -> NDArray[np.bool_]:
    mask: NDArray[np.bool_] = (
        np.equal(values, np.array(None)) if values.dtype == object else np.isnan(values)
    )
    return mask


def _select_values(
    mask: NDArray[np.bool_], if_true: ValueArray | float, if_false: ValueArray
) -> ValueArray:
    return np.where(mask, if_true, if_false)


def _null_if_infinite(values: ValueArray) -> ValueArray:
    return np.where(np.isinf(values), np.nan, values)


def _define_arithmetic(function: np.ufunc, sql_template: str) -> Operation:
    return Operation(
        ("number", "number"), "number", lambda a, b: _null_if_infinite(function(a, b)), sql_template
    )


def _define_comparison(function: np.ufunc, sql_operator: str) -> Operation:
    def compare_values(a: ValueArray, b: ValueArray) -> ValueArray:
        return _select_values(is_null(a) | is_null(b), np.nan, function(a, b))

    return Operation((None, None), "boolean", compare_values, f":a {sql_operator} :b")


def _define_extremum(function: np.ufunc, sql_name: str) -> Operation:
    # Databases disagree on whether these skip a NULL.
    template = f"CASE WHEN :a IS NOT NULL AND :b IS NOT NULL THEN {sql_name}(:a, :b) END"
    return Operation(("number", "number"), "number", function, template)


def _define_date_difference(period_length: int) -> Operation:
    return Operation(
        ("date", "date"),
        "number",
        lambda start, end: np.trunc((end - start) / period_length) + 0.0,
        f"SIGN(:b - :a) * FLOOR(ABS(:b - :a) / {period_length})",
    )


def _round_half_away_from_zero(values: ValueArray, digits: ValueArray) -> ValueArray:
    scale = 10.0**digits
    return _null_if_infinite(np.sign(values) * np.floor(np.abs(values) * scale + 0.5) / scale + 0.0)


def _compute_payment(amount: ValueArray, annual_rate: ValueArray, months: ValueArray) -> ValueArray:
    """Return the monthly annuity payment: amount * r / (1 - (1 + r)^-months), r = rate / 12."""
    rate = annual_rate / 12
    payment = np.where(rate == 0, amount / months, amount * rate / (1 - (1 + rate) ** -months))
    return np.where((months > 0) & (rate >= 0), _null_if_infinite(payment), np.nan)


OPERATIONS: dict[str, Operation] = {
    "+": _define_arithmetic(np.add, ":a + :b"),
    "-": _define_arithmetic(np.subtract, ":a - :b"),
    "*": _define_arithmetic(np.multiply, ":a * :b"),
    "/": _define_arithmetic(np.divide, ":a / NULLIF(:b, 0)"),
    "NEGATE": Operation(("number",), "number", lambda a: 0.0 - a, "0 - :a"),
    "=": _define_comparison(np.equal, "="),
    "<>": _define_comparison(np.not_equal, "<>"),
    "<": _define_comparison(np.less, "<"),
    "<=": _define_comparison(np.less_equal, "<="),
    ">": _define_comparison(np.greater, ">"),
    ">=": _define_comparison(np.greater_equal, ">="),
    # In three-valued logic, FALSE decides an AND and TRUE decides an OR, even beside a NULL.
    "AND": Operation(
        ("boolean", "boolean"),
        "boolean",
        lambda a, b: _select_values((a == 0) | (b == 0), 0.0, a * b),
        ":a AND :b",
    ),
    "OR": Operation(
        ("boolean", "boolean"),
        "boolean",
        lambda a, b: _select_values((a == 1) | (b == 1), 1.0, a + b),
        ":a OR :b",
    ),
    "NOT": Operation(("boolean",), "boolean", lambda a: 1 - a, "NOT :a"),
    "IS NULL": Operation((None,), "boolean", lambda a: is_null(a).astype(np.float64), ":a IS NULL"),
    "CASE": Operation(
        ("boolean", None, None),
        None,
        lambda condition, a, b: _select_values(condition == 1, a, b),
        "CASE WHEN :a THEN :b ELSE :c END",
    ),
    "COALESCE": Operation(
        (None, None), None, lambda a, b: _select_values(is_null(a), b, a), "COALESCE(:a, :b)"
    ),
    "ABS": Operation(("number",), "number", np.abs, "ABS(:a)"),
    "LEAST": _define_extremum(np.minimum, "LEAST"),
    "GREATEST": _define_extremum(np.maximum, "GREATEST"),
    "LN": Operation(
        ("number",),
        "number",
        lambda a: _null_if_infinite(np.log(a)),
        "LN(CASE WHEN :a > 0 THEN :a END)",
    ),
    # Databases disagree on how ROUND breaks ties.
    "ROUND": Operation(
        ("number", "number"),
        "number",
        _round_half_away_from_zero,
        "SIGN(:a) * FLOOR(ABS(:a) * POWER(10, :b) + 0.5) / POWER(10, :b)",
    ),
    "MONTHS_BETWEEN": _define_date_difference(100),
    "YEARS_BETWEEN": _define_date_difference(1200),
    "PAYMENT": Operation(
        ("number", "number", "number"),
        "number",
        _compute_payment,
        "CASE WHEN :c > 0 AND :b = 0 THEN :a / NULLIF(:c, 0) WHEN :c > 0 AND :b > 0 "
        "THEN :a * (:b / 12) / NULLIF(1 - POWER(1 + :b / 12, 0 - :c), 0) END",
    ),
}
