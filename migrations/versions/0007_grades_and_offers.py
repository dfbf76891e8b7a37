"""Record grades, offers and counter-offers, and the amount that a reviewer approves."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("decisions", sa.Column("grade", sa.Text()))
    op.add_column("decisions", sa.Column("offer", sa.JSON(none_as_null=True)))
    op.add_column("decisions", sa.Column("counter_offer", sa.JSON(none_as_null=True)))
    op.add_column("reviews", sa.Column("amount", sa.Double()))
    # A summary now includes the grade. The service rebuilds the segments from the decisions.
    op.execute("DELETE FROM rollup_segments")
