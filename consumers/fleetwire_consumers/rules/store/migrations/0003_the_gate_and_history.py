"""Held actions, what the gate remembers, and the history of firings."""

import sqlalchemy as sa
from alembic import op

from fleetwire_consumers.storage.columns import Json, Name, RowId

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    texts = ("firing", "held_for", "held_because", "asks", "version", "approved", "obsolete")
    for name in (*texts, "decided_by"):
        op.add_column("rule_actions", sa.Column(name, sa.Text))
    for name in ("held_at", "held_until", "released_at"):
        op.add_column("rule_actions", sa.Column(name, sa.Double))
    op.add_column("rule_actions", sa.Column("arguments", sa.JSON))
    op.add_column("rule_actions", sa.Column("position", sa.Integer))
    op.add_column("rule_runners", sa.Column("storms", sa.JSON))
    op.add_column("rule_runners", sa.Column("steps", sa.JSON))
    op.create_table(
        "rule_passes",
        *(sa.Column(n, sa.Text, primary_key=True) for n in ("runner", "ruleset", "rule", "action")),
        sa.Column("occurrence", sa.Integer, primary_key=True),
        sa.Column("cluster", sa.Text, primary_key=True),
        sa.Column("passed_at", sa.Double, nullable=False),
    )
    op.create_table(
        "rule_firings",
        sa.Column("id", Name, primary_key=True),
        *(sa.Column(name, Name, nullable=False) for name in ("runner", "ruleset", "rule")),
        *(sa.Column(name, Name) for name in ("hub", "cluster", "cluster_id")),
        sa.Column("labels", Json),
        sa.Column("fired_at", sa.Double, nullable=False),
        sa.Column("triggered_by", sa.Text),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("actions", "events")),
    )
    op.create_index("rule_firings_by_cluster", "rule_firings", ["cluster", "id"])
    op.create_table(
        "rule_action_log",
        sa.Column("id", RowId, primary_key=True),
        sa.Column("firing", Name, nullable=False),
        sa.Column("action_id", sa.BigInteger),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("action", "outcome")),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("position", "attempts")),
        sa.Column("at", sa.Double, nullable=False),
        *(sa.Column(name, sa.Text) for name in ("message", "actor", "made")),
    )
    op.create_index("rule_action_log_by_firing", "rule_action_log", ["firing"])
