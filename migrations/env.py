"""Alembic's entry point.

The server passes its own connection. The `alembic` command passes none, and uses the database
that LOANDESK_DATABASE_URL names.
"""

from alembic import context
from sqlalchemy import Connection

from loandesk.settings import Settings
from loandesk.store.backends import create_backend
from loandesk.store.migration import suspend_foreign_keys
from loandesk.store.schema import metadata


def run_migrations(connection: Connection) -> None:
    context.configure(connection=connection, target_metadata=metadata, render_as_batch=True)
    with suspend_foreign_keys(connection):
        context.run_migrations()


if server_connection := context.config.attributes.get("connection"):
    run_migrations(server_connection)
else:
    writer = create_backend(Settings().database_url).writer
    try:
        with writer.begin() as new_connection:
            run_migrations(new_connection)
    finally:
        writer.dispose()
