"""A database for `benchmarks.ingest`, and the judge of what it holds."""

from collections import Counter

from benchmarks.databases import EmptyDatabase
from benchmarks.hubs import FLIPPED
from benchmarks.measuring import check
from fleetwire_consumers.globalhub.db.spans import FOREVER

_VERDICT = "cluster, policy_name, compliance"
_NOT_ROLLED_UP = """SELECT 1 FROM touched_clusters UNION ALL SELECT 1 FROM events WHERE arrival >
    coalesce((SELECT CAST(value AS bigint) FROM marks WHERE name = 'folded'), 0) LIMIT 1"""


class Store(EmptyDatabase):
    def has_read(self, ends):
        saved = self.rows("SELECT topic, partition_number, next_offset FROM positions")
        reached = {(topic, number): offset for topic, number, offset in saved}
        return all(reached.get(partition, 0) >= end for partition, end in ends.items())

    def has_rolled_up(self):
        return not self.rows(_NOT_ROLLED_UP)

    def has_compared(self):
        """Whether each hub's rows have been held against a heartbeat."""
        return not self.rows("SELECT 1 FROM fleet_hubs WHERE in_sync IS NULL")

    def bytes_of(self, table):
        """With its indexes."""
        pages = f"dbstat JOIN sqlite_master USING (name) WHERE tbl_name = '{table}'"
        query = (
            f"pg_total_relation_size('{table}')"
            if self.is_postgres
            else f"sum(pgsize) FROM {pages}"
        )
        return self.rows(f"SELECT {query}")[0][0]


def check_store(store, hubs, truth, *, flipped, rolled_up):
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
        if rolled_up:
            expected[f"{_VERDICT} FROM verdict_spans WHERE ended = {FOREVER} AND"] = verdicts
        for query, rows in expected.items():
            stored = store.rows(f"SELECT {query} hub = '{hub.name}'")
            check(Counter(stored) == Counter(rows), f"wrong rows of {hub.name}: {query}")
        check(len(hub.event_ids) == truth.entries * flipped, "the exporter's events are wrong")
