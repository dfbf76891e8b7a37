"""Findings: what determined the decisions of some rows, other than their scores."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from loandesk.columnar import Mask
from loandesk.inputs.columns import Column
from loandesk.scoring.rules import BoundRule


class FindingKind(Enum):
    MATCHED_RULE = auto()
    OVER_LIMIT = auto()
    # A rule or a limit could not be evaluated on the column.
    UNCHECKED = auto()
    # The value is outside the range that the policy accepts.
    IMPLAUSIBLE = auto()
    # The training data does not support the value, or its absence.
    UNSUPPORTED_VALUE = auto()
    UNSUPPORTED_BLANK = auto()


class Finding(NamedTuple):
    kind: FindingKind
    subject: BoundRule | Column
    # True for each row to which the finding applies.
    mask: Mask


def list_findings(
    kind: FindingKind, subjects: Sequence[BoundRule | Column], masks: Mask
) -> list[Finding]:
    """Return a finding for each of `subjects` whose row of `masks` is True anywhere."""
    if not np.count_nonzero(masks):
        return []
    indices = masks.any(axis=1).nonzero()[0].tolist()
    return [Finding(kind, subjects[index], masks[index]) for index in indices]
