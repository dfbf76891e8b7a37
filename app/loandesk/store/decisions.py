"""Queries on recorded decisions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, bindparam, select, update

from loandesk.messages import Language
from loandesk.schemas.common import Decision, Value
from loandesk.schemas.decisions import RESULT_FIELDS, DecisionResult
from loandesk.store import metadata_index
from loandesk.store.decision_search import DecisionFilter, build_final_decision, list_decision_ids
from loandesk.store.erased_batch_rows import insert_tombstones
from loandesk.store.schema import decisions, keys
from loandesk.store.stored_values import build_membership_test

ERASABLE_COLUMNS = (
    *("applicant", "reference", "reference_hash"),
    *("payload_hash", "request_hash", "request_row"),
    *("offer", "counter_offer", "metadata"),
)


@dataclass(frozen=True, slots=True)
class DecisionRow:
    # One column for each of RESULT_FIELDS.
    result: DecisionResult
    id: str
    created_at: datetime
    caller_key: str
    model: str
    version: int
    policy: int
    language: Language
    threshold: float
    # None once erased, like all of ERASABLE_COLUMNS.
    applicant: dict[str, Value] | None
    metadata: dict[str, str] | None
    reference: str | None
    reference_hash: bytes | None
    payload_hash: bytes | None
    request_hash: bytes | None
    request_row: int | None
    seal: bytes
    explanation_revision: int


class DecisionIdentity(NamedTuple):
    id: str
    reference_hash: bytes | None
    caller_key: str
    model: str
    # The first of the keys related to `caller_key` by rotation.
    caller_family: str
    # The latest review's decision, or else the recorded one.
    final_decision: Decision

    @property
    def application(self) -> tuple[bytes | str, str, str]:
        """The value that an application's decisions share. Without a reference, it is unique."""
        return self.reference_hash or self.id, self.model, self.caller_family


_SELECT_DECISIONS = select(*decisions.c[*RESULT_FIELDS, *DecisionRow.__match_args__[1:]])
_SELECT_IDENTITIES = select(
    *decisions.c["id", "reference_hash", "caller_key", "model"],
    select(keys.c.family).where(keys.c.id == decisions.c.caller_key).scalar_subquery(),
    build_final_decision(),
)


def list_decisions(
    connection: Connection,
    conditions: DecisionFilter,
    limit: int | None,
    cursor: str | None = None,
    *,
    oldest_first: bool = False,
) -> list[DecisionRow]:
    """Return the rows of the ids that `list_decision_ids` returns for the same arguments."""
    ids = list_decision_ids(connection, conditions, limit, cursor, oldest_first=oldest_first)
    has_id = build_membership_test(connection.dialect.name, decisions.c.id, ids)
    rows = _fetch_decisions(connection, _SELECT_DECISIONS.where(has_id)) if ids else []
    return sorted(rows, key=attrgetter("id"), reverse=not oldest_first)


def find_identities(
    connection: Connection, ids: Collection[str], reference_hashes: Collection[bytes]
) -> list[DecisionIdentity]:
    """Return the decisions that have any of `ids` or any of `reference_hashes`."""
    conditions = []
    if ids:
        conditions.append(build_membership_test(connection.dialect.name, decisions.c.id, ids))
    if reference_hashes:
        conditions.append(decisions.c.reference_hash.in_(reference_hashes))
    results = (connection.execute(_SELECT_IDENTITIES.where(each)).all() for each in conditions)
    return list({row[0]: DecisionIdentity._make(row) for rows in results for row in rows}.values())


def find_first_in_request(connection: Connection, request_hash: bytes) -> DecisionRow | None:
    """Return the first decision of `request_hash` that is not erased."""
    query = _SELECT_DECISIONS.where(decisions.c.request_hash == request_hash)
    query = query.order_by(decisions.c.request_row).limit(1)
    return next(iter(_fetch_decisions(connection, query)), None)


def get_request_rows(
    connection: Connection, request_hash: bytes, first_row: int, last_row: int
) -> dict[int, DecisionRow]:
    """Return the decisions of `request_hash` from `first_row` to `last_row`, by row number."""
    query = _SELECT_DECISIONS.where(
        decisions.c.request_hash == request_hash,
        decisions.c.request_row.between(first_row, last_row),
    )
    return {row.request_row or 0: row for row in _fetch_decisions(connection, query)}


def erase_decisions(connection: Connection, seals_by_id: Mapping[str, bytes]) -> None:
    """Null the ERASABLE_COLUMNS of each decision in `seals_by_id`, and store its new seal."""
    if seals_by_id:
        insert_tombstones(connection, seals_by_id.keys())
        metadata_index.delete_entries(connection, seals_by_id.keys())
        connection.execute(
            update(decisions)
            .where(decisions.c.id == bindparam("erased_id"))
            .values(seal=bindparam("new_seal"), **dict.fromkeys(ERASABLE_COLUMNS)),
            [{"erased_id": id, "new_seal": seal} for id, seal in seals_by_id.items()],
        )


def _fetch_decisions(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[DecisionRow]:
    def build_row(values: Sequence[Any]) -> DecisionRow:
        pairs = zip(RESULT_FIELDS, values, strict=False)
        result: Any = {name: value for name, value in pairs if value is not None}
        return DecisionRow(result, *values[len(RESULT_FIELDS) :])

    return list(map(build_row, connection.execute(query).all()))
