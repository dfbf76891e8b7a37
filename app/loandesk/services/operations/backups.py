"""Backup and restore. A backup is a SQLite database, so a restore also migrates to PostgreSQL."""

from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from loandesk.messages import Message
from loandesk.problems import Conflict, NotFound
from loandesk.services.access import revoke_key_row
from loandesk.settings import Settings
from loandesk.store import keys, restore_marker, sessions
from loandesk.store.backends import SqliteBackend, create_backend
from loandesk.store.copying import copy_file, copy_tables, count_rows, is_empty
from loandesk.store.database import Database, Transaction
from loandesk.store.keys import KeyRow
from loandesk.store.migration import upgrade_schema
from loandesk.store.scratch_directory import create_scratch_directory
from loandesk.store.snapshots import open_read_only_database, open_unmigrated_database


@dataclass(frozen=True)
class RestoreResult:
    row_counts: dict[str, int]
    revoked_keys: list[KeyRow]


def create_backup(settings: Settings, file: Path) -> dict[str, int]:
    """Write one snapshot to `file`, even while serving, and return its row counts by table."""
    if file.exists():
        raise Conflict(Message("backup_file_exists", path=str(file)))
    backend = create_backend(settings.database_url)
    # The backup gets its name only once it is complete.
    with create_scratch_directory(file.absolute().parent) as directory:
        copy_path = directory / "backup.db"
        if backend.file:
            # Any schema revision is copied as it is, so a backup can precede an upgrade.
            with open_unmigrated_database(backend):
                copy_file(backend.file, copy_path)
        else:
            copy_backend = SqliteBackend(copy_path)
            with (
                open_read_only_database(backend) as source,
                copy_backend.lock_exclusively(),
                closing(Database(copy_backend)) as copy,
            ):
                copy.write(upgrade_schema)
                copy.write(lambda transaction: _copy_rows(source, transaction))
        with (
            open_unmigrated_database(SqliteBackend(copy_path)) as (copy, _),
            copy.read() as transaction,
        ):
            row_counts = count_rows(transaction)
        copy_path.rename(file)
    return row_counts


def restore_backup(
    settings: Settings, file: Path, kept_key_ids: Collection[str] | None = ()
) -> RestoreResult:
    """Copy `file` into the empty database of `settings`.

    A backup cannot show which keys were revoked after it was made, so every key is revoked except
    `kept_key_ids`. All are kept if that is None, or if `file` is a stopped server's own database.
    """
    source_backend, target_backend = (
        SqliteBackend(file.absolute()),
        create_backend(settings.database_url),
    )
    with ExitStack() as resources:
        if Path(f"{file.resolve()}.lock").exists():
            # `file` is a server's own database. Decisions made during the copy would be lost.
            resources.enter_context(source_backend.lock_exclusively())
            kept_key_ids = None
        # An unusable `file` must leave the target untouched.
        resources.enter_context(open_unmigrated_database(source_backend))
        resources.enter_context(target_backend.lock_exclusively())
        target = resources.enter_context(closing(Database(target_backend)))
        target.write(_begin_restore)
        source = resources.enter_context(open_read_only_database(source_backend))

        def complete_restore(transaction: Transaction) -> RestoreResult:
            _copy_rows(source, transaction)
            restore_marker.drop_marker(transaction)
            # A backup cannot show which sessions ended after it was made.
            sessions.delete_all_sessions(transaction)
            revoked_keys = [] if kept_key_ids is None else _revoke_keys(transaction, kept_key_ids)
            return RestoreResult(count_rows(transaction), revoked_keys)

        return target.write(complete_restore)


def _begin_restore(target: Transaction) -> None:
    upgrade_schema(target)
    if not is_empty(target):
        raise Conflict(Message("restore_target_not_empty"))
    restore_marker.create_marker(target)


def _copy_rows(source: Database, target: Transaction) -> None:
    with source.read() as transaction:
        copy_tables(transaction, target)


def _revoke_keys(transaction: Transaction, kept_key_ids: Collection[str]) -> list[KeyRow]:
    """Revoke and return the active keys that are not in `kept_key_ids`."""
    rows = keys.list_keys(transaction)
    if not set(kept_key_ids) <= {row.id for row in rows}:
        raise NotFound(Message("kept_key_not_found"))
    # LOANDESK_ADMIN_KEY is valid only where the environment still holds it.
    active_rows = [row for row in rows if not row.revoked_at and not row.from_environment]
    revoked_rows = [row for row in active_rows if row.id not in kept_key_ids]
    for row in revoked_rows:
        revoke_key_row(transaction, None, row)
    return revoked_rows
