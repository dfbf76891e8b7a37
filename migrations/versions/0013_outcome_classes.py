"""Record the class probabilities of a version that has more than two outcomes."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("decisions", sa.Column("class_probabilities", sa.JSON(none_as_null=True)))
    op.add_column("decisions", sa.Column("predicted_class", sa.Text()))
