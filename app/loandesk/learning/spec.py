"""The training spec: a dataset spec with the algorithm, its options and the validation mode."""

import datetime
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, TypeAdapter, field_validator, model_validator

from loandesk.base_models import StrictModel
from loandesk.inputs.spec import DatasetSpec
from loandesk.learning.c45.options import TreeOptions
from loandesk.learning.logistic.options import LogisticOptions
from loandesk.messages import Message, MessageError, truncate


class OutOfTimeValidation(StrictModel):
    model_config = ConfigDict(serialize_by_alias=True)

    start_date: datetime.date = Field(
        alias="from", strict=False, description="Validation uses the loans from this date on."
    )

    @field_validator("start_date", mode="before")
    @classmethod
    def _reject_timestamp(cls, value: object) -> object:
        # Lax validation would accept a number as seconds since the epoch.
        return (
            value if isinstance(value, datetime.date) else datetime.date.fromisoformat(str(value))
        )


class _BaseTrainingSpec(DatasetSpec):
    validation: Literal["auto", "none"] | OutOfTimeValidation = "auto"

    @property
    def validation_start_date(self) -> datetime.date | None:
        return None if isinstance(self.validation, str) else self.validation.start_date

    @property
    def is_scorecard(self) -> bool:
        return False

    @model_validator(mode="after")
    def _reject_unused_bins(self) -> Self:
        if not self.is_scorecard and any(column.bins for column in self.columns.values()):
            raise MessageError(Message("option_requires_scorecard", options=["bins"]))
        return self

    @model_validator(mode="after")
    def _require_date_column(self) -> Self:
        if self.validation_start_date and not self.date:
            raise MessageError(Message("validation_date_column_required"))
        return self


class LogisticSpec(_BaseTrainingSpec):
    algorithm: Literal["logistic"]
    options: LogisticOptions = Field(default_factory=LogisticOptions)
    multiclass: bool = Field(
        default=False, description="Also fit each value of the target against the rest."
    )

    @model_validator(mode="after")
    def _reject_multiclass_initial_weights(self) -> Self:
        if self.multiclass and self.options.initial_weights:
            raise MessageError(Message("multiclass_initial_weights"))
        return self

    @property
    def is_multiclass(self) -> bool:
        return self.multiclass

    @property
    def is_scorecard(self) -> bool:
        return self.options.shape == "scorecard"

    @property
    def is_textbook(self) -> bool:
        return self.options.shape == "linear"


class TreeSpec(_BaseTrainingSpec):
    algorithm: Literal["c45"]
    options: TreeOptions = Field(default_factory=TreeOptions)

    @property
    def is_textbook(self) -> bool:
        return self.options.preset == "classic"

    @model_validator(mode="after")
    def _reject_classic_constraints(self) -> Self:
        if not self.is_textbook:
            return self
        if self.is_weighted:
            raise MessageError(Message("classic_weights_unsupported"))
        for name, column in (*self.columns.items(), ("column_defaults", self.column_defaults)):
            for key, supported in (("monotonic", "none"), ("blank", "learned")):
                if getattr(column, key) not in (None, supported):
                    raise MessageError(
                        Message("classic_constraint_unsupported", key=key, column=truncate(name))
                    )
        return self


type TrainingSpec = Annotated[LogisticSpec | TreeSpec, Field(discriminator="algorithm")]
TRAINING_SPEC_ADAPTER = TypeAdapter[TrainingSpec](TrainingSpec)
