"""An inverted index from each item of a decision's `metadata` to the decision.

SQLite moves index entries between pages, where erasure could miss a copy. An entry therefore has
a short hash instead of the item, and a search compares the item itself in `decisions`.
"""

from collections.abc import Collection, Iterable
from functools import cache
from hashlib import blake2b

import orjson
from sqlalchemy import Connection, Text, cast, delete, select

from loandesk.store.decision_columns import DecisionColumns
from loandesk.store.schema import decisions, metadata_index

# Each takes one parameter, from `serialize_entries`.
SQLITE_INSERT = "INSERT INTO metadata_index SELECT value ->> 0, value ->> 1 FROM json_each(?)"
POSTGRESQL_INSERT = (
    "INSERT INTO metadata_index SELECT (value ->> 0)::int, value ->> 1 "
    "FROM json_array_elements(%s::json)"
)


def hash_item(key: str, value: str) -> int:
    """Return the 32-bit hash of a metadata item. It is a stored format."""
    return int.from_bytes(blake2b(f"{key}:{value}".encode(), digest_size=4).digest(), signed=True)


def list_entries(rows: Iterable[tuple[str, str | None]]) -> list[tuple[int, str]]:
    """Return the (item hash, decision id) pairs of `rows`, which are ids with JSON metadata."""
    hash_items = cache(lambda text: {hash_item(*item) for item in orjson.loads(text).items()})
    return [(item_hash, id) for id, text in rows if text for item_hash in hash_items(text)]


def serialize_entries(group: DecisionColumns) -> str | None:
    """Return the entries of `group` as JSON, or None if it has no metadata."""
    if "metadata" not in group.per_row:
        return None
    return orjson.dumps(list_entries(group.to_rows(("id", "metadata")))).decode()


def delete_entries(connection: Connection, decision_ids: Collection[str]) -> None:
    """Delete the entries of `decision_ids`, whose metadata must still be stored."""
    query = select(decisions.c.id, cast(decisions.c["metadata"], Text))
    for id, text in connection.execute(query.where(decisions.c.id.in_(decision_ids))).all():
        condition = metadata_index.c.decision_id == id
        try:
            hashes = [item_hash for item_hash, _ in list_entries([(id, text)])]
        except AttributeError, ValueError:
            # The row was edited from outside, so its entries must be found by a scan.
            connection.execute(delete(metadata_index).where(condition))
            continue
        if hashes:
            has_hash = metadata_index.c.item_hash.in_(hashes)
            connection.execute(delete(metadata_index).where(condition, has_hash))
