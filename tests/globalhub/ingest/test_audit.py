"""Comparing with heartbeats, and repair."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from prometheus_client import REGISTRY

from fleetwire_consumers.globalhub.db.hubs import Hub
from fleetwire_consumers.globalhub.ingest import audit, inventory
from fleetwire_schemas.state import WatcherHealth
from tests.globalhub.fleet import Ledger, cluster, execute, fields, gone, prepare, replica
from tests.servers.waiting import eventually
from tests.support import in_thread, read_topic

EAGER_COMPACTION = {
    "segment.ms": "100",
    "min.cleanable.dirty.ratio": "0",
    "delete.retention.ms": "0",
    "file.delete.delay.ms": "0",
}


def repairs(hub):
    return REGISTRY.get_sample_value("fleetwire_hub_repairs_total", {"hub": hub}) or 0


def test_tombstones_that_expired_unread_are_mended(fleet, hub, sqlite, postgres_url):
    east = fleet.hub(hub, **EAGER_COMPACTION)
    east.publish(cluster("a"), cluster("b"), replica("a", "p"), replica("b", "p"))
    for database in (sqlite, postgres_url):
        fleet.serve_once(database)
    east.publish(gone(cluster("b")), gone(replica("b", "p")))

    def no_trace_is_left():
        east.publish()  # the cleaner leaves the newest segment alone
        keys = {each.key() for each in read_topic(fleet.kafka.bootstrap, east.state_topic)}
        assert len(keys) == 3

    eventually(no_trace_is_left, timeout=120, interval=0.3)
    for database in (sqlite, postgres_url):
        fleet.serve_once(database)
        assert fields(database, "clusters", "name") == ["a"]
        assert fields(database, "compliance", "cluster") == ["a"]
        assert fields(database, "hubs", "inSync") == [True]
    assert repairs(hub) == 2

    fleet.serve_once(sqlite + ".new")  # compaction alone is no cause for repair
    assert fields(sqlite + ".new", "hubs", "inSync", "clusters") == [(True, 1)]
    assert repairs(hub) == 2


def test_a_repair_shows_the_old_rows_until_it_ends_even_across_a_crash(
    fleet, database, monkeypatch
):
    east = fleet.hub("east")
    east.publish(cluster("a"), replica("a", "p", "Pending"), replica("a", "p", "NonCompliant"))
    fleet.serve_once(database)
    execute(database, "UPDATE hubs SET record_count = 7")
    execute(database, "UPDATE objects SET compliance = 'Unknown'")

    def crash(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(inventory, "sweep", crash)
        fleet.serve_once(database)
    assert fields(database, "hubs", "inSync", "repairing", "clusters") == [(False, True, 1)]
    assert fields(database, "compliance", "compliance") == ["Unknown"]

    fleet.serve_once(database)
    assert fields(database, "hubs", "inSync", "repairing") == [(True, False)]
    assert fields(database, "compliance", "compliance") == ["NonCompliant"]
    assert execute(database, "SELECT count(*) FROM objects") == [(2,)]


def test_a_replaced_topic_sweeps_nothing_until_its_baseline_is_whole(fleet, sqlite):
    east = fleet.hub("east")
    east.publish(cluster("a"), cluster("b"), cluster("c"))
    fleet.serve_once(sqlite)
    east.replace_topics()
    watchers = {"ManagedCluster": WatcherHealth(status="starting")}
    fleet.serve_once(sqlite)
    east.publish(cluster("a"), watchers=watchers)
    fleet.serve_once(sqlite)
    assert fields(sqlite, "hubs", "inSync", "clusters") == [(False, 3)]
    east.publish(cluster("b"), watchers=watchers, baselined=("ManagedCluster.example.com",))
    fleet.serve_once(sqlite)
    assert fields(sqlite, "hubs", "inSync", "clusters") == [(True, 2)]


def test_a_repair_that_does_not_help_is_not_repeated_at_once(fleet, hub, sqlite):
    east, clock = fleet.hub(hub), fleet.hub("clock")
    east.publish(cluster("a"), count=5)
    with in_thread(fleet.global_hub(prepare(sqlite)).run):
        eventually(lambda: execute(sqlite, "SELECT 1 FROM hubs WHERE shown_generation = 1"))
        east.publish(count=5)
        clock.publish()  # once this is compared, the heartbeat before it has had its turn
        eventually(lambda: fields(sqlite, "hubs", "inSync") == [True, False])
        assert (repairs(hub), fields(sqlite, "clusters", "name")) == (1, ["a"])
        east.publish()
        eventually(lambda: fields(sqlite, "hubs", "inSync") == [True, True])
    assert repairs(hub) == 1


def test_once_ends_although_the_hub_stays_out_of_sync(fleet, hub, sqlite):
    fleet.hub(hub).publish(cluster("a"), count=5)
    fleet.serve_once(sqlite)
    assert (repairs(hub), fields(sqlite, "hubs", "inSync", "clusters")) == (1, [(False, 1)])


def test_a_difference_counts_only_at_the_last_heartbeat():
    hub = Hub("east", closing_heartbeat=Ledger("east").heartbeat(count=1).value, in_sync=True)
    assert audit.next_step(hub, at_end=False, may_repair=True) is None
    assert audit.next_step(hub, at_end=True, may_repair=True) is audit.AuditStep.FLAG


@pytest.mark.parametrize(("failed", "seconds"), [(1, 30), (2, 60), (3, 120), (5000, 3600)])
def test_the_wait_between_repairs_grows(failed, seconds):
    now = datetime.now(UTC)
    hub = Hub("east", repairs=failed, repaired_at=now)
    assert next(n for n in count() if audit.repair_is_due(hub, now + timedelta(0, n))) == seconds
