"""A version's metrics on held-out rows."""

from typing import Literal, NotRequired, TypedDict

type ValidationMethod = Literal["folds", "holdout", "latest", "supplied"]


class Cutoff(TypedDict):
    """The effect of a threshold. `bad_rate` is among approved loans, and null if there are none."""

    threshold: float
    approval_rate: float
    bad_rate: float | None
    # The threshold in points. Absent from `cutoffs`, and from a version of release 0.1.0.
    points: NotRequired[int]
    # In a preview with a margin: the profit per unit applied for, and whether it is the highest.
    expected_profit: NotRequired[float]
    most_profitable: NotRequired[bool]


class RocPoint(TypedDict):
    """The shares of bad loans and of good loans that one threshold approves."""

    bad_approved: float
    good_approved: float


class CalibrationPoint(TypedDict):
    """A score band's mean predicted probability of good, and its observed share of good loans."""

    predicted: float
    observed: float
    rows: int


class FeatureImportance(TypedDict):
    """The decrease in AUC when the values of `feature` are permuted."""

    feature: str
    auc_loss: float


class Validation(TypedDict):
    """Metrics on held-out rows. `auc_interval` is a 95% interval.

    `calibration_slope` is ideally 1, lower if overconfident, and null if no finite slope exists.
    """

    method: ValidationMethod
    rows: int
    auc: float
    auc_interval: tuple[float, float]
    gini: float
    ks: float
    brier: float
    log_loss: float
    calibration_slope: float | None
    roc: list[RocPoint]
    calibration: list[CalibrationPoint]
    importance: list[FeatureImportance]
    cutoffs: list[Cutoff]
