"""The treatment of missing values, in both shapes of model.

A capped blank is a constraint of the fit. A `worst` blank is fitted freely and replaced afterwards:
tying its rows to the worst value would let low-risk blanks flatten the whole term.
"""

import numpy as np

from loandesk.learning.logistic.features import FeatureData
from loandesk.scoring.additive.lookup import FloatArray, find_segment
from loandesk.scoring.additive.model import Curve, Term


def build_cap_constraint(column_sums: FloatArray, blank_index: int) -> FloatArray:
    """Return the row a for which a·w is a term's mean over non-blank rows, minus its blank level.

    `column_sums` are the weighted sums of the term's columns, whose entries sum to 1 in each row.
    """
    is_blank = np.arange(len(column_sums)) == blank_index
    row: FloatArray = np.where(is_blank, -1.0, column_sums / column_sums[~is_blank].sum())
    return row


def apply_blank_treatment(term: Term, feature: FeatureData) -> Term:
    """Return the centered `term` with the blank level that the feature's column requires."""
    if feature.column.blank == "worst":
        return term.model_copy(update={"blank": _find_worst_log_odds(term, feature)})
    if feature.is_blank_capped and term.blank > 0:
        # Newton's method meets the cap only up to rounding error, and gradient descent ignores it.
        fraction = feature.blank_fraction
        non_blank_mean = -term.blank * fraction / (1 - fraction) if fraction < 1 else 0.0
        return term.model_copy(update={"blank": non_blank_mean})
    return term


def _find_worst_log_odds(term: Term, feature: FeatureData) -> float:
    """Return the minimum of `term` over the categories, or over the regular training numbers."""
    if term.shape is None:
        return min(term.levels, default=0.0)
    if isinstance(term.shape, Curve):
        return min(term.shape.heights)
    if not len(feature.numbers):
        return 0.0
    endpoints = float(feature.numbers.min()), float(feature.numbers.max())
    return min(find_segment(term.shape, value).evaluate(value) for value in endpoints)
