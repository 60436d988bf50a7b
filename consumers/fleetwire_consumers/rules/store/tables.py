"""The rule runner's tables. Times are seconds since the epoch."""

from pathlib import Path

import sqlalchemy as sa

from fleetwire_consumers.storage import tables as shared
from fleetwire_consumers.storage.columns import RowId
from fleetwire_consumers.storage.database import Database

_MIGRATIONS = Path(__file__).with_name("migrations")

metadata = sa.MetaData()

runners = sa.Table(
    "rule_runners",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("term", sa.BigInteger, nullable=False),  # rises with each takeover
    sa.Column("topics", sa.JSON, nullable=False),  # by consumer, the patterns that it has followed
)

waiting = sa.Table(
    "rule_waiting",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("runner", "ruleset", "rule", "kind")),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("value", sa.LargeBinary, nullable=False),
)

seen = sa.Table(
    "rule_seen_events",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("seen_at", sa.BigInteger, nullable=False, index=True),
)

actions = sa.Table(
    "rule_actions",
    metadata,
    sa.Column("id", RowId, primary_key=True),
    *(
        sa.Column(name, sa.Text, nullable=False)
        for name in ("runner", "ruleset", "rule", "action", "lane", "idempotency_key", "status")
    ),
    *(sa.Column(name, sa.Text) for name in ("hub", "cluster", "error", "request")),
    *(sa.Column(n, sa.Integer, nullable=False) for n in ("occurrence", "attempts", "failures")),
    *(sa.Column(name, sa.Double, nullable=False) for name in ("fired_at", "due")),
    sa.Column("events", sa.LargeBinary, nullable=False),
    sa.Column("repeat_every", sa.Double),
    sa.Column("repeats_left", sa.Integer),
    sa.Index("rule_actions_by_status", "runner", "status"),
    sa.Index("rule_actions_by_request", "runner", "request"),
    sqlite_autoincrement=True,
)


def migrate(database: Database) -> None:
    shared.migrate(database)
    database.migrate("rules", _MIGRATIONS)


def require(database: Database) -> None:
    database.require("rules", _MIGRATIONS, "`fleetwire rules run`")
