"""A curve's step is displayed at its position, and never as two adjacent floats."""

import math
import random

from loandesk.console.formatting import Formatter
from loandesk.console.model_views.logistic import FeaturePoints
from tests.harness import assert_status


def test_steps_are_described_by_side():
    values = [0.0, 5e-324, 1.0, 2.0, 3.0, 4.0, 5.0, math.nextafter(900, 0), 900.0]
    curve = list(zip(values, [30, 10, 9, 8, 7, 6, 5, 4, -20], strict=True))
    feature = FeaturePoints(None, curve, [])
    assert feature.entries[:2] == [("number", 0, 30), ("above", 0, 10)]
    assert feature.displayed_entries[-2:] == [("below", 900, 4), ("number", 900, -20)]
    assert "324" not in "".join(str(entry.value) for entry in feature.displayed_entries)
    assert "e−324" not in feature.plot_curve(Formatter("en"))


def test_report_of_a_monotone_model_names_its_step(app, admin):
    rng = random.Random(0)
    rows = ["arrears,kind,y"]
    for _ in range(3000):
        amount, kind = rng.choice([0, rng.randint(1, 5000)]), rng.choice("ab")
        # The learner creates steps when it moves a pair's marginal effect into a curve.
        good_probability = (0.2 if kind == "a" else 0.8) if amount else 0.85
        rows.append(f"{amount},{kind},{int(rng.random() < good_probability)}")
    spec = {"algorithm": "logistic", "target": "y", "good": 1, "validation": "none"}
    spec["columns"] = {"arrears": {"monotonic": "decreasing"}}
    assert_status(app.train("step", "\n".join(rows), spec), 201)
    html = admin.get_text("/console/models/step/versions/1")
    assert "just above 0" in html
    assert "<i>average</i>" in html
    assert "e−324" not in html
    assert "e-324" not in html
