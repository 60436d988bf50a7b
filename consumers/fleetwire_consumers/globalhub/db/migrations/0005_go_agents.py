"""Hubs with a Go agent."""

from pathlib import Path
from runpy import run_path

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
    _give_them_longer_in_the_views()


def _give_them_longer_in_the_views() -> None:
    views = run_path(str(Path(__file__).with_name("0003_public_views.py")))
    is_postgres = op.get_bind().dialect.name == "postgresql"
    words = views["_POSTGRESQL" if is_postgres else "_SQLITE"]
    usual = words["minute_ago"]
    horizon = f"CASE WHEN h.go_agent THEN {usual.replace('60', '180')} ELSE {usual} END"
    for name, query in views["_VIEWS"].items():
        if "{minute_ago}" in query:
            if not is_postgres:  # where replacing keeps the view's grants
                op.execute(f"DROP VIEW {name}")
            verb = "CREATE OR REPLACE" if is_postgres else "CREATE"
            op.execute(f"{verb} VIEW {name} AS {query.format(**words | {'minute_ago': horizon})}")
