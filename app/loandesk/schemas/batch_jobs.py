"""The response that describes a background batch."""

from datetime import datetime
from typing import TypedDict

from loandesk.schemas.errors import ErrorDetails
from loandesk.schemas.models import JobState


class BatchJob(TypedDict):
    id: str
    state: JobState
    # From 0 to 1.
    progress: float
    stage: str
    author: str
    created_at: datetime
    finished_at: datetime | None
    # Every row is decided by these three.
    model: str
    version: int
    policy: int
    # False for a dry run.
    record: bool
    # Null until the upload has been read.
    rows: int | None
    # Includes invalid rows.
    scored_rows: int
    resume_count: int
    # Null unless the results can be fetched.
    results_expire_at: datetime | None
    error: ErrorDetails | None
