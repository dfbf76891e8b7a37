"""Erasure of one applicant's data on request. The anonymous part of each decision is kept."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from typing import NamedTuple

from loandesk.inputs.chunks import DatasetChunk
from loandesk.messages import Message
from loandesk.problems import Conflict, NotFound
from loandesk.schemas.admin import ErasurePreview, ErasureSummary
from loandesk.services.batch_jobs.expiry import purge_obsolete_chunks
from loandesk.services.batch_jobs.result_chunks import erase_results
from loandesk.services.chain.appending import chain_erasure
from loandesk.services.decisions.seals import compute_erased_seals
from loandesk.services.jobs import JobRunner
from loandesk.services.permissions import Principal
from loandesk.services.privacy.holds import ResolvedApplicant, index_active_holds
from loandesk.services.privacy.matching import ErasureRequest, find_erasure_matches
from loandesk.services.spool import UploadSpool
from loandesk.store import (
    batch_jobs,
    batch_secrets,
    books,
    decisions,
    events,
    jobs,
    reviews_outcomes,
    rollups,
)
from loandesk.store.books import ChunkKey, ChunkMatch
from loandesk.store.database import Database, Transaction
from loandesk.store.decisions import DecisionRow
from loandesk.store.ids import get_utc_now
from loandesk.workers import tasks
from loandesk.workers.pool import WorkerPool

ERASURE_BATCH_SIZE = 200
_UPLOAD_TIMEOUT_SECONDS = 20


class _ChunkUpdate(NamedTuple):
    key: ChunkKey
    old: DatasetChunk
    new: DatasetChunk


@dataclass(frozen=True)
class ErasureService:
    database: Database
    job_runner: JobRunner
    spool: UploadSpool
    workers: WorkerPool
    secret: bytes

    def preview_erasure(self, actor: Principal, request: ErasureRequest) -> ErasurePreview:
        """Return what `request` matches, and what would prevent its erasure. Change nothing."""
        with self.database.read() as transaction:
            applicant = request.resolve_applicant(transaction, actor, self.secret)
            chunks = _find_chunks(transaction, applicant)
            matches = find_erasure_matches(transaction, request, applicant, chunks)
            return {
                **matches.build_summary(),
                "matches": matches.serialize_groups(),
                "ambiguous": matches.is_ambiguous,
                "hold_id": _find_hold_id(transaction, request, applicant),
            }

    def erase_applicant(self, actor: Principal, request: ErasureRequest) -> ErasureSummary:
        """Erase the matches of `request` from decisions and books, and return the counts."""
        # An upload in progress may hold the applicant, and is about to become a book or decisions.
        deadline = time.monotonic() + _UPLOAD_TIMEOUT_SECONDS
        if not (
            self.spool.wait_for_active_operations(_UPLOAD_TIMEOUT_SECONDS)
            and self.job_runner.wait_for_unfinished_jobs(deadline - time.monotonic())
        ):
            raise self._build_blocked_error()
        # A server may have died between finishing a batch and deleting its upload.
        purge_obsolete_chunks(self.database)
        summary = None
        while summary is None:
            chunks, updates = self._prepare_chunk_updates(actor, request)
            apply_erasure = partial(self._apply_erasure, actor, request, chunks, updates)
            summary = self.database.write(apply_erasure)
        # Also without a match: this may be the repeat of an erasure whose truncation failed.
        self.database.truncate_wal()
        if not any(summary.values()):
            raise NotFound(Message("erasure_no_match"))
        return summary

    def _build_blocked_error(self) -> Conflict:
        with self.database.read() as transaction:
            for job in jobs.list_unfinished_jobs(transaction, "batch"):
                return Conflict(Message("erasure_blocked_by_batch", job_id=job.id))
        return Conflict(Message("erasure_blocked_by_upload"))

    def _prepare_chunk_updates(
        self, actor: Principal, request: ErasureRequest
    ) -> tuple[list[ChunkMatch], list[_ChunkUpdate]]:
        """Return all chunks with the reference, and updates for those that `request` selects.

        This runs outside the write transaction, which blocks decisions.
        """
        with self.database.read() as transaction:
            applicant = request.resolve_applicant(transaction, actor, self.secret)
            chunks = _find_chunks(transaction, applicant)
            matches = find_erasure_matches(transaction, request, applicant, chunks)
            keys = [chunk.key for chunk in matches.chunks]
            old_chunks = books.get_chunks(transaction, keys)
        if not applicant.reference_hash or not keys:
            return chunks, []
        new_chunks = self.workers.call(
            tasks.remove_reference_from_chunks, old_chunks, applicant.reference_hash
        )
        return chunks, list(map(_ChunkUpdate, keys, old_chunks, new_chunks, strict=True))

    def _apply_erasure(
        self,
        actor: Principal,
        request: ErasureRequest,
        chunks: list[ChunkMatch],
        updates: list[_ChunkUpdate],
        transaction: Transaction,
    ) -> ErasureSummary | None:
        """Return the counts erased, or None if a concurrent change has made `updates` stale."""
        applicant = request.resolve_applicant(transaction, actor, self.secret)
        matches = find_erasure_matches(transaction, request, applicant, chunks)
        keys = [chunk.key for chunk in matches.chunks]
        if keys != [update.key for update in updates] or any(
            books.get_chunks(transaction, [update.key]) != [update.old] for update in updates
        ):
            return None
        rows = matches.decisions
        if not rows and not updates and not matches.results:
            return {"decisions": 0, "book_rows": 0}
        if hold_id := _find_hold_id(transaction, request, applicant):
            raise Conflict(Message("applicant_on_hold", hold_id=hold_id))
        if matches.has_several_id_columns and not request.all_matches:
            raise Conflict(Message("erasure_ambiguous_id_columns"))
        if matches.is_ambiguous and not request.all_matches:
            raise Conflict(
                Message(
                    "erasure_ambiguous", caller_count=matches.caller_count, models=matches.models
                )
            )
        for update in updates:
            books.put_chunk(transaction, update.key, update.new)
        for batch in batched(rows, ERASURE_BATCH_SIZE, strict=False):
            erase_rows(transaction, batch, self.secret)
        if reference_hash := applicant.reference_hash:
            for match in matches.results:
                erase_results(transaction, match.key, reference_hash, self.secret)
        job_ids = {match.key.job_id for match in matches.results}
        request_hashes = batch_jobs.list_request_hashes(transaction, job_ids)
        batch_secrets.expire_secrets(transaction, request_hashes)
        batch_jobs.clear_upload_hashes(transaction, job_ids, _collect_batch_hashes(rows))
        jobs.clear_job_errors(transaction, get_utc_now())
        ids = [row.id for row in rows]
        book_rows = sum(update.old.rows - update.new.rows for update in updates)
        events.append_event(transaction, "erasure", actor.id, decisions=ids, book_rows=book_rows)
        return {**matches.build_summary(), "book_rows": book_rows}


def _find_chunks(transaction: Transaction, applicant: ResolvedApplicant) -> list[ChunkMatch]:
    reference_hash = applicant.reference_hash
    return books.find_chunk_matches(transaction, [reference_hash] if reference_hash else [])


def _find_hold_id(
    transaction: Transaction, request: ErasureRequest, applicant: ResolvedApplicant
) -> str | None:
    hold_ids = index_active_holds(transaction)
    return hold_ids.get(request.id) or hold_ids.get(applicant.reference_hash)


def _collect_batch_hashes(rows: Sequence[DecisionRow]) -> set[bytes]:
    return {row.request_hash for row in rows if row.request_hash and row.request_row}


def erase_rows(transaction: Transaction, rows: Sequence[DecisionRow], secret: bytes) -> None:
    """Erase the personal data of `rows`, with their review texts and their monitoring bins."""
    seals = compute_erased_seals(transaction, [row.id for row in rows], secret)
    decisions.erase_decisions(transaction, seals)
    batch_secrets.expire_secrets(transaction, _collect_batch_hashes(rows))
    reviews_outcomes.erase_review_texts(transaction, seals)
    chain_erasure(transaction, seals)
    rollups.invalidate_segments(transaction, [(row.model, row.id) for row in rows])
