"""Submission of a background batch, whose upload is durable before its job is returned."""

import hashlib
from compression import zstd
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from loandesk.inputs.fingerprints import serialize_payload
from loandesk.messages import Message
from loandesk.problems import StillRunning
from loandesk.services.batch_jobs.execution import BatchExecutor
from loandesk.services.decisions.batch_sources import FileSource
from loandesk.services.decisions.batches import BatchRequest, BatchService, PreparedBatch
from loandesk.services.idempotency import IdempotencyGuard, IdempotentAttempt, build_reuse_error
from loandesk.services.jobs import JobContext, JobRunner
from loandesk.services.permissions import Principal
from loandesk.store import batch_chunks, batch_jobs
from loandesk.store.batch_chunks import ChunkKey
from loandesk.store.batch_jobs import BatchRow
from loandesk.store.database import Database, Transaction
from loandesk.store.ids import get_utc_now
from loandesk.store.repeats import REPEAT_WINDOW

# Each chunk is one commit, which blocks decisions while it runs.
_UPLOAD_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class BatchSubmitter:
    database: Database
    idempotency: IdempotencyGuard
    job_runner: JobRunner
    batches: BatchService
    executor: BatchExecutor
    secret: bytes

    def submit_batch(self, caller: Principal, request: BatchRequest) -> str:
        """Queue a job for `request` and return its id, or that of the job which it repeats."""
        with self.batches.prepare_batch(caller, request) as prepared, ExitStack() as resources:
            attempt, repeat_hash = self._identify_request(caller, request, prepared)

            def insert_unless_repeated(transaction: Transaction) -> JobContext | str:
                since = get_utc_now() - REPEAT_WINDOW if request.idempotency_key is None else None
                if existing := batch_jobs.find_repeated_batch(transaction, repeat_hash, since):
                    _check_repeat(existing, attempt)
                    return existing.job_id
                self.job_runner.check_capacity("batch")
                model = prepared.state.context.deployment.model
                job = self.job_runner.insert_job(transaction, "batch", caller, model, resources)
                row = _build_row(job.id, prepared, attempt, repeat_hash)
                batch_jobs.insert_batch(transaction, row)
                return job

            job = self.database.write(insert_unless_repeated)
            if isinstance(job, str):
                return job
            _store_upload(job, prepared.source.path)
            self.job_runner.queue_job(job, self.executor.run_batch, resources)
            return job.id

    def _identify_request(
        self, caller: Principal, request: BatchRequest, prepared: PreparedBatch
    ) -> tuple[IdempotentAttempt | None, bytes]:
        """Return the idempotency hashes of `request`, and the hash that its repeats share."""
        attempt = prepared.state.attempt
        if request.idempotency_key is None:
            identity = prepared.describe_content()
        else:
            # A synchronous dry run ignores its key, so `prepared` has no hashes for one.
            if attempt is None:
                content_hash = prepared.source.hash_content()
                payload = [*request.options, request.candidate_version, content_hash]
                attempt = self.idempotency.build_attempt(caller, request.idempotency_key, payload)
            identity = [attempt.request_hash.hex()]
        data = serialize_payload([caller.family[0], request.record, identity])
        hasher = hashlib.blake2b(data, key=self.secret, digest_size=16, person=b"batch job")
        return attempt, hasher.digest()


def _check_repeat(existing: BatchRow, attempt: IdempotentAttempt | None) -> None:
    if attempt and attempt.payload_hash != existing.payload_hash:
        raise build_reuse_error()
    # Until its upload is complete, the job would not survive its server.
    if not existing.is_uploaded:
        raise StillRunning(Message("idempotency_key_in_progress"))


def _build_row(
    job_id: str, prepared: PreparedBatch, attempt: IdempotentAttempt | None, repeat_hash: bytes
) -> BatchRow:
    source, state = prepared
    return BatchRow(
        job_id=job_id,
        version=state.context.deployment.version,
        policy=state.context.deployment.policy,
        threshold=state.context.threshold,
        language=state.context.language,
        record=state.record,
        file_options=source.options.model_dump() if isinstance(source, FileSource) else None,
        counts_label_rows=isinstance(source, FileSource) and source.counts_label_rows,
        repeat_hash=repeat_hash,
        request_hash=state.attempt.request_hash if state.attempt else None,
        payload_hash=attempt.payload_hash if attempt else None,
    )


def _store_upload(job: JobContext, path: Path) -> None:
    with path.open("rb") as file:
        for position, block in enumerate(iter(partial(file.read, _UPLOAD_CHUNK_BYTES), b"")):
            key, content = ChunkKey(job.id, position), zstd.compress(block, level=1)
            job.write(partial(batch_chunks.insert_upload_chunk, key=key, content=content))
    job.write(partial(batch_jobs.update_batch, job_id=job.id, is_uploaded=True))
