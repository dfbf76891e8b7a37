"""Schema revisions, and migration to the latest one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, event, inspect, text

from loandesk.messages import Message
from loandesk.problems import Conflict
from loandesk.resources import get_resource_directory


def get_head_revision() -> str:
    return max(_list_revisions())


def get_schema_revision(connection: Connection) -> str | None:
    """Return the database's revision, or None if it is new. Raise `Conflict` if it is unknown."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if revision and revision not in _list_revisions():
        raise Conflict(Message("schema_too_recent", actual=revision, expected=get_head_revision()))
    return revision


def _check_encoding(connection: Connection) -> None:
    """Raise `Conflict` unless the PostgreSQL database can store any Unicode text."""
    if (encoding := connection.scalar(text("SHOW server_encoding"))) != "UTF8":
        raise Conflict(Message("database_encoding_invalid", actual=encoding))


def _list_revisions() -> list[str]:
    # Read from the file names, because Alembic would stay in every server's memory once imported.
    scripts = get_resource_directory("migrations").glob("versions/[0-9]*.py")
    return [script.name[:4] for script in scripts]


def upgrade_schema(connection: Connection) -> None:
    """Upgrade the schema in the transaction of `connection`, so that a failure rolls it back.

    Call this before any write in that transaction: see `suspend_foreign_keys`.
    """
    if connection.dialect.name == "postgresql":
        _check_encoding(connection)
    if get_schema_revision(connection) != get_head_revision():
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": connection})
        config.set_main_option(
            "script_location", str(get_resource_directory("migrations")).replace("%", "%%")
        )
        command.upgrade(config, "head")


@contextmanager
def suspend_foreign_keys(connection: Connection) -> Iterator[None]:
    """On SQLite, replace foreign key enforcement with one check at the end of the block.

    A batch migration drops and recreates its table, which enforcement forbids while rows refer to
    it. `PRAGMA foreign_keys` has no effect inside a transaction, so the open transaction is
    committed and a new one begun; enforcement resumes when `connection` is closed.
    """
    # A new database has no rows, and a restore must fill it with enforcement on.
    if connection.dialect.name != "sqlite" or not inspect(connection).get_table_names():
        yield
        return

    def enable_foreign_keys(driver_connection: Any, _: object) -> None:
        # None after an invalidation; the next connection enables them when it is opened.
        if driver_connection is not None:
            driver_connection.execute("PRAGMA foreign_keys=ON")

    event.listen(connection.engine, "checkin", enable_foreign_keys, once=True)
    for statement in ("COMMIT", "PRAGMA foreign_keys=OFF", "BEGIN IMMEDIATE"):
        connection.exec_driver_sql(statement)
    yield
    if violation := connection.exec_driver_sql("PRAGMA foreign_key_check").first():
        raise Conflict(
            Message(
                "migration_broke_foreign_key",
                rowid=violation.rowid,
                table=violation.table,
                parent=violation.parent,
            )
        )
