"""Queries on the single row of the `installation` table."""

import secrets

from sqlalchemy import Connection, insert, select, update

from loandesk.store.schema import installation


def get_or_create_secret(connection: Connection) -> bytes:
    """Return the secret that keys every hash. The first call needs a write transaction."""
    secret: bytes | None = connection.scalar(select(installation.c.secret))
    if secret is None:
        secret = secrets.token_bytes(32)
        connection.execute(insert(installation).values(secret=secret))
    return secret


def get_revision(connection: Connection) -> int:
    revision: int = connection.execute(select(installation.c.revision)).scalar_one()
    return revision


def increment_revision(connection: Connection) -> None:
    """Make every replica reload its cached API keys and deployments."""
    connection.execute(update(installation).values(revision=installation.c.revision + 1))
