"""The deletable link between a recorded batch's decisions and the hash of its upload.

With that hash and a batch's other rows, a guess of an erased row's values could be confirmed. A
decision therefore holds only values that say nothing without its batch's row in this table.
"""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from datetime import datetime

from sqlalchemy import Connection, delete, exists, insert, select, update

from loandesk.store.ids import get_utc_now
from loandesk.store.repeats import REPEAT_WINDOW
from loandesk.store.rows import fetch_first
from loandesk.store.schema import batch_secrets, decisions, erased_batch_rows


@dataclass(frozen=True, slots=True)
class BatchSecret:
    request_hash: bytes
    created_at: datetime
    is_temporary: bool
    content_hash: bytes | None = None
    salt: bytes | None = None


def insert_secret(connection: Connection, row: BatchSecret) -> None:
    connection.execute(insert(batch_secrets).values(asdict(row)))


def find_salt(connection: Connection, request_hash: bytes) -> bytes | None:
    query = select(batch_secrets.c.salt).filter_by(request_hash=request_hash)
    salt: bytes | None = connection.scalar(query)
    return salt


def find_by_content(
    connection: Connection, content_hash: bytes, since: datetime
) -> BatchSecret | None:
    """Return the batch with `content_hash` that was created at or after `since`."""
    query = select(batch_secrets).filter_by(content_hash=content_hash)
    return fetch_first(connection, query.where(batch_secrets.c.created_at >= since), BatchSecret)


def expire_secrets(connection: Connection, request_hashes: Collection[bytes]) -> None:
    """Delete the secrets of `request_hashes`, whose batches have just had a row erased.

    A recent one is kept to the end of REPEAT_WINDOW, so that a retry cannot record that row again.
    """
    if not request_hashes:
        return
    request_hash = batch_secrets.c.request_hash
    is_selected = request_hash.in_(request_hashes)
    is_unused = ~exists().where(decisions.c.request_hash == request_hash) & ~exists().where(
        erased_batch_rows.c.request_hash == request_hash
    )
    connection.execute(delete(batch_secrets).where(is_selected, is_unused))
    connection.execute(update(batch_secrets).where(is_selected).values(is_temporary=True))
    delete_expired_secrets(connection)


def delete_expired_secrets(connection: Connection) -> int:
    """Delete the temporary secrets that are older than REPEAT_WINDOW, and return their count."""
    is_old = batch_secrets.c.created_at < get_utc_now() - REPEAT_WINDOW
    query = delete(batch_secrets).where(batch_secrets.c.is_temporary, is_old)
    return connection.execute(query).rowcount
