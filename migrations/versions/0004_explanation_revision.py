"""Record with each decision the revision of the rules that produced its reasons."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column(
        "decisions",
        sa.Column("explanation_revision", sa.Integer(), nullable=False, server_default="1"),
    )
