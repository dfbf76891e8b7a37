"""Queries on stored loan books, whose chunks are small enough not to delay decision commits."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, exists, func, insert, select, update

from loandesk.inputs.chunks import DatasetChunk
from loandesk.inputs.references import HASH_BYTES
from loandesk.store.ids import generate_id, get_utc_now
from loandesk.store.rows import fetch_all
from loandesk.store.schema import book_chunks, books, versions

# In the order of the fields of `DatasetChunk`.
_CHUNK_COLUMNS = ("rows", "reference_hashes", "cells")


@dataclass(frozen=True, slots=True)
class BookRow:
    id: str
    model: str
    created_at: datetime
    row_count: int
    has_version: bool


class ChunkKey(NamedTuple):
    book: str
    position: int


class ChunkMatch(NamedTuple):
    """The number of rows with `reference_hash` in one chunk of a book of `model`."""

    key: ChunkKey
    model: str
    reference_hash: bytes
    row_count: int
    # The indices of the book's id columns that have the hash.
    id_columns: tuple[int, ...]


def insert_book(connection: Connection, model: str) -> str:
    """Insert an empty book for `model`, and return its id."""
    book_id = generate_id()
    connection.execute(insert(books).values(id=book_id, model=model, created_at=get_utc_now()))
    return book_id


def list_books(connection: Connection) -> list[BookRow]:
    """Return the books that are not deleted, newest first."""
    row_count = select(func.coalesce(func.sum(book_chunks.c.rows), 0))
    query = select(
        *books.c["id", "model", "created_at"],
        row_count.where(book_chunks.c.book == books.c.id).scalar_subquery().label("row_count"),
        exists().where(versions.c.book == books.c.id).label("has_version"),
    )
    query = query.where(books.c.deleted_at.is_(None)).order_by(books.c.id.desc())
    return fetch_all(connection, query, BookRow)


def is_book_stored(connection: Connection, book_id: str | None) -> bool:
    query = select(exists().where(books.c.id == book_id, books.c.deleted_at.is_(None)))
    return bool(connection.scalar(query))


def mark_book_deleted(connection: Connection, book_id: str) -> None:
    connection.execute(update(books).filter_by(id=book_id).values(deleted_at=get_utc_now()))


def list_chunk_keys(connection: Connection, book_id: str | None) -> list[ChunkKey]:
    """Return the keys of the chunks of `book_id`, in row order."""
    query = select(*book_chunks.c[ChunkKey._fields]).filter_by(book=book_id)
    return fetch_all(connection, query.order_by(book_chunks.c.position), ChunkKey)


def list_deleted_chunk_keys(connection: Connection) -> list[ChunkKey]:
    """Return the keys of the remaining chunks of books that are marked as deleted."""
    query = select(*book_chunks.c[ChunkKey._fields]).join_from(book_chunks, books)
    return fetch_all(connection, query.where(books.c.deleted_at.is_not(None)), ChunkKey)


def find_chunk_matches(
    connection: Connection, reference_hashes: Collection[bytes], book_id: str | None = None
) -> list[ChunkMatch]:
    """Return the matches of `reference_hashes` in all chunks, or in those of `book_id`."""
    if not reference_hashes:
        return []
    columns = [*book_chunks.c["book", "position", "rows", "reference_hashes"], books.c.model]
    query = select(*columns)
    query = query.join_from(book_chunks, books)
    if book_id:
        query = query.where(books.c.id == book_id)
    return sorted(
        ChunkMatch(
            ChunkKey(book, position),
            model,
            reference_hash,
            row_count,
            _find_id_columns(chunk_hashes, rows, reference_hash),
        )
        for book, position, rows, chunk_hashes, model in connection.execute(query)
        for reference_hash in reference_hashes
        if (row_count := chunk_hashes.count(reference_hash))
    )


def _find_id_columns(chunk_hashes: bytes, row_count: int, reference_hash: bytes) -> tuple[int, ...]:
    column_size = row_count * HASH_BYTES
    return tuple(
        index
        for index, start in enumerate(range(0, len(chunk_hashes), column_size))
        if reference_hash in chunk_hashes[start : start + column_size]
    )


def get_chunks(connection: Connection, keys: Iterable[ChunkKey]) -> list[DatasetChunk]:
    """Return the chunks of `keys` in order, omitting any that no longer exists."""
    query = select(*book_chunks.c[_CHUNK_COLUMNS])
    return [
        DatasetChunk(*row)
        for key in keys
        for row in connection.execute(query.filter_by(**key._asdict()))
    ]


def get_reference_hashes(connection: Connection, book_id: str | None) -> Sequence[bytes]:
    """Return the concatenated hashes of the first id column, for each chunk of `book_id`."""
    query = select(*book_chunks.c["rows", "reference_hashes"]).filter_by(book=book_id)
    return [hashes[: row_count * HASH_BYTES] for row_count, hashes in connection.execute(query)]


def put_chunk(connection: Connection, key: ChunkKey, chunk: DatasetChunk) -> None:
    """Insert `chunk` under `key`, replacing any existing chunk."""
    delete_chunk(connection, key)
    values = dict(zip(_CHUNK_COLUMNS, chunk, strict=True))
    connection.execute(insert(book_chunks).values(**key._asdict(), **values))


def delete_chunk(connection: Connection, key: ChunkKey) -> None:
    connection.execute(delete(book_chunks).filter_by(**key._asdict()))
