"""Importing points tables and JSON exports, and using the imported versions."""

import copy
import io
import json
import os
import random

import pytest
import xlsxwriter

from tests.api.calls import SAVINGS_MODEL, get_json, train_version
from tests.books import SPEC, generate_book
from tests.console.browsing import ConsoleClient
from tests.exchange.calls import (
    CARDS_DIRECTORY,
    SCALE,
    export_text,
    import_card,
    import_file,
    parse_rows,
    post_file,
    score_rows,
)
from tests.harness import assert_status

BOOK = (CARDS_DIRECTORY / "applicants.csv").read_text()
LOANS = parse_rows(BOOK)
APPLICANTS = [{name: row[name] for name in ("income", "debt", "months", "home")} for row in LOANS]
CORRUPTION_COUNT = 500 if os.environ.get("LOANDESK_TEST_FULL_FAULTS") else 25
EXPERT_CARD = """Variable,Bin,Points
Base points,,500
age,18-25,0
,26-40,20
,41+,35
children,0,10
children,1,5
children,2+,0
home,"own, family",40
home,rent,10
home,(any other),0
debt,<= 0.3,30
debt,0.3 < x <= 0.6,15
debt,> 0.6,0
debt,-9,7
debt,Missing,3
"""


@pytest.mark.parametrize("name", ["optbinning", "optbinning-detailed", "scorecardpy"])
def test_card_gives_the_points_of_its_library(app, name):
    spec = {"columns": {"months": {"special": [-9, -8]}}} if name != "scorecardpy" else {}
    import_card(app, name, (CARDS_DIRECTORY / f"{name}.csv").read_bytes(), **spec)
    for result, loan in zip(score_rows(app, name, APPLICANTS), LOANS, strict=True):
        points = float(loan[name.split("-")[0]])
        assert result["points"] == round(points)
        expected = 1 / (1 + 2 ** ((600 - points) / 20) / 50)
        assert result["probability"] == pytest.approx(expected, abs=1e-9)


def test_special_row_without_codes_warns_or_is_refused(app):
    version = import_card(app, "no-codes", (CARDS_DIRECTORY / "optbinning.csv").read_bytes())
    assert "card_special_rows_unused" in [warning["code"] for warning in version["warnings"]]
    detailed = (CARDS_DIRECTORY / "optbinning-detailed.csv").read_bytes()
    [error] = assert_status(import_file(app, "no-codes", detailed, {"points": SCALE}), 422)[
        "errors"
    ]
    assert error["parameters"]["cause"]["code"] == "card_special_codes_required"


def test_expert_card_in_a_workbook_scores_as_typed(app):
    with xlsxwriter.Workbook(content := io.BytesIO()) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["VARIABLE", "bin", "Points"])
        for index, row in enumerate(parse_rows(EXPERT_CARD), 1):
            sheet.write_row(index, 0, [row["Variable"], row["Bin"], int(row["Points"])])
    import_card(app, "expert", content.getvalue())
    names = ("age", "children", "home", "debt")
    cases = {
        (41, 0, "Own", 0.3): (615, "approve"),
        (25.5, 1, "family", 0.6): (560, "decline"),
        (26, 7, "boat", 0.61): (520, "decline"),
        (40, 2, "rent", -9): (537, "decline"),
        (90, 0, "own", None): (588, "decline"),
        (None, 0, "own", 0): (580, "refer"),
    }
    applicants = [dict(zip(names, values, strict=True)) for values in cases]
    *results, too_young = score_rows(app, "expert", [*applicants, {**applicants[0], "age": 17}])
    assert [(each["points"], each["decision"]) for each in results] == list(cases.values())
    assert too_young["error"]["errors"][0]["code"] == "number_below_min"


@pytest.mark.parametrize(
    ("rows", "row_number", "code"),
    [
        ('x,"[0, 10)",1\nx,"[11, 20)",2', 3, "card_bins_gap"),
        ("x,<10,1\nx,>10,2", 3, "card_bins_gap"),
        ("x,0-10,1\nx,10-20,2", 3, "card_bins_overlap"),
        ("x,a,1\nx,b,2\nx,A,3", 4, "card_bins_overlap"),
        ("x,a,1\nx,Missing,2\nx,blank,3", 4, "card_bins_overlap"),
        ("x,<10,1\nx,ten or more,2", 3, "card_bin_unreadable"),
        ('x,<10,1\nx,"[20, 10)",2', 3, "card_bin_unreadable"),
        ("x,<500.000,1\nx,Missing,2", 2, "card_bin_unreadable"),
        ("x,['a' ... 'z'],1\nx,['0'],2", 2, "card_bin_unreadable"),
        ("x,<10,1\nx,>=10,inf", 3, "card_points_invalid"),
        ("x,Missing,1", 2, "card_variable_without_bins"),
    ],
)
def test_invalid_bin_is_refused_by_row(app, rows, row_number, code):
    response = import_file(app, "invalid", f"Variable,Bin,Points\n{rows}\n", {"points": SCALE})
    [error] = assert_status(response, 422)["errors"]
    assert (error["parameters"]["row"], error["parameters"]["cause"]["code"]) == (row_number, code)


def test_card_needs_its_scale_and_a_bounded_size(app):
    [error] = assert_status(import_file(app, "invalid", EXPERT_CARD), 422)["errors"]
    assert error["code"] == "card_scale_required"
    rows = "".join(f"x,c{index},1\n" for index in range(5001))
    assert_status(
        import_file(app, "invalid", f"Variable,Bin,Points\n{rows}", {"points": SCALE}), 413
    )


@pytest.mark.both_databases
def test_lender_without_data_starts_from_a_card(start_app):
    app = start_app()
    version = import_card(app, "card", (CARDS_DIRECTORY / "scorecardpy.csv").read_bytes())
    assert (version["book"], version["imported"]["format"]) == (None, "points_table")
    assert_status(app.admin.put("/admin/models/card/policy", json={"threshold": 0.7}))
    results = score_rows(app, "card", APPLICANTS * 3, record=True)
    assert {result["decision"] for result in results} == {"approve", "decline"}
    outcomes = [
        {"id": result["id"], "outcome": "bad" if loan["bad"] == "1" else "good"}
        for result, loan in zip(results, LOANS * 3, strict=True)
    ]
    assert_status(app.admin.post("/outcomes", json=outcomes))
    declined = next(result for result in results if result["decision"] == "decline")
    explanation = get_json(app, f"/decisions/{declined['id']}/explanation")
    assert {reason["feature"] for reason in explanation["reasons"]} >= {"income", "debt"}
    assert [item["feature"] for item in explanation["what_if"]] == ["debt"]
    assert app.score("card", get_json(app, "/models/card")["example"])["warnings"] == []

    report = get_json(app, "/admin/models/card/monitoring")
    assert report["calibration"]["auc"] > 0.65
    assert report["drift"]["score"]["psi"] is None
    assert "drift_without_baseline" in [note["code"] for note in report["notes"]]
    spec = {"target": "bad", "good": 0, "monitor": ["home"]}
    path = "/admin/models/card/versions/1/evaluate"
    evaluation = assert_status(post_file(app.admin, path, BOOK, spec))
    assert evaluation["auc"] == pytest.approx(report["calibration"]["auc"])

    assert assert_status(app.train("card"), 409)["code"] == "version_has_no_book"
    features = list(APPLICANTS[0])
    train_version(app, "card", BOOK, {**SPEC, "target": "bad", "good": 0, "features": features})
    console = ConsoleClient(app, app.admin_key)
    pages = ["", "/versions/1", "/monitoring", "/policy", "/try", "/versions/2/activation"]
    pages += ["/versions/2/replay", "/versions/1/points.csv"]
    for page in [*(f"/models/card{page}" for page in pages), f"/decisions/{declined['id']}"]:
        console.get_text(f"/console{page}")
    assert "Version imported" in console.get_text("/console/events")
    app.stop()
    verification = app.run_command("verify")
    assert verification.returncode == 0, verification.stdout + verification.stderr


def test_json_import_is_monitored_and_cannot_be_retrained_without_a_book(app):
    spec = {**SPEC, "features": ["income", "debt"], "monitor": ["sex"]}
    original = train_version(app, "origin", generate_book(), spec)
    exported = export_text(app, "origin", "json")
    assert "L00001" not in exported
    imported = assert_status(import_file(app, "copy", exported, activate=True, note="UAT 7"), 201)
    assert (imported["book"], imported["note"]) == (None, "UAT 7")
    for key in ("spec", "summary", "validation", "columns", "data_hash", "threshold", "warnings"):
        assert imported[key] == original[key]
    assert_status(post_file(app.admin, "/score/batch", generate_book(seed=1), model="copy"))
    assert get_json(app, "/admin/models/copy/monitoring")["drift"]["score"]["psi"] < 0.1
    assert "UAT 7" in ConsoleClient(app, app.admin_key).get_text("/console/models/copy/versions/1")
    assert assert_status(app.train("copy"), 409)["code"] == "version_has_no_book"


def iterate_paths(node, path=()):
    items = node.items() if isinstance(node, dict) else enumerate(node[:2])
    for key, child in items:
        yield (*path, key)
        if isinstance(child, dict | list):
            yield from iterate_paths(child, (*path, key))


@pytest.mark.parametrize(
    "options",
    [{"algorithm": "c45"}, {}, {"options": {"shape": "scorecard"}}],
    ids=["tree", "curves", "scorecard"],
)
def test_corrupted_export_is_refused_or_works(app, request, options):
    name = f"corrupted-{request.node.callspec.id}"
    train_version(app, name, generate_book(), SPEC | options | {"monitor": ["sex"]})
    original = json.loads(export_text(app, name, "json"))
    console, generator = ConsoleClient(app, app.admin_key), random.Random(0)
    paths, statuses = list(iterate_paths(original)), set()
    applicant = {"income": 9, "debt": 0.9, "home": "rent"}
    for index in range(CORRUPTION_COUNT):
        *parents, key = generator.choice(paths)
        node = document = copy.deepcopy(original)
        for parent in parents:
            node = node[parent]
        node[key] = generator.choice([None, -1, 0, 10**6, 1e308, "x", [], {}, [0]])
        response = import_file(app, f"{name}-{index}", json.dumps(document))
        statuses.add(response.status_code)
        if response.status_code == 201:
            query = {"model": f"{name}-{index}", "version": 1}
            assert app.admin.post("/explain", params=query, json=applicant).status_code in (
                200,
                422,
            )
            console.get_text(f"/console/models/{name}-{index}/versions/1")
    assert statuses == {201, 422}


@pytest.mark.parametrize(
    ("key", "value"), [("child", 0), ("child", 99), ("operand", "unknown"), ("cases", -1)]
)
def test_tree_with_an_invalid_edge_is_refused(app, key, value):
    document = json.loads(export_text(app, SAVINGS_MODEL, "json"))
    document["artifact"]["model"]["nodes"][0]["ways"][0][key] = value
    [error] = assert_status(import_file(app, "invalid", json.dumps(document)), 422)["errors"]
    assert error["parameters"] == {"path": "model.nodes.0"}
