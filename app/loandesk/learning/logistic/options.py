"""The `options` of a logistic training spec."""

from typing import Literal, Self

from pydantic import Field, model_validator

from loandesk.base_models import StrictModel
from loandesk.messages import Message, MessageError
from loandesk.scoring.policy import PointsScale

_GRADIENT_DESCENT_OPTIONS = ("learning_rate", "iterations", "initial_weights")
_SCORECARD_OPTIONS = ("max_features", "max_bins", "points")


class LogisticOptions(StrictModel):
    shape: Literal["curves", "linear", "scorecard"] = Field(
        default="curves",
        description="A penalized spline, a single weight, or bins with integer points, for each "
        "numeric feature.",
    )
    max_features: int = Field(
        default=15, ge=1, le=100, description="The maximum number of a scorecard's inputs."
    )
    max_bins: int = Field(
        default=8,
        ge=2,
        le=50,
        description="The maximum number of automatic bins of a scorecard's input, apart from "
        "special codes, other categories and the blank.",
    )
    points: PointsScale = Field(
        default=PointsScale(), description="A scorecard's scale, which overrides the policy's."
    )
    pairs: int = Field(
        default=16,
        ge=0,
        le=32,
        description="The maximum number of pairwise interaction tables. Curves only.",
    )
    l2: float | None = Field(
        default=None,
        ge=0,
        le=1e12,
        description="The penalty added to the summed loss: l2/2 times the squared weights. Unset, "
        "it is 1 for a linear model, and curves set each term's penalty from the data.",
    )
    standardize: bool = Field(
        default=True,
        description="Scale each numeric feature to mean 0 and standard deviation 1, so that its "
        "unit does not matter. Only a linear model can disable this.",
    )
    solver: Literal["newton", "gradient_descent"] = Field(
        default="newton",
        description="Newton's method, run to convergence; or, for a linear model, a fixed number "
        "of full-batch gradient steps.",
    )
    learning_rate: float = Field(
        default=0.1, gt=0, le=1e6, description="The size of a gradient step on the mean loss."
    )
    iterations: int = Field(
        default=1000, ge=1, le=100_000, description="The number of gradient steps."
    )
    initial_weights: list[float] | None = Field(
        default=None,
        description="The initial weights of gradient descent, in the data's units: the intercept, "
        "then in feature order one weight per numeric feature and one per category. "
        "Unset, all are 0.",
    )

    @model_validator(mode="after")
    def _reject_ineffective_options(self) -> Self:
        unused_options = [
            name for name in _GRADIENT_DESCENT_OPTIONS if name in self.model_fields_set
        ]
        if self.solver == "newton" and unused_options:
            raise MessageError(Message("option_requires_gradient_descent", options=unused_options))
        card_options = [name for name in _SCORECARD_OPTIONS if name in self.model_fields_set]
        if self.shape != "scorecard" and card_options:
            raise MessageError(Message("option_requires_scorecard", options=card_options))
        if self.shape != "curves" and "pairs" in self.model_fields_set and self.pairs:
            raise MessageError(Message("pairs_require_curves"))
        if self.shape == "linear":
            return self
        if self.solver == "gradient_descent":
            raise MessageError(Message("gradient_descent_requires_linear"))
        if not self.standardize:
            raise MessageError(Message("unstandardized_requires_linear"))
        if self.l2 == 0:
            raise MessageError(Message("zero_l2_requires_linear"))
        return self
