"""A value that few borrowers hold appears in no response, and erasure reaches every id column."""

import json
import re

import numpy as np
import pytest

from loandesk.schemas.exchange import EXPORT_MEDIA_TYPES
from tests.api.calls import get_json, train_version
from tests.api.messages import assert_error
from tests.console.browsing import ConsoleClient
from tests.harness import assert_status
from tests.ingest.support import build_csv

SPEC = {"algorithm": "logistic", "target": "repaid", "good": "yes", "validation": "none"}


def generate_book(employers, **columns):
    generator = np.random.default_rng(0)
    incomes = generator.integers(1000, 9000, len(employers))
    effects = {name: generator.normal(0, 2) for name in sorted(set(employers))}
    log_odds = (incomes - 5000) / 2000 + [effects[name] for name in employers]
    outcomes = np.where(generator.logistic(size=len(employers)) < log_odds, "yes", "no")
    return build_csv({"repaid": outcomes, "income": incomes, "employer": employers, **columns})


def test_rare_values_are_pooled_and_score_as_the_pool(app):
    employers = [f"Firm {row % 20}" for row in range(400)]
    employers += [f"Secret {row // 6}" for row in range(60)]
    customers = [f"C{row}" for row in range(400)] + [f"D{row // 6}" for row in range(60)]
    book = generate_book(employers, customer_id=customers)
    version = train_version(app, "pooled", book, SPEC, activate=True)
    stored = app.execute_sql("SELECT fitted FROM versions WHERE model = 'pooled'")
    assert "Secret" not in str([version, get_json(app, "/models/pooled"), stored])
    first, second = (
        app.score("pooled", {"income": 5000, "employer": name}) for name in ("Secret 1", "(rare)")
    )
    assert first["probability"] == second["probability"]
    assert first["decision"] != "refer"
    erasure = assert_status(app.admin.post("/admin/erasures", json={"reference": "D3"}))
    assert erasure["book_rows"] == 6


@pytest.mark.both_databases
def test_reference_in_two_id_columns_is_ambiguous(app):
    rows = np.arange(90)
    book = generate_book(["A", "B"] * 45, loan_id=7000 + rows, customer_id=6990 + rows // 3)
    train_version(app, "two-ids", book, SPEC)
    problem = assert_status(app.admin.post("/admin/erasures", json={"reference": "7001"}), 409)
    assert problem["code"] == "erasure_ambiguous_id_columns"
    for body, row_count in (
        ({"reference": "6991"}, 3),
        ({"reference": "7001", "all_matches": True}, 4),
    ):
        assert assert_status(app.admin.post("/admin/erasures", json=body))["book_rows"] == row_count


@pytest.mark.parametrize(
    "keys",
    [{}, {"options": {"shape": "linear"}}, {"algorithm": "c45", "options": {"preset": "classic"}}],
)
def test_unpooled_version_is_masked_and_decides_as_before(start_app, keys):
    app = start_app()
    employers = ["Big"] * 100 + [f'Secret "{row % 30}", Ltd' for row in range(600)]
    version = train_version(app, "old", generate_book(employers), SPEC | keys, activate=True)
    assert "Secret" in str(version["summary"])
    assert not app.services.registry.get_artifact("old", 1).has_masked_values
    names = [*sorted(set(employers)), 'SECRET "3", LTD', "Unseen", "(masked 2)"]

    def score_applicants():
        applicants = [{"income": 4000, "employer": name} for name in names]
        results = app.score("old", applicants, "/score/batch", record=False)["results"]
        return [(result["decision"], result["probability"]) for result in results]

    expected = score_applicants()
    # Without `pooled` and `characteristics`, the version is as the first release stored it.
    for field in ("report", "fitted", "summary"):
        [[text]] = app.execute_sql(f"SELECT {field} FROM versions WHERE model = 'old'")
        document = json.loads(text)
        if field == "summary":
            del document["characteristics"]
        for column in document.get("columns", []):
            del column["pooled"]
        if field == "report":
            # No warning of the first release quoted a category.
            document["warnings"] = []
        statement = f"UPDATE versions SET {field} = :text WHERE model = 'old'"
        app.execute_sql(statement, text=json.dumps(document))
    app.restart()

    assert score_applicants() == expected
    assert app.services.registry.get_artifact("old", 1).has_masked_values
    assert get_json(app, "/models/old")["schema"]["properties"]["employer"]["examples"] == ["Big"]
    responses = [get_json(app, f"/admin/models/old/versions{path}") for path in ("", "/1")]
    responses.append(app.score("old", {"income": 1000, "employer": "Big"}, "/explain"))
    console = ConsoleClient(app, app.admin_key)
    responses += [console.get_text(f"/console/models/old{path}") for path in ("", "/versions/1")]
    for export_format in EXPORT_MEDIA_TYPES:
        response = app.admin.get(f"/admin/models/old/versions/1/export?format={export_format}")
        assert_error(response, 422, "export_has_masked_values", version=1)
    assert re.findall(".{0,80}Secret", str(responses)) == []
