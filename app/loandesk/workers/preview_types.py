"""The arguments and results of a training preview."""

from dataclasses import dataclass
from pathlib import Path

from loandesk.inputs.columns import Column
from loandesk.inputs.limits import Limits
from loandesk.learning.spec import TrainingSpec
from loandesk.messages import Message
from loandesk.schemas.common import ApiWarning
from loandesk.schemas.scorecards import BinDefinition, Characteristic
from loandesk.schemas.validation import Validation


@dataclass(frozen=True)
class PreviewTask:
    spec: TrainingSpec
    # None for a stored book, whose chunks are the inputs of the task.
    path: Path | None
    limits: Limits
    is_validated: bool


@dataclass(frozen=True)
class BinPreview:
    definition: BinDefinition
    row_count: int
    share: float
    # Both are None if the bin has too few borrowers to disclose them.
    bad_rate: float | None
    weight_of_evidence: float | None
    # None unless the input is in a fitted scorecard.
    points: float | None
    # A round edge near the median of an interval; None if the interval cannot be split.
    split_edge: float | None


@dataclass(frozen=True)
class InputPreview:
    characteristic: Characteristic
    # Includes empty intervals, which `characteristic` omits.
    bins: list[BinPreview]
    has_declared_bins: bool
    # The target leakage that would stop training.
    leakage_error: Message | None

    @property
    def category_groups(self) -> list[list[str] | list[float]]:
        definitions = (item.definition for item in self.bins)
        return [item["values"] for item in definitions if item["kind"] == "categories"]


@dataclass(frozen=True)
class TrainingPreview:
    row_count: int
    # Under the sampling weights.
    bad_rate: float
    # With the roles and settings that training would apply.
    columns: tuple[Column, ...]
    # By name, for each candidate input, including those that a scorecard leaves out.
    inputs: dict[str, InputPreview]
    warnings: list[ApiWarning]
    # On the rows of the fit; None if no model was fitted.
    training_auc: float | None
    validation: Validation | None
