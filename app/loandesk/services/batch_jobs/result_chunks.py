"""The stored form of a background batch's results: compressed JSON, with one item per row.

A recorded decision is stored as null and read from `decisions`, so it has no second copy for
erasure to miss. An erased item is null too.
"""

from collections.abc import Sequence
from compression import zstd
from datetime import datetime
from typing import Any, NamedTuple

import orjson

from loandesk.inputs.references import hash_references
from loandesk.messages import Message
from loandesk.problems import Conflict, Problem
from loandesk.schemas.decisions import DecisionResponse
from loandesk.schemas.errors import PROBLEM_CLASSES, deserialize_problem, serialize_problem
from loandesk.services.decisions.pipeline import rebuild_response
from loandesk.services.decisions.slice_results import FailedRow, SliceResults
from loandesk.store import batch_chunks, decisions
from loandesk.store.batch_chunks import ChunkKey
from loandesk.store.database import Transaction

type _Item = dict[str, Any] | DecisionResponse | None


class EncodedChunk(NamedTuple):
    content: bytes
    reference_hashes: bytes


def encode_results(results: SliceResults, secret: bytes) -> EncodedChunk:
    return _encode_items(list(map(_build_item, results.to_rows().values())), secret)


def load_results(
    transaction: Transaction, key: ChunkKey, request_hash: bytes | None
) -> SliceResults | None:
    """Return the results in the chunk `key`, or None if it has been deleted."""
    if (items := _load_items(transaction, key)) is None:
        return None
    rows = {}
    if request_hash:
        last_row = key.position + len(items) - 1
        rows = decisions.get_request_rows(transaction, request_hash, key.position, last_row)
    return SliceResults.from_rows(
        {
            number: rebuild_response(rows[number]) if number in rows else _parse_item(number, item)
            for number, item in enumerate(items, key.position)
        }
    )


def erase_results(
    transaction: Transaction, key: ChunkKey, reference_hash: bytes, secret: bytes
) -> None:
    """Rewrite the chunk `key` without the items whose reference has `reference_hash`."""
    items = _load_items(transaction, key) or []
    kept_items = [
        None if item_hash == reference_hash else item
        for item, item_hash in zip(items, _hash_items(items, secret), strict=True)
    ]
    batch_chunks.delete_chunk(transaction, "result", key)
    batch_chunks.insert_result_chunk(transaction, key, *_encode_items(kept_items, secret))


def _build_item(result: DecisionResponse | FailedRow) -> _Item:
    if isinstance(result, FailedRow):
        return {"reference": result.reference, "error": serialize_problem(result.problem)}
    return None if result["recorded"] else result


def _parse_item(row_number: int, item: Any) -> DecisionResponse | FailedRow:
    if item is None:
        return FailedRow(row_number, None, Conflict(Message("batch_row_erased")))
    if error := item.get("error"):
        problem = deserialize_problem(error, PROBLEM_CLASSES.get(error["status"], Problem))
        return FailedRow(row_number, item["reference"], problem)
    response: DecisionResponse = item
    response["created_at"] = datetime.fromisoformat(item["created_at"])
    return response


def _load_items(transaction: Transaction, key: ChunkKey) -> list[_Item] | None:
    content = batch_chunks.find_chunk(transaction, "result", key)
    return None if content is None else list(orjson.loads(zstd.decompress(content)))


def _hash_items(items: Sequence[_Item], secret: bytes) -> list[bytes | None]:
    return hash_references(secret, (item["reference"] if item else None for item in items))


def _encode_items(items: Sequence[_Item], secret: bytes) -> EncodedChunk:
    reference_hashes = b"".join(filter(None, _hash_items(items, secret)))
    return EncodedChunk(zstd.compress(orjson.dumps(items)), reference_hashes)
