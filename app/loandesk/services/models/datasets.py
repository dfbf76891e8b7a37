"""Read-only views of loan data: an upload's columns, recorded loans, and a stored book's points."""

import hashlib
import threading
from collections.abc import Collection, Iterator
from datetime import datetime
from itertools import groupby
from typing import BinaryIO

import numpy as np

from loandesk.inputs.chunks import DatasetChunk
from loandesk.inputs.columns import Row
from loandesk.inputs.limits import Limits
from loandesk.inputs.recorded import RecordedLoan, RecordedLoanGroup
from loandesk.inputs.spec import FileOptions
from loandesk.learning.spec import TRAINING_SPEC_ADAPTER
from loandesk.schemas.inspection import Inspection
from loandesk.services.models.lookup import get_version_row
from loandesk.services.models.registry import ModelRegistry
from loandesk.services.spool import UploadSpool
from loandesk.store import books, recorded_loans
from loandesk.store.database import Database, Transaction
from loandesk.workers import tasks
from loandesk.workers.pool import WorkerPool
from loandesk.workers.types import TrainingPoints

_LOAN_PAGE_SIZE = 1000
_MAX_SAMPLED_CHUNKS = 3


class DatasetService:
    def __init__(
        self,
        database: Database,
        registry: ModelRegistry,
        spool: UploadSpool,
        workers: WorkerPool,
        limits: Limits,
    ) -> None:
        self._database = database
        self._registry = registry
        self._spool = spool
        self._workers = workers
        self._limits = limits
        # The last result, for the threshold slider. The key includes a hash of the chunks, so
        # that an erasure invalidates it.
        self._cached_points: dict[tuple[str, int, bytes], TrainingPoints] = {}
        self._points_lock = threading.Lock()

    def inspect_upload(self, upload: BinaryIO, options: FileOptions) -> Inspection:
        """Return how `upload` would be read for training, without storing it."""
        with self._spool.store_upload(upload) as path:
            return self._workers.call(tasks.inspect_file, path, options, self._limits)

    def iterate_recorded_loans(
        self, model: str, reported_before: datetime
    ) -> Iterator[RecordedLoanGroup]:
        """Yield the unerased loans of `model` with an outcome before `reported_before`.

        A version stores only that timestamp and no copy, so erasing a decision is sufficient.
        """
        cursor = None
        while True:
            with self._database.read() as transaction:
                rows = recorded_loans.list_loans(
                    transaction, model, reported_before, cursor, _LOAN_PAGE_SIZE
                )
            if not rows:
                return
            for version, version_rows in groupby(rows, lambda row: row.version):
                loans = [
                    RecordedLoan(row.reference_hash, row.applicant, row.latest_outcome == "good")
                    for row in version_rows
                    if row.applicant is not None
                ]
                artifact = self._registry.get_artifact(model, version)
                yield RecordedLoanGroup(artifact.numeric_columns, loans)
            cursor = rows[-1].id

    def sample_book_rows(self, name: str, number: int, field_names: Collection[str]) -> list[Row]:
        """Return sample rows of version `number`'s book, with the `field_names` that it stores."""
        columns = [c for c in self._registry.get_artifact(name, number).columns if c.type]
        with self._database.read() as transaction:
            chunks = _sample_chunks(transaction, get_version_row(transaction, name, number).book)
        selected = [column for column in columns if column.name in field_names]
        return self._workers.call(tasks.read_book_rows, chunks, selected) if chunks else []

    def sample_training_points(self, name: str, number: int) -> TrainingPoints | None:
        """Return sample rows of version `number`, or None unless it has two numeric features."""
        axes = self._registry.get_artifact(name, number).feature_columns
        if len(axes) != 2 or not all(axis.range for axis in axes):
            return None
        with self._database.read() as transaction:
            version = get_version_row(transaction, name, number)
            if version.book is None:
                return None
            chunks = _sample_chunks(transaction, version.book)
        cache_key = name, number, hashlib.sha256(b"".join(c.cells for c in chunks)).digest()
        with self._points_lock:
            if cache_key not in self._cached_points:
                spec = TRAINING_SPEC_ADAPTER.validate_python(version.report["spec"])
                points = self._workers.call(tasks.sample_training_points, chunks, spec, axes)
                self._cached_points = {cache_key: points}
            return self._cached_points[cache_key]


def _sample_chunks(transaction: Transaction, book_id: str | None) -> list[DatasetChunk]:
    """Return evenly spaced chunks, because a book may be sorted; none if it is deleted."""
    if book_id is None or not books.is_book_stored(transaction, book_id):
        return []
    keys = books.list_chunk_keys(transaction, book_id)
    indices = np.linspace(0, len(keys) - 1, min(len(keys), _MAX_SAMPLED_CHUNKS))
    return books.get_chunks(transaction, [keys[round(index)] for index in indices])
