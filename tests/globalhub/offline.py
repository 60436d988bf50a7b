"""A global hub's database, fed with no broker."""

import itertools
import sqlite3
import tempfile
import time
import uuid
from contextlib import closing
from functools import cache
from pathlib import Path

from fleetwire_consumers.globalhub.db import tables
from fleetwire_consumers.globalhub.db.progress import IngestProgress
from fleetwire_consumers.globalhub.ingest.batch import Ingest
from fleetwire_consumers.globalhub.jobs import fleet_events, fleet_view, rollups
from fleetwire_consumers.globalhub.queries import listings
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.storage.database import Database
from fleetwire_consumers.toolkit.records import Partition, Record, RecordBatch
from fleetwire_schemas.cloudevent import encode_event
from fleetwire_schemas.state import ResourceState
from fleetwire_schemas.topics import DEFAULT_TOPICS
from tests.globalhub.fleet import Ledger


def resource(kind, namespace, name, **fields):
    return f"{kind}/{namespace}/{name}", ResourceState(uid="u", api_version="v1", **fields)


@cache
def _migrated_sqlite():
    """A copy is many times cheaper than the migrations."""
    with tempfile.TemporaryDirectory() as folder:
        with closing(Database(f"{folder}/empty.db")) as database:
            tables.migrate(database)
        return Path(folder, "empty.db").read_bytes()


def _copy_migrated_sqlite(path):
    path.touch(0o600)
    path.write_bytes(_migrated_sqlite())
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE global_hub SET id = ?", [uuid.uuid4().hex])


class Offline:
    def __init__(self, location):
        self.location = location
        if "://" not in location and not Path(location).exists():
            _copy_migrated_sqlite(Path(location))
        self.database = Database(location)
        tables.migrate(self.database)
        self._ledgers = {}
        self._offsets = itertools.count()

    def publish(self, hub, *entries, published=None, **heartbeat):
        """By default the broker gets it at the heartbeat's `time`."""
        batch = self._ledgers.setdefault(hub, Ledger(hub)).batch(*entries, **heartbeat)
        self.ingest(DEFAULT_TOPICS.state(hub), batch, published or heartbeat.get("time"))

    def emit(self, *events, published=None):
        for hub, its in itertools.groupby(events, lambda event: event.hub):
            self.ingest(DEFAULT_TOPICS.events(hub), map(encode_event, its), published)

    def ingest(self, topic, messages, published=None):
        stamp = int(1000 * (published.timestamp() if published else time.time()))
        by_broker = {"timestamp_ms": stamp, "stamped_by_broker": True}
        records = [
            Record(topic, 0, next(self._offsets), it.key, it.value, it.headers, **by_broker)
            for it in messages
        ]
        self.apply(RecordBatch(records))

    def lose(self, topic, count):
        self.apply(RecordBatch(lost={Partition(topic, 0): count}))

    def apply(self, batch):
        with self.database.writing() as connection:
            assert not Ingest(DEFAULT_TOPICS).apply(connection, batch)

    def roll_up(self):
        with self.database.writing() as connection:
            pending = rollups.pending(connection)
            while rollups.step(connection, pending):
                pass

    def judge(self, settings, unreadable=()):
        """The fleet's events, with all read up to now but the state of the `unreadable` hubs."""
        self.roll_up()
        stuck = {DEFAULT_TOPICS.state(name): "no leader" for name in unreadable}
        progress = IngestProgress(DEFAULT_TOPICS, {}, time.time(), stuck)
        with self.database.writing() as connection:
            fleet = fleet_view.look(connection, progress, settings, last=True)
            while fleet_events.step(connection, fleet, settings):
                pass

    def ask(self, query, *arguments, **filters):
        with self.database.reading() as connection:
            return query(connection, Filters(**filters), *arguments)

    def fields(self, what, *names, **filters):
        rows = self.ask(listings.LISTS[what].answer, **filters).rows
        return [tuple(row[name] for name in names) if names[1:] else row[names[0]] for row in rows]
