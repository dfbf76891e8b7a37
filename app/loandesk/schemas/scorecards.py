"""The rows of a scorecard, and the characteristic analysis of a candidate input."""

from typing import Literal, NotRequired, TypedDict


class BinDefinition(TypedDict):
    """`bin` is display text; the other members say which values are in the bin."""

    bin: str
    kind: Literal["interval", "categories", "special", "other", "blank"]
    # The interval is [low, high). Null is unbounded.
    low: NotRequired[float | None]
    high: NotRequired[float | None]
    # The categories or special codes.
    values: NotRequired[list[str] | list[float]]


class CardRow(BinDefinition):
    feature: str
    points: float


class CharacteristicBin(BinDefinition):
    """`count` is of rows. The other figures use the sampling weights."""

    count: int
    share: float
    # Both are null for a bin so small that they would disclose a loan's outcome.
    bad_rate: float | None
    weight_of_evidence: float | None


class Correlation(TypedDict):
    feature: str
    correlation: float


class PeriodStability(TypedDict):
    """One calendar period, with the population stability index of its bins against all rows."""

    period: str
    count: int
    psi: float
    information_value: float


class Characteristic(TypedDict):
    feature: str
    information_value: float
    bins: list[CharacteristicBin]
    # Of weights of evidence, strongest first.
    correlations: list[Correlation]
    # Null without a date column.
    stability: list[PeriodStability] | None
