"""Move the marginal effects of interaction tables into the terms, leaving predictions unchanged.

A constrained table is fitted with part of its features' main effects in it. After this step a term
shows the feature's whole average effect, and a table only the difference that the pair makes.
"""

from collections.abc import Sequence

import numpy as np

from loandesk.learning.logistic.features import FeatureData
from loandesk.learning.logistic.splines import enforce_direction
from loandesk.scoring.additive.lookup import FloatArray, find_segment
from loandesk.scoring.additive.model import Curve, LogisticModel, Term

# Added to each step of a monotonic curve, so that rounding error cannot reverse a zero net step.
_STEP_MARGIN = 1e-13


def move_marginal_effects(model: LogisticModel, features: Sequence[FeatureData]) -> LogisticModel:
    """Return an equivalent model in which each constrained table's average bins are constant."""
    effects: dict[int, FloatArray] = {}
    pairs = list(model.pairs)
    for index, pair in enumerate(model.pairs):
        if not (features[pair.first].is_constrained or features[pair.second].is_constrained):
            continue
        table = np.array(pair.table)
        row_effects, column_effects = table[:, -1] - table[-1, -1], table[-1] - table[-1, -1]
        effects[pair.first] = effects.get(pair.first, 0) + row_effects
        effects[pair.second] = effects.get(pair.second, 0) + column_effects
        table -= row_effects[:, None] + column_effects
        pairs[index] = pair.model_copy(update={"table": tuple(map(tuple, table.tolist()))})
    terms = tuple(
        _add_bin_effects(term, effects[index], features[index].direction)
        if index in effects
        else term
        for index, term in enumerate(model.terms)
    )
    return model.model_copy(update={"terms": terms, "pairs": tuple(pairs)})


def _add_bin_effects(term: Term, effects: FloatArray, direction: int) -> Term:
    assert term.bins
    shape, edges = term.shape, np.array(term.bins.edges)
    if shape:
        assert isinstance(shape, Curve)
        # Knots at adjacent floats make the curve step exactly where the table does.
        knots = np.unique(np.concatenate((shape.knots, edges, np.nextafter(edges, np.inf))))
        bins = np.searchsorted(edges, knots)
        heights = np.array([find_segment(shape, knot).evaluate(knot) for knot in knots.tolist()])
        heights += effects[bins] + direction * _STEP_MARGIN * bins
        shape = Curve(knots=knots.tolist(), heights=enforce_direction(heights, direction).tolist())
    return Term(
        shape=shape,
        levels=(term.levels + effects[list(term.bins.levels)]).tolist(),
        blank=term.blank + effects[term.bins.blank],
        bins=term.bins,
    )
