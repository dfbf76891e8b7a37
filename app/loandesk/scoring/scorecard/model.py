"""A points scorecard, as stored.

    points = base_points + Σ the points of the one bin of each feature that matches the applicant

The probability of the good outcome follows from that sum on the card's `scale`.
"""

from bisect import bisect_right
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from loandesk.base_models import StoredModel
from loandesk.scoring.additive.model import ScoreBand
from loandesk.scoring.policy import PointsScale

# Bounded, so that a sum of integer points is exact in floating point.
type Points = Annotated[float, Field(ge=-1e12, le=1e12)]


class CategoryBin(StoredModel):
    # Elements of `Column.categories`.
    categories: tuple[str, ...]
    points: Points


class SpecialBin(StoredModel):
    # Elements of `Column.special`.
    codes: tuple[float, ...]
    points: Points


class NumericTerm(StoredModel):
    """The bins of a number: [−∞, edges[0]), [edges[0], edges[1]), …, [edges[-1], ∞)."""

    type: Literal["number"] = "number"
    edges: tuple[float, ...]
    # One per interval, so one more than `edges`.
    interval_points: tuple[Points, ...]
    # A special code takes precedence over the interval that contains it.
    special_bins: tuple[SpecialBin, ...] = ()
    blank_points: Points

    @model_validator(mode="after")
    def _check_intervals(self) -> Self:
        if len(self.interval_points) != len(self.edges) + 1:
            raise ValueError("interval_points must have one more item than edges")
        if any(low >= high for low, high in pairwise(self.edges)):
            raise ValueError("edges must be strictly ascending")
        return self

    @property
    def ordinary_points(self) -> tuple[float, ...]:
        return self.interval_points

    def get_points(self, number: float) -> float:
        for special_bin in self.special_bins:
            if number in special_bin.codes:
                return special_bin.points
        return self.interval_points[bisect_right(self.edges, number)]


class CategoricalTerm(StoredModel):
    type: Literal["category"] = "category"
    bins: tuple[CategoryBin, ...]
    # For any category that no bin lists.
    other_points: Points
    blank_points: Points

    @property
    def ordinary_points(self) -> tuple[float, ...]:
        return tuple(item.points for item in self.bins) or (self.other_points,)

    @property
    def points_by_category(self) -> dict[str, float]:
        return {category: item.points for item in self.bins for category in item.categories}


type CardTerm = Annotated[NumericTerm | CategoricalTerm, Field(discriminator="type")]


class ScorecardModel(StoredModel):
    kind: Literal["scorecard"] = "scorecard"
    format: Literal[1] = 1
    # Overrides the policy's scale.
    scale: PointsScale
    base_points: Points
    # One per feature, in feature order. Points are integers unless the card was imported.
    terms: tuple[CardTerm, ...] = Field(min_length=1)
    # The score bands of the card's additive form. Empty for a card without training data.
    bands: tuple[ScoreBand, ...] = ()
