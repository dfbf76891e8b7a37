"""The version report: its summary, its tabs, and its print layout."""

import math
import random
import re
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from loandesk.console.formatting import Formatter
from loandesk.console.model_views.effects import classify_changes
from loandesk.console.model_views.limits import round_limits
from loandesk.console.plots import plot_calibration
from tests.console.browsing import TREE_URL, follow_link
from tests.console.test_charts import parse_line
from tests.harness import assert_status

SPEC = {"algorithm": "logistic", "target": "status", "good": "paid", "bad": ["late", "lost"]}
SPECS_BY_METHOD = {
    "curves": SPEC,
    "multiclass": SPEC | {"multiclass": True},
    "linear": SPEC | {"options": {"shape": "linear"}, "validation": "none"},
    "scorecard": SPEC | {"options": {"shape": "scorecard"}},
    "credit": SPEC | {"algorithm": "c45"},
    "classic": SPEC | {"algorithm": "c45", "options": {"preset": "classic", "min_cases": 40}},
}


def generate_book(noise_column_count=0, row_count=900):
    """Return a book in which `up` helps most, `down` harms, and the best `home` is "own"."""
    rng = random.Random(0)
    rows = [["up", "down", "home", "status", *(f"x{n}" for n in range(noise_column_count))]]
    for _ in range(row_count):
        up, down, home = rng.uniform(1, 9), rng.uniform(1, 9), rng.choice(["own", "rent", "none"])
        log_odds = up - 0.5 * down - 2 + {"own": 1.5, "rent": 0, "none": -1.5}[home]
        is_good = rng.random() < 1 / (1 + math.exp(-log_odds))
        status = "paid" if is_good else rng.choice(["late", "lost"])
        noise = (rng.randint(1, 9) for _ in range(noise_column_count))
        rows.append([up, down, "" if rng.random() < 0.05 else home, status, *noise])
    return "\n".join(",".join(map(str, row)) for row in rows)


def extract_panel(html, panel_id):
    return html.partition(f'id="panel-{panel_id}"')[2].partition('class="report-panel')[0]


def extract_text(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


@pytest.mark.parametrize("method", SPECS_BY_METHOD)
def test_summary_has_the_outcome_and_each_direction_and_weight(app, admin, method):
    assert_status(app.train(method, generate_book(), SPECS_BY_METHOD[method]), 201)
    document = app.admin.get(f"/admin/models/{method}/versions/1/export?format=json").content
    response = app.admin.post(f"/admin/models/{method}/import", files={"data": document})
    assert_status(response, 201)
    for number in (1, 2):
        html = admin.get_text(f"/console/models/{method}/versions/{number}")
        summary = extract_text(extract_panel(html, "summary"))
        assert "good if status is paid . It is bad if that is late; lost" in summary
        assert "Weight Up ↗ Higher is safer" in summary
        assert "Down ↘ Higher is riskier" in summary
        assert "Home Safest: own . Riskiest: none" in summary
        weights = re.findall(r"([\d.]+)%", summary.partition("Weight Up")[2])
        assert sum(map(float, weights)) == pytest.approx(100, abs=0.2)
        assert not re.search(r"\d\.\d{7}", extract_text(html))
        class_titles = re.findall(r"<h2>(\w+) ", extract_panel(html, "classes"))
        assert sorted(class_titles) == (["late", "lost", "paid"] if method == "multiclass" else [])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([2, 0, 1], "increasing"),
        ([-9, 1], "mostly_decreasing"),
        ([-9, 2], "mixed"),
        ([1e-12, 0], "flat"),
    ],
)
def test_direction_discloses_every_reversal(changes, expected):
    assert classify_changes(changes) == expected


def test_linear_weights_reproduce_the_probability(app, admin):
    spec = SPECS_BY_METHOD["linear"]
    assert_status(app.train("weights", generate_book(), spec, activate=True), 201)
    html = extract_panel(admin.get_text("/console/models/weights/versions/1"), "weights")
    text = extract_text(html).replace("−", "-")

    def find_weight(label):
        return float(re.search(rf"{label} (-?[\d.]+)", text)[1])

    log_odds = find_weight("Intercept:") + sum(
        value * find_weight(f"{name} Log-odds for each unit")
        for name, value in (("up", 4), ("down", 5))
    )
    for home in ("own", "none", None):
        result = app.score("weights", {"up": 4, "down": 5, "home": home}, "/explain")
        probability = 1 / (1 + math.exp(-log_odds - find_weight(home or "blank")))
        assert probability == pytest.approx(result["probability"], abs=0.002)


@pytest.mark.parametrize(
    ("options", "metric"),
    [
        ({}, "corrected_gain"),
        ({"criterion": "gini"}, "gini_decrease"),
        ({"preset": "classic"}, "corrected_ratio"),
        ({"preset": "classic", "criterion": "gain"}, "gain"),
    ],
)
def test_splits_show_the_metric_that_chose_them(app, admin, options, metric):
    spec = SPEC | {"algorithm": "c45", "validation": "none", "options": options}
    version = assert_status(app.train(metric.replace("_", "-"), generate_book(), spec), 201)
    html = admin.get_text(f"/console/models/{version['model']}/versions/1")
    assert f'data-metric="{metric}"' in html
    table = extract_panel(html, "splits").partition("</table>")[0]
    # The page orders a node's children by their conditions, and not by their indices.
    assert dict(re.findall(r"node=(\d+).*?>(−?\d\.\d{4})<", table, re.DOTALL)) == {
        str(node["node"]): Formatter("en").format_number(candidate[metric], 4)
        for node in version["summary"]["tree"]
        for candidate in node["candidates"]
        if candidate["chosen"]
    }


def test_import_rejects_a_split_without_its_metric(app):
    text = app.admin.get("/admin/models/savings-assets-income/versions/1/export?format=json").text
    for key, status in (("corrected_ratio", 201), ("other", 422)):
        files = {"data": text.replace("corrected_ratio", key)}
        assert_status(app.admin.post("/admin/models/copy/import", files=files), status)


@pytest.mark.parametrize(("code", "expected"), [("", "x is not blank"), (-9, "x ≠ −9")])
def test_split_that_keeps_all_numbers_together_names_what_it_excludes(app, admin, code, expected):
    rows = [f"{x},{y}" for x in range(50, 701, 50) for y in (1, 1, 1, 0)] * 4
    rows += [f"{code},{y}" for y in (1, 0, 0)] * 30
    spec = {"algorithm": "c45", "target": "y", "good": 1, "columns": {"x": {"special": [-9]}}}
    version = assert_status(app.train("excluded", "\n".join(["x,y", *rows]), spec), 201)
    html = admin.get_text(f"/console/models/excluded/versions/{version['version']}")
    text = extract_text(extract_panel(html, "tree"))
    assert expected in text
    assert ("A blank is riskier" in html) == (code == "")
    assert "≤" not in text


@given(st.sets(st.floats(-1e12, 1e12, allow_subnormal=False), max_size=8))
def test_rounded_limits_keep_their_order_and_their_integer_part(limits):
    rounded = round_limits(limits)
    assert sorted(set(rounded.values())) == [rounded[limit] for limit in sorted(limits)]
    assert all(math.floor(limit) <= rounded[limit] <= limit for limit in limits)


def test_only_long_limits_are_rounded():
    rounded = round_limits([91.371931685, 100.25, 1000.1234, 1000.3456, 1234567])
    assert list(rounded.values()) == [91.37, 100.25, 1000, 1000.3, 1234567]


@pytest.mark.parametrize(
    "rates", [(0.9, 0.95, 0.97, 0.99), (0.1, 0.5, 0.9, 0.99), (0, 0.2, 0.8, 1)]
)
def test_calibration_bands_spread_over_the_chart(rates):
    svg = plot_calibration(Formatter("en"), [(rate, rate) for rate in rates])
    (start, _), (end, _) = parse_line(svg, "reference-line")
    first, second, third, last = (x for x, _ in parse_line(svg, "series-1"))
    assert (first, last) == (start, end)
    assert min(second - first, third - second, last - third) > (end - start) / 8


def test_tabs_work_by_keyboard_and_print_has_every_input(server, open_page):
    book = generate_book(noise_column_count=40, row_count=300)
    version = assert_status(server.train("wide", book, SPECS_BY_METHOD["linear"]), 201)
    page = open_page()
    page.goto(f"{TREE_URL}/versions/1")
    page.get_by_role("tab", name="Summary").focus()
    for key, title in (("ArrowLeft", "Data and fit"), ("Home", "Summary"), ("ArrowRight", "tree")):
        page.keyboard.press(key)
        expect(page.get_by_role("tab", name=title)).to_be_focused()
        expect(page.get_by_role("tabpanel")).to_have_accessible_name(re.compile(title))
    follow_link(page, "All loans")
    page.go_back()
    expect(page.get_by_role("tabpanel")).to_have_accessible_name("The tree")

    page.goto("/console/models/wide/versions/1")
    expect(page.locator("#panel-effects .chart:visible")).to_have_count(0)
    page.emulate_media(media="print")
    expect(page.locator(".report-panel:not(:visible)")).to_have_count(0)
    assert len(version["features"]) == 43
    for selector in ("#panel-summary tbody tr", "#panel-effects h3", "#panel-points table"):
        expect(page.locator(f"{selector}:visible")).to_have_count(43)
