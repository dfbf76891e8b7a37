"""Scoring by an additive model's points table, following docs/export-import.md alone."""

from collections import defaultdict

import numpy as np


def find_condition(conditions, text):
    """Return the first (kind, value) of `conditions` that matches the applicant's cell `text`."""
    for kind, value in conditions:
        if (
            (kind in ("blank", "category") and text == value)
            or (kind == "special" and text and float(text) == float(value))
            or (kind == "up_to" and text and float(text) <= float(value))
            or kind == "other"
        ):
            return kind, value
    return None


def look_up_points(rows, text):
    points = {(row["kind"], row["value"]): float(row["points"]) for row in rows}
    if condition := find_condition(points, text):
        return points[condition]
    knots = [(float(value), each) for (kind, value), each in points.items() if kind == "number"]
    if ("slope", "") in points:
        return knots[0][1] + points["slope", ""] * (float(text) - knots[0][0])
    return np.interp(float(text), *np.transpose(knots))


def look_up_pair_points(rows, text, paired_text):
    for keys, cell in ((("kind", "value"), text), (("paired_kind", "paired_value"), paired_text)):
        conditions = [tuple(row[key] for key in keys) for row in rows]
        match = find_condition(conditions, cell)
        rows = [row for row, each in zip(rows, conditions, strict=True) if each == match]
    [row] = rows
    return float(row["points"])


def sum_points(table, applicant):
    """Return the points of `applicant`, whose values are CSV cells, by the parsed CSV `table`."""
    groups = defaultdict(list)
    for row in table[1:]:
        groups[row["input"], row["paired_input"]].append(row)
    return float(table[0]["points"]) + sum(
        look_up_pair_points(rows, applicant[name], applicant[paired_name])
        if paired_name
        else look_up_points(rows, applicant[name])
        for (name, paired_name), rows in groups.items()
    )
