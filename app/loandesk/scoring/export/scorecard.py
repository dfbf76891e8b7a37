"""A scorecard as a formula, and as a points table that can be imported again."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from sqlglot import exp

from loandesk.csv_export import CsvCell
from loandesk.inputs.columns import POOLED_CATEGORY, Column
from loandesk.scoring.export.features import FeatureValue
from loandesk.scoring.export.formula import Formula
from loandesk.scoring.policy import PointsScale
from loandesk.scoring.reasons import narrow_to_int
from loandesk.scoring.scorecard.model import CardTerm, NumericTerm, ScorecardModel
from loandesk.scoring.scorecard.rows import BLANK_BIN, OTHER_BIN


def build_scorecard_formula(card: ScorecardModel, features: Sequence[FeatureValue]) -> Formula:
    terms = {
        f"points({feature.column.name})": _build_term(term, feature)
        for term, feature in zip(card.terms, features, strict=True)
    }
    return Formula("points", card.base_points, terms)


def iterate_scorecard_rows(
    card: ScorecardModel, features: Sequence[Column], _: PointsScale
) -> Iterator[Sequence[CsvCell]]:
    """Yield the header, the base points, and each feature's bins."""
    yield "Variable", "Bin", "Points", "Expression"
    yield "basepoints", None, narrow_to_int(card.base_points)
    for term, column in zip(card.terms, features, strict=True):
        for text, points in _iterate_bins(term, column):
            yield column.name, text, narrow_to_int(points), column.expression


def _build_term(term: CardTerm, feature: FeatureValue) -> exp.Expr:
    column = feature.column
    if isinstance(term, NumericTerm):
        ordinary = feature.select_by_interval(term.edges, term.interval_points, exp.LT)
        levels = [term.get_points(code) for code in column.special]
        return feature.select_by_level(term.blank_points, levels, ordinary)
    points = term.points_by_category
    levels = [points.get(category, term.other_points) for category in column.categories]
    return feature.select_by_level(term.blank_points, levels, term.other_points)


def _iterate_bins(term: CardTerm, column: Column) -> Iterator[tuple[str, float]]:
    if isinstance(term, NumericTerm):
        intervals = pairwise(map(narrow_to_int, (-math.inf, *term.edges, math.inf)))
        for (low, high), points in zip(intervals, term.interval_points, strict=True):
            yield f"[{low}, {high})", points
        for code in column.special:
            yield str(narrow_to_int(code)), term.get_points(code)
    else:
        points_by_category = term.points_by_category
        other_points = term.other_points
        for category in column.categories:
            points = points_by_category.get(category, term.other_points)
            if column.pooled and category == POOLED_CATEGORY:
                other_points = points
            else:
                # Quoted as by optbinning, so that no category reads as a range or a keyword.
                yield repr([category]), points
        yield OTHER_BIN["bin"], other_points
    for marker in column.missing:
        yield repr([marker]) if column.type == "category" else marker, term.blank_points
    yield BLANK_BIN["bin"], term.blank_points
