"""Salt the hash of each batch's upload, so that an erasure can make it useless."""

import hashlib
import os

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

_TIMESTAMP = sa.DateTime(timezone=True)
# The hash chain covers `payload_hash`. A database of the first release has no chain yet.
_BATCH_QUERY = """
SELECT request_hash, payload_hash, min(created_at) AS created_at,
    EXISTS (SELECT 1 FROM erased_batch_rows WHERE request_hash = decisions.request_hash) AS erased
FROM decisions
WHERE request_hash IS NOT NULL AND request_row > 0 AND length(payload_hash) > 0
    AND NOT EXISTS (SELECT 1 FROM chain_segments)
GROUP BY request_hash, payload_hash
"""
_UPDATE_BATCH = "UPDATE decisions SET payload_hash = :salted WHERE request_hash = :request_hash"


def upgrade() -> None:
    secrets = op.create_table(
        "batch_secrets",
        sa.Column("request_hash", sa.LargeBinary, primary_key=True),
        sa.Column("created_at", _TIMESTAMP, nullable=False),
        sa.Column("is_temporary", sa.Boolean, nullable=False),
        sa.Column("content_hash", sa.LargeBinary),
        sa.Column("salt", sa.LargeBinary),
    )
    op.create_index("batch_secrets_by_content", "batch_secrets", ["content_hash"])
    op.create_index("batch_secrets_by_age", "batch_secrets", ["is_temporary", "created_at"])
    connection = op.get_bind()
    query = sa.text(_BATCH_QUERY).columns(created_at=_TIMESTAMP, erased=sa.Boolean)
    for request_hash, payload_hash, created_at, is_erased in connection.execute(query).all():
        salt, batch = os.urandom(16), {"request_hash": request_hash}
        salted_hash = hashlib.blake2b(payload_hash, key=salt, digest_size=16).digest()
        connection.execute(sa.text(_UPDATE_BATCH), batch | {"salted": salted_hash})
        secret = {"created_at": created_at, "is_temporary": is_erased, "salt": salt}
        connection.execute(secrets.insert(), batch | secret)
