"""The arguments and results of worker tasks."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from loandesk.artifact import ModelArtifact
from loandesk.inputs.limits import Limits
from loandesk.learning.spec import TrainingSpec
from loandesk.schemas.models import TrainingSummary
from loandesk.scoring.policy import PointsScale


@dataclass(frozen=True)
class StoredDataset:
    """A stored book, whose chunks are the first `chunk_count` inputs of the task."""

    chunk_count: int
    data_hash: str


@dataclass(frozen=True)
class TrainingTask:
    spec: TrainingSpec
    source: Path | StoredDataset
    limits: Limits
    secret: bytes = field(repr=False)
    # If set, the remaining inputs are the recorded loans that had an outcome before this time.
    outcomes_until: datetime | None = None


@dataclass(frozen=True)
class ExportTask:
    title: str
    artifact: ModelArtifact
    policy_scale: PointsScale
    format: Literal["sql", "pmml", "csv"]
    dialect: str
    table: str


class Progress(NamedTuple):
    fraction: float
    stage: str


class TrainedVersion(NamedTuple):
    artifact: ModelArtifact
    report: TrainingSummary


class TrainingPoints(NamedTuple):
    """A sample of training rows as (x, y) points, for a model with two numeric features."""

    good: list[tuple[float, float]]
    bad: list[tuple[float, float]]
