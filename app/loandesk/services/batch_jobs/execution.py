"""The job function of a background batch, which continues from the batch's stored state.

Decisions are unique by request hash and row number, so no row is recorded twice, even by two
servers at once. Results and progress are written under the job's lease.
"""

from collections.abc import Iterator
from compression import zstd
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from loandesk.inputs.spec import FileOptions
from loandesk.messages import Message
from loandesk.problems import Conflict, Unauthenticated
from loandesk.scoring.batches import DecidedSlice
from loandesk.services.access import AccessService
from loandesk.services.batch_jobs.result_chunks import EncodedChunk, encode_results
from loandesk.services.decisions.batch_sources import FileSource
from loandesk.services.decisions.batches import BatchService, BatchState, compute_commit_size
from loandesk.services.decisions.pipeline import DecisionContext
from loandesk.services.idempotency import IdempotentAttempt
from loandesk.services.jobs import JobContext
from loandesk.services.models.registry import ModelRegistry
from loandesk.services.spool import UploadSpool
from loandesk.store import batch_chunks, batch_jobs, installation, jobs
from loandesk.store.batch_chunks import ChunkKey
from loandesk.store.batch_jobs import BatchRow
from loandesk.store.database import Database, Transaction

# A dry run commits only its compressed results, so its chunks can be larger.
_DRY_CHUNK_ROWS = 2048


@dataclass(frozen=True)
class BatchExecutor:
    database: Database
    access: AccessService
    registry: ModelRegistry
    batches: BatchService
    spool: UploadSpool
    secret: bytes

    def run_batch(self, job: JobContext) -> None:
        """Score the rows of `job` that have no stored result."""
        job.update_job(state="running", stage="reading")
        with self.database.read() as transaction:
            batch = batch_jobs.get_batch(transaction, job.id)
        if not batch.is_uploaded:
            raise Conflict(Message("batch_upload_incomplete"))
        revision = self._refresh_caches(None)
        state = self._load_state(batch)
        with self.spool.store_chunks(self._iterate_upload(job)) as path:
            row_count, slices = self._read_slices(job, batch, state, path)
            scored_count = batch.scored_row_count
            with closing(self.batches.commit_slices(state, slices)) as result_slices:
                for results in result_slices:
                    key = ChunkKey(job.id, scored_count + 1)
                    chunk = encode_results(results, self.secret)
                    scored_count += results.row_count
                    revision = self._refresh_caches(revision)
                    job.write(partial(_store_chunk, key, chunk, scored_count, row_count))
                    job.check_cancelled()

    def _refresh_caches(self, known_revision: int | None) -> int:
        """Reload keys and models if the revision differs from `known_revision`, and return it.

        Requests otherwise drive that refresh, and a replica may be receiving none.
        """
        with self.database.read() as transaction:
            revision = installation.get_revision(transaction)
        if revision != known_revision:
            self.access.refresh_cache()
            self.registry.refresh_cache()
        return revision

    def _load_state(self, batch: BatchRow) -> BatchState:
        attempt = original = None
        with self.database.read() as transaction:
            job = jobs.find_job(transaction, batch.job_id)
            if batch.record and batch.request_hash and batch.payload_hash is not None:
                attempt = IdempotentAttempt.from_hashes(batch.request_hash, batch.payload_hash)
                # A synchronous request may have used the key while this job was queued.
                original = attempt.find_decision(transaction)
        assert job
        caller = self.access.find_principal(job.author_key)
        if caller is None:
            raise Unauthenticated(Message("key_revoked_during_request"))
        if original:
            context = DecisionContext.from_row(self.registry, original)
            if (original.version, original.policy) != (batch.version, batch.policy):
                values: dict[str, Any] = {"version": original.version, "policy": original.policy}
                self.database.write(partial(batch_jobs.update_batch, job_id=job.id, **values))
        else:
            deployment = self.registry.get_deployment(job.model, batch.version, batch.policy)
            context = DecisionContext(deployment, batch.threshold, batch.language)
        return BatchState(
            caller, context, batch.record, attempt, rejects_concurrent_use=False, is_resumed=True
        )

    def _iterate_upload(self, job: JobContext) -> Iterator[bytes]:
        with self.database.read() as transaction:
            keys = batch_chunks.list_chunk_keys(transaction, "upload", job.id)
        for key in keys:
            job.check_cancelled()
            with self.database.read() as transaction:
                content = batch_chunks.find_chunk(transaction, "upload", key)
            if content is not None:
                yield zstd.decompress(content)
        # Chunks are deleted only after the job has finished, so a valid lease proves completeness.
        job.update_job(stage="reading")
        job.check_cancelled()

    def _read_slices(
        self, job: JobContext, batch: BatchRow, state: BatchState, path: Path
    ) -> tuple[int, Iterator[DecidedSlice]]:
        """Return the row count of the upload at `path`, and its slices that are still unscored."""
        options = None if batch.file_options is None else FileOptions(**batch.file_options)
        source = self.batches.create_source(path, options)
        if isinstance(source, FileSource):
            source = replace(source, counts_label_rows=batch.counts_label_rows)
        (row_count, warnings), slices = source.decide_rows(state.context, record=batch.record)
        job.write(
            partial(batch_jobs.update_batch, job_id=job.id, row_count=row_count, warnings=warnings)
        )
        size = compute_commit_size(state.context) if batch.record else _DRY_CHUNK_ROWS
        first_row = batch.scored_row_count + 1
        return row_count, (part for each in slices for part in each.split(size, first_row))


def _store_chunk(
    key: ChunkKey, chunk: EncodedChunk, scored_count: int, row_count: int, transaction: Transaction
) -> None:
    batch_chunks.insert_result_chunk(transaction, key, *chunk)
    batch_jobs.update_batch(transaction, key.job_id, scored_row_count=scored_count)
    jobs.update_job(transaction, key.job_id, stage="scoring", progress=scored_count / row_count)
