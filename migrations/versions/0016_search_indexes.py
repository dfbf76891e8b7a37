"""Index decisions by decision and by metadata item, and reviews by decision."""

import sqlalchemy as sa
from alembic import op

from loandesk.store.metadata_index import list_entries

revision = "0016"
down_revision = "0015"

_METADATA_QUERY = "SELECT id, CAST(metadata AS TEXT) FROM decisions WHERE metadata IS NOT NULL"
_ROWS_PER_INSERT = 1000


def upgrade() -> None:
    op.drop_index("decisions_referred", "decisions")
    op.create_index("decisions_by_decision", "decisions", ["decision", "id"])
    op.create_index("reviews_by_decision", "reviews", ["decision", "decision_id"])
    id_type = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    index = op.create_table(
        "metadata_index",
        sa.Column("item_hash", sa.Integer, primary_key=True),
        sa.Column("decision_id", id_type, primary_key=True),
        sqlite_with_rowid=False,
    )
    connection = op.get_bind()
    for rows in connection.execute(sa.text(_METADATA_QUERY)).partitions(_ROWS_PER_INSERT):
        entries = list_entries((id, text) for id, text in rows)
        op.bulk_insert(index, [{"item_hash": key, "decision_id": id} for key, id in entries])
