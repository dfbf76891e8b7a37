"""Add the leases of jobs, and the uploads and results of background batches."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("jobs", sa.Column("lease", sa.Integer(), nullable=False, server_default="0"))
    op.add_column(
        "jobs", sa.Column("resume_count", sa.Integer(), nullable=False, server_default="0")
    )
    op.create_table(
        "batch_jobs",
        sa.Column("job_id", _ID, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("policy", sa.Integer(), nullable=False),
        sa.Column("threshold", sa.Double(), nullable=False),
        sa.Column("language", sa.Text(), nullable=False),
        sa.Column("record", sa.Boolean(), nullable=False),
        sa.Column("file_options", sa.JSON()),
        sa.Column("counts_label_rows", sa.Boolean(), nullable=False),
        sa.Column("is_uploaded", sa.Boolean(), nullable=False),
        sa.Column("is_expired", sa.Boolean(), nullable=False),
        sa.Column("row_count", sa.Integer()),
        sa.Column("scored_row_count", sa.Integer(), nullable=False),
        sa.Column("warnings", sa.JSON()),
        sa.Column("repeat_hash", sa.LargeBinary()),
        sa.Column("request_hash", sa.LargeBinary()),
        sa.Column("payload_hash", sa.LargeBinary()),
    )
    op.create_index("batch_jobs_by_repeat_hash", "batch_jobs", ["repeat_hash"])
    op.create_table(
        "batch_upload_chunks",
        sa.Column("job_id", _ID, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("padding", sa.LargeBinary(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "batch_result_chunks",
        sa.Column("job_id", _ID, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("padding", sa.LargeBinary(), nullable=False),
        sa.Column("reference_hashes", sa.LargeBinary(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
    )
