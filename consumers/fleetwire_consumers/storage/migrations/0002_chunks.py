"""The pieces of Go agents' messages."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "chunks",
        sa.Column("consumer", sa.Text, primary_key=True),
        sa.Column("topic", sa.Text, primary_key=True),
        sa.Column("partition_number", sa.Integer, primary_key=True),
        sa.Column("heard_ms", sa.BigInteger, nullable=False),
        sa.Column("groups", sa.LargeBinary, nullable=False),
    )
