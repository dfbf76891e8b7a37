"""The change feed: reviews in commit order."""

from typing import cast

from loandesk.messages import Message
from loandesk.problems import InvalidInput
from loandesk.schemas.changes import Change, ChangeFeed, ReviewChangeData
from loandesk.services.permissions import Principal
from loandesk.store import outbox
from loandesk.store.database import Database
from loandesk.store.outbox import FEED_EVENT, MessageRow

_START_CURSOR = "0"


class ChangeFeedService:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list_changes(self, caller: Principal, cursor: str | None, limit: int) -> ChangeFeed:
        """Return the first `limit` changes after `cursor` whose decisions `caller` may read."""
        cursor = cursor or _START_CURSOR
        with self._database.read() as transaction:
            # A cursor is a message's id. A position would be reused after a restore from a backup,
            # and the reader would skip changes without an error.
            position = 0 if cursor == _START_CURSOR else outbox.find_position(transaction, cursor)
            if position is None:
                raise InvalidInput.for_field("cursor", Message("change_cursor_unknown"))
            rows = outbox.list_feed_messages(
                transaction,
                position,
                limit + 1,
                caller_keys=caller.visible_caller_keys,
                models=caller.models,
            )
        items = list(map(_serialize_change, rows[:limit]))
        next_cursor = items[-1]["id"] if items else cursor
        return {"items": items, "next": next_cursor, "has_more": len(rows) > limit}


def _serialize_change(row: MessageRow) -> Change:
    data = cast(ReviewChangeData, row.data)
    return {"id": row.id, "type": FEED_EVENT, "timestamp": row.created_at, "data": data}
