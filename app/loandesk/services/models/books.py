"""Loan books stored for retraining."""

from collections.abc import Iterable
from functools import partial

from loandesk.inputs.chunks import DatasetChunk
from loandesk.messages import Message
from loandesk.problems import Conflict, NotFound
from loandesk.schemas.common import Page, build_single_page
from loandesk.schemas.models import StoredBook
from loandesk.services.permissions import Principal
from loandesk.store import books, events, holds, jobs
from loandesk.store.books import ChunkKey
from loandesk.store.database import Database, Transaction


class BookService:
    def __init__(self, database: Database) -> None:
        self._database = database

    def store_book(self, model: str, chunks: Iterable[DatasetChunk]) -> str:
        """Store `chunks` as a new book of `model`, and return its id."""
        book_id = self._database.write(partial(books.insert_book, model=model))
        # One commit per chunk, so that decisions can be committed in between.
        for position, chunk in enumerate(chunks):
            key = ChunkKey(book_id, position)
            self._database.write(partial(books.put_chunk, key=key, chunk=chunk))
        return book_id

    def check_book_stored(self, book_id: str) -> None:
        """Raise `Conflict` if `book_id` has been deleted."""
        with self._database.read() as transaction:
            _check_book_stored(transaction, book_id)

    def list_chunk_keys(self, book_id: str) -> list[ChunkKey]:
        with self._database.read() as transaction:
            _check_book_stored(transaction, book_id)
            return books.list_chunk_keys(transaction, book_id)

    def load_chunk(self, key: ChunkKey) -> DatasetChunk:
        with self._database.read() as transaction:
            _check_book_stored(transaction, key.book)
            return books.get_chunks(transaction, [key])[0]

    def list_books(self, caller: Principal) -> Page[StoredBook]:
        """Return the books that a version was trained on, newest first."""
        with self._database.read() as transaction:
            rows = books.list_books(transaction)
        items: list[StoredBook] = [
            {
                "id": row.id,
                "model": row.model,
                "created_at": row.created_at,
                "rows": row.row_count,
            }
            for row in rows
            if row.has_version and caller.can_access_model(row.model)
        ]
        return build_single_page(items)

    def delete_book(self, actor_key: str | None, book_id: str) -> None:
        """Delete the rows of `book_id`. Versions trained on it can still decide."""

        def mark_deleted(transaction: Transaction) -> None:
            rows = {row.id: row for row in books.list_books(transaction) if row.has_version}
            if book_id not in rows:
                raise NotFound(Message("book_not_found"))
            active_holds = holds.list_active_holds(transaction)
            held_hashes = {hold.reference_hash for hold in active_holds if hold.reference_hash}
            if books.find_chunk_matches(transaction, held_hashes, book_id):
                raise Conflict(Message("book_on_hold"))
            books.mark_book_deleted(transaction, book_id)
            model = rows[book_id].model
            events.append_event(transaction, "book_deleted", actor_key, model, book=book_id)

        self._database.write(mark_deleted)
        self.purge_deleted_books()
        self._database.truncate_wal()

    def delete_orphaned_books(self) -> None:
        """Delete the books of failed trainings, unless an unfinished job may be storing one."""

        def mark_orphans(transaction: Transaction) -> None:
            if not jobs.list_unfinished_jobs(transaction, "training"):
                for row in books.list_books(transaction):
                    if not row.has_version:
                        books.mark_book_deleted(transaction, row.id)

        self._database.write(mark_orphans)
        self.purge_deleted_books()

    def purge_deleted_books(self) -> None:
        """Delete the chunks of books that are marked as deleted, one chunk per commit."""
        with self._database.read() as transaction:
            chunk_keys = books.list_deleted_chunk_keys(transaction)
        for key in chunk_keys:
            self._database.write(partial(books.delete_chunk, key=key))


def _check_book_stored(transaction: Transaction, book_id: str) -> None:
    if not books.is_book_stored(transaction, book_id):
        raise Conflict(Message("book_deleted"))
