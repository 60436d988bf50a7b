"""Storms, silenced and acknowledged alerts, and what each Alertmanager has been sent."""

import sqlalchemy as sa
from alembic import op

from fleetwire_consumers.storage.columns import Name, UtcTime

revision = "0010"
down_revision = "0009"

_TURNED = sa.text(
    f"ended = {2**40} AND compliance = 'NonCompliant' "
    "AND coalesce(previous, CASE WHEN arrival IS NULL THEN 'NonCompliant' END, '') "
    "<> 'NonCompliant'"
)
_VIEW = """
    SELECT id, name AS alert, severity, nullif(hub, '') AS hub, cluster, policy_namespace,
        policy_name, message, since, opened_at, resolved_at
    FROM alerts"""


def upgrade() -> None:
    for column in (
        sa.Column("about", sa.Text),
        sa.Column("storm", Name),
        sa.Column("silence", sa.BigInteger),
        sa.Column("told", sa.Boolean, nullable=False, server_default=sa.true()),
        sa.Column("acknowledged_by", sa.Text),
        sa.Column("acknowledged_at", UtcTime),
        sa.Column("acknowledged_reason", sa.Text),
    ):
        op.add_column("alerts", column)
    op.create_table("alert_members", *_key("alert", "hub", "cluster"))
    op.create_table(
        "alertmanager_alerts", *_key("replica", "alert", "storm"), sa.Column("ended_at", UtcTime)
    )
    policy = ("policy_namespace", "policy_name")
    op.create_index(
        "new_violations",
        "verdict_spans",
        [*policy, "began", "hub", "cluster", "previous", "arrival", "compliance", "ended"],
        sqlite_where=_TURNED,
        postgresql_where=_TURNED,
    )
    if op.get_bind().dialect.name == "postgresql":  # where replacing keeps the view's grants
        op.execute(f"CREATE OR REPLACE VIEW fleet_alerts AS {_VIEW}")
    else:
        op.execute("DROP VIEW fleet_alerts")
        op.execute(f"CREATE VIEW fleet_alerts AS {_VIEW}")


def _key(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, Name, primary_key=True) for name in names]
