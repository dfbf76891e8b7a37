"""A loan book with known effects, and a scorecard added up as a person would."""

import math
from functools import cache

import numpy as np

from tests.api.sample_books import format_csv

SPEC = {
    "algorithm": "logistic",
    "target": "status",
    "good": "paid",
    "bad": ["late", "lost"],
    "options": {"shape": "scorecard"},
    "columns": {"arrears": {"special": [-9]}},
}
INPUTS = ("income", "arrears", "sector", "noise")


@cache
def generate_rows(row_count=2000):
    """Return loans in which a blank income is a good sign, so that its cap binds."""
    rng, rows = np.random.default_rng(1), []
    sectors = {"farm": -0.8, "shop": 0.0, "state": 0.9, "tech": 0.9}
    for _ in range(row_count):
        income, arrears = rng.lognormal(3, 0.5), int(rng.choice([-9, 0, 0, 0, 1, 2, 3]))
        sector, is_blank = str(rng.choice(list(sectors))), rng.random() < 0.1
        log_odds = 1.2 + (1.5 if is_blank else 1.6 * (math.log(income) - 3)) + sectors[sector]
        log_odds += 0.8 if arrears < 0 else -0.6 * arrears
        bad_status = "lost" if rng.random() < 0.2 + 0.2 * max(arrears, 0) else "late"
        rows.append(
            {
                "income": None if is_blank else round(income, 3),
                "arrears": arrears,
                "sector": sector,
                "noise": round(rng.uniform(1, 2), 3),
                "status": "paid" if rng.logistic() < log_odds else bad_status,
            }
        )
    return rows


def generate_book(row_count=2000):
    return format_csv(generate_rows(row_count))


def find_bin(bins, value):
    """Return the item of one input's `bins` that holds `value`."""
    if value is None:
        return next(item for item in bins if item["kind"] == "blank")
    if listed := [item for item in bins if value in item.get("values", ())]:
        return listed[0]
    if isinstance(value, str):
        return next(item for item in bins if item["kind"] == "other")
    [match] = [
        item
        for item in bins
        if item["kind"] == "interval"
        and (item["low"] is None or item["low"] <= value)
        and (item["high"] is None or value < item["high"])
    ]
    return match


def list_bins(summary, feature, kind=None):
    rows = summary["card"]
    return [row for row in rows if row["feature"] == feature and kind in (None, row["kind"])]


def add_points(summary, applicant):
    features = {row["feature"] for row in summary["card"]}
    return summary["base_points"] + sum(
        find_bin(list_bins(summary, name), applicant[name])["points"] for name in features
    )
