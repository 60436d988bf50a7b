"""Resources, installs, compliance over time, and alerts."""

import sqlalchemy as sa
from alembic import op

from fleetwire_consumers.storage.columns import Json, Name, RowId, UtcTime

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_index(
        "events_by_reason",
        "events",
        ["reason", "created_second"],
        sqlite_where=sa.text("policy_name IS NULL"),
        postgresql_where=sa.text("policy_name IS NULL"),
    )
    op.create_index(
        "lifecycle_by_cluster",
        "events",
        ["cluster", "hub", "created_second"],
        sqlite_where=sa.text("policy_name IS NULL"),
        postgresql_where=sa.text("policy_name IS NULL"),
    )
    op.create_table(
        "installs",
        sa.Column("hub", Name, primary_key=True),
        sa.Column("name", Name, primary_key=True),
        sa.Column("object", Json, nullable=False),
        sa.Column("phase", sa.Text, nullable=False),
        sa.Column("platform", sa.Text),
        sa.Column("created_at", UtcTime),
        sa.Column("started_at", UtcTime),
        sa.Column("gave_up_at", UtcTime),
        sa.Column("attempt", sa.BigInteger, nullable=False),
        sa.Column("stage", sa.Text),
        sa.Column("blockers", Json, nullable=False),
        sa.Column("failure_reason", sa.Text),
        sa.Column("failure_message", sa.Text),
    )
    op.create_table(
        "resources",
        sa.Column("key", Name, primary_key=True),
        sa.Column("hub", Name, primary_key=True),
        sa.Column("api_version", Name, nullable=False),
        sa.Column("kind", Name, nullable=False),
        sa.Column("namespace", Name, nullable=False),
        sa.Column("name", Name, nullable=False),
        sa.Column("cluster", Name),
        sa.Column("status", Name, nullable=False),
        sa.Column("healthy", sa.Boolean),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("since", UtcTime),
        sa.Column("labels", Json, nullable=False),
        sa.Column("fields", Json, nullable=False),
        sa.Column("members", Json, nullable=False),
        sa.Index("resources_in_order", "hub", "kind", "namespace", "name"),
    )
    op.create_table(
        "resource_members",
        sa.Column("key", Name, primary_key=True),
        sa.Column("hub", Name, primary_key=True),
        sa.Column("cluster", Name, primary_key=True),
        sa.Column("application", Name),
        sa.Column("namespace", Name, nullable=False),
        sa.Column("precedence", sa.Integer),
        sa.Column("status", Name),
        sa.Column("healthy", sa.Boolean),
        sa.Column("sync", Name),
        sa.Column("health", Name),
        sa.Column("revision", Name),
        sa.Index("members_by_cluster", "hub", "cluster"),
        sa.Index("members_by_application", "application", "hub", "namespace", "cluster"),
    )
    op.create_table(
        "policy_counts",
        sa.Column("hub", Name, primary_key=True),
        sa.Column("policy_namespace", Name, primary_key=True),
        sa.Column("policy_name", Name, primary_key=True),
        sa.Column("compliance", Name, primary_key=True),
        sa.Column("replicas", sa.Integer, nullable=False),
    )
    op.create_table(
        "cluster_counts",
        sa.Column("hub", Name, primary_key=True),
        sa.Column("cluster", Name, primary_key=True),
        sa.Column("compliance", Name, primary_key=True),
        sa.Column("replicas", sa.Integer, nullable=False),
    )
    op.create_table(
        "verdict_spans",
        sa.Column("hub", Name, primary_key=True),
        sa.Column("cluster", Name, primary_key=True),
        sa.Column("policy_namespace", Name, primary_key=True),
        sa.Column("policy_name", Name, primary_key=True),
        sa.Column("began", sa.BigInteger, primary_key=True),
        sa.Column("published_ms", sa.BigInteger, primary_key=True),
        sa.Column("record_offset", sa.BigInteger, primary_key=True),
        sa.Column("compliance", sa.Text, nullable=False),
        sa.Column("previous", sa.Text),
        sa.Column("arrival", sa.BigInteger),
        sa.Column("ended", sa.BigInteger, nullable=False),
        sa.Index("spans_by_beginning", "began"),
        sa.Index(
            "open_spans",
            *("hub", "cluster", "ended", "compliance"),
            sqlite_where=sa.text(f"ended = {2**40}"),
            postgresql_where=sa.text(f"ended = {2**40}"),
        ),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "verdict_hours",
        sa.Column("hour", sa.BigInteger, primary_key=True),
        sa.Column("hub", Name, primary_key=True),
        sa.Column("compliance", Name, primary_key=True),
        sa.Column("replicas", sa.Integer, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "touched_clusters",
        sa.Column("id", RowId, primary_key=True),
        sa.Column("hub", Name, nullable=False),
        sa.Column("clusters", Json, nullable=False),
    )
    op.create_table(
        "marks",
        sa.Column("name", Name, primary_key=True),
        sa.Column("value", sa.Text, nullable=False),
    )
    op.create_table(
        "alerts",
        sa.Column("id", Name, primary_key=True),
        sa.Column("name", Name, nullable=False),
        sa.Column("hub", Name, nullable=False),
        sa.Column("cluster", Name),
        sa.Column("policy_namespace", Name),
        sa.Column("policy_name", Name),
        sa.Column("severity", sa.Text, nullable=False),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("since", UtcTime, nullable=False),
        sa.Column("opened_at", UtcTime, nullable=False),
        sa.Column("resolved_at", UtcTime),
        sa.Column("details", Json, nullable=False),
        sa.Index("alerts_by_opening", "opened_at"),
        sa.Index("alerts_by_resolution", "resolved_at"),
    )
    op.create_table(
        "alert_outbox",
        sa.Column("position", RowId, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    # `serve` fills the new tables from the objects of these hubs before it reads on.
    op.execute("INSERT INTO marks (name, value) SELECT 'derive/' || name, 'true' FROM hubs")
