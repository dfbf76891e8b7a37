"""The stored values that a decision's seal covers."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection

from loandesk.store.decision_texts import get_decision_texts


class SealedValues(NamedTuple):
    """A decision's columns in their stored text form. The field order is a stored format."""

    id: str
    created_at: str
    caller_key: str
    model: str
    version: str
    policy: str
    language: str
    decision: str
    probability: str
    threshold: str
    points: str
    reasons: str
    warnings: str
    applicant: str | None
    reference: str | None


def get_sealed_values(
    connection: Connection, ids: Collection[str]
) -> list[tuple[SealedValues, bytes]]:
    """Return the sealed values and the stored seal of each decision in `ids`."""
    texts = get_decision_texts(connection, ids, (*SealedValues._fields, "seal"))
    rows = map(SealedValues, *(texts[name] for name in SealedValues._fields), strict=True)
    return list(zip(rows, map(bytes.fromhex, texts["seal"]), strict=True))
