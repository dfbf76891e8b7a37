"""Deletion of batches' uploads, results and secrets, once they are no longer needed."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import batched
from typing import get_args

from loandesk.messages import Message
from loandesk.problems import Conflict
from loandesk.services.jobs import fail_job
from loandesk.store import batch_chunks, batch_jobs, batch_secrets, jobs
from loandesk.store.batch_chunks import ChunkKey, ChunkKind
from loandesk.store.database import Database, Transaction
from loandesk.store.ids import get_utc_now

RESULTS_LIFETIME = timedelta(days=7)
EXPIRY_INTERVAL_SECONDS = 600
# Few enough that decisions are committed in between.
_DELETIONS_PER_COMMIT = 8


@dataclass(frozen=True)
class BatchExpiry:
    database: Database
    retention_days: int | None

    def compute_expiry_time(self, created_at: datetime, finished_at: datetime) -> datetime:
        """Return when the results of a job with these two times are deleted."""
        expiry_time = finished_at + RESULTS_LIFETIME
        if self.retention_days:
            return min(expiry_time, created_at + timedelta(days=self.retention_days))
        return expiry_time

    def delete_expired_data(self, _stop_event: threading.Event | None = None) -> None:
        """Delete results after RESULTS_LIFETIME, and uploads and results after `retention_days`."""
        now = get_utc_now()
        cutoff = now - timedelta(days=self.retention_days) if self.retention_days else None
        with self.database.read() as transaction:
            unfinished_jobs = jobs.list_unfinished_jobs(transaction, "batch")
            expired_ids = batch_jobs.list_expirable_ids(transaction, now - RESULTS_LIFETIME, cutoff)
        for job in unfinished_jobs:
            if cutoff and job.created_at < cutoff:
                problem = Conflict(Message("batch_upload_expired"))
                self.database.write(partial(fail_job, job_id=job.id, problem=problem))
        for job_ids in batched(expired_ids, _DELETIONS_PER_COMMIT, strict=False):
            self.database.write(partial(batch_jobs.expire_batches, job_ids=job_ids))
        purge_obsolete_chunks(self.database)
        if self.database.write(batch_secrets.delete_expired_secrets):
            # This fails while a backup is reading. Later commits then overwrite the log.
            with suppress(Conflict):
                self.database.truncate_wal()


def purge_obsolete_chunks(database: Database) -> None:
    """Delete the uploads of finished jobs, and the results that can no longer be fetched."""
    for kind in get_args(ChunkKind.__value__):
        with database.read() as transaction:
            chunk_keys = batch_chunks.list_obsolete_chunk_keys(transaction, kind)
        for keys in batched(chunk_keys, _DELETIONS_PER_COMMIT, strict=False):
            database.write(partial(_delete_chunks, kind, keys))


def _delete_chunks(kind: ChunkKind, keys: tuple[ChunkKey, ...], transaction: Transaction) -> None:
    for key in keys:
        batch_chunks.delete_chunk(transaction, kind, key)
