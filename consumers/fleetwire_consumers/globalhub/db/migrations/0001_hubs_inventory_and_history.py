"""Hubs, their objects, clusters, policies and events."""

import uuid

import sqlalchemy as sa
from alembic import op

from fleetwire_consumers.storage.columns import Json, Name, RowId, UtcTime

revision = "0001"
down_revision = None


def upgrade() -> None:
    identity = op.create_table("global_hub", sa.Column("id", sa.Text, primary_key=True))
    op.bulk_insert(identity, [{"id": uuid.uuid4().hex}])
    op.create_table(
        "hubs",
        sa.Column("name", Name, primary_key=True),
        sa.Column("last_seen", UtcTime),
        sa.Column("fresh_at", UtcTime),
        sa.Column("problem", sa.Text),
        sa.Column("watchers", Json, nullable=False),
        sa.Column("closing_heartbeat", sa.LargeBinary),
        sa.Column("in_sync", sa.Boolean),
        sa.Column("generation", sa.Integer, nullable=False),
        sa.Column("shown_generation", sa.Integer, nullable=False),
        sa.Column("record_count", sa.BigInteger, nullable=False),
        sa.Column("record_bits", sa.BigInteger, nullable=False),
        sa.Column("unread_count", sa.BigInteger, nullable=False),
        sa.Column("repairs", sa.Integer, nullable=False),
        sa.Column("repaired_at", UtcTime),
        sa.Column("forgotten_at", UtcTime),
    )
    op.create_table(
        "objects",
        sa.Column("key", Name, primary_key=True),
        sa.Column("hub", Name, primary_key=True),
        sa.Column("generation", sa.Integer, primary_key=True),
        sa.Column("fingerprint", sa.BigInteger, nullable=False),
        sa.Column("unread", sa.Boolean, nullable=False),
        sa.Column("namespace", Name),
        sa.Column("name", Name),
        sa.Column("state", sa.Text),
        sa.Column("cluster", Name),
        sa.Column("policy_namespace", Name),
        sa.Column("policy_name", Name),
        sa.Column("compliance", sa.Text),
        sa.Column("message", sa.Text),
        sa.Column("since", UtcTime),
        sa.Index(
            "objects_by_name",
            "name",
            "hub",
            sqlite_where=sa.text("name IS NOT NULL"),
            postgresql_where=sa.text("name IS NOT NULL"),
        ),
        sa.Index(
            "replicas_by_cluster",
            *("hub", "cluster", "policy_namespace", "policy_name"),
            sqlite_where=sa.text("policy_name IS NOT NULL"),
            postgresql_where=sa.text("policy_name IS NOT NULL"),
        ),
    )
    if op.get_bind().dialect.name == "postgresql":
        # With room on its page for each row's next version, an update writes to no index.
        op.execute("ALTER TABLE objects SET (fillfactor = 45)")
    op.create_table(
        "clusters",
        sa.Column("hub", Name, primary_key=True),
        sa.Column("name", Name, primary_key=True),
        sa.Column("cluster_id", sa.Text, nullable=False),
        sa.Column("phase", sa.Text, nullable=False),
        sa.Column("since", UtcTime),
        sa.Column("cloud", sa.Text),
        sa.Column("region", sa.Text),
        sa.Column("version", sa.Text),
        sa.Column("labels", Json, nullable=False),
    )
    op.create_table(
        "policies",
        sa.Column("hub", Name, primary_key=True),
        sa.Column("namespace", Name, primary_key=True),
        sa.Column("name", Name, primary_key=True),
        sa.Column("policy_id", sa.Text, nullable=False),
        sa.Column("disabled", sa.Boolean, nullable=False),
        sa.Column("severity", sa.Text),
        sa.Column("remediation_action", sa.Text),
        sa.Column("standards", Json, nullable=False),
        sa.Column("categories", Json, nullable=False),
        sa.Column("controls", Json, nullable=False),
    )
    op.create_table(
        "events",
        sa.Column("arrival", RowId, primary_key=True),
        sa.Column("id", Name, nullable=False),
        sa.Column("hub", Name, nullable=False),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("transition", sa.Text),
        sa.Column("cluster", Name),
        sa.Column("policy_namespace", Name),
        sa.Column("policy_name", Name),
        sa.Column("compliance", sa.Text),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("created_at", UtcTime, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Column("created_second", sa.BigInteger, nullable=False),
        sa.Column("published_ms", sa.BigInteger, nullable=False),
        sa.Column("partition_number", sa.Integer, nullable=False),
        sa.Column("record_offset", sa.BigInteger, nullable=False),
        sa.Column("previous_compliance", sa.Text),
        sa.UniqueConstraint("hub", "id", name="events_once"),
        sa.Index("events_by_time", "created_second", "published_ms"),
        sa.Index("events_by_cluster", "cluster", "hub", "created_second"),
    )
