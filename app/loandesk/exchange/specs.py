"""The specs that accompany an imported points table and a file to evaluate a version on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from loandesk.artifact import ModelArtifact
from loandesk.base_models import StrictModel
from loandesk.inputs.limits import Limits
from loandesk.inputs.spec import Cell, FileOptions
from loandesk.messages import Language
from loandesk.schemas.models import ColumnType
from loandesk.scoring.policy import PointsScale, Policy


class CardColumnDefaults(StrictModel):
    special: list[float] | None = Field(
        default=None, max_length=100, description="The codes that a `Special` row stands for."
    )


class CardColumnSpec(CardColumnDefaults):
    type: ColumnType | None = Field(default=None, description="By default, inferred from the bins.")
    changeable: bool = True
    label: dict[Language, str] = Field(default_factory=dict)


class ImportSpec(FileOptions):
    points: PointsScale | None = Field(default=None, description="Required for a points table.")
    column_defaults: CardColumnDefaults = CardColumnDefaults()
    columns: dict[str, CardColumnSpec] = Field(default_factory=dict)


class EvaluationSpec(FileOptions):
    """The keys mean the same as in a training spec, and default to the version's."""

    target: str | None = None
    good: Cell | list[Cell] | None = None
    bad: Cell | list[Cell] | None = None
    weight: str | None = None
    monitor: list[str] | None = None


@dataclass(frozen=True)
class EvaluationTask:
    model: str
    version: int
    artifact: ModelArtifact
    # From the version's report.
    training_spec: Mapping[str, Any]
    data_hash: str
    policy: Policy
    spec: EvaluationSpec
    limits: Limits
