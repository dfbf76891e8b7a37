"""The view of a logistic model: the points that each value of each feature contributes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from markupsafe import Markup

from loandesk.artifact import ModelArtifact
from loandesk.console.charts import SMALL_SIZE, Axis, Interval, Layer, Point, draw_chart
from loandesk.console.formatting import Formatter
from loandesk.console.model_views.effects import (
    InputEffect,
    WeightBasis,
    classify_changes,
    rank_categories,
)
from loandesk.console.model_views.limits import round_limits
from loandesk.inputs.columns import Column
from loandesk.schemas.common import Value
from loandesk.schemas.decisions import PathStep
from loandesk.scoring.additive.model import Curve, Line, LogisticModel, Term
from loandesk.scoring.policy import Policy

# The displayed table omits a knot that interpolation reproduces to within this many points.
_SIMPLIFICATION_TOLERANCE = 0.5
# A feature's bar chart has this many of the highest levels, and as many of the lowest.
_EXTREME_LEVEL_COUNT = 6
# A curve gets a quantile axis if its median knot lies below this fraction of its range.
_MAX_SKEWED_MEDIAN = 0.15
_MIN_QUANTILE_AXIS_KNOTS = 9
_QUANTILE_TICK_COUNT = 5
# A y axis covers at least this many points on either side of 0, so that noise stays flat.
_MIN_AXIS_POINTS = 1.0


class PointsEntry(NamedTuple):
    kind: Literal["number", "above", "below", "category", "special", "blank"]
    value: Value
    points: float


@dataclass(frozen=True)
class FeaturePoints:
    column: Column
    # The knots, as (value, points). Empty for a categorical feature.
    curve: list[Point]
    # The categories or special codes, and the missing value, by descending points.
    levels: list[PointsEntry]

    @property
    def entries(self) -> list[PointsEntry]:
        return self._describe_knots(self.curve) + self.levels

    @property
    def displayed_levels(self) -> list[PointsEntry]:
        if len(self.levels) <= 2 * _EXTREME_LEVEL_COUNT:
            return self.levels
        return self.levels[:_EXTREME_LEVEL_COUNT] + self.levels[-_EXTREME_LEVEL_COUNT:]

    @property
    def displayed_entries(self) -> list[PointsEntry]:
        knots = self._describe_knots(_simplify_curve(self.curve))
        rounded = round_limits(knot.value for knot in knots if isinstance(knot.value, float))
        return [
            knot._replace(value=rounded[knot.value]) if isinstance(knot.value, float) else knot
            for knot in knots
        ] + self.levels

    @property
    def effect(self) -> InputEffect:
        low, high = self.points_range
        points_by_value = {entry.value: entry.points for entry in self.levels}
        blank_points = points_by_value.pop(None, None)
        if self.column.type == "number":
            direction = classify_changes(b[1] - a[1] for a, b in pairwise(self.curve))
            return InputEffect(self.column, direction, high - low, (), blank_points)
        categories = rank_categories({str(key): item for key, item in points_by_value.items()})
        return InputEffect(self.column, "category", high - low, categories, blank_points)

    @property
    def points_range(self) -> Interval:
        """The smallest interval that contains 0 and the points of every entry."""
        points = [0.0, *(entry.points for entry in self.entries)]
        return min(points), max(points)

    @cached_property
    def _step_sides(self) -> dict[float, tuple[Literal["above", "below"], float]]:
        """Map the artificial knot of each step to its side and the step's position.

        A step is stored as two knots at adjacent floats, such as 0 and 5e-324.
        """
        sides: dict[float, tuple[Literal["above", "below"], float]] = {}
        for (low, _), (high, _) in pairwise(self.curve):
            if math.nextafter(low, math.inf) == high:
                if len(repr(low)) <= len(repr(high)):
                    sides[high] = "above", low
                else:
                    sides[low] = "below", high
        return sides

    def _describe_knots(self, knots: Sequence[Point]) -> list[PointsEntry]:
        return [
            PointsEntry(*self._step_sides.get(value, ("number", value)), points)
            for value, points in knots
        ]

    def plot_curve(self, formatter: Formatter) -> Markup:
        """Return a chart of `curve`, on a y axis of its own."""
        sides, x_axis = self._step_sides, Axis(formatter.format_compact)
        curve = [(sides[x][1] if x in sides else x, points) for x, points in self.curve]
        values = [value for value, _ in curve]
        if _is_skewed(values):
            # Knots lie at quantiles, so even spacing expands the dense end of the axis.
            max_index = len(values) - 1
            curve = [(index / max_index, points) for index, (_, points) in enumerate(curve)]
            tick_indices = np.linspace(0, max_index, _QUANTILE_TICK_COUNT).round().astype(int)
            labels = {
                curve[index][0]: formatter.format_compact(float(f"{values[index]:.2g}"))
                for index in tick_indices.tolist()
            }
            x_axis = Axis(labels.__getitem__, ticks=list(labels))
        heights = [-_MIN_AXIS_POINTS, _MIN_AXIS_POINTS, *(points for _, points in curve)]
        y_axis = Axis(formatter.format_compact, (min(heights), max(heights)))
        return draw_chart([Layer("line", curve)], x_axis, y_axis, SMALL_SIZE)


class LogisticView:
    report_template = "report/logistic.html"
    weight_basis: WeightBasis = "points_spread"

    def __init__(self, artifact: ModelArtifact, model: LogisticModel, policy: Policy) -> None:
        self._artifact = artifact
        self._terms = model.terms
        scale = policy.points
        self.points_per_log_odds = scale.per_log_odds
        self.base_points = scale.base + scale.per_log_odds * (
            model.intercept - math.log(scale.odds)
        )

    @cached_property
    def features_by_name(self) -> dict[str, FeaturePoints]:
        return {
            column.name: self._build_feature(column, term)
            for column, term in zip(self._artifact.feature_columns, self._terms, strict=True)
        }

    def build_path_tree(self, path: Sequence[PathStep]) -> None:
        """Return None, because an additive model has no nodes."""

    def list_effects(self) -> list[InputEffect]:
        return [feature.effect for feature in self.features_by_name.values()]

    @staticmethod
    def round_band_edges(bands: Sequence[Mapping[str, Any]]) -> dict[float, float]:
        """Map each edge of `bands`, which are one axis of a pair's summary, to its short form."""
        return round_limits(band["up_to"] for band in bands if band.get("up_to") is not None)

    def _build_feature(self, column: Column, term: Term) -> FeaturePoints:
        factor = self.points_per_log_odds
        values: Sequence[Value] = column.special if term.shape else column.categories
        levels = [
            PointsEntry("special" if term.shape else "category", value, factor * log_odds)
            for value, log_odds in zip(values, term.levels, strict=True)
        ]
        if column.blanks:
            levels.append(PointsEntry("blank", None, factor * term.blank))
        curve = [(value, factor * log_odds) for value, log_odds in _iterate_knots(column, term)]
        return FeaturePoints(column, curve, sorted(levels, key=lambda entry: -entry.points))


def _iterate_knots(column: Column, term: Term) -> Iterator[Point]:
    """Yield (value, log-odds) per knot. A linear `term` has one at each end of the range."""
    if isinstance(shape := term.shape, Curve):
        yield from zip(shape.knots, shape.heights, strict=True)
    elif isinstance(shape, Line) and column.range:
        for value in (column.range.lowest, column.range.highest):
            yield value, shape.height + shape.rise * (value - shape.centre) / shape.scale


def _is_skewed(knots: Sequence[float]) -> bool:
    return len(knots) >= _MIN_QUANTILE_AXIS_KNOTS and bool(
        np.median(knots) - knots[0] < _MAX_SKEWED_MEDIAN * np.ptp(knots)
    )


def _simplify_curve(curve: list[Point]) -> list[Point]:
    """Return the knots of `curve` that Douglas-Peucker (1973) keeps, by vertical distance."""
    if len(curve) <= 2:
        return curve
    values, points = np.array(curve).T
    distances = np.abs(points - np.interp(values, values[[0, -1]], points[[0, -1]]))
    split_index = int(distances.argmax())
    if distances[split_index] <= _SIMPLIFICATION_TOLERANCE:
        return [curve[0], curve[-1]]
    return _simplify_curve(curve[: split_index + 1]) + _simplify_curve(curve[split_index:])[1:]
