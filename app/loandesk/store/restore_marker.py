"""A table that exists only during a restore, so that an interrupted one is never served."""

from sqlalchemy import Column, Connection, Integer, MetaData, Table, inspect

from loandesk.messages import Message
from loandesk.problems import Conflict

_MARKER = Table("restore_in_progress", MetaData(), Column("id", Integer, primary_key=True))


def create_marker(connection: Connection) -> None:
    _MARKER.create(connection, checkfirst=True)


def drop_marker(connection: Connection) -> None:
    _MARKER.drop(connection)


def check_restore_complete(connection: Connection) -> None:
    """Raise `Conflict` if a restore into this database is running or was interrupted."""
    if inspect(connection).has_table(_MARKER.name):
        raise Conflict(Message("restore_incomplete"))
