"""The hyperparameters of a decision tree."""

from typing import Literal, Self

from pydantic import Field, model_validator

from loandesk.base_models import StrictModel
from loandesk.messages import Message, MessageError

type Criterion = Literal["gain_ratio", "gain", "gini"]


class TreeOptions(StrictModel):
    preset: Literal["credit", "classic"] = Field(
        default="credit",
        description="`credit` grows a small tree that ranks risk well; `classic` is Weka's J48.",
    )
    min_cases: int | None = Field(
        default=None,
        ge=1,
        le=100_000_000,
        description="The minimum rows per branch. Default: √rows / 2 in `credit`, 2 in `classic`.",
    )
    prune: bool = Field(
        default=True,
        description="Remove weak splits: by likelihood in `credit`, by errors in `classic`.",
    )
    confidence: float = Field(
        default=0.25,
        ge=1e-9,
        le=0.5,
        description="The confidence level of either pruning: a smaller value prunes more.",
    )
    laplace: bool = Field(
        default=False,
        description="Estimate leaves as (good + 1) / (rows + 2) instead of as the preset does.",
    )
    max_leaves: int | None = Field(
        default=None,
        ge=2,
        le=100_000,
        description="The maximum leaf count. Default: 64 in `credit`, no limit in `classic`.",
    )
    criterion: Criterion | None = Field(
        default=None,
        description="The split criterion. Default: `gain` in `credit`, `gain_ratio` in `classic`.",
    )

    @model_validator(mode="after")
    def _validate_confidence(self) -> Self:
        if "confidence" in self.model_fields_set and not self.prune:
            raise MessageError(Message("confidence_requires_pruning"))
        return self
