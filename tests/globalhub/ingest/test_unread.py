"""Records that could not be read: of a later release, or dropped by Kafka's retention."""

from datetime import UTC, datetime, timedelta

from confluent_kafka import TopicPartition

from fleetwire_consumers.globalhub.jobs import retention
from fleetwire_schemas import cloudevent
from fleetwire_schemas.events import ClusterEvent
from fleetwire_schemas.go import wire
from tests.globalhub.fleet import execute, fields, letters
from tests.support import cluster_event, fleetwire


def of_type(event, name):
    message = cloudevent.encode_event(event)
    headers = [(key, name.encode() if key == "ce_type" else it) for key, it in message.headers]
    return cloudevent.Message(message.key, message.value, headers)


def test_an_unknown_type_waits_for_an_upgrade_and_gos_unused_ones_do_not(
    fleet, sqlite, monkeypatch
):
    later, unused = "io.fleetwire.event.later", min(wire.UNUSED_TYPES)
    fleet.hub("east").emit(*(of_type(cluster_event("east", "a"), each) for each in (later, unused)))
    fleet.serve_once(sqlite)
    assert [each["headers"]["ce_type"] for each in letters(sqlite)] == [later]
    assert fields(sqlite, "events", "cluster") == []

    monkeypatch.setitem(cloudevent.BODY_OF_TYPE, later, ClusterEvent)
    execute(sqlite, "UPDATE dead_letters SET replay = true")
    fleet.serve_once(sqlite)
    assert (fields(sqlite, "events", "cluster"), letters(sqlite)) == (["a"], [])


def test_what_retention_dropped_is_in_the_hubs_status(fleet, sqlite):
    east = fleet.hub("east")
    east.publish()
    east.emit(cluster_event("east", "read"), partition=0)
    fleet.serve_once(sqlite)
    east.emit(*(cluster_event("east", f"c{n}") for n in range(4)), partition=0)
    [deletion] = fleet.admin.delete_records([TopicPartition(east.events_topic, 0, 4)]).values()
    deletion.result()
    for _ in range(2):
        fleet.serve_once(sqlite)
        assert fields(sqlite, "hubs", "lostRecords") == [{east.events_topic: 3}]
    assert f"{east.events_topic}=3" in fleetwire("get", "hubs", "--db", sqlite).stdout


def test_a_loss_is_told_for_as_long_as_the_history_around_it(offline):
    offline.publish("east")
    for count in (2, 2**40):
        offline.lose("gh-status.east", count)
    assert execute(offline.location, "SELECT lost_records FROM fleet_hubs") == [(2 + 2**40,)]
    for days, told in ((-1, {"gh-status.east": 2 + 2**40}), (1, {})):
        with offline.database.writing() as connection:
            while retention.step(connection, datetime.now(UTC) + timedelta(days)):
                pass
        assert offline.fields("hubs", "lostRecords") == [told]
