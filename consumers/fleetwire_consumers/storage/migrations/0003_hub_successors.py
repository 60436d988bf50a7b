"""Which hubs have taken the place of others."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "hub_successors",
        sa.Column("hub", sa.Text, primary_key=True),
        sa.Column("successor", sa.Text, nullable=False),
    )
