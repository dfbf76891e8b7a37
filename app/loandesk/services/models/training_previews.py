"""Previews of a training, on an upload or on the stored book of a version. Nothing is stored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, cast

from loandesk.inputs.limits import Limits
from loandesk.learning.spec import TrainingSpec
from loandesk.schemas.inspection import Inspection
from loandesk.services.models.books import BookService
from loandesk.services.models.lookup import get_book_id, get_version_row
from loandesk.services.spool import UploadSpool
from loandesk.store.database import Database
from loandesk.workers import tasks
from loandesk.workers.pool import WorkerPool
from loandesk.workers.preview_types import PreviewTask, TrainingPreview
from loandesk.workers.process import Channel


@dataclass(frozen=True)
class VersionBook:
    """The book that version `number` of `model` was trained on."""

    model: str
    number: int


@dataclass(frozen=True)
class TrainingPreviewService:
    database: Database
    books: BookService
    spool: UploadSpool
    workers: WorkerPool
    limits: Limits

    def inspect_stored_book(self, book: VersionBook) -> Inspection:
        """Return the columns of `book`, without example values."""
        inspection: Inspection = self._run_on_book(tasks.inspect_stored_book, book)
        return inspection

    def preview_training(
        self, source: BinaryIO | VersionBook, spec: TrainingSpec, *, is_validated: bool = False
    ) -> TrainingPreview:
        """Return the settings, bins and AUC that training on `source` with `spec` would give.

        Recorded loans are not included. With `is_validated`, this takes as long as a training.
        """
        if isinstance(source, VersionBook):
            task = PreviewTask(spec, None, self.limits, is_validated)
            preview = self._run_on_book(partial(tasks.preview_training, task), source)
        else:
            with self.spool.store_upload(source) as path:
                task = PreviewTask(spec, path, self.limits, is_validated)
                [preview] = self.workers.run_task(partial(tasks.preview_training, task))
        return cast(TrainingPreview, preview)

    def _run_on_book(self, task: Callable[[Channel], None], book: VersionBook) -> Any:
        """Return the one item that `task` sends, with the chunks of `book` as its inputs."""
        with self.database.read() as transaction:
            book_id = get_book_id(get_version_row(transaction, book.model, book.number))
        with self.spool.track_operation():
            chunks = map(self.books.load_chunk, self.books.list_chunk_keys(book_id))
            [result] = self.workers.run_task(task, inputs=chunks)
            return result
