"""A database and a `serve` process for `benchmarks.ingest`, and the judge of what they hold."""

import sqlite3
import tempfile
from collections import Counter
from contextlib import ExitStack, closing, contextmanager

import psycopg

from benchmarks.hubs import FLIPPED
from benchmarks.measuring import check
from fleetwire_consumers.globalhub.db.spans import FOREVER
from tests.servers.ports import reserve_port
from tests.servers.waiting import eventually
from tests.support import Service, probe

PATIENCE = 1800

_VERDICT = "cluster, policy_name, compliance"
_UNFOLDED = """SELECT 1 FROM touched_clusters UNION ALL SELECT 1 FROM events WHERE arrival >
    coalesce((SELECT CAST(value AS bigint) FROM marks WHERE name = 'folded'), 0) LIMIT 1"""


class Store(ExitStack):
    """An empty database: on `server`, or else in a SQLite file."""

    def __init__(self, server=None):
        super().__init__()
        self.pids = pids_of(server)
        self._is_postgres = server is not None
        if server:
            self.location = server.new_database()
            self.callback(server.drop_database, self.location)
            connection = psycopg.connect(self.location, autocommit=True)
        else:
            self.location = f"{self.enter_context(tempfile.TemporaryDirectory())}/fleet.db"
            connection = sqlite3.connect(self.location, timeout=60)
        self._connection = self.enter_context(closing(connection))

    def rows(self, query):
        return self._connection.execute(query).fetchall()

    def has_read(self, ends):
        saved = self.rows("SELECT topic, partition_number, next_offset FROM positions")
        reached = {(topic, number): offset for topic, number, offset in saved}
        return all(reached.get(partition, 0) >= end for partition, end in ends.items())

    def has_folded(self):
        return not self.rows(_UNFOLDED)

    def has_compared(self):
        """Whether each hub's rows have been held against a heartbeat."""
        return not self.rows("SELECT 1 FROM fleet_hubs WHERE in_sync IS NULL")

    def bytes_of(self, table):
        """With its indexes."""
        pages = f"dbstat JOIN sqlite_master USING (name) WHERE tbl_name = '{table}'"
        query = (
            f"pg_total_relation_size('{table}')"
            if self._is_postgres
            else f"sum(pgsize) FROM {pages}"
        )
        return self.rows(f"SELECT {query}")[0][0]


def pids_of(server):
    """Empty for a server that somebody else started."""
    return getattr(server, "pids", [])[:1]


@contextmanager
def serve(kafka, store):
    with ExitStack() as stack:
        port = reserve_port(until=stack)
        flags = ("--kafka", kafka.bootstrap, "--db", store.location)
        service = stack.enter_context(Service("serve", *flags, "--listen", f"127.0.0.1:{port}"))
        service.metrics = lambda: probe(port, "/metrics")[1]
        yield service


def wait_for(condition, *services, interval=0.05):
    def holds():
        for service in services:
            check(service.running, f"serve has ended: {service.stderr[-2000:]}")
        return condition()

    eventually(holds, PATIENCE, interval)


def check_store(store, hubs, truth, *, flipped, folded):
    check(store.rows("SELECT 1 FROM dead_letters") == [], "records were set aside")
    in_sync = store.rows("SELECT hub FROM fleet_hubs WHERE in_sync")
    check(sorted(in_sync) == sorted((hub.name,) for hub in hubs), "a hub is not in sync")
    tallies = store.rows("SELECT name, record_count, record_bits FROM hubs")
    sent = [(hub.name, hub.tally.count, hub.tally.bits) for hub in hubs]
    check(sorted(tallies) == sorted(sent), "a hub's digest is not that of its last heartbeat")
    for hub in hubs:
        verdicts = [
            (hub.cluster(cluster), policy, FLIPPED if flipped else verdict)
            for (cluster, policy), verdict in truth.verdicts.items()
        ]
        flips = [(hub.cluster(cluster), policy, FLIPPED) for cluster, policy in truth.flips]
        expected = {
            f"{_VERDICT} FROM fleet_compliance WHERE": verdicts,
            "cluster, policy_name, transition FROM fleet_events WHERE transition <> '' AND": (
                flips if flipped else []
            ),
            "id FROM fleet_events WHERE": [(each,) for each in hub.event_ids],
        }
        if folded:
            expected[f"{_VERDICT} FROM verdict_spans WHERE ended = {FOREVER} AND"] = verdicts
        for query, rows in expected.items():
            stored = store.rows(f"SELECT {query} hub = '{hub.name}'")
            check(Counter(stored) == Counter(rows), f"wrong rows of {hub.name}: {query}")
        check(len(hub.event_ids) == truth.entries * flipped, "the exporter's events are wrong")
