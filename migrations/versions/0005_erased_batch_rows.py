"""Remove the hashed idempotency key from erased decisions, and keep tombstones for batches."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "erased_batch_rows",
        sa.Column("request_hash", sa.LargeBinary(), primary_key=True),
        sa.Column("request_row", sa.Integer(), primary_key=True),
    )
    is_erased = "request_hash IS NOT NULL AND applicant IS NULL"
    op.execute(
        "INSERT INTO erased_batch_rows (request_hash, request_row) "
        f"SELECT request_hash, request_row FROM decisions WHERE {is_erased} AND EXISTS ("
        "SELECT 1 FROM decisions AS sibling "
        "WHERE sibling.request_hash = decisions.request_hash AND sibling.id <> decisions.id)"
    )
    op.execute(f"UPDATE decisions SET request_hash = NULL, request_row = NULL WHERE {is_erased}")
