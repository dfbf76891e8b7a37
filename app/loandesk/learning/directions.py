"""The choice of a numeric feature's direction from its name and its evidence."""

from dataclasses import dataclass

import numpy as np

from loandesk.inputs.columns import Column, MonotonicTrend
from loandesk.inputs.name_semantics import ImpliedDirection, infer_direction
from loandesk.learning.evidence import DirectionEvidence
from loandesk.messages import Message
from loandesk.scoring.scorer import Vector

_STRONG_Z = 3.0
# Suffices if the univariate and multivariate statistics have the same sign.
_MODERATE_Z = 2.0
# Higher, because the threshold statistic is a maximum over several cuts.
_STRONG_THRESHOLD_Z = 3.5
_MAX_SCALE_CODE = 12


@dataclass(frozen=True)
class DirectionChoice:
    # None if neither the name nor the data support a direction.
    trend: MonotonicTrend | None
    reason: Message
    # True if the data oppose an unambiguous name, both alone and given the other features.
    is_contradicted: bool = False


def choose_direction(
    column: Column, values: Vector, evidence: DirectionEvidence
) -> DirectionChoice:
    """Return the direction of `column`, whose training `values` gave `evidence`."""
    univariate, multivariate = evidence.univariate, evidence.multivariate
    implied = _infer_applicable_direction(column)
    if implied and _is_coded_scale(column, values):
        implied = implied.weaken() if abs(univariate) < _STRONG_Z else None
    if implied and implied.is_unambiguous:
        sign = 1 if implied.trend == "increasing" else -1
        if sign * univariate <= -_STRONG_Z and sign * multivariate <= -_MODERATE_Z:
            reason = Message("direction_contradicted")
            return DirectionChoice(implied.trend, reason, is_contradicted=True)
        if sign * univariate < _STRONG_Z:
            return DirectionChoice(implied.trend, Message("direction_from_name"))
    # The denominator of a ratio can have the opposite sign alone. The multivariate statistic of a
    # near-duplicate can too, but it is then the smaller of the two.
    is_reversed = univariate * multivariate < 0 and abs(multivariate) > abs(univariate)
    if is_reversed and abs(multivariate) >= _STRONG_Z and not (implied and implied.is_unambiguous):
        return DirectionChoice(_get_trend(multivariate), Message("direction_from_joint_data"))
    # A trend against the name that vanishes given the other features is due to confounding.
    is_confounded = np.sign(univariate) * multivariate < _MODERATE_Z
    if implied and implied.trend != _get_trend(univariate) and is_confounded:
        return DirectionChoice(implied.trend, Message("direction_from_name"))
    return _choose_by_strength(implied, evidence)


def _choose_by_strength(
    implied: ImpliedDirection | None, evidence: DirectionEvidence
) -> DirectionChoice:
    """Return the direction from the first of: strong data, the name, moderate data."""
    univariate, multivariate = evidence.univariate, evidence.multivariate
    if abs(univariate) >= _STRONG_Z:
        return DirectionChoice(_get_trend(univariate), Message("direction_from_data"))
    if abs(multivariate) >= _STRONG_Z:
        return DirectionChoice(_get_trend(multivariate), Message("direction_from_joint_data"))
    if implied:
        return DirectionChoice(implied.trend, Message("direction_from_name"))
    if abs(evidence.threshold) >= _STRONG_THRESHOLD_Z:
        return DirectionChoice(_get_trend(evidence.threshold), Message("direction_from_joint_data"))
    if abs(multivariate) >= _MODERATE_Z and univariate * np.sign(multivariate) >= _MODERATE_Z:
        return DirectionChoice(_get_trend(multivariate), Message("direction_from_joint_data"))
    return DirectionChoice(None, Message("direction_unknown"))


def estimate_direction(evidence: DirectionEvidence) -> DirectionChoice:
    """Return the likelier direction, however weak `evidence` is."""
    trend = _get_trend(evidence.univariate + evidence.multivariate)
    return DirectionChoice(trend, Message("direction_from_weak_data"))


def _get_trend(statistic: float) -> MonotonicTrend:
    return "increasing" if statistic >= 0 else "decreasing"


def _infer_applicable_direction(column: Column) -> ImpliedDirection | None:
    """Return the direction that the name or a label of `column` implies."""
    # Some files count days backwards from the application, as negative numbers.
    if column.range and column.range.median < 0:
        return None
    return next(filter(None, map(infer_direction, (column.name, *column.label.values()))), None)


def _is_coded_scale(column: Column, values: Vector) -> bool:
    """Return True for small integers that could run either way. Counts have a low mode."""
    if not (column.range and column.range.whole and column.range.highest <= _MAX_SCALE_CODE):
        return False
    distinct, counts = np.unique(values[column.find_ordinary(values)], return_counts=True)
    return bool(len(distinct) and distinct[counts.argmax()] > 1)
