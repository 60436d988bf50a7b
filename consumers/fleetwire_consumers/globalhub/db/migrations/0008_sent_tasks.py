"""The tasks that no hub has answered yet."""

import sqlalchemy as sa
from alembic import op

from fleetwire_consumers.storage.columns import Json, Name, UtcTime

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("hubs", sa.Column("tasks_answered", Json))
    op.create_table(
        "sent_tasks",
        sa.Column("hub", Name, primary_key=True),
        sa.Column("key", Name, primary_key=True),
        sa.Column("topic_id", sa.Text, nullable=False),
        sa.Column("record_offset", sa.BigInteger, nullable=False),
        sa.Column("id", Name, nullable=False),
        sa.Column("action", Name, nullable=False),
        sa.Column("kind", Name),
        sa.Column("namespace", Name),
        sa.Column("name", Name),
        sa.Column("cluster", Name),
        sa.Column("origin", sa.Text),
        sa.Column("dry_run", sa.Boolean, nullable=False),
        sa.Column("sent_at", UtcTime, nullable=False),
        sa.Column("expires_at", UtcTime),
        sa.Column("cancels", Name),
        sa.Column("cancelled", sa.Boolean, nullable=False),
    )
