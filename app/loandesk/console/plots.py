"""The charts of a version's validation, decision boundary and monitoring."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from markupsafe import Markup

from loandesk.artifact import ModelArtifact
from loandesk.console.charts import (
    Axis,
    Interval,
    Layer,
    Mask,
    Point,
    draw_chart,
)
from loandesk.console.formatting import Formatter
from loandesk.schemas.monitoring import MonthlyStatistics
from loandesk.schemas.validation import Validation
from loandesk.scoring.kinds import create_scorer
from loandesk.scoring.ranking import Ranking
from loandesk.scoring.scorer import Vector
from loandesk.workers.types import TrainingPoints

_DIAGONAL = Layer("line", [(0, 0), (1, 1)], "reference-line")
_MAX_LOSS_POINTS = 200
_MIN_POINTS_FOR_TRIMMING = 100
_MIN_ODDS_OFFSET = 0.002
_RATE_TICKS = tuple(
    percent / 100
    for percent in (0, 1, 2, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98, 99, 99.5, 99.8, 100)
)
# As a fraction of the axis. It allows at most six ticks, which all get a label.
_MIN_TICK_GAP = 1 / 6


def plot_roc(formatter: Formatter, *validations: Validation | None) -> Markup:
    """Return the ROC curves of up to two `validations`."""
    curves = [
        Layer("line", [(p["bad_approved"], p["good_approved"]) for p in validation["roc"]], series)
        for validation, series in zip(validations, ("series-1", "series-2"), strict=False)
        if validation
    ]
    axis = _create_percent_axis(formatter)
    return draw_chart([_DIAGONAL, *curves], axis, axis)


def plot_calibration(formatter: Formatter, bands: Sequence[Point]) -> Markup:
    """Return a reliability diagram of `bands`, each the (predicted, observed) rate of good.

    Both axes are in log-odds and span only `bands`, which usually crowd just below 100%.
    """
    # Added to both sides of the odds, so that rates of 0 and 1 have a position.
    offset = max(min((min(x, 1 - x) for x, _ in bands), default=0) / 2, _MIN_ODDS_OFFSET)

    def compute_log_odds(rate: float) -> float:
        return math.log((rate + offset) / (1 - rate + offset))

    rates = [rate for band in bands for rate in band]
    low = max(tick for tick in _RATE_TICKS[:-1] if tick <= min(rates, default=0))
    high = min(tick for tick in _RATE_TICKS if tick > low and tick >= max(rates, default=1))

    def scale_rate(rate: float) -> float:
        start, end = compute_log_odds(low), compute_log_odds(high)
        return (compute_log_odds(rate) - start) / (end - start)

    rates_by_tick = {0.0: low, 1.0: high}
    for rate in _RATE_TICKS:
        tick = scale_rate(rate)
        if 0 < tick < 1 and all(abs(tick - other) > _MIN_TICK_GAP for other in rates_by_tick):
            rates_by_tick[tick] = rate
    axis = Axis(
        lambda tick: _format_percent_tick(formatter, rates_by_tick[tick]),
        (0.0, 1.0),
        sorted(rates_by_tick),
    )
    points = [(scale_rate(predicted), scale_rate(observed)) for predicted, observed in bands]
    return draw_chart([_DIAGONAL, Layer("line", points), Layer("dots", points)], axis, axis)


def plot_loss(formatter: Formatter, losses: Sequence[float]) -> Markup:
    """Return a chart of `losses` by iteration."""
    indices = np.unique(np.linspace(0, len(losses) - 1, _MAX_LOSS_POINTS).round().astype(int))
    curve = Layer("line", [(index, losses[index]) for index in indices.tolist()])
    x_axis = Axis(lambda value: formatter.format_number(value) if value.is_integer() else "")
    y_axis = Axis(formatter.format_compact)
    return draw_chart([curve], x_axis, y_axis)


def plot_strategy_curve(formatter: Formatter, ranking: Ranking, threshold: float) -> Markup:
    """Return a chart of the bad rate by approval rate, with a marker at `threshold`."""

    def compute_rates(thresholds: Sequence[float]) -> list[Point]:
        return [
            (cutoff["approval_rate"], cutoff["bad_rate"])
            for cutoff in map(ranking.get_cutoff, thresholds)
            if cutoff["bad_rate"] is not None
        ]

    curve, marker = compute_rates(ranking.probabilities), compute_rates([threshold])
    max_bad_rate = max(bad_rate for _, bad_rate in curve)
    return draw_chart(
        [Layer("line", curve), Layer("ring", marker, "marker"), Layer("dots", marker, "marker")],
        _create_percent_axis(formatter),
        _create_percent_axis(formatter, max_bad_rate or 1),
    )


def plot_monthly_rates(formatter: Formatter, months: Sequence[MonthlyStatistics]) -> Markup:
    """Return a chart of the approval rate and the bad rate of `months`, on a linear time axis."""
    ordinals = [12 * int(month["month"][:4]) + int(month["month"][5:]) for month in months]
    offsets = [ordinal - min(ordinals) for ordinal in ordinals]
    labels = dict(zip(offsets, (month["month"] for month in months), strict=True))
    layers = []
    for series, rates in (
        ("series-1", [month["approval_rate"] for month in months]),
        ("series-2", [month["bad_rate"] for month in months]),
    ):
        points = [(x, rate) for x, rate in zip(offsets, rates, strict=True) if rate is not None]
        layers += [Layer("line", points, series), Layer("dots", points, series)]
    x_axis = Axis(lambda offset: labels[int(offset)], ticks=offsets[:: 1 + len(offsets) // 6])
    return draw_chart(layers, x_axis, _create_percent_axis(formatter))


def plot_boundary(
    formatter: Formatter, artifact: ModelArtifact, points: TrainingPoints, threshold: float
) -> Markup:
    """Return a scatter plot of `points` over the region that `artifact` approves at `threshold`."""
    features = artifact.feature_columns
    scorer = create_scorer(artifact.model, features)

    def compute_approved_mask(x_values: Vector, y_values: Vector) -> Mask:
        grid = np.stack(np.meshgrid(x_values, y_values), axis=-1).reshape(-1, 2)
        probabilities = scorer.predict_probabilities(grid)
        return probabilities.reshape(len(y_values), len(x_values)) >= threshold

    ranges = [(column.range.lowest, column.range.highest) for column in features if column.range]
    x_domain, y_domain = (
        _trim_outliers(full_range, [point[axis] for point in (*points.good, *points.bad)])
        for axis, full_range in enumerate(ranges)
    )

    def filter_visible(candidates: Sequence[Point]) -> list[Point]:
        (x_min, x_max), (y_min, y_max) = x_domain, y_domain
        return [(x, y) for x, y in candidates if x_min <= x <= x_max and y_min <= y <= y_max]

    layers = [
        Layer("dots", filter_visible(points.good), "good"),
        Layer("crosses", filter_visible(points.bad), "bad"),
    ]
    x_axis, y_axis = (Axis(formatter.format_compact, domain) for domain in (x_domain, y_domain))
    return draw_chart(layers, x_axis, y_axis, region=compute_approved_mask)


def _create_percent_axis(formatter: Formatter, max_fraction: float = 1.0) -> Axis:
    return Axis(partial(_format_percent_tick, formatter), (0.0, max_fraction))


def _format_percent_tick(formatter: Formatter, fraction: float) -> str:
    return f"{formatter.format_compact(100 * fraction)}%"


def _trim_outliers(full_range: Interval, values: Sequence[float]) -> Interval:
    """Return the 1st to 95th percentile of `values` if that is under half of `full_range`.

    Otherwise return `full_range`. A few very large incomes would compress all other points.
    """
    if len(values) < _MIN_POINTS_FOR_TRIMMING:
        return full_range
    low, high = np.quantile(values, (0.01, 0.95)).tolist()
    return (low, high) if 0 < high - low < (full_range[1] - full_range[0]) / 2 else full_range
