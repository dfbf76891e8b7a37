"""Queries on the chunks of background batches' uploads and results."""

from typing import Literal, NamedTuple

from sqlalchemy import Connection, delete, insert, select

from loandesk.store.rows import fetch_all
from loandesk.store.schema import batch_jobs, batch_result_chunks, batch_upload_chunks, jobs

type ChunkKind = Literal["upload", "result"]

_TABLES = {"upload": batch_upload_chunks, "result": batch_result_chunks}
# SQLite's page size. `store/schema.py` says why.
_PADDING = bytes(4096)
_CHUNKS_PER_FETCH = 100


class ChunkKey(NamedTuple):
    job_id: str
    position: int


class ResultMatch(NamedTuple):
    """The number of stored results with one reference, in one chunk."""

    key: ChunkKey
    model: str
    author_key: str
    record: bool
    row_count: int


def insert_upload_chunk(connection: Connection, key: ChunkKey, content: bytes) -> None:
    values = {**key._asdict(), "padding": _PADDING, "content": content}
    connection.execute(insert(batch_upload_chunks), values)


def insert_result_chunk(
    connection: Connection, key: ChunkKey, content: bytes, reference_hashes: bytes
) -> None:
    values = {**key._asdict(), "content": content, "reference_hashes": reference_hashes}
    # Erasure rewrites only the chunks that have a reference.
    values["padding"] = _PADDING if reference_hashes else b""
    connection.execute(insert(batch_result_chunks), values)


def list_chunk_keys(connection: Connection, kind: ChunkKind, job_id: str) -> list[ChunkKey]:
    table = _TABLES[kind]
    query = select(*table.c[ChunkKey._fields]).filter_by(job_id=job_id)
    return fetch_all(connection, query.order_by(table.c.position), ChunkKey)


def find_chunk(connection: Connection, kind: ChunkKind, key: ChunkKey) -> bytes | None:
    query = select(_TABLES[kind].c.content).filter_by(**key._asdict())
    content: bytes | None = connection.scalar(query)
    return content


def delete_chunk(connection: Connection, kind: ChunkKind, key: ChunkKey) -> None:
    connection.execute(delete(_TABLES[kind]).filter_by(**key._asdict()))


def list_obsolete_chunk_keys(connection: Connection, kind: ChunkKind) -> list[ChunkKey]:
    """Return the keys of finished jobs' uploads, or of results that can no longer be fetched."""
    is_obsolete = (
        jobs.c.finished_at.is_not(None)
        if kind == "upload"
        else jobs.c.state.in_(("failed", "cancelled")) | batch_jobs.c.is_expired
    )
    job_ids = select(batch_jobs.c.job_id).join(jobs).where(is_obsolete)
    table = _TABLES[kind]
    query = select(*table.c[ChunkKey._fields]).where(table.c.job_id.in_(job_ids))
    return fetch_all(connection, query, ChunkKey)


def find_result_matches(connection: Connection, reference_hash: bytes) -> list[ResultMatch]:
    """Return the chunks with a dry run's result or a row error that has `reference_hash`."""
    query = select(
        *batch_result_chunks.c["job_id", "position", "reference_hashes"],
        *jobs.c["model", "author_key"],
        batch_jobs.c.record,
    ).select_from(batch_result_chunks.join(jobs).join(batch_jobs))
    rows = connection.execute(query.execution_options(yield_per=_CHUNKS_PER_FETCH))
    return [
        ResultMatch(
            ChunkKey(row.job_id, row.position), row.model, row.author_key, row.record, row_count
        )
        for row in rows
        if (row_count := row.reference_hashes.count(reference_hash))
    ]
