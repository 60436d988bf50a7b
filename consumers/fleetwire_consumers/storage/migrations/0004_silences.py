"""Times at which trouble is expected."""

import sqlalchemy as sa
from alembic import op

from fleetwire_consumers.storage.columns import Json, RowId, UtcTime

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "silences",
        sa.Column("id", RowId, primary_key=True),
        *(sa.Column(name, Json, nullable=False) for name in ("hubs", "clusters", "policies")),
        sa.Column("selector", sa.Text),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("actions", "reason", "created_by")),
        *(sa.Column(n, UtcTime, nullable=False) for n in ("created_at", "starts_at", "ends_at")),
        *(sa.Column(name, sa.Text) for name in ("ended_by", "end_reason")),
        sqlite_autoincrement=True,
    )
    op.create_index("silences_by_end", "silences", ["ends_at"])
