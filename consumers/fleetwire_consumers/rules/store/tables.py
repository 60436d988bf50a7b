"""The rule runner's tables. Times are seconds since the epoch."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from fleetwire_consumers.storage import tables as shared
from fleetwire_consumers.storage.columns import Json, Name, RowId
from fleetwire_consumers.storage.database import Database

_MIGRATIONS = Path(__file__).with_name("migrations")

metadata = sa.MetaData()

runners = sa.Table(
    "rule_runners",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("term", sa.BigInteger, nullable=False),  # the epoch, which rises with each takeover
    sa.Column("topics", sa.JSON, nullable=False),  # by consumer, the patterns that it has followed
    sa.Column("holder", sa.Text, nullable=False),  # of this epoch; empty if it had no lease
    sa.Column("outline", sa.JSON),  # a snapshot of the rulebook, as last run
    sa.Column("clocks", sa.JSON),  # the hubs' skews
    sa.Column("retention", sa.Double),  # this runner's own, in seconds
    sa.Column("absent_since", sa.Double),  # when another runner first found it long gone
    sa.Column("storms", sa.JSON),  # those that are open
    sa.Column("steps", sa.JSON),  # what tells the actions of each rule apart, as last run
)

# Apart from `runners`, whose row every transaction locks: a long one must not hold a renewal up.
leases = sa.Table(
    "rule_leases",
    metadata,
    sa.Column("runner", sa.Text, primary_key=True),
    sa.Column("holder", sa.Text),  # null once it is given up
    sa.Column("renewed_at", sa.Double, nullable=False),  # by the database's clock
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

# `queue.job.ActionJob` explains the columns.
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
    sa.Column("endpoints", sa.JSON),  # their digests
    sa.Column("failed_at", sa.Double),
    *(
        sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
        for name in ("only_appends", "forced")
    ),
    *(sa.Column(name, sa.Text) for name in ("firing", "held_for", "held_because", "asks")),
    *(sa.Column(name, sa.Text) for name in ("version", "approved", "decided_by", "obsolete")),
    *(sa.Column(name, sa.Double) for name in ("held_at", "held_until", "released_at")),
    sa.Column("arguments", sa.JSON),
    sa.Column("position", sa.Integer),
    sa.Index("rule_actions_by_lane", "runner", "lane"),
    sa.Index("rule_actions_by_status", "runner", "status"),
    sa.Index("rule_actions_by_request", "runner", "request"),
    sqlite_autoincrement=True,
)

# The last action of a lane to succeed at an endpoint, for as long as an earlier one is not done.
successes = sa.Table(
    "rule_successes",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("runner", "lane", "endpoint")),
    sa.Column("action_id", sa.BigInteger, nullable=False),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("rule", "action")),
    sa.Column("done_at", sa.Double, nullable=False),
)

# When a blast radius last let an action through for a cluster.
passes = sa.Table(
    "rule_passes",
    metadata,
    *(sa.Column(n, sa.Text, primary_key=True) for n in ("runner", "ruleset", "rule", "action")),
    sa.Column("occurrence", sa.Integer, primary_key=True),
    sa.Column("cluster", sa.Text, primary_key=True),
    sa.Column("passed_at", sa.Double, nullable=False),
)

firings = sa.Table(
    "rule_firings",
    metadata,
    sa.Column("id", Name, primary_key=True),  # it sorts by `fired_at`
    *(sa.Column(name, Name, nullable=False) for name in ("runner", "ruleset", "rule")),
    *(sa.Column(name, Name) for name in ("hub", "cluster", "cluster_id")),
    sa.Column("labels", Json),  # of the cluster, as its event had them
    sa.Column("fired_at", sa.Double, nullable=False),
    sa.Column("triggered_by", sa.Text),
    sa.Column("actions", sa.Text, nullable=False),  # JSON: each name, and if it was done at once
    sa.Column("events", sa.Text, nullable=False),  # JSON, by binding
    sa.Index("rule_firings_by_cluster", "cluster", "id"),
)

# What became of each queued action of a firing, step by step. Rows are only added.
action_log = sa.Table(
    "rule_action_log",
    metadata,
    sa.Column("id", RowId, primary_key=True),
    sa.Column("firing", Name, nullable=False),
    sa.Column("action_id", sa.BigInteger),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("action", "outcome")),
    *(sa.Column(name, sa.Integer, nullable=False) for name in ("position", "attempts")),
    sa.Column("at", sa.Double, nullable=False),
    *(sa.Column(name, sa.Text) for name in ("message", "actor", "made")),
    sa.Index("rule_action_log_by_firing", "firing"),
)


def migrate(database: Database) -> None:
    shared.migrate(database)
    database.migrate("rules", _MIGRATIONS)


def require(database: Database) -> None:
    database.require("rules", _MIGRATIONS, "`fleetwire rules run` or `fleetwire serve`")


@contextmanager
def opened(location: str) -> Iterator[Database]:
    """For a command that looks at what runners have stored. It creates and migrates nothing."""
    with closing(Database(location, must_exist=True)) as database:
        require(database)
        yield database
