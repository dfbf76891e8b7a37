"""Responses about decisions, their reviews and their outcomes."""

from datetime import datetime
from typing import Any, Literal, NotRequired, TypedDict

from loandesk.schemas.common import ApiWarning, Decision, Outcome, Value
from loandesk.schemas.errors import ProblemDetails

type SplitOperator = Literal["<=", ">", "==", "is blank"]


class Reason(TypedDict):
    code: str
    feature: str | None
    text: str


class Offer(TypedDict):
    amount: float
    # Null if the grade has no rate.
    rate: float | None
    # Null if the policy has no `loss_given_default`.
    expected_loss: float | None


class CounterOffer(Offer):
    """The largest smaller amount that would be approved."""

    probability: float
    grade: str | None


class DecisionResult(TypedDict):
    """The fields that the decision engine computes for one applicant.

    Responses, stored rows, exports and replay all derive their result fields from this class.
    """

    decision: Decision
    probability: float
    points: int
    reasons: list[Reason]
    warnings: list[ApiWarning]
    # Each is absent if it does not apply. Erasure removes the two offers.
    grade: NotRequired[str]
    offer: NotRequired[Offer]
    counter_offer: NotRequired[CounterOffer]
    # Only from a `multiclass` version: by value of the target, and the most probable value.
    class_probabilities: NotRequired[dict[str, float]]
    predicted_class: NotRequired[str]


RESULT_FIELDS = tuple(DecisionResult.__annotations__)


class DecisionResponse(DecisionResult):
    # Absent if the decision was not recorded.
    id: NotRequired[str]
    reference: str | None
    # Absent if the applicant had none, or once erased.
    metadata: NotRequired[dict[str, str]]
    created_at: datetime
    model: str
    version: int
    policy: int
    threshold: float
    recorded: bool


class PathBranch(TypedDict):
    operator: SplitOperator
    operand: Value
    weight: float
    probability: float


class PathStep(TypedDict):
    feature: str
    value: Value
    text: str
    probability: float
    log_odds: NotRequired[float]
    paired_with: NotRequired[str]
    paired_value: NotRequired[Value]
    operator: NotRequired[SplitOperator | None]
    operand: NotRequired[Value]
    cases: NotRequired[float | None]
    branches: NotRequired[list[PathBranch]]


class Counterfactual(TypedDict):
    feature: str
    value: float | str
    probability: float


class Explanation(DecisionResponse):
    baseline: float
    path: list[PathStep]
    what_if: list[Counterfactual]


class RowError(TypedDict):
    """A row of a batch that could not be scored. `row` counts from 1."""

    row: int
    reference: str | None
    error: ProblemDetails


# The header of a batch's CSV response that holds `BatchResponse.warnings`, as ASCII JSON.
WARNINGS_HEADER = "Loandesk-Warnings"


class BatchResponse(TypedDict):
    results: list[DecisionResponse | RowError]
    # About the file as a whole, such as skipped rows.
    warnings: list[ApiWarning]


class Review(TypedDict):
    number: int
    created_at: datetime
    reviewer: str
    reviewer_key: str
    decision: Decision
    # The approved amount, if the reviewer gave one.
    amount: float | None
    reasons: list[str]
    note: str | None


class ReportedOutcome(TypedDict):
    outcome: Outcome
    created_at: datetime
    reporter: str


class DecisionDetail(DecisionResponse):
    """The response as it was sent, with the applicant, the caller, reviews and outcomes."""

    applicant: dict[str, Value] | None
    erased: bool
    caller: str
    caller_key: str
    final_decision: Decision
    review: Review | None
    earlier_reviews: list[Review]
    outcome: Outcome | None
    outcome_history: list[ReportedOutcome]
    # The ids of the previous and the next decision on the same application.
    supersedes: str | None
    superseded_by: str | None


class RejectedOutcome(TypedDict):
    row: int
    # `invalid`, `no_match`, `several_matches` or `contradicted`.
    code: str
    parameters: dict[str, Any]
    detail: str


class OutcomeSummary(TypedDict):
    recorded: int
    corrected: int
    unchanged: int
    # About the file as a whole, such as skipped rows.
    warnings: list[ApiWarning]
    rejected: list[RejectedOutcome]
