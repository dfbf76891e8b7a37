"""The response that lists a job of any kind."""

from datetime import datetime
from typing import Literal, TypedDict

from loandesk.schemas.models import JobState

type JobKind = Literal["training", "batch"]


class JobSummary(TypedDict):
    """The details are at `/admin/jobs/{id}` for a training, and at `/jobs/{id}` for a batch."""

    id: str
    kind: JobKind
    model: str
    state: JobState
    # From 0 to 1.
    progress: float
    author: str
    created_at: datetime
    finished_at: datetime | None
    # The version that a training stored. Null for a batch.
    version: int | None
