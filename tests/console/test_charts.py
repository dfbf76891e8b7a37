"""Charts, checked by parsing their SVG."""

import re

import pytest

from loandesk.console.charts import Axis, Layer, draw_chart
from loandesk.console.formatting import Formatter
from loandesk.console.plots import plot_monthly_rates


def parse_line(svg, css_class):
    """Return the (x, y) coordinates of the line with `css_class` in `svg`."""
    path = re.search(rf'class="line {css_class}" d="M(.*?)"', svg)[1]
    return [tuple(map(float, point.split())) for point in path.split("L")]


@pytest.mark.parametrize(
    "bounds",
    [(0, 0), (5, 5), (0, 1e-12), (1e9, 1e9 + 1), (-1e19, 1e19), (-3, -2.9999), (-1e-9, 9e5)],
)
def test_points_are_inside_the_view_box_for_any_domain(bounds):
    axis = Axis(Formatter("en").format_compact)
    svg = draw_chart([Layer("line", [(bound, bound) for bound in bounds])], axis, axis)
    assert all(0 <= x <= 480 and 0 <= y <= 320 for x, y in parse_line(svg, "series-1"))


def test_monthly_chart_has_linear_time_axis_and_omits_null_rates():
    months = [
        {"month": "2025-11", "approval_rate": 0.7, "bad_rate": 0.1},
        {"month": "2025-12", "approval_rate": 0.6, "bad_rate": 0.2},
        {"month": "2026-02", "approval_rate": 0.5, "bad_rate": None},
    ]
    svg = plot_monthly_rates(Formatter("en"), months)
    november, december, february = (x for x, _ in parse_line(svg, "series-1"))
    assert february - december == pytest.approx(2 * (december - november), abs=0.5)
    assert len(parse_line(svg, "series-2")) == 2
    assert ">2026-02<" in svg
