"""Add the outbox and webhooks, and put the existing reviews into the change feed."""

from uuid import uuid4

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_TIMESTAMP = sa.DateTime(timezone=True)
_ROWS_PER_INSERT = 1000
_REVIEW_QUERY = """
    SELECT r.created_at, d.model, r.decision_id, d.caller_key, r.number AS review_number,
        d.decision AS original_decision, r.decision AS final_decision
    FROM reviews r JOIN decisions d ON d.id = r.decision_id
    ORDER BY r.created_at, r.decision_id, r.number
"""


def upgrade() -> None:
    outbox = op.create_table(
        "outbox",
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("id", _ID, nullable=False),
        sa.Column("created_at", _TIMESTAMP, nullable=False),
        sa.Column("event", sa.Text, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("caller_key", sa.Text),
        sa.Column("data", sa.JSON, nullable=False),
    )
    op.create_index("outbox_by_id", "outbox", ["id"], unique=True)
    op.create_index("outbox_by_caller", "outbox", ["caller_key", "position"])
    op.create_table(
        "webhooks",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("created_at", _TIMESTAMP, nullable=False),
        sa.Column("author_key", sa.Text, sa.ForeignKey("keys.id"), nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("events", sa.JSON, nullable=False),
        sa.Column("models", sa.JSON),
    )
    op.create_table(
        "webhook_deliveries",
        sa.Column("webhook_id", _ID, sa.ForeignKey("webhooks.id"), primary_key=True),
        sa.Column("position", sa.Integer, sa.ForeignKey("outbox.position"), primary_key=True),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("queued_at", _TIMESTAMP, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("next_attempt_at", _TIMESTAMP),
        sa.Column("last_attempt_at", _TIMESTAMP),
        sa.Column("http_status", sa.Integer),
        sa.Column("error", sa.Text),
    )
    op.create_index(
        "webhook_deliveries_by_due_time", "webhook_deliveries", ["webhook_id", "next_attempt_at"]
    )
    op.create_index("webhook_deliveries_by_position", "webhook_deliveries", ["position"])
    op.create_table(
        "published_findings",
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("code", sa.Text, primary_key=True),
        sa.Column("feature", sa.Text, primary_key=True),
        sa.Column("last_seen_at", _TIMESTAMP, nullable=False),
    )
    _copy_reviews(outbox)


def _copy_reviews(outbox: sa.Table) -> None:
    connection = op.get_bind()
    reviews = connection.execute(sa.text(_REVIEW_QUERY).columns(created_at=_TIMESTAMP)).mappings()
    row_count = 0
    for chunk in reviews.partitions(_ROWS_PER_INSERT):
        rows = [
            {
                "position": position,
                "id": uuid4().hex,
                "created_at": review["created_at"],
                "event": "decision.reviewed",
                "model": review["model"],
                "caller_key": review["caller_key"],
                "data": {name: value for name, value in review.items() if name != "created_at"},
            }
            for position, review in enumerate(chunk, row_count + 1)
        ]
        connection.execute(outbox.insert(), rows)
        row_count += len(rows)
