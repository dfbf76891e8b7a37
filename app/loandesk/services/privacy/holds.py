"""Legal holds, which exempt an applicant's data from erasure and retention."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

from pydantic import Field, model_validator

from loandesk.base_models import StrictModel
from loandesk.inputs.references import hash_reference
from loandesk.messages import Message, MessageError
from loandesk.problems import Conflict, NotFound
from loandesk.schemas.admin import Hold
from loandesk.schemas.common import Page, build_single_page
from loandesk.services.access import AccessService
from loandesk.services.decisions.queries import get_visible_row
from loandesk.services.permissions import Principal
from loandesk.store import books, decisions, events, holds
from loandesk.store.database import Database, Transaction
from loandesk.store.decisions import DecisionRow
from loandesk.store.holds import HoldRow
from loandesk.store.ids import generate_id, get_utc_now


class ResolvedApplicant(NamedTuple):
    # None if the applicant was selected by reference.
    decision: DecisionRow | None
    reference_hash: bytes | None


class ApplicantSelector(StrictModel):
    """An applicant, identified by a reference or by the id of one of their decisions."""

    id: str | None = Field(None, min_length=1, max_length=200)
    reference: str | None = Field(None, min_length=1, max_length=200)

    @model_validator(mode="after")
    def _check_one_identifier(self) -> Self:
        if (self.id is None) == (self.reference is None):
            raise MessageError(Message("id_or_reference_required"))
        return self

    def resolve_applicant(
        self, transaction: Transaction, actor: Principal, secret: bytes
    ) -> ResolvedApplicant:
        if self.reference is not None:
            return ResolvedApplicant(None, hash_reference(secret, self.reference))
        row = get_visible_row(transaction, actor, self.id or "")
        return ResolvedApplicant(row, row.reference_hash)


class HoldRequest(ApplicantSelector):
    note: str | None = Field(None, max_length=1000)


def index_active_holds(transaction: Transaction) -> dict[str | bytes | None, str]:
    """Return a map from each held decision id and reference hash to the id of a hold on it."""
    return {
        subject: hold.id
        for hold in holds.list_active_holds(transaction)
        for subject in (hold.decision_id, hold.reference_hash)
        if subject
    }


class HoldService:
    def __init__(self, database: Database, access: AccessService, secret: bytes) -> None:
        self._database = database
        self._access = access
        self._secret = secret

    def create_hold(self, actor: Principal, request: HoldRequest) -> Hold:
        def insert_hold(transaction: Transaction) -> HoldRow:
            decision, reference_hash = request.resolve_applicant(transaction, actor, self._secret)
            if decision and decision.applicant is None:
                raise Conflict(Message("applicant_already_erased"))
            row = HoldRow(
                id=generate_id(),
                created_at=get_utc_now(),
                author_key=actor.id,
                decision_id=request.id,
                reference=decision.reference if decision else request.reference,
                reference_hash=reference_hash,
                note=request.note,
            )
            holds.insert_hold(transaction, row)
            events.append_event(transaction, "hold_placed", actor.id, hold=row.id)
            return row

        return self._serialize_holds([self._database.write(insert_hold)])[0]

    def release_hold(self, actor: Principal, hold_id: str) -> None:
        def mark_released(transaction: Transaction) -> None:
            if not holds.release_hold(transaction, hold_id):
                raise NotFound(Message("hold_not_found"))
            events.append_event(transaction, "hold_released", actor.id, hold=hold_id)

        self._database.write(mark_released)

    def list_holds(self) -> Page[Hold]:
        """Return the active holds, newest first."""
        with self._database.read() as transaction:
            rows = holds.list_active_holds(transaction)
        return build_single_page(self._serialize_holds(rows))

    def _serialize_holds(self, rows: Sequence[HoldRow]) -> list[Hold]:
        hashes = {row.reference_hash for row in rows if row.reference_hash}
        with self._database.read() as transaction:
            identities = decisions.find_identities(transaction, (), hashes)
            chunks = books.find_chunk_matches(transaction, hashes)
        # A hold without a reference covers one decision.
        decision_counts = Counter([None, *(identity.reference_hash for identity in identities)])
        book_row_counts: Counter[bytes | None] = Counter()
        for chunk in chunks:
            book_row_counts[chunk.reference_hash] += chunk.row_count
        return [
            self._serialize_hold(
                row, decision_counts[row.reference_hash], book_row_counts[row.reference_hash]
            )
            for row in rows
        ]

    def _serialize_hold(self, row: HoldRow, decision_count: int, book_row_count: int) -> Hold:
        return {
            "id": row.id,
            "created_at": row.created_at,
            "author": self._access.get_name(row.author_key),
            "decision_id": row.decision_id,
            "reference": row.reference,
            "note": row.note,
            "decisions": decision_count,
            "book_rows": book_row_count,
        }
