"""The queue of rows that are committed but not yet in the hash chain.

A row is enqueued in the transaction that inserts it. A late commit or a crash therefore loses
nothing, and a row that is neither queued nor chained was not written by the service.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import batched
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, delete, func, insert, select

from loandesk.store.schema import chain_queue
from loandesk.store.stored_values import build_membership_test, build_range_test, fetch_columns

# A row key is the values of a primary key, joined by KEY_SEPARATOR.
KEY_SEPARATOR = "/"
KEY_LIST_SEPARATOR = "\n"
_MAX_KEYS_PER_ITEM = 1000
# About 2,500 decisions, whose hashing holds the GIL for a few milliseconds.
_PAGE_ITEMS = 2500
_PAGE_CHARACTERS = 80_000


@dataclass(frozen=True, slots=True)
class QueuePage:
    item_ids: list[int]
    keys_by_table: dict[str, list[str]]
    is_full: bool


def format_row_key(*primary_key: object) -> str:
    return KEY_SEPARATOR.join(map(str, primary_key))


def enqueue_rows(connection: Connection, table: Table, row_keys: Iterable[str]) -> None:
    """Queue the rows of `table` with `row_keys`, which `connection` has just inserted."""
    for key_list in _join_row_keys(row_keys):
        connection.execute(insert(chain_queue), {"table_name": table.name, "row_keys": key_list})


def enqueue_decisions(driver: Any, placeholder: str, ids: Iterable[str]) -> None:
    """Like `enqueue_rows`, but on a driver's connection, without the overhead of SQLAlchemy."""
    statement = (
        f"INSERT INTO chain_queue (table_name, row_keys) VALUES ('decisions', {placeholder})"
    )
    for key_list in _join_row_keys(ids):
        driver.execute(statement, [key_list])


def get_page(connection: Connection, after_id: int = 0) -> QueuePage:
    """Return the oldest items with an id above `after_id`."""
    oldest = select(chain_queue).where(chain_queue.c.id > after_id).order_by(chain_queue.c.id)
    items = oldest.limit(_PAGE_ITEMS).subquery()
    length = func.length(items.c.row_keys)
    offset = func.sum(length).over(order_by=items.c.id) - length
    measured = select(items, offset.label("start")).subquery()
    query = select(*measured.c["id", "table_name", "row_keys"])
    item_ids, table_names, key_lists = fetch_columns(
        connection, query.where(measured.c.start < _PAGE_CHARACTERS)
    )
    lists_by_table = defaultdict(list)
    for table_name, key_list in zip(table_names, key_lists, strict=True):
        lists_by_table[table_name].append(key_list)
    keys_by_table = {
        table_name: KEY_LIST_SEPARATOR.join(lists).split(KEY_LIST_SEPARATOR)
        for table_name, lists in lists_by_table.items()
    }
    is_full = len(item_ids) == _PAGE_ITEMS or sum(map(len, key_lists)) >= _PAGE_CHARACTERS
    return QueuePage(item_ids, keys_by_table, is_full)


def delete_items(connection: Connection, item_ids: Collection[int]) -> None:
    first_id, last_id = min(item_ids), max(item_ids)
    condition: ColumnElement[bool] = build_range_test(chain_queue.c.id, first_id, last_id)
    if len(item_ids) <= last_id - first_id:
        # A gap may be an item whose transaction had not committed yet.
        id_texts = list(map(str, item_ids))
        condition &= build_membership_test(connection.dialect.name, chain_queue.c.id, id_texts)
    connection.execute(delete(chain_queue).where(condition))


def _join_row_keys(row_keys: Iterable[str]) -> Iterable[str]:
    return map(KEY_LIST_SEPARATOR.join, batched(row_keys, _MAX_KEYS_PER_ITEM, strict=False))
