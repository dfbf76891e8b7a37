"""Read-only access to a database that may be in use, or be a backup from an earlier release."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from loandesk.messages import Message
from loandesk.problems import Conflict, NotFound
from loandesk.store.backends import Backend, SqliteBackend
from loandesk.store.copying import copy_file
from loandesk.store.database import Database
from loandesk.store.migration import get_head_revision, get_schema_revision, upgrade_schema
from loandesk.store.restore_marker import check_restore_complete
from loandesk.store.scratch_directory import create_scratch_directory


@contextmanager
def open_unmigrated_database(backend: Backend) -> Iterator[tuple[Database, str]]:
    """Yield the Loandesk database of `backend` and its schema revision, changing nothing."""
    if backend.file and not backend.file.is_file():
        raise NotFound(Message("database_file_not_found", path=str(backend.file)))
    with closing(Database(backend)) as database:
        with database.read() as transaction:
            revision = get_schema_revision(transaction)
            check_restore_complete(transaction)
        if revision is None:
            raise Conflict(Message("not_a_loandesk_database"))
        yield database, revision


@contextmanager
def open_read_only_database(backend: Backend) -> Iterator[Database]:
    """Yield the database of `backend` at the current schema, changing nothing.

    A SQLite file of an earlier schema is opened through a migrated temporary copy.
    """
    with open_unmigrated_database(backend) as (database, revision):
        if revision == (head_revision := get_head_revision()):
            yield database
            return
    if backend.file is None:
        raise Conflict(Message("schema_outdated", actual=revision, expected=head_revision))
    with create_scratch_directory() as directory:
        copy_path = directory / "loandesk.db"
        copy_file(backend.file, copy_path)
        with closing(Database(SqliteBackend(copy_path))) as copy:
            copy.write(upgrade_schema)
            yield copy
