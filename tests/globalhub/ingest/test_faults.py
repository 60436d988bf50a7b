"""Faults between a real broker and both databases."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka import Producer

from fleetwire_consumers.globalhub.ingest import history
from fleetwire_consumers.globalhub.service import GlobalHub
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.cloudevent import Message, encode_event
from tests.globalhub.fleet import (
    Ledger,
    cluster,
    execute,
    fields,
    get,
    gone,
    letters,
    policy,
    prepare,
    replica,
)
from tests.servers.waiting import eventually
from tests.support import cluster_event, fleetwire, fleetwire_json, in_thread, produce


def test_s1_one_batch_updates_one_cluster_three_times(fleet, database):
    east = fleet.hub("east")
    east.publish(*(cluster("a", phase) for phase in ("Importing", "Unavailable", "Available")))
    east.emit(cluster_event("east", "a"), cluster_event("east", "a"), partition=0)
    east.emit(cluster_event("east", "a"), partition=1)
    fleet.serve_once(database)
    assert fields(database, "clusters", "phase") == ["Available"]
    assert len(get(database, "events")) == 3
    saved = execute(database, "SELECT topic, partition_number, next_offset FROM positions")
    assert sorted(saved) == [
        (east.events_topic, 0, 2),
        (east.events_topic, 1, 1),
        (east.state_topic, 0, 4),
    ]


def test_s2_an_old_delete_does_not_hide_a_new_cluster(fleet, database):
    east = fleet.hub("east")
    detached = cluster_event("east", "a", "Detached")
    east.publish(cluster("a", uid="first"), gone(cluster("a")), cluster("a", uid="second"))
    east.emit(detached, cluster_event("east", "a", "Imported"), detached)
    fleet.serve_once(database)
    execute(database, "UPDATE positions SET next_offset = 1 WHERE next_offset > 0")
    fleet.serve_once(database)
    assert fields(database, "clusters", "clusterId") == ["second"]
    assert fields(database, "events", "reason") == ["Detached", "Imported"]
    assert fields(database, "hubs", "inSync") == [True]


def test_s4_a_silent_hub_goes_stale_and_converges_on_its_return(fleet, database):
    silent, quiet = fleet.hub("silent"), fleet.hub("quiet")
    long_ago = datetime.now(UTC) - timedelta(minutes=5)
    for each in (silent, quiet):
        each.publish(cluster("a"), cluster("b"), policy("p"), replica("a", "p"), time=long_ago)
    quiet.publish()
    fleet.serve_once(database)
    assert fields(database, "hubs", "status", "clusters") == [("live", 2), ("stale", 2)]
    assert fields(database, "hubs", "lastSeen", hubs=["silent"]) == [long_ago]
    for what in ("clusters", "policies", "compliance"):
        assert set(fields(database, what, "hub", "stale")) == {("quiet", False), ("silent", True)}

    silent.publish(gone(cluster("b")))
    fleet.serve_once(database)
    assert fields(database, "hubs", "status", "clusters") == [("live", 2), ("live", 1)]


def test_c3_a_crash_inside_a_batch_saves_no_position(fleet, database, monkeypatch):
    east = fleet.hub("east")
    east.emit(*(cluster_event("east") for _ in range(10)), partition=0)
    fleet.serve_once(database)
    east.emit(cluster_event("east"), cluster_event("east"), partition=0)

    def append_one_and_crash(connection, events, by_hub, append=history.append):
        append(connection, list(events)[1:], by_hub)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(history, "append", append_one_and_crash)
        with pytest.raises(KeyboardInterrupt):
            fleet.serve_once(database)
    assert execute(database, "SELECT max(next_offset) FROM positions") == [(10,)]
    assert len(get(database, "events")) == 10
    fleet.serve_once(database)
    assert len(get(database, "events")) == 12


def test_c6_replaced_topics_are_read_from_their_start(fleet, database, caplog):
    east = fleet.hub("east")
    events = 0
    for round_number, size in enumerate((500, 20, 600)):
        if round_number:
            east.replace_topics()
        names = sorted(f"r{round_number}-{n}" for n in range(size))
        east.publish(*map(cluster, names))
        east.emit(*(cluster_event("east", name) for name in names), partition=0)
        events += size
        fleet.serve_once(database)
        assert fields(database, "clusters", "name") == names
        assert len(get(database, "events")) == events
        assert fields(database, "hubs", "inSync", "repairing") == [(True, False)]
    assert "the topic was replaced" in caplog.text


def test_c7_a_poison_record_is_set_aside_and_can_be_tried_again(fleet, database):
    east = fleet.hub("east")
    poison = Message(b"\xff", b"{broken", encode_event(cluster_event("east")).headers)
    east.emit(cluster_event("east", "a"), poison, cluster_event("east", "b"), partition=1)
    fleet.serve_once(database)
    assert fields(database, "events", "cluster") == ["a", "b"]
    [letter] = fleetwire_json("dead-letters", "list", "--db", database)
    assert (letter["topic"], letter["partition"], letter["offset"]) == (east.events_topic, 1, 1)
    assert (letter["key"], letter["value"]) == ("\\xff", "{broken")
    assert "Invalid JSON" in letter["reason"]

    assert "Marked 1" in fleetwire("dead-letters", "replay", "--db", database, letter["id"]).stderr
    assert letters(database)[0]["replayAsked"]
    fleet.serve_once(database)
    assert [(each["offset"], each["replayAsked"]) for each in letters(database)] == [(1, False)]


def test_a_restored_and_an_empty_database_catch_up(fleet, sqlite, postgres_url, tmp_path):
    east = fleet.hub("east")
    east.publish(cluster("a"), cluster("b"), replica("a", "p"))
    east.emit(cluster_event("east", "a"))
    fleet.serve_once(sqlite)
    backup = str(shutil.copy(sqlite, tmp_path / "backup.db"))
    east.publish(gone(cluster("a")), cluster("c"), replica("a", "p", "Pending"))
    east.emit(cluster_event("east", "c"))
    for each in (sqlite, backup, postgres_url):
        fleet.serve_once(each)
    assert fields(sqlite, "clusters", "name") == ["b", "c"]
    for what in ("hubs", "clusters", "policies", "compliance", "events"):
        assert get(sqlite, what) == get(backup, what) == get(postgres_url, what)


def test_a_forgotten_hub_stays_gone_until_a_new_heartbeat(fleet, database):
    east, west = fleet.hub("east"), fleet.hub("west")
    for each in (east, west):
        each.publish(cluster("a"), policy("p"), replica("a", "p"))
        each.emit(cluster_event(each.name, "a"))
    fleet.serve_once(database)
    east.publish(cluster("b"))  # still unread when the hub is forgotten
    east.emit(cluster_event("east", "b"))
    fleetwire("hubs", "forget", "east", "--db", database)
    fleet.serve_once(database)
    assert fields(database, "hubs", "name") == ["west"]
    for what in ("clusters", "policies", "compliance", "events"):
        assert fields(database, what, "hub") == ["west"]

    east.publish()
    fleet.serve_once(database)
    assert fields(database, "hubs", "inSync", "clusters") == [(True, 2), (True, 1)]
    assert fields(database, "events", "cluster", hubs=["east"]) == ["a", "b"]


def test_it_runs_in_a_thread_on_the_built_in_broker(sqlite):
    broker = Producer({"test.mock.num.brokers": 1})
    [node] = broker.list_topics(timeout=30).brokers.values()
    address = f"{node.host}:{node.port}"
    ledger = Ledger("east")
    produce(address, "fleetwire-state.east", ledger.batch(cluster("a")), partition=0)
    hub = GlobalHub(KafkaSettings(address), prepare(sqlite))
    assert hub.problems() == ["starting"]
    with in_thread(hub.run):
        eventually(lambda: fields(sqlite, "hubs", "inSync", "clusters") == [(True, 1)])
        assert hub.problems() == []
        execute(sqlite, "DELETE FROM clusters")
        execute(sqlite, "UPDATE hubs SET record_bits = 0")
        eventually(lambda: fields(sqlite, "hubs", "inSync", "clusters") == [(True, 1)])
