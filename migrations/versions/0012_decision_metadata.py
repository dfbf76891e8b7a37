"""Record an applicant's metadata with its decision."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("decisions", sa.Column("metadata", sa.JSON(none_as_null=True)))
