"""Add the limits and last use of keys, single sign-on identities, and console sessions."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("keys", sa.Column("models", sa.JSON()))
    op.add_column("keys", sa.Column("expires_at", sa.DateTime(timezone=True)))
    op.add_column("keys", sa.Column("rate_limit", sa.Double()))
    op.add_column("keys", sa.Column("subject", sa.Text()))
    op.add_column("keys", sa.Column("last_used_at", sa.DateTime(timezone=True)))
    op.create_table(
        "console_sessions",
        sa.Column("token_hash", sa.LargeBinary(), primary_key=True),
        sa.Column("key_id", sa.Text(), sa.ForeignKey("keys.id"), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
    )
