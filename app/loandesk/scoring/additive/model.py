"""A fitted additive logistic model, as stored.

    log-odds of the good outcome = intercept + Σ terms + Σ interactions

Every term and interaction has mean 0 over the training rows, so a contribution of 0 is average.
"""

from typing import Literal

from loandesk.base_models import StoredModel

# Numbers are clipped to this magnitude, so that the difference of any two is finite.
MAX_MAGNITUDE = 1e300
# The bin of a value that has no entry in an interaction table. Its contribution is 0.
NO_BIN = -1


class Curve(StoredModel):
    """A piecewise linear function through (knots, heights), constant outside the knots."""

    knots: tuple[float, ...]
    heights: tuple[float, ...]


class Line(StoredModel):
    """The linear function height + rise · (value − centre) / scale."""

    centre: float
    scale: float
    height: float
    rise: float


class InteractionBins(StoredModel):
    """The mapping from a feature's values to the row or column indices of an interaction table."""

    # The bin of a regular number (not missing, not a special code) is the count of edges below it.
    edges: tuple[float, ...]
    levels: tuple[int, ...]
    blank: int
    # The bin that averages the others. An unseen category is in it.
    average: int = NO_BIN


class Term(StoredModel):
    """The main effect of one feature, in log-odds."""

    # The shape function for regular numbers; None for a categorical feature.
    shape: Curve | Line | None
    # One effect per category or special code, in the column's order.
    levels: tuple[float, ...]
    blank: float
    # Set if the feature is part of an interaction.
    bins: InteractionBins | None = None


class Interaction(StoredModel):
    """An effect of two features, added to their main effects: table[first bin][second bin]."""

    first: int
    second: int
    table: tuple[tuple[float, ...], ...]


class ScoreBand(StoredModel):
    """A summary of the training rows that scored at or slightly above `probability`."""

    probability: float
    # The mean log-odds contribution per feature, including its share of each interaction.
    contributions: tuple[float, ...]


class LogisticModel(StoredModel):
    kind: Literal["logistic"] = "logistic"
    format: Literal[1] = 1
    intercept: float
    # One per feature, in feature order.
    terms: tuple[Term, ...]
    pairs: tuple[Interaction, ...] = ()
    # In ascending order of probability. The last band holds the highest-scoring rows.
    bands: tuple[ScoreBand, ...] = ()
