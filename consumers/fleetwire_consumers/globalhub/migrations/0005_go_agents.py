"""Hubs with a Go agent."""

import sqlalchemy as sa
from alembic import op

from fleetwire_consumers.storage.columns import Json, Name

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("hubs", sa.Column("go_agent", sa.Boolean))
    op.add_column("hubs", sa.Column("info", Json))
    op.add_column("hubs", sa.Column("security_alerts", Json))
    op.create_table(
        "go_memory",
        sa.Column("hub", Name, primary_key=True),
        sa.Column("memory", sa.LargeBinary, nullable=False),
    )
