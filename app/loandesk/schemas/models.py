"""Responses about models, versions, policies, releases and training jobs."""

from datetime import datetime
from typing import Any, Literal, NotRequired, TypedDict

from loandesk.schemas.common import ApiWarning, Value
from loandesk.schemas.errors import ErrorDetails
from loandesk.schemas.scorecards import Characteristic
from loandesk.schemas.validation import Cutoff, Validation

type ColumnRole = Literal["feature", "monitor", "target", "id", "date", "weight", "left_out"]
type ColumnType = Literal["number", "category"]
# A date is only read by expressions, and never scored.
type FieldType = Literal["number", "category", "date"]
type SettingKey = Literal["type", "special", "monotonic", "blank"]
type JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class ModelSummary(TypedDict):
    """A model's live state. Every member but `name` is null while no version is live."""

    name: str
    version: int | None
    policy: int | None
    threshold: float | None
    refer_from: float | None
    # The JSON Schema of an applicant.
    schema: dict[str, Any] | None
    example: dict[str, Value] | None


class SettingReason(TypedDict):
    """Why a column has its value of `key`."""

    key: SettingKey
    code: str
    text: str
    parameters: dict[str, Any]


class ColumnReport(TypedDict):
    """How one column of a loan book was read, or the `reason` why it is not a feature."""

    name: str
    role: ColumnRole
    type: FieldType | None
    reason: str | None
    reason_code: NotRequired[str | None]
    reason_parameters: NotRequired[dict[str, Any]]
    min: float | None
    max: float | None
    special: list[float]
    missing: list[str]
    monotonic: str | None
    blank: NotRequired[str]
    setting_reasons: NotRequired[list[SettingReason]]
    changeable: bool
    category_labels: NotRequired[dict[str, dict[str, str]]]
    discrete_values: NotRequired[list[float]]
    label: dict[str, str]
    blanks: int
    range: dict[str, Any] | None
    unit: str | None
    categories: list[str]
    open_ended: bool
    pooled: NotRequired[bool]
    # For a derived input: its definition, and the raw fields that it depends on.
    expression: NotRequired[str | None]
    sources: NotRequired[list[str]]
    date_order: NotRequired[str | None]
    median_date: NotRequired[str | None]


class BlankApproval(TypedDict):
    feature: str
    # The feature's `blank` setting.
    blank: str
    share: float


class BlankApprovals(TypedDict):
    """For each input, the share of training rows below `threshold` that a blank would approve."""

    threshold: float
    inputs: list[BlankApproval]
    # The values of a column's `blank` that prevent such approvals.
    choices: list[str]


class ImportSource(TypedDict):
    format: Literal["json", "points_table"]
    # The SHA-256 of the imported file.
    file_hash: str


class TrainingSummary(TypedDict):
    """The part of a training report that the worker process computes."""

    spec: dict[str, Any]
    data_hash: str
    rows: int
    good_rows: int
    # The bad rate under the sampling weights; null without them.
    weighted_bad_rate: NotRequired[float | None]
    features: list[str]
    columns: list[ColumnReport]
    rows_left_out: int
    # In a list of versions, only its headline figures.
    summary: dict[str, Any]
    # Absent from a list of versions, and from a version that was not analyzed in training.
    characteristics: NotRequired[list[Characteristic]]
    validation: Validation | None
    warnings: list[ApiWarning]
    timings: dict[str, float]
    # Set if the version was imported. After a points table, `rows` is 0.
    imported: NotRequired[ImportSource]


class TrainingReport(TrainingSummary):
    # The threshold in force at training time, and its effect on the held-out rows.
    threshold: float
    at_threshold: Cutoff | None
    note: NotRequired[str | None]
    # Absent from a version that the first release trained.
    blank_approvals: NotRequired[BlankApprovals | None]


class ModelVersion(TrainingReport):
    model: str
    version: int
    created_at: datetime
    author: str
    author_key: str | None
    # Null for an imported version.
    book: str | None


class PolicyVersion(TypedDict):
    policy: int
    created_at: datetime
    author: str
    author_key: str | None
    in_force: bool
    # In the format of a request to set the policy.
    terms: dict[str, Any]


class Release(TypedDict):
    model: str
    version: int | None
    policy: int
    threshold: float
    # False for a policy that awaits a second approver.
    in_force: bool
    # The effect of the threshold on the held-out rows, and of other common thresholds.
    at_threshold: Cutoff | None
    cutoffs: list[Cutoff]
    blank_approvals: BlankApprovals | None
    warnings: list[ApiWarning]


class RuleCounts(TypedDict):
    """A rule's results on the `applicants` that have all of its fields."""

    applicants: int
    matched: int
    unchecked: int


class RuleStatistics(TypedDict):
    """`book` counts a sample of the stored book, and `recorded` the latest decisions."""

    code: str
    decision: Literal["decline", "refer"]
    book: RuleCounts
    recorded: RuleCounts


class PolicyPreview(TypedDict):
    model: str
    version: int
    # The whole policy, in the format of a request to set it.
    terms: dict[str, Any]
    # By the score alone. Empty for a version without validation.
    cutoffs: list[Cutoff]
    rules: list[RuleStatistics]
    warnings: list[ApiWarning]


class Retirement(TypedDict):
    model: str
    retired_version: int


class LiveState(TypedDict):
    """The version and policy that were in force at the time `at`."""

    model: str
    at: datetime
    version: int | None
    policy: int | None
    threshold: float | None
    version_activated_by: str | None
    policy_activated_by: str | None


class Job(TypedDict):
    id: str
    model: str
    state: JobState
    progress: float
    stage: str
    author: str
    created_at: datetime
    finished_at: datetime | None
    version: int | None
    result: ModelVersion | None
    error: ErrorDetails | None


class StoredBook(TypedDict):
    id: str
    model: str
    created_at: datetime
    rows: int
