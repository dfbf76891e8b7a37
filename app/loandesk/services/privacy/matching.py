"""Finding the decisions and book rows that an erasure request selects."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import Field, model_validator

from loandesk.messages import Message, MessageError
from loandesk.schemas.admin import ErasureMatch, ErasureSummary
from loandesk.services.privacy.holds import ApplicantSelector, ResolvedApplicant
from loandesk.store import batch_chunks, decisions, keys
from loandesk.store.batch_chunks import ResultMatch
from loandesk.store.books import ChunkMatch
from loandesk.store.database import Transaction
from loandesk.store.decision_search import DecisionFilter
from loandesk.store.decisions import DecisionRow
from loandesk.store.keys import KeyRow


class ErasureRequest(ApplicantSelector):
    caller: str | None = Field(
        None, min_length=1, max_length=200, description="Only this key's, by its name or id."
    )
    model: str | None = Field(None, min_length=1, max_length=200, description="Only this model's.")
    all_matches: bool = Field(False, description="Erase matches that may be different people.")

    @model_validator(mode="after")
    def _check_filters(self) -> Self:
        if self.id is not None and (self.caller or self.model or self.all_matches):
            raise MessageError(Message("erasure_filters_need_reference"))
        return self


@dataclass(frozen=True)
class ErasureMatches:
    decisions: list[DecisionRow]
    chunks: list[ChunkMatch]
    # For each caller key in `decisions`, the newest key of its family.
    callers: dict[str, KeyRow]
    # Temporary copies, which do not count towards ambiguity.
    results: list[ResultMatch]

    def build_summary(self) -> ErasureSummary:
        summary: ErasureSummary = {
            "decisions": len(self.decisions),
            "book_rows": sum(chunk.row_count for chunk in self.chunks),
        }
        if self.results:
            summary["result_rows"] = sum(match.row_count for match in self.results)
        return summary

    @property
    def caller_count(self) -> int:
        return len({key.family for key in self.callers.values()})

    @property
    def models(self) -> list[str]:
        return sorted(
            {row.model for row in self.decisions} | {chunk.model for chunk in self.chunks}
        )

    @property
    def is_ambiguous(self) -> bool:
        """Whether the matches may be different people, whose references are equal by chance."""
        return self.caller_count > 1 or len(self.models) > 1 or self.has_several_id_columns

    @property
    def has_several_id_columns(self) -> bool:
        """Whether a book matches in two columns, such as loan 1042 and customer 1042."""
        columns = {(chunk.key.book, index) for chunk in self.chunks for index in chunk.id_columns}
        return len(columns) > len({book for book, _ in columns})

    def serialize_groups(self) -> list[ErasureMatch]:
        """Return one item per application, and then one per book."""
        decision_counts = Counter(
            (self.callers[row.caller_key], row.model) for row in self.decisions
        )
        book_row_counts: Counter[tuple[str, str]] = Counter()
        for chunk in self.chunks:
            book_row_counts[chunk.key.book, chunk.model] += chunk.row_count
        applications: list[ErasureMatch] = [
            {
                "model": model,
                "caller": key.name,
                "caller_key": key.id,
                "book": None,
                "decisions": count,
                "book_rows": 0,
            }
            for (key, model), count in decision_counts.items()
        ]
        books: list[ErasureMatch] = [
            {
                "model": model,
                "caller": None,
                "caller_key": None,
                "book": book_id,
                "decisions": 0,
                "book_rows": count,
            }
            for (book_id, model), count in book_row_counts.items()
        ]
        return applications + books


def find_erasure_matches(
    transaction: Transaction,
    request: ErasureRequest,
    applicant: ResolvedApplicant,
    chunks: Sequence[ChunkMatch],
) -> ErasureMatches:
    """Return what `request` selects among the decisions of `applicant` and its book `chunks`."""
    decision, reference_hash = applicant
    caller, model = request.caller, request.model
    if decision:
        caller, model = decision.caller_key, decision.model
    key_rows = keys.list_keys(transaction)
    rows = [decision] if decision and decision.applicant is not None else []
    caller_keys = None if caller is None else _list_family_keys(key_rows, caller)
    results = []
    if reference_hash:
        results = batch_chunks.find_result_matches(transaction, reference_hash)
        conditions = DecisionFilter(
            reference_hashes=[reference_hash], model=model, caller_keys=caller_keys
        )
        rows = decisions.list_decisions(transaction, conditions, None)
    # A book has no caller, so a caller selects the books of the models that it has matches in.
    if caller_keys is not None:
        models = {row.model for row in rows}
        chunks = [chunk for chunk in chunks if chunk.model in models]
        # Like a book, another caller's dry run is a copy of this caller's applicants.
        results = [
            match
            for match in results
            if match.author_key in caller_keys or (not match.record and match.model in models)
        ]
    newest_keys = {key.family: key for key in key_rows}
    matched_keys = {row.caller_key for row in rows}
    return ErasureMatches(
        rows,
        [chunk for chunk in chunks if model in (None, chunk.model)],
        {key.id: newest_keys[key.family] for key in key_rows if key.id in matched_keys},
        [match for match in results if model in (None, match.model)],
    )


def _list_family_keys(key_rows: Sequence[KeyRow], id_or_name: str) -> tuple[str, ...]:
    """Return the ids of the key with `id_or_name` and of all keys related to it by rotation."""
    named_keys = [key for key in key_rows if key.id == id_or_name] or [
        key for key in key_rows if key.name == id_or_name
    ]
    families = {key.family for key in named_keys}
    return tuple(key.id for key in key_rows if key.family in families)
