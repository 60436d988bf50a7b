"""Runners, what their rules wait on, the ids that they have seen, and their actions."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "rule_runners",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("term", sa.BigInteger, nullable=False),
        sa.Column("topics", sa.JSON, nullable=False),
    )
    op.create_table(
        "rule_waiting",
        sa.Column("runner", sa.Text, primary_key=True),
        sa.Column("ruleset", sa.Text, primary_key=True),
        sa.Column("rule", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("value", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "rule_seen_events",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("seen_at", sa.BigInteger, nullable=False, index=True),
    )
    op.create_table(
        "rule_actions",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("runner", sa.Text, nullable=False),
        sa.Column("ruleset", sa.Text, nullable=False),
        sa.Column("rule", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("occurrence", sa.Integer, nullable=False),
        sa.Column("lane", sa.Text, nullable=False),
        sa.Column("hub", sa.Text),
        sa.Column("cluster", sa.Text),
        sa.Column("idempotency_key", sa.Text, nullable=False),
        sa.Column("fired_at", sa.Double, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("request", sa.Text),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("due", sa.Double, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("repeat_every", sa.Double),
        sa.Column("repeats_left", sa.Integer),
        sa.Column("events", sa.LargeBinary, nullable=False),
        sqlite_autoincrement=True,  # an id that someone noted must never come to mean another
    )
    op.create_index("rule_actions_by_status", "rule_actions", ["runner", "status"])
    op.create_index("rule_actions_by_request", "rule_actions", ["runner", "request"])
