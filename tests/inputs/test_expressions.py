import math
import random
import sqlite3
from contextlib import closing
from datetime import date, timedelta

import numpy as np
import psycopg
import pytest
from sqlglot import exp

from loandesk.inputs.columns import Column
from loandesk.inputs.expressions.expression import compile_expression
from loandesk.inputs.expressions.sql import translate_to_sql
from loandesk.messages import MessageError

COLUMNS = [
    Column(name="amount", role="feature", type="number"),
    Column(name="Thu nhập", role="feature", type="number"),
    Column(name="bureau.months", role="feature", type="number", special=(-9.0,)),
    Column(name="home", role="feature", type="category"),
    Column(name="flag", role="feature", type="category"),
    Column(name="born", role="left_out"),
    Column(name="applied", role="left_out"),
    Column(name="status", role="target"),
]
APPLICANT = {
    **{"amount": 12000.0, "Thu nhập": 0.0, "bureau.months": -9.0, "home": "Rent", "flag": "Có"},
    **{"born": "2008-02-29", "applied": "2026-02-28"},
}


def evaluate_rows(text, rows):
    columns = {name: [row[name] for row in rows] for name in APPLICANT}
    return compile_expression(text, COLUMNS).evaluate(columns, len(rows))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7 / 2 - -1", 4.5),
        ('AMOUNT / "thu nhập"', None),
        ('LN("Thu nhập")', None),
        ("bureau.months < 6", None),
        ("bureau.months IS NULL AND bureau.months = -9 AND bureau.months IN (-9, -8)", 1),
        ("bureau.months < 6 AND amount < 0", 0),
        ("bureau.months < 6 OR amount > 0", 1),
        ("amount NOT IN (1, NULL)", None),
        ("amount NOT BETWEEN 1 AND 12000", 0),
        ("LEAST(amount, 5, bureau.months)", None),
        ("GREATEST(amount, 5, COALESCE(bureau.months, 13000))", 13000),
        ("CASE home WHEN 'own' THEN 1 WHEN ' RENT' THEN 2 END", 2),
        ("flag AND flag = TRUE AND NOT home IS NULL", 1),
        ("home = TRUE", None),
        ("ROUND(2.5) + ROUND(-0.125, 2) + ROUND(amount + 500, -3)", 13002.87),
        ("YEARS_BETWEEN(born, applied)", 17),
        ("MONTHS_BETWEEN(applied, born)", -215),
        # Excel's PMT(0.12 / 12, 36, -12000).
        ("PAYMENT(amount, 0.12, 36)", 398.5717177542),
        ("PAYMENT(amount, 0, 24)", 500),
        ("PAYMENT(amount, 0.12, 0)", None),
    ],
)
def test_expression_has_the_documented_value(text, expected):
    [actual] = evaluate_rows(text, [APPLICANT])
    assert math.isnan(actual) if expected is None else actual == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("text", "code", "position"),
    [
        ("amount + amuont", "expression_unknown_field", 10),
        ("amount + home", "expression_type_mismatch", 10),
        ("amount = 'x'", "expression_type_mismatch", 10),
        ("1 = 1 AND home > 'a'", "expression_unordered_type", 11),
        ("status = 'bad'", "expression_field_not_input", 1),
        ("1 + NOW()", "expression_unknown_function", 5),
        ("PAYMENT(amount, 1)", "expression_argument_count", 1),
        ("ROUND(amount, amount)", "expression_round_digits", 15),
        ("Thu nhập", "expression_syntax_error", 5),
        ("amount --1", "expression_syntax_error", 6),
        ("amount; DROP TABLE x", "expression_syntax_error", 7),
        ("amount IN (SELECT 1)", "expression_syntax_error", 1),
        ("amount > 1e999", "expression_syntax_error", 10),
        ("(amount + ) * 2", "expression_syntax_error", 11),
        ("home = 'rent", "expression_unterminated", None),
        (" ", "expression_empty", None),
        ("1+" * 900 + "1", "expression_too_deep", None),
        ("ABS(" * 6 + "1" + ")" * 6, "expression_too_deep", None),
        ("1+" * 1000 + "1", "expression_too_long", None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_expression_is_rejected_with_its_position(text, code, position):
    with pytest.raises(MessageError) as raised:
        compile_expression(text, COLUMNS)
    message = raised.value.message
    assert (message.code, message.parameters.get("position")) == (code, position)


def test_new_fields_are_typed_by_their_use():
    text = "sanctioned OR YEARS_BETWEEN(a, b) < age + AGE OR branch IN ('x')"
    expression = compile_expression(text, COLUMNS, "boolean", allow_new_fields=True)
    assert expression.field_types == {
        **{"sanctioned": "boolean", "a": "date", "b": "date", "age": "number", "branch": "text"}
    }


GRAMMAR = {
    "number": (
        ["amount", '"Thu nhập"', "bureau.months", "0", "2", "0.5", "-9", "NULL"],
        [
            *(f"({{number}} {operator} {{number}})" for operator in "+-*/"),
            *("ABS({number})", "LN({number})", "ROUND({number})", "ROUND({number}, 1)"),
            *("LEAST({number}, {number})", "GREATEST({number}, {number}, {number})"),
            *("COALESCE({number}, {number})", "PAYMENT({number}, 0.12, bureau.months)"),
            *("YEARS_BETWEEN(born, applied)", "MONTHS_BETWEEN(applied, born)"),
            "CASE WHEN {boolean} THEN {number} ELSE {number} END",
            "CASE home WHEN 'own' THEN {number} END",
        ],
    ),
    "boolean": (
        ["flag", "TRUE", "home IN ('own', 'it''s')", "home IS NULL", "bureau.months = -9"],
        [
            *(f"({{number}} {operator} {{number}})" for operator in ("<", "<=", ">", "=", "!=")),
            *("({boolean} AND {boolean})", "({boolean} OR {boolean})", "(NOT {boolean})"),
            *("({number} IS NOT NULL)", "(amount NOT BETWEEN {number} AND {number})"),
            "(bureau.months NOT IN ({number}, {number}))",
        ],
    ),
}


def generate_expression(rng, value_type, depth):
    leaves, templates = GRAMMAR[value_type]

    class Operands(dict):
        def __missing__(self, operand_type):
            return generate_expression(rng, operand_type, depth - 1)

    return rng.choice(templates).format_map(Operands()) if depth else rng.choice(leaves)


def generate_rows(rng, row_count):
    dates = [str(date(2000, 1, 31) + timedelta(rng.randrange(10_000))) for _ in range(20)]
    numbers = [0.0, -9.0, 2.0, 2.5, -0.25, 36.0, 1234.5]
    choices = {
        **dict.fromkeys(("amount", "Thu nhập", "bureau.months"), numbers),
        **{"home": ["own", " Own", "rent", "it's"], "flag": ["Y", "không", "true", "maybe"]},
        **dict.fromkeys(("born", "applied"), dates),
    }
    return [
        {name: rng.choice([None, *values]) for name, values in choices.items()}
        for _ in range(row_count)
    ]


def assert_sql_matches_evaluator(connection, dialect, placeholder):
    rng = random.Random(0)
    rows = generate_rows(rng, 60)
    connection.execute(
        'CREATE TABLE applicants (id INTEGER, amount FLOAT, "Thu nhập" FLOAT, '
        '"bureau.months" INTEGER, home TEXT, flag TEXT, born DATE, applied DATE)'
    )
    for index, row in enumerate(rows):
        months = row["bureau.months"]
        row["bureau.months"] = None if months is None else float(round(months))
        placeholders = ", ".join([placeholder] * 8)
        connection.execute(
            f"INSERT INTO applicants VALUES ({placeholders})", [index, *row.values()]
        )
    for index in range(120):
        text = generate_expression(rng, rng.choice(list(GRAMMAR)), 1 + index % 3)
        expression = compile_expression(text, COLUMNS)
        sql = translate_to_sql(expression, lambda name: exp.column(name, quoted=True)).sql(dialect)
        results = connection.execute(f"SELECT {sql} FROM applicants ORDER BY id").fetchall()
        actual = evaluate_rows(text, rows)
        np.testing.assert_allclose(actual, np.array(results, float)[:, 0], 1e-12, 1e-12, True, text)
        np.testing.assert_array_equal(evaluate_rows(text, rows[7:8]), actual[7:8], text)


def test_generated_expressions_match_their_sql_on_sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        assert_sql_matches_evaluator(connection, "sqlite", "?")


def test_generated_expressions_match_their_sql_on_postgresql(cluster):
    with psycopg.connect(cluster.create_database()) as connection:
        assert_sql_matches_evaluator(connection, "postgres", "%s")
