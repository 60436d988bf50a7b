"""A cluster's stays on its hubs, its labels over time, and the fleet's own events."""

import json
import time
from pathlib import Path
from runpy import run_path
from typing import Any

import sqlalchemy as sa
from alembic import op

from fleetwire_consumers.storage.columns import Json, Name, RowId, UtcTime

revision = "0009"
down_revision = "0008"

_COUNTS = """NOT EXISTS (SELECT 1 FROM stays s
    WHERE s.is_copy AND s.hub = {}.hub AND s.name = {})"""
_REPLACED = "WHEN h.name IN (SELECT hub FROM hub_successors) THEN 'replaced'"


def upgrade() -> None:
    op.add_column("clusters", sa.Column("console_url", sa.Text))
    op.add_column("clusters", sa.Column("api_url", sa.Text))
    op.add_column("installs", sa.Column("percent", sa.Integer))
    op.add_column("alerts", sa.Column("opened_on", Json))
    alert = "io.fleetwire.event.alert"
    op.add_column("alert_outbox", sa.Column("type", sa.Text, nullable=False, server_default=alert))
    _create_stays()
    _create_histories()
    connection = op.get_bind()
    _replace_views(connection.dialect.name == "postgresql")
    _begin_following(connection)


def _create_stays() -> None:
    texts = ("uid", "installer_uid", "api_server", "arrived_by", "told", "added_as")
    seconds = ("joined_stamp", "available_stamp", "joined_at", "available_at", "left_at", "due_at")
    op.create_table(
        "stays",
        sa.Column("key", Name, primary_key=True),
        *_required(Name, "hub", "name", "cluster_key", "stand_in"),
        *(sa.Column(name, Name) for name in ("claim", "openshift_id")),
        *_required(sa.Text(), "origin", "presence"),
        *(sa.Column(name, sa.Text) for name in texts),
        *_required(sa.BigInteger(), "began", "ended", "created_at", "changed_at"),
        *(sa.Column(name, sa.BigInteger) for name in seconds),
        *_required(sa.Boolean(), "awaits_id", "is_copy", "outranked"),
        sa.Column("turns", Json, nullable=False),
    )
    op.create_index("stays_by_name", "stays", ["name", "hub"])
    for column in ("cluster_key", "claim", "openshift_id", "stand_in", "due_at"):
        op.create_index(f"stays_by_{column}", "stays", [column])
    copy = sa.text("is_copy")
    op.create_index("copies", "stays", ["hub", "name"], sqlite_where=copy, postgresql_where=copy)


def _create_histories() -> None:
    op.create_table(
        "copy_spans",
        sa.Column("hub", Name, primary_key=True),
        sa.Column("cluster", Name, primary_key=True),
        sa.Column("began", sa.BigInteger, primary_key=True),
        sa.Column("ended", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "label_spans",
        sa.Column("cluster", Name, primary_key=True),
        sa.Column("hub", Name, primary_key=True),
        sa.Column("seen", sa.BigInteger, primary_key=True),
        *_required(sa.BigInteger(), "precedence", "began", "ended"),
        sa.Column("labels", Json, nullable=False),
    )
    op.create_table(
        "fleet_history",
        sa.Column("position", RowId, primary_key=True),
        sa.Column("id", Name, nullable=False, unique=True),
        *_required(Name, "stay", "hub", "cluster", "cluster_id", "reason"),
        sa.Column("previous_hub", Name),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("created_at", UtcTime, nullable=False),
        sa.Column("labels", Json, nullable=False),
    )
    op.create_index("fleet_history_by_time", "fleet_history", ["created_at"])
    op.create_index("fleet_history_by_cluster", "fleet_history", ["cluster", "hub"])


def _required(kind: sa.types.TypeEngine[Any], *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _begin_following(connection: sa.Connection) -> None:
    """What an upgraded database has yet to read is news. To a new one, only what is to come."""
    since: dict[str, object] = {"ms": int(time.time() * 1000)}
    marks = {"followed-since": since}
    if connection.scalar(sa.text("SELECT count(*) FROM hubs")):
        since["arrival"] = connection.scalar(sa.text("SELECT max(arrival) FROM events")) or 0
        marks["past-stays"] = {}
    for name, value in marks.items():
        insertion = sa.text("INSERT INTO marks (name, value) VALUES (:name, :value)")
        connection.execute(insertion, {"name": name, "value": json.dumps(value)})
    # `serve` makes the stays from the hubs' objects.
    op.execute(
        "INSERT INTO marks (name, value) SELECT 'derive/' || name, 'true' FROM hubs "
        "WHERE forgotten_at IS NULL ON CONFLICT DO NOTHING"
    )


def _replace_views(is_postgres: bool) -> None:
    first = run_path(str(Path(__file__).with_name("0003_public_views.py")))
    second = run_path(str(Path(__file__).with_name("0007_clocks_and_beginnings.py")))
    words = first["_POSTGRESQL" if is_postgres else "_SQLITE"]
    usual = words["minute_ago"]
    horizon = f"CASE WHEN h.go_agent THEN {usual.replace('60', '180')} ELSE {usual} END"
    words = words | {
        "minute_ago": horizon,
        "stale": first["_STALE"].format(minute_ago=horizon),
        "began": words["hour"].replace("hour", "b.second"),
    }
    counted = {
        "fleet_clusters": "WHERE " + _COUNTS.format("c", "c.name"),
        "fleet_installs": "WHERE " + _COUNTS.format("i", "i.name"),
        "fleet_compliance": "AND " + _COUNTS.format("o", "o.cluster"),
        "fleet_compliance_by_cluster": "WHERE " + _COUNTS.format("n", "n.cluster"),
        "fleet_resources": "WHERE " + _COUNTS.format("r", "r.cluster"),
    }
    away = "'Hibernating', 'Pending', 'Importing'"
    views = {
        name: f"{first['_VIEWS'][name]} {condition}".replace("'Hibernating'", away)
        for name, condition in counted.items()
    }
    views["fleet_clusters"] = views["fleet_clusters"].replace(
        "AS stale", "AS stale, c.console_url, c.api_url"
    )
    views["fleet_hubs"] = second["_HUBS"].replace("CASE WHEN", f"CASE {_REPLACED} WHEN", 1)
    for name, query in views.items():
        if not is_postgres:  # where replacing keeps the view's grants
            op.execute(f"DROP VIEW {name}")
        verb = "CREATE OR REPLACE" if is_postgres else "CREATE"
        op.execute(f"{verb} VIEW {name} AS {query.format(**words)}")
