"""The hourly roll-up by policy too, so that one policy's trend reads no spans."""

import sqlalchemy as sa
from alembic import op

from fleetwire_consumers.storage.columns import Name

revision = "0004"
down_revision = "0003"

_FILL = """
    INSERT INTO policy_hours
    SELECT policy_name, policy_namespace, (at + 3599) / 3600 * 3600, hub, compliance, sum(gain)
    FROM (
        SELECT *, began AS at, 1 AS gain FROM verdict_spans
        UNION ALL
        SELECT *, ended, -1 FROM verdict_spans WHERE ended < 1099511627776
    ) AS gains
    WHERE compliance <> 'Removed' GROUP BY 1, 2, 3, 4, 5"""


def upgrade() -> None:
    op.create_table(
        "policy_hours",
        sa.Column("policy_name", Name, primary_key=True),
        sa.Column("policy_namespace", Name, primary_key=True),
        sa.Column("hour", sa.BigInteger, primary_key=True),
        sa.Column("hub", Name, primary_key=True),
        sa.Column("compliance", Name, primary_key=True),
        sa.Column("replicas", sa.Integer, nullable=False),
        sqlite_with_rowid=False,
    )
    op.execute(_FILL)
