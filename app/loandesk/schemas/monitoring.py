"""Monitoring reports and champion/challenger comparisons. All intervals are 95% intervals."""

from datetime import datetime
from typing import Any, NotRequired, TypedDict

from loandesk.messages import Message
from loandesk.schemas.common import Decision


class Finding(TypedDict):
    code: str
    parameters: dict[str, Any]
    text: str
    feature: NotRequired[str]


def build_finding(message: Message, feature: str | None = None) -> Finding:
    """Return `message` as a finding with English text, optionally about `feature`."""
    finding: Finding = {
        "code": message.code,
        "parameters": message.serialize_parameters(),
        "text": message.render(),
    }
    if feature is not None:
        finding["feature"] = feature
    return finding


class DecisionRates(TypedDict):
    """Counts by decision. The rates are null if there are no decisions."""

    decisions: int
    approve: int
    refer: int
    decline: int
    approval_rate: float | None
    referral_rate: float | None
    decline_rate: float | None


class DecisionVolumes(DecisionRates):
    reviewed: int
    # Approvals and declines that a reviewer reversed. Reviewing a referral is not an override.
    overridden: int
    override_rate: float | None
    # With each reviewed decision replaced by its latest review.
    final_approval_rate: float | None
    # Erased decisions count everywhere except in input drift and group rates.
    erased: int


class ReasonCount(TypedDict):
    code: str
    decisions: int
    # Of the declines and referrals.
    share: float


class BinShare(TypedDict):
    label: str
    # Shares of the training rows, and of the period's decisions.
    expected: float
    actual: float
    decisions: int


class FeatureDrift(TypedDict):
    feature: str
    # Both are null if there are too few decisions.
    psi: float | None
    p_value: float | None
    # Whether the drift is among the findings.
    shifted: bool
    bins: list[BinShare]


class DriftReport(TypedDict):
    score: FeatureDrift
    # By descending PSI.
    inputs: list[FeatureDrift]


class RecentDrift(DriftReport):
    """The drift of the period's latest `decisions`, the first of which was made at `since`."""

    since: datetime
    decisions: int


class Calibration(TypedDict):
    loans: int
    bad: int
    # The next three are null if there are no loans.
    bad_rate: float | None
    predicted_bad_rate: float | None
    # Jeffreys test: near 0, risk is understated; near 1, overstated.
    p_value: float | None


class Performance(Calibration):
    # Null if there are too few good or bad loans.
    auc: float | None
    auc_interval: tuple[float, float] | None


class CalibrationBand(Calibration):
    # The band's range of the probability of good.
    label: str


class CalibrationReport(Performance):
    bands: list[CalibrationBand]


class MonthlyStatistics(DecisionRates, Performance):
    # The month of the decision in UTC, such as 2025-03.
    month: str


class GradeVolume(DecisionRates):
    grade: str


class GradeStatistics(GradeVolume, Calibration):
    """The decisions that were recorded with `grade`, and the outcomes of their loans."""


class GroupRate(TypedDict):
    label: str
    decisions: int
    approved: int
    approval_rate: float
    approval_interval: tuple[float, float]
    # The approval rate divided by the reference group's; null if there is no reference group.
    impact_ratio: float | None
    impact_interval: tuple[float, float] | None


class GroupReport(TypedDict):
    feature: str
    # The group with the highest approval rate among those with enough decisions.
    reference: str | None
    groups: list[GroupRate]


class MonitoringStatistics(TypedDict):
    # Significant changes since training.
    findings: list[Finding]
    # Limits of this report, and defects that may date from training.
    notes: list[Finding]
    volumes: DecisionVolumes
    reasons: list[ReasonCount]
    drift: DriftReport
    # Null if the period has too few decisions to test its end separately.
    recent_drift: RecentDrift | None
    calibration: CalibrationReport
    months: list[MonthlyStatistics]
    groups: list[GroupReport]


class VersionVolume(TypedDict):
    version: int
    decisions: int


class MonitoringReport(MonitoringStatistics):
    model: str
    version: int
    since: datetime | None
    until: datetime | None
    # Every version that made a decision in the period, newest first.
    versions: list[VersionVolume]
    # From training. Approved loans alone give a lower AUC.
    validation_auc: float | None
    # Best first. Empty if no decision has a grade.
    grades: list[GradeStatistics]


class OfferTotals(TypedDict):
    # Both are sums over the approvals. The loss is null without a `loss_given_default`.
    amount: float
    expected_loss: float | None
    # The number of counter-offers, and the sum of their amounts.
    counter_offers: int
    counter_offer_amount: float


class ReplayStatistics(DecisionRates):
    version: int
    # Null for a proposed policy.
    policy: int | None
    threshold: float
    # On loans outside both versions' training data; null if there are too few.
    auc: float | None
    auc_interval: tuple[float, float] | None
    # Among those loans that this version and policy approve.
    approved_bad_rate: float | None
    # Best first. Empty if the policy has no grades.
    grades: list[GradeVolume]
    # Null if the policy has no `offer`.
    offers: OfferTotals | None


class DecisionTransition(TypedDict):
    current: Decision
    candidate: Decision
    applicants: int
    # The ids of the latest few decisions.
    examples: list[str]


class SkippedCounts(TypedDict):
    erased: int
    lacking_input: int
    # Outside a declared `min` or `max`, in another unit, or text where a number is required.
    refused_value: int
    # The number of applicants skipped because of each input.
    inputs: dict[str, int]


class LoanCounts(TypedDict):
    with_outcome: int
    # Excluded, because they are in the training data of either version.
    trained_on: int
    unseen: int
    unseen_bad: int


class Comparison(TypedDict):
    model: str
    replayed: int
    moved: int
    current: ReplayStatistics
    candidate: ReplayStatistics
    # Changed decisions only, most frequent first.
    moves: list[DecisionTransition]
    skipped: SkippedCounts
    loans: LoanCounts
    notes: list[Finding]
