"""On PostgreSQL, compare ids by their bytes."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_ID_COLUMNS = {
    "keys": ["id"],
    "books": ["id"],
    "jobs": ["id"],
    "decisions": ["id"],
    "reviews": ["decision_id"],
    "outcomes": ["decision_id"],
    "holds": ["id", "decision_id"],
    "rollup_segments": ["after_id", "last_id"],
    "chain_segments": ["first_id", "last_id"],
}


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        for table, columns in _ID_COLUMNS.items():
            for column in columns:
                op.alter_column(table, column, type_=sa.Text(collation="C"))
