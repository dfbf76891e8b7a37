"""Dataset storage: the columns that a spec used, in small chunks, with ids only as keyed hashes.

A chunk's `cells` are a one-line JSON header, then Parquet with the row numbers and the text of
each stored column. Its `references` are the hashes of all its rows for one id column after
another, the role "id" first. Chunks are self-describing, so erasure rewrites only the affected
ones. Format 1 has at most one id column, and no "group" in its Parquet.
"""

import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray

from loandesk.ingest.numbers import DecimalResolver
from loandesk.ingest.row_groups import group_by_identity, group_by_keys, list_id_columns
from loandesk.ingest.stored_table import StoredTable
from loandesk.ingest.table import RawTable
from loandesk.inputs.chunks import DatasetChunk
from loandesk.inputs.columns import Column, TrainingDataset
from loandesk.inputs.references import HASH_BYTES, hash_references
from loandesk.inputs.spec import DatasetSpec
from loandesk.messages import Message
from loandesk.problems import Conflict, InvalidInput

FORMAT = 2

_STORED_ROLES = ("feature", "monitor", "target", "date", "weight")
_STORED_COLUMN_FIELDS = {"name", "role", "type", "reason", "reason_code", "reason_parameters"}
_BYTES_PER_CHUNK = 400_000


def pack_chunks(
    table: RawTable, dataset: TrainingDataset, spec: DatasetSpec, secret: bytes
) -> Iterator[DatasetChunk]:
    """Yield the columns of `table` that `dataset` uses as chunks, hashing ids with `secret`."""
    table = replace(table, decimal=spec.decimal or table.decimal)
    # Derived columns are computed again from their sources, by the spec of each training.
    columns = [column for column in dataset.columns if not column.expression]
    source_names = {name for column in dataset.columns for name in column.sources}
    stored_names = [c.name for c in columns if c.role in _STORED_ROLES or c.name in source_names]
    id_columns = _select_id_cells(table, dataset)
    decimal_resolver = DecimalResolver(table)
    needs_file_decimal = not table.decimal and any(
        map(decimal_resolver.needs_file_decimal, stored_names)
    )
    metadata = {
        "format": FORMAT,
        "columns": [column.model_dump(include=_STORED_COLUMN_FIELDS) for column in columns],
        "kept": stored_names,
        "decimal": table.decimal,
        "file_decimal": decimal_resolver.file_decimal if needs_file_decimal else None,
    }
    texts = {str(index): table.columns[name] for index, name in enumerate(stored_names)}
    frame = pl.DataFrame(
        {"row": table.rows, "group": group_by_identity(table, dataset.columns), **texts}
    )
    sizes = np.full(len(table), HASH_BYTES * max(len(id_columns), 1) + len(stored_names))
    for cells in texts.values():
        sizes += cells.str.len_bytes().to_numpy()
    starts = np.flatnonzero(np.diff(np.cumsum(sizes) // _BYTES_PER_CHUNK, prepend=-1)).tolist()
    for start, end in pairwise([*starts, len(table)]):
        references = [text for ids in id_columns for text in ids[start:end].to_list()]
        hashes = b"".join(
            digest or bytes(HASH_BYTES) for digest in hash_references(secret, references)
        )
        yield DatasetChunk(
            end - start, hashes, _encode_cells(orjson.dumps(metadata), frame[start:end])
        )


def _select_id_cells(table: RawTable, dataset: TrainingDataset) -> list[pl.Series]:
    """Return each id column, with null where an earlier one matches, so that a row counts once."""
    columns = [table.columns[name] for name in list_id_columns(table, dataset.columns)]
    for earlier, later in combinations(range(len(columns)), 2):
        is_equal = (columns[later] == columns[earlier]).fill_null(False)
        columns[later] = columns[later].set(is_equal, None)
    return columns


def unpack_chunks(chunks: Iterable[DatasetChunk]) -> StoredTable:
    """Return the table stored in `chunks`. Raise `InvalidInput` if it has no rows."""
    header, frames, references = b"", [], []
    for chunk in chunks:
        header, frame = _decode_cells(chunk)
        frames.append(frame)
        if "group" not in frame:
            references.append(chunk.references)
    if not sum(map(len, frames)):
        raise InvalidInput.for_field("data", Message("stored_dataset_empty"))
    metadata, frame = orjson.loads(header), pl.concat(frames, rechunk=True)
    return StoredTable(
        groups=frame["group"].to_numpy()
        if "group" in frame
        else _group_by_hashes(len(frame), b"".join(references)),
        columns={name: frame[str(index)] for index, name in enumerate(metadata["kept"])},
        rows=frame["row"].to_numpy(),
        decimal=metadata["decimal"],
        stored_columns=tuple(Column(**column) for column in metadata["columns"]),
        stored_decimal=metadata["file_decimal"],
    )


def _group_by_hashes(row_count: int, hashes: bytes) -> NDArray[np.intp]:
    starts = range(0, len(hashes), HASH_BYTES)
    keys = pl.Series([hashes[start : start + HASH_BYTES].hex() for start in starts])
    return group_by_keys(row_count, [keys] if hashes else [])


def remove_reference(chunk: DatasetChunk, digest: bytes) -> DatasetChunk:
    """Return `chunk` without the rows that have `digest` in any id column, or itself if none."""
    if not chunk.references:
        return chunk
    hashes = np.frombuffer(chunk.references, dtype=np.uint8).reshape(-1, chunk.rows, HASH_BYTES)
    keep_mask = (hashes != np.frombuffer(digest, dtype=np.uint8)).any(axis=2).all(axis=0)
    if keep_mask.all():
        return chunk
    header, frame = _decode_cells(chunk)
    cells = _encode_cells(header, frame.filter(pl.Series(keep_mask)))
    return DatasetChunk(int(keep_mask.sum()), hashes[:, keep_mask].tobytes(), cells)


def _encode_cells(header: bytes, frame: pl.DataFrame) -> bytes:
    parquet = io.BytesIO()
    frame.write_parquet(parquet, compression="zstd", compression_level=1, statistics=False)
    return header + b"\n" + parquet.getvalue()


def _decode_cells(chunk: DatasetChunk) -> tuple[bytes, pl.DataFrame]:
    header, _, parquet = bytes(chunk.cells).partition(b"\n")
    if orjson.loads(header)["format"] > FORMAT:
        raise Conflict(Message("stored_dataset_format_unsupported"))
    return header, pl.read_parquet(io.BytesIO(parquet))
