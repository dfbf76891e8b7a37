"""Add the hash chain, and queue every existing row for it. The server chains them as it starts."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

ROW_KEYS = {
    "keys": "id",
    "versions": "model || '/' || version",
    "policies": "model || '/' || policy",
    "events": "CAST(id AS TEXT)",
    "decisions": "id",
    "reviews": "decision_id || '/' || number",
    "outcomes": "decision_id || '/' || number",
}


def upgrade() -> None:
    queue = op.create_table(
        "chain_queue",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("table_name", sa.Text(), nullable=False),
        sa.Column("row_keys", sa.Text(), nullable=False),
    )
    op.create_table(
        "chain_segments",
        sa.Column("number", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("table_name", sa.Text(), nullable=False),
        sa.Column("is_erasure", sa.Boolean(), nullable=False),
        sa.Column("first_id", sa.Text()),
        sa.Column("last_id", sa.Text()),
        sa.Column("hash", sa.LargeBinary(), nullable=False),
        sa.Column("row_keys", sa.Text(), nullable=False),
        sa.Column("digests", sa.LargeBinary(), nullable=False),
        sa.Column("salts", sa.LargeBinary(), nullable=False),
    )
    op.create_index("chain_segments_by_last_id", "chain_segments", ["table_name", "last_id"])
    for table_name, expression in ROW_KEYS.items():
        row_key = sa.literal_column(expression, sa.Text())
        rows = sa.select(sa.literal(table_name), row_key).select_from(sa.table(table_name))
        op.execute(queue.insert().from_select(["table_name", "row_keys"], rows.order_by(row_key)))
