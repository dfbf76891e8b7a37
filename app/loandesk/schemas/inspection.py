"""The response that shows how a file would be read."""

from typing import Any, Literal, NotRequired, TypedDict

from loandesk.schemas.common import ApiWarning
from loandesk.schemas.scorecards import Characteristic


class InspectedColumn(TypedDict):
    """`role` applies if the spec does not mention the column; `problem` would stop training."""

    name: str
    type: Literal["number", "category", "date", "text"]
    unit: str | None
    blanks: int
    examples: list[str]
    role: str
    reason: str | None
    reason_code: str | None
    reason_parameters: dict[str, Any]
    problem: str | None
    problem_code: str | None
    problem_parameters: dict[str, Any]


class TargetCandidate(TypedDict):
    """A column with few distinct values, and the row count of each value."""

    name: str
    values: dict[str, int]


class Inspection(TypedDict):
    """`possible_targets` is ordered by number of distinct values, then from right to left."""

    rows: int
    columns: list[InspectedColumn]
    possible_targets: list[TargetCandidate]
    warnings: list[ApiWarning]
    # Present if the spec names a target.
    characteristics: NotRequired[list[Characteristic]]
