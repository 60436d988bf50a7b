"""A lease for each runner, what it knows of its last rulebook, and what overtakes a retry."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    now = sa.bindparam("now", time.time(), sa.Double)
    _add_leases(now)
    op.add_column("rule_runners", sa.Column("outline", sa.JSON))
    op.add_column("rule_runners", sa.Column("clocks", sa.JSON))
    op.add_column("rule_runners", sa.Column("retention", sa.Double))
    op.add_column("rule_runners", sa.Column("absent_since", sa.Double))

    op.add_column("rule_actions", sa.Column("endpoints", sa.JSON))
    op.add_column("rule_actions", sa.Column("failed_at", sa.Double))
    for name in ("only_appends", "forced"):
        flag = sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
        op.add_column("rule_actions", flag)
    op.create_index("rule_actions_by_lane", "rule_actions", ["runner", "lane"])
    # Their retention begins now, so the upgrade itself drops none.
    stamp = "UPDATE rule_actions SET failed_at = :now WHERE status = 'failed'"
    op.execute(sa.text(stamp).bindparams(now))
    op.create_table(
        "rule_successes",
        sa.Column("runner", sa.Text, primary_key=True),
        sa.Column("lane", sa.Text, primary_key=True),
        sa.Column("endpoint", sa.Text, primary_key=True),
        sa.Column("action_id", sa.BigInteger, nullable=False),
        sa.Column("rule", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("done_at", sa.Double, nullable=False),
    )


def _add_leases(now: sa.BindParameter[float]) -> None:
    op.create_table(
        "rule_leases",
        sa.Column("runner", sa.Text, primary_key=True),
        sa.Column("holder", sa.Text),
        sa.Column("renewed_at", sa.Double, nullable=False),
    )
    copy = "INSERT INTO rule_leases (runner, renewed_at) SELECT name, :now FROM rule_runners"
    op.execute(sa.text(copy).bindparams(now))
    # With no default, a process that knows nothing of leases can never begin another term.
    op.add_column("rule_runners", sa.Column("holder", sa.Text))
    op.execute("UPDATE rule_runners SET holder = ''")
    with op.batch_alter_table("rule_runners") as runners:
        runners.alter_column("holder", nullable=False)
