"""An additive model as a formula and as a points table."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

from sqlglot import exp

from loandesk.csv_export import CsvCell
from loandesk.inputs.columns import POOLED_CATEGORY, Column
from loandesk.scoring.additive.lookup import Segment, find_segment
from loandesk.scoring.additive.model import (
    NO_BIN,
    Curve,
    Interaction,
    InteractionBins,
    Line,
    LogisticModel,
    Term,
)
from loandesk.scoring.export.features import FeatureValue
from loandesk.scoring.export.formula import Formula, Operand, build_binary, build_sum
from loandesk.scoring.policy import PointsScale

# The `kind` and `value` cells of a row.
type _Condition = tuple[str, CsvCell]

_HEADER = ("input", "kind", "value", "points", "paired_input", "paired_kind", "paired_value")


def build_additive_formula(model: LogisticModel, features: Sequence[FeatureValue]) -> Formula:
    terms = {
        f"term({feature.column.name})": feature.select_by_level(
            term.blank, term.levels, _build_shape(feature, term.shape)
        )
        for term, feature in zip(model.terms, features, strict=True)
    }
    for number, pair in enumerate(model.pairs, 1):
        first, second = features[pair.first], features[pair.second]
        first_bins, second_bins = _get_bins(model, pair)
        rows = [_select_by_bin(second, second_bins, row) for row in pair.table]
        name = f"pair{number}({first.column.name}, {second.column.name})"
        terms[name] = _select_by_bin(first, first_bins, rows)
    return Formula("log_odds", model.intercept, terms)


def iterate_additive_rows(
    model: LogisticModel, features: Sequence[Column], scale: PointsScale
) -> Iterator[Sequence[CsvCell]]:
    """Yield the header, the base points, each feature's rows, and each interaction's rows."""
    factor = scale.per_log_odds
    yield _HEADER
    yield None, "base", None, scale.base + factor * (model.intercept - math.log(scale.odds))
    for term, column in zip(model.terms, features, strict=True):
        if column.expression:
            yield column.name, "derived", column.expression
        for condition, log_odds in _iterate_effects(column, term):
            yield column.name, *condition, factor * log_odds
    for pair in model.pairs:
        first, second = features[pair.first], features[pair.second]
        conditions = map(_iterate_bins, (first, second), _get_bins(model, pair), strict=True)
        for (condition, row), (paired_condition, index) in product(*conditions):
            log_odds = 0.0 if NO_BIN in (row, index) else pair.table[row][index]
            yield first.name, *condition, factor * log_odds, second.name, *paired_condition


def _get_bins(model: LogisticModel, pair: Interaction) -> tuple[InteractionBins, InteractionBins]:
    first, second = model.terms[pair.first].bins, model.terms[pair.second].bins
    assert first
    assert second
    return first, second


def _build_shape(feature: FeatureValue, shape: Curve | Line | None) -> Operand:
    if shape is None:
        return 0.0
    knots = shape.knots if isinstance(shape, Curve) else ()
    segments = [find_segment(shape, upper) for upper in (*knots, math.inf)]
    return feature.select_by_interval(knots, [_build_line(feature, each) for each in segments])


def _build_line(feature: FeatureValue, segment: Segment) -> Operand:
    if not segment.rise:
        return segment.height
    offset = build_binary(exp.Sub, feature.value, segment.origin)
    fraction = build_binary(exp.Div, offset, segment.width)
    return build_sum([segment.height, build_binary(exp.Mul, segment.rise, fraction)])


def _select_by_bin(
    feature: FeatureValue, bins: InteractionBins, results: Sequence[Operand]
) -> exp.Expr:
    # NO_BIN is the last index.
    results = [*results, 0.0]
    other = results[bins.average]
    if feature.column.type == "number":
        other = feature.select_by_interval(bins.edges, results[: len(bins.edges) + 1])
    levels = [results[index] for index in bins.levels]
    return feature.select_by_level(results[bins.blank], levels, other)


def _iterate_effects(column: Column, term: Term) -> Iterator[tuple[_Condition, float]]:
    if isinstance(shape := term.shape, Curve):
        for knot, height in zip(shape.knots, shape.heights, strict=True):
            yield ("number", knot), height
    elif isinstance(shape, Line):
        ends = (column.range.lowest, column.range.highest) if column.range else (shape.centre,)
        for value in dict.fromkeys(ends):
            yield ("number", value), find_segment(shape, value).evaluate(value)
        yield ("slope", None), shape.rise / shape.scale
    yield from _iterate_levels(column, term.levels, term.blank, 0.0)


def _iterate_bins(column: Column, bins: InteractionBins) -> Iterator[tuple[_Condition, int]]:
    yield from _iterate_levels(column, bins.levels, bins.blank, bins.average)
    if column.type == "number":
        for index, edge in enumerate(bins.edges):
            yield ("up_to", edge), index
        yield ("other", None), len(bins.edges)


def _iterate_levels[T](
    column: Column, levels: Sequence[T], blank: T, unseen: T
) -> Iterator[tuple[_Condition, T]]:
    for marker in (None, *column.missing):
        yield ("blank", marker), blank
    if column.type == "number":
        for code, result in zip(column.special, levels, strict=True):
            yield ("special", code), result
        return
    for category, result in zip(column.categories, levels, strict=True):
        if column.pooled and category == POOLED_CATEGORY:
            unseen = result
        else:
            yield ("category", category), result
    yield ("other", None), unseen
