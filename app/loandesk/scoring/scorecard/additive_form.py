"""A scorecard as an additive logistic model of step functions, equal up to rounding error."""

import math
from collections.abc import Sequence

from loandesk.inputs.columns import Column
from loandesk.scoring.additive.model import Curve, LogisticModel, ScoreBand, Term
from loandesk.scoring.scorecard.model import CategoricalTerm, NumericTerm, ScorecardModel


def convert_to_additive(card: ScorecardModel, features: Sequence[Column]) -> LogisticModel:
    factor = card.scale.per_log_odds
    base_points, terms = card.base_points, []
    for term, column in zip(card.terms, features, strict=True):
        if isinstance(term, NumericTerm):
            terms.append(_convert_numeric_term(term, column, factor))
        else:
            terms.append(_convert_categorical_term(term, column, factor))
            base_points += term.other_points
    # Without training data, reasons are ranked by the points below each feature's maximum.
    maxima = [max((*term.levels, *_get_heights(term)), default=0.0) for term in terms]
    return LogisticModel(
        intercept=(base_points - card.scale.base) / factor + math.log(card.scale.odds),
        terms=tuple(terms),
        bands=card.bands or (ScoreBand(probability=1, contributions=tuple(maxima)),),
    )


def _get_heights(term: Term) -> tuple[float, ...]:
    return term.shape.heights if isinstance(term.shape, Curve) else ()


def _convert_numeric_term(term: NumericTerm, column: Column, factor: float) -> Term:
    # A step is a ramp between two adjacent floats.
    heights_by_knot = {} if term.edges else {0.0: term.interval_points[0] / factor}
    for index, edge in enumerate(term.edges):
        heights_by_knot[math.nextafter(edge, -math.inf)] = term.interval_points[index] / factor
        heights_by_knot[edge] = term.interval_points[index + 1] / factor
    return Term(
        shape=Curve(knots=tuple(heights_by_knot), heights=tuple(heights_by_knot.values())),
        levels=tuple(term.get_points(code) / factor for code in column.special),
        blank=term.blank_points / factor,
    )


def _convert_categorical_term(term: CategoricalTerm, column: Column, factor: float) -> Term:
    """Return `term` relative to `other_points`, since an unseen category has log-odds 0."""
    points, other_points = term.points_by_category, term.other_points
    return Term(
        shape=None,
        levels=tuple(
            (points.get(category, other_points) - other_points) / factor
            for category in column.categories
        ),
        blank=(term.blank_points - other_points) / factor,
    )
