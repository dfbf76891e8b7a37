"""Exports give the service's scores in three databases and in a third-party PMML evaluator."""

import json
import random
import shutil
import sqlite3
from contextlib import closing
from functools import cache
from typing import get_args
from xml.etree import ElementTree

import duckdb
import numpy as np
import psycopg
import pytest

from loandesk.exchange.model_checks import MODEL_CHECKS
from loandesk.schemas.exchange import SqlDialect
from loandesk.scoring.export.kinds import EXPORTERS
from loandesk.scoring.kinds import SCORER_CLASSES
from tests.api.calls import SAVINGS_MODEL, train_version
from tests.exchange.calls import (
    export_text,
    format_rows,
    import_card,
    import_file,
    parse_rows,
    request_export,
    score_rows,
)
from tests.exchange.points_tables import sum_points
from tests.harness import assert_status, skip_or_fail

KINDS = {
    "curves": {"algorithm": "logistic"},
    "linear": {"algorithm": "logistic", "options": {"shape": "linear"}},
    "scorecard": {"algorithm": "logistic", "options": {"shape": "scorecard"}},
    "credit": {"algorithm": "c45"},
    "classic": {"algorithm": "c45", "options": {"preset": "classic"}},
}
PUBLIC_BOOKS = {
    "hmeq": ("hmeq.csv", {"target": "BAD", "good": 0}),
    "heloc": ("heloc_dataset_v1.csv", {"target": "RiskPerformance", "good": "Good"}),
}
QUOTED_NAME = "o'wn\"er <&> --"
HOMES = ["Nhà Riêng", 'it\'s \\ "mine"', "=1+1", "7", "<b>&"]
DERIVED = {
    "burden": "COALESCE(ROUND(PAYMENT(debt, 0.12, 24) / LEAST(income, 60), 3), 0.5)",
    "flagged": "CASE WHEN NOT (months > 30 OR income < 15) THEN LN(debt) ELSE ABS(-2) END",
}
CASES = [
    *(f"{book}-{kind}" for book in (*PUBLIC_BOOKS, "synthetic") for kind in KINDS),
    "derived-curves",
]


def generate_synthetic_rows():
    """Return loans with an interaction, codes, blanks, rare categories and awkward text."""
    generator, rows = random.Random(0), []
    for index in range(2200):
        income, debt = round(generator.uniform(5, 80), 1), round(generator.uniform(1, 900), 2)
        months = generator.choice([-9, 999, generator.randrange(60), generator.randrange(60)])
        home, branch = generator.randrange(len(HOMES)), generator.randrange(22)
        log_odds = income / 30 - debt / 400 + (months == -9) + branch % 3 - 1
        log_odds += 3 * (income > 40) * (home % 2) - home / 3
        rows.append(
            {
                "income": str(income) if index % 11 else "",
                "debt": str(debt),
                "months": str(months),
                QUOTED_NAME: HOMES[home] if index % 13 else "",
                "product": f"p{branch}" if index % 17 else f"rare{index}",
                "y": int(generator.random() < 1 / (1 + np.exp(-log_odds))),
            }
        )
    return rows


@pytest.fixture(scope="module")
def prepare_case(app, request):
    """A function that trains the model `case`, and returns its applicants and their results."""

    @cache
    def train_and_score(case):
        book, kind = case.split("-")
        if book in PUBLIC_BOOKS:
            file_name, spec = PUBLIC_BOOKS[book]
            directory = request.getfixturevalue("public_books_directory")
            rows = parse_rows((directory / file_name).read_text())
            rows = random.Random(0).sample(rows, 2200)
        else:
            rows = generate_synthetic_rows()
            columns = {"months": {"special": [-9], "missing": [999]}}
            spec = {"target": "y", "good": 1, "columns": columns}
            spec["features"] = ["income", "debt", "months", QUOTED_NAME, "product"]
            if book == "derived":
                spec |= {"derived": DERIVED, "features": [*DERIVED, QUOTED_NAME]}
        spec = {**spec, **KINDS[kind], "validation": "none"}
        version = train_version(app, case, format_rows(rows[1000:]), spec, activate=True)
        types = {column["name"]: column["type"] for column in version["columns"]}
        names = assert_status(app.admin.get(f"/models/{case}"))["schema"]["required"]
        generator = random.Random(1)

        def perturb_cell(name, text):
            is_number, draw = types[name] == "number", generator.random()
            if draw < 0.04 or not text:
                return None
            if draw < 0.08:
                return float(text) * 40 if is_number else "unseen"
            return float(text) if is_number else f" {text.upper()}" if draw < 0.12 else text

        applicants = [
            {name: perturb_cell(name, row[name]) for name in names} for row in rows[:1000]
        ]
        return {name: types[name] for name in names}, applicants, score_rows(app, case, applicants)

    return train_and_score


def assert_same_scores(scores, results):
    probabilities, points = zip(*scores, strict=True)
    expected = [result["probability"] for result in results]
    assert len(set(expected)) > 2
    np.testing.assert_allclose(probabilities, expected, rtol=0, atol=1e-9)
    assert list(points) == [result["points"] for result in results]


def run_query(connection, query, types, applicants):
    """Load `applicants` with one statement, and return the (probability, points) of `query`."""

    def quote(text, mark):
        return mark + text.replace(mark, mark * 2) + mark

    definitions = ", ".join(
        f"{quote(name, '"')} {'DOUBLE PRECISION' if kind == 'number' else 'TEXT'}"
        for name, kind in types.items()
    )
    connection.execute(f"CREATE TEMPORARY TABLE applicants (id INTEGER, {definitions})")
    rows = (
        ", ".join("NULL" if cell is None else quote(str(cell), "'") for cell in (index, *cells))
        for index, cells in enumerate(map(dict.values, applicants))
    )
    connection.execute(f"INSERT INTO applicants VALUES ({'), ('.join(rows)})")
    cursor = connection.execute(query)
    assert [each[0] for each in cursor.description] == ["id", *types, "probability", "points"]
    return [row[-2:] for row in sorted(cursor.fetchall())]


@pytest.fixture(scope="module")
def postgresql_url(cluster):
    return cluster.create_database()


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "dialect", ["sqlite", "duckdb", pytest.param("postgres", marks=pytest.mark.server)]
)
def test_sql_gives_the_scores_of_the_service(app, request, prepare_case, dialect, case):
    types, applicants, results = prepare_case(case)
    if dialect == "postgres":
        connection = psycopg.connect(request.getfixturevalue("postgresql_url"))
    else:
        connection = {"sqlite": sqlite3, "duckdb": duckdb}[dialect].connect(":memory:")
    with closing(connection):
        query = export_text(app, case, "sql", dialect=dialect)
        assert_same_scores(run_query(connection, query, types, applicants), results)


@pytest.fixture(scope="module")
def pypmml():
    if not shutil.which("java"):
        skip_or_fail("a Java runtime")
    import pypmml

    yield pypmml
    pypmml.Model.close()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("case", CASES)
def test_pmml_gives_the_scores_of_the_service(app, prepare_case, pypmml, case):
    _, applicants, results = prepare_case(case)
    model = pypmml.Model.fromString(export_text(app, case, "pmml"))
    present = [{k: v for k, v in each.items() if v is not None} for each in applicants]
    outputs = json.loads(model.predict(json.dumps(present)))
    assert_same_scores([(each["probability"], each["points"]) for each in outputs], results)


@pytest.mark.parametrize(
    "case", [case for case in CASES[:-1] if case.endswith(("curves", "linear"))]
)
def test_points_table_sums_to_the_scores_of_the_service(app, prepare_case, case):
    _, applicants, results = prepare_case(case)
    table = parse_rows(export_text(app, case, "csv"))
    if case == "synthetic-curves":
        assert any(row["paired_input"] for row in table)
        assert "'=1+1" in (row["value"] for row in table)
    for row in table:
        for kind, value in (("kind", "value"), ("paired_kind", "paired_value")):
            row[value] = row[value].removeprefix("'")
            row[value] = row[value].lower() if row[kind] == "category" else row[value]
    for applicant, result in zip(applicants[:60], results, strict=False):
        cells = {
            name: "" if value is None else str(value).strip().lower().removesuffix(".0")
            for name, value in applicant.items()
        }
        probability = 1 / (1 + 2 ** ((600 - sum_points(table, cells)) / 20) / 50)
        assert probability == pytest.approx(result["probability"], abs=1e-9)


@pytest.mark.parametrize("case", [case for case in CASES if case.endswith("scorecard")])
def test_scorecard_table_imports_with_the_same_scores(app, prepare_case, case):
    _, applicants, results = prepare_case(case)
    import_card(app, f"{case}-table", export_text(app, case, "csv"))
    imported = score_rows(app, f"{case}-table", applicants)
    assert_same_scores([(each["probability"], each["points"]) for each in imported], results)


@pytest.mark.parametrize("case", [case for case in CASES if not case.startswith((*PUBLIC_BOOKS,))])
def test_json_imports_with_the_same_results(app, prepare_case, case):
    _, applicants, results = prepare_case(case)
    assert_status(
        import_file(app, f"{case}-copy", export_text(app, case, "json"), activate=True), 201
    )
    for copy, original in zip(score_rows(app, f"{case}-copy", applicants), results, strict=True):
        assert copy == original | {key: copy[key] for key in ("model", "created_at")}


def test_every_model_kind_has_an_exporter_and_an_import_check():
    assert set(EXPORTERS) == set(MODEL_CHECKS) == set(SCORER_CLASSES)


@pytest.mark.parametrize("export_format", ["json", "sql", "pmml", "csv"])
def test_export_says_that_it_lacks_the_policy(app, export_format):
    text = export_text(app, "salary-experience", export_format)
    assert "The policy (threshold, rules, grades and offers) is not in it" in text.replace(
        "\n-- ", " "
    )


@pytest.mark.parametrize("dialect", get_args(SqlDialect.__value__))
def test_table_name_is_quoted_in_every_dialect(app, dialect):
    query = export_text(app, SAVINGS_MODEL, "sql", dialect=dialect, table="risk.new loans")
    assert any(f"{a}risk{b}.{a}new loans{b}" in query for a, b in ('""', "``", "[]"))


def test_pmml_is_version_4_4(app):
    root = ElementTree.fromstring(export_text(app, SAVINGS_MODEL, "pmml"))
    assert root.tag == "{http://www.dmg.org/PMML-4_4}PMML"


def test_format_that_cannot_reproduce_the_version_is_refused(app):
    def get_error_code(model, export_format):
        return assert_status(request_export(app, model, export_format), 422)["code"]

    assert get_error_code(SAVINGS_MODEL, "csv") == "export_points_table_unsupported"
    import_card(app, "reserved", "Variable,Bin,Points\nPoints,<5,1\nPoints,>=5,2\n")
    assert get_error_code("reserved", "sql") == "export_name_reserved"
    assert get_error_code("reserved", "pmml") == "export_name_reserved"


def test_dates_are_exported_to_sql_and_refused_by_pmml(app):
    rows = [
        {"opened": f"20{10 + index % 13}-0{1 + index % 9}-15", "applied": "2024-05-14", "y": y}
        for index in range(400)
        for y in [int(index % 13 + index % 7 < 10)]
    ]
    derived = {"tenure": "MONTHS_BETWEEN(opened, applied)"}
    spec = {**KINDS["linear"], "target": "y", "good": 1, "derived": derived, "features": ["tenure"]}
    train_version(app, "dates", format_rows(rows), spec, activate=True)
    types = {"opened": "date", "applied": "date"}
    applicants = [{name: row[name] for name in types} for row in rows]
    with closing(sqlite3.connect(":memory:")) as connection:
        query = export_text(app, "dates", "sql", dialect="sqlite")
        scores = run_query(connection, query, types, applicants)
    assert_same_scores(scores, score_rows(app, "dates", applicants))
    problem = assert_status(request_export(app, "dates", "pmml"), 422)
    assert problem["code"] == "export_expression_unsupported"
