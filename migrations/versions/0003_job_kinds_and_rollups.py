"""Add the kind of a job, and rename the job heartbeat and the monitoring rollups."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("kind", sa.Text(), nullable=False, server_default="training"))
    op.alter_column("jobs", "vouched_at", new_column_name="heartbeat_at")

    op.drop_index("tallies_by_end", "tallies")
    op.drop_index("tallies_spoilt", "tallies")
    op.rename_table("tallies", "rollup_segments")
    op.alter_column("rollup_segments", "facts", new_column_name="summaries")
    op.alter_column("rollup_segments", "places", new_column_name="bin_indices")
    op.create_index("rollup_segments_by_last_id", "rollup_segments", ["model", "last_id"])
    is_invalidated = sa.text("bin_indices IS NULL")
    op.create_index(
        "rollup_segments_invalidated",
        "rollup_segments",
        ["model"],
        sqlite_where=is_invalidated,
        postgresql_where=is_invalidated,
    )
