"""Checkpoints: the hash of the chain's last segment, which covers the whole record before it."""

import re

from loandesk.messages import Message
from loandesk.problems import Conflict, InvalidInput
from loandesk.services.chain.appending import chain_queued_rows
from loandesk.settings import Settings
from loandesk.store import chain_segments
from loandesk.store.backends import create_backend
from loandesk.store.migration import get_head_revision
from loandesk.store.snapshots import open_unmigrated_database


def create_checkpoint(settings: Settings) -> str:
    """Chain any queued rows in the database of `settings`, and return the checkpoint."""
    with open_unmigrated_database(create_backend(settings.database_url)) as (database, revision):
        if revision != (head_revision := get_head_revision()):
            raise Conflict(Message("schema_outdated", actual=revision, expected=head_revision))
        chain_queued_rows(database)
        with database.read() as transaction:
            _, head_hash = chain_segments.get_head(transaction)
    if not head_hash:
        raise Conflict(Message("chain_empty"))
    return head_hash.hex()


def parse_checkpoint(text: str) -> bytes:
    if not re.fullmatch("[0-9a-fA-F]{64}", text.strip()):
        raise InvalidInput.for_field("--checkpoint", Message("checkpoint_invalid"))
    return bytes.fromhex(text)
