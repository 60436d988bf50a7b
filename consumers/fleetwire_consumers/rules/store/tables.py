"""The rule runner's tables. Times are seconds since the epoch."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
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
    sa.Column("term", sa.BigInteger, nullable=False),  # the epoch, which rises with each takeover
    sa.Column("topics", sa.JSON, nullable=False),  # by consumer, the patterns that it has followed
    sa.Column("holder", sa.Text, nullable=False),  # of this epoch; empty if it had no lease
    sa.Column("outline", sa.JSON),  # a snapshot of the rulebook, as last run
    sa.Column("clocks", sa.JSON),  # the hubs' skews
    sa.Column("retention", sa.Double),  # this runner's own, in seconds
    sa.Column("absent_since", sa.Double),  # when another runner first found it long gone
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


def migrate(database: Database) -> None:
    shared.migrate(database)
    database.migrate("rules", _MIGRATIONS)


def require(database: Database) -> None:
    database.require("rules", _MIGRATIONS, "`fleetwire rules run`")


@contextmanager
def opened(location: str) -> Iterator[Database]:
    """For a command that looks at what runners have stored. It creates and migrates nothing."""
    with closing(Database(location, must_exist=True)) as database:
        require(database)
        yield database
