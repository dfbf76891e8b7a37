"""SVG charts, on leather's scales and axes. Templates add the titles and legends."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal
from xml.etree.ElementTree import Element, SubElement, tostring

import leather  # type: ignore[import-untyped]
import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from loandesk.scoring.scorer import Vector

type Point = tuple[float, float]
type Interval = tuple[float, float]
type Mask = NDArray[np.bool_]
# Maps x values (width,) and y values (height,) to a mask (height, width) of the area to shade.
type RegionFunction = Callable[[Vector, Vector], Mask]

SMALL_SIZE, DEFAULT_SIZE = (340, 200), (480, 320)

_MARKER_PATHS = {
    "dots": "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
    "crosses": "m-3.5-3.5l7 7m0-7l-7 7",
    "ring": "m-7 0a7 7 0 1 0 14 0a7 7 0 1 0-14 0",
}
# leather computes with 28 decimal digits.
_MAX_MAGNITUDE = 1e20
# An axis with more ticks than this labels every second one.
_MAX_LABELED_TICKS = 6


@dataclass(frozen=True)
class Layer:
    shape: Literal["line", "dots", "crosses", "ring"]
    points: Sequence[Point]
    css_class: str = "series-1"


@dataclass(frozen=True)
class Axis:
    format_value: Callable[[float], str]
    # By default, the range of the data.
    domain: Interval | None = None
    ticks: Sequence[float] | None = None

    def format_tick(self, value: Any, index: int, tick_count: int) -> str:
        is_skipped = tick_count > _MAX_LABELED_TICKS and index % 2
        return "" if is_skipped else self.format_value(float(value))


def draw_chart(
    layers: Iterable[Layer],
    x_axis: Axis,
    y_axis: Axis,
    size: tuple[int, int] = DEFAULT_SIZE,
    region: RegionFunction | None = None,
) -> Markup:
    """Return an SVG of `layers` over the shaded `region`, or nothing if an axis is too large."""
    layers = [layer for layer in layers if layer.points]
    points = [point for layer in layers for point in layer.points]
    x_domain = _compute_domain(x_axis, [x for x, _ in points])
    y_domain = _compute_domain(y_axis, [y for _, y in points])
    if max(map(abs, (*x_domain, *y_domain))) > _MAX_MAGNITUDE:
        return Markup()
    chart = leather.Chart()
    chart.add_x_scale(*x_domain)
    chart.add_y_scale(*y_domain)
    chart.add_x_axis(x_axis.ticks, x_axis.format_tick)
    chart.add_y_axis(y_axis.ticks, y_axis.format_tick)
    chart.add_series(leather.Series([(x_domain[0], y_domain[0])]), _LayeredShape(layers, region))
    svg = Element("svg", viewBox=f"0 0 {size[0]} {size[1]}")
    svg.append(chart.to_svg_group(*size))
    return Markup(tostring(svg, encoding="unicode"))


def _compute_domain(axis: Axis, values: Sequence[float]) -> Interval:
    """Return the domain of `axis` or else the range of `values`, padded if it has no width."""
    low, high = axis.domain or (min(values, default=0.0), max(values, default=1.0))
    padding = max(abs(low), 1.0) / 10 if high - low <= 1e-6 * abs(low) else 0
    return low - padding, high + padding


class _LayeredShape(leather.Shape):  # type: ignore[misc]
    """All layers as one shape, because leather gives several series inline colours and a legend."""

    def __init__(self, layers: Sequence[Layer], region: RegionFunction | None) -> None:
        self._layers, self._region = layers, region

    def validate_series(self, series: object) -> None:
        """Accept any `series`. It is a placeholder, and the layers hold the points."""

    def to_svg(
        self, width: float, height: float, x_scale: Any, y_scale: Any, *_: object
    ) -> Element:
        group, boundary_path = Element("g"), ""
        if self._region:
            x_ticks, y_ticks = x_scale.ticks(), y_scale.ticks()
            x_values = np.linspace(float(x_ticks[0]), float(x_ticks[-1]), round(width))
            y_values = np.linspace(float(y_ticks[-1]), float(y_ticks[0]), round(height))
            mask = self._region(x_values, y_values)
            SubElement(group, "path", {"class": "region", "d": "".join(_trace_runs(mask))})
            boundary_path = "".join(_trace_boundary(mask))
        for layer in self._layers:
            coordinates = [
                f"{x_scale.project(x, 0, width):.1f} {y_scale.project(y, height, 0):.1f}"
                for x, y in layer.points
            ]
            if layer.shape == "line":
                path = "M" + "L".join(coordinates)
            else:
                path = "".join(f"M{center}{_MARKER_PATHS[layer.shape]}" for center in coordinates)
            SubElement(group, "path", {"class": f"{layer.shape} {layer.css_class}", "d": path})
        if boundary_path:
            SubElement(group, "path", {"class": "boundary", "d": boundary_path})
        return group


def _trace_runs(mask: Mask) -> Iterator[str]:
    """Yield an SVG rectangle, one pixel high, for each horizontal run of True in `mask`."""
    transitions = np.argwhere(np.diff(mask, prepend=False, append=False)).tolist()
    for (row, start), (_, end) in zip(transitions[::2], transitions[1::2], strict=True):
        yield f"M{start} {row}H{end}v1H{start}z"


def _trace_boundary(mask: Mask) -> Iterator[str]:
    """Yield an SVG segment for each pair of adjacent pixels that differ in `mask`."""
    for axis, segment in enumerate(("m0 1h1", "m1 0v1")):
        for row, column in np.argwhere(np.diff(mask, axis=axis)).tolist():
            yield f"M{column} {row}{segment}"
