"""Allow a version without a book, as an imported one is."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    with op.batch_alter_table("versions") as batch:
        batch.alter_column("book", existing_type=sa.Text(), nullable=True)
