"""Each hub's clock, where its history begins, and what Kafka dropped before it was read."""

from datetime import UTC, datetime
from pathlib import Path
from runpy import run_path

import sqlalchemy as sa
from alembic import op

from fleetwire_consumers.storage.columns import Name, RowId, UtcTime

revision = "0007"
down_revision = "0006"

_BEGAN = "(SELECT hub, min(second) AS second FROM history_beginnings GROUP BY hub)"
_HUBS = f"""
    SELECT h.name AS hub,
        CASE WHEN h.unreadable IS NOT NULL THEN 'unreadable' WHEN {{stale}} THEN 'stale'
            WHEN h.problem IS NOT NULL THEN 'degraded' ELSE 'live' END AS status,
        h.in_sync, h.fresh_at AS last_seen, coalesce(h.unreadable, h.problem) AS problem,
        h.clock_skew AS clock_skew_seconds, {{began}} AS history_begins_at,
        (SELECT CAST(coalesce(sum(l.records), 0) AS bigint) FROM lost_records l
            WHERE l.hub = h.name OR (l.hub = '' AND h.go_agent)) AS lost_records
    FROM hubs h LEFT JOIN {_BEGAN} b ON b.hub = h.name WHERE h.forgotten_at IS NULL"""
_BY_HOUR = f"""
    SELECT {{hour}} AS hour, hub, compliance, CAST(sum(replicas) AS integer) AS change
    FROM (
        SELECT CASE WHEN v.hour < b.second THEN (b.second + 3599) / 3600 * 3600
            ELSE v.hour END AS hour, v.hub, v.compliance, v.replicas
        FROM verdict_hours v JOIN {_BEGAN} b ON b.hub = v.hub
    ) AS seen GROUP BY seen.hour, hub, compliance"""


def upgrade() -> None:
    op.add_column("hubs", sa.Column("unreadable", sa.Text))
    op.add_column("hubs", sa.Column("heard_topic_id", sa.Text))
    op.add_column("hubs", sa.Column("heard_offset", sa.BigInteger))
    op.add_column("hubs", sa.Column("in_doubt_at", UtcTime))
    op.add_column("hubs", sa.Column("clock", sa.Text))
    op.add_column("hubs", sa.Column("clock_skew", sa.BigInteger))
    op.add_column("installs", sa.Column("counts_from", UtcTime))
    op.execute("UPDATE installs SET counts_from = coalesce(started_at, created_at)")
    op.create_table(
        "history_beginnings",
        sa.Column("hub", Name, primary_key=True),
        sa.Column("second", sa.BigInteger, primary_key=True),
    )
    op.create_table(
        "lost_records",
        sa.Column("id", RowId, primary_key=True),
        sa.Column("hub", Name, nullable=False),
        sa.Column("topic", Name, nullable=False),
        sa.Column("records", sa.BigInteger, nullable=False),
        sa.Column("noticed_at", UtcTime, nullable=False),
    )
    connection, now = op.get_bind(), datetime.now(UTC).replace(microsecond=0)
    _bring_back_from_the_future(connection, now)
    _find_the_beginnings(connection, int(now.timestamp()))
    _replace_views(connection.dialect.name == "postgresql")
    # `serve` makes the derived tables again, for their times and their clusters' ids.
    op.execute(
        "INSERT INTO marks (name, value) SELECT 'derive/' || name, 'true' FROM hubs "
        "WHERE forgotten_at IS NULL ON CONFLICT DO NOTHING"
    )


def _bring_back_from_the_future(connection: sa.Connection, now: datetime) -> None:
    """What a clock that ran ahead has dated. Folding mends the spans."""
    second = int(now.timestamp())
    time = sa.bindparam("now", now, UtcTime)
    events = """
        UPDATE events SET created_at = :now, created_second = :second,
            published_ms = CASE WHEN published_ms > :ms THEN :ms ELSE published_ms END
        WHERE created_second > :second"""
    connection.execute(sa.text(events).bindparams(time, second=second, ms=1000 * second))
    replicas = "UPDATE objects SET since = :now WHERE since > :now"
    connection.execute(sa.text(replicas).bindparams(time))


def _find_the_beginnings(connection: sa.Connection, now: int) -> None:
    """No first heartbeat was kept, so each is the earliest time that something stored proves."""

    def least(query: str) -> dict[str, int]:
        return dict(connection.execute(sa.text(f"{query} GROUP BY hub")).all())

    published = least(
        "SELECT hub, min(CASE WHEN published_ms / 1000 - created_second BETWEEN 0 AND 10 "
        "THEN created_second ELSE published_ms / 1000 END) FROM events WHERE published_ms > 0"
    )
    # A Go agent's verdicts are dated by its messages, the first of which come within a minute.
    told = least("SELECT hub, min(began) + 60 FROM verdict_spans WHERE began > 0")
    hubs = sa.text("SELECT name, go_agent, fresh_at FROM hubs WHERE forgotten_at IS NULL")
    for hub, go_agent, heard in connection.execute(hubs.columns(fresh_at=UtcTime)).all():
        proofs = [(told if go_agent else published).get(hub), heard and int(heard.timestamp())]
        if first := min(filter(None, proofs), default=None):
            insertion = sa.text("INSERT INTO history_beginnings VALUES (:hub, :second)")
            connection.execute(insertion, {"hub": hub, "second": min(first, now)})


def _replace_views(is_postgres: bool) -> None:
    released = run_path(str(Path(__file__).with_name("0003_public_views.py")))
    words = released["_POSTGRESQL" if is_postgres else "_SQLITE"]
    usual = words["minute_ago"]
    horizon = f"CASE WHEN h.go_agent THEN {usual.replace('60', '180')} ELSE {usual} END"
    words = words | {
        "minute_ago": horizon,
        "stale": released["_STALE"].format(minute_ago=horizon),
        "began": words["hour"].replace("hour", "b.second"),
    }
    views = {"fleet_hubs": _HUBS, "fleet_compliance_by_hour": _BY_HOUR}
    for name in ("fleet_compliance", "fleet_compliance_by_cluster"):
        away = "'Hibernating', 'Pending', 'Importing'"
        views[name] = released["_VIEWS"][name].replace("'Hibernating'", away)
    for name, query in views.items():
        if not is_postgres:  # where replacing keeps the view's grants
            op.execute(f"DROP VIEW {name}")
        verb = "CREATE OR REPLACE" if is_postgres else "CREATE"
        op.execute(f"{verb} VIEW {name} AS {query.format(**words)}")
