"""The commands as processes: sharing, faults and bad input."""

import socket
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest

from fleetwire_consumers.globalhub.service import GlobalHub
from fleetwire_runtime.errors import UsageError
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.topics import Topics
from tests.globalhub.fleet import cluster, execute, fields, prepare
from tests.servers.ports import reserve_port
from tests.servers.postgres import PostgresServer
from tests.servers.topics import create_topic, read_values
from tests.servers.waiting import eventually
from tests.support import Service, cluster_event, fleetwire, probe


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def refusing():
    """The address of a port of ours that nothing listens on."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


@pytest.mark.slow
def test_two_processes_share_the_hubs_through_a_kill_and_a_database_restart(fleet, cleanup):
    server = cleanup.enter_context(PostgresServer())
    url = server.new_database()
    exporters = [fleet.hub(f"hub-{n}") for n in range(4)]
    numbers, published = count(), []

    def publish():
        name = f"c{next(numbers):03}"
        for each in exporters:
            each.emit(cluster_event(each.name, name))
            each.publish(cluster(name))
            published.append((each.name, name))

    def converged():
        assert fields(url, "clusters", "hub", "name") == sorted(published)
        assert sorted(fields(url, "events", "hub", "cluster")) == sorted(published)
        assert fields(url, "hubs", "inSync") == [True] * 4

    def serve():
        port = reserve_port(until=cleanup)
        service = Service("serve", *fleet.flags, "--db", url, "--listen", f":{port}")
        return cleanup.enter_context(service), port

    def partitions_read(port):
        return probe(port, "/metrics")[1].count("\nfleetwire_consumer_lag_records{")

    def sharing(*ports):
        publish()
        assert [partitions_read(port) for port in ports] == [12 // len(ports)] * len(ports)

    (first, first_port), (second, second_port) = serve(), serve()  # both migrate at once
    eventually(lambda: sharing(first_port, second_port) or True, timeout=90, interval=0.2)
    eventually(converged)

    server.kill()
    publish()
    eventually(lambda: "cannot use the database" in probe(first_port, "/readyz")[1])
    assert probe(first_port, "/readyz")[0] == 503
    server.start()
    eventually(converged, timeout=60)
    eventually(lambda: probe(first_port, "/readyz")[0] == 200)

    publish()
    second.kill()
    eventually(lambda: sharing(first_port) or True, timeout=90, interval=0.2)
    eventually(converged)
    metrics = probe(first_port, "/metrics")[1]
    assert 'fleetwire_hub_events_total{hub="hub-0",reason="Imported"}' in metrics
    assert 'fleetwire_hub_in_sync{hub="hub-3"} 1.0' in metrics
    assert "fleetwire_hub_repairs_total{" not in metrics
    [(identity,)] = execute(url, "SELECT id FROM global_hub")
    assert f'"group": "fleetwire-hub-{identity}"' in first.stderr
    assert first.stop() == 0


def test_only_a_serve_that_has_really_started_asks_for_a_resync(fleet, sqlite, hub, refusing):
    create_topic(fleet.kafka, hub)
    fleet.hub("east").emit(cluster_event("east"))
    serve = ["serve", "--resync", "--spec-topic", hub, *fleet.flags, "--db", prepare(sqlite)]
    assert "cannot listen" in fleetwire(*serve, "--listen", refusing, expect=1).stderr
    refuse = "CREATE TRIGGER no BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'refused'); END"
    execute(sqlite, refuse)
    assert "refused" in fleetwire(*serve, "--listen", ":0", expect=1).stderr
    assert read_values(fleet.kafka, hub) == []
    execute(sqlite, "DROP TRIGGER no")
    with Service(*serve, "--listen", ":0") as service:
        eventually(lambda: "asked for a Resync" in service.stderr)
        assert service.stop() == 0
    assert len(read_values(fleet.kafka, hub)) == 1


def test_an_unreachable_broker_is_named(sqlite, refusing):
    result = fleetwire("serve", "--kafka", refusing, "--db", sqlite, "--once", expect=1)
    assert f"cannot use Kafka at {refusing}" in result.stderr


def test_an_unreachable_database_is_named_without_its_password(refusing):
    url = f"postgresql://fleet:hunter2@{refusing}/fleet"
    result = fleetwire("serve", "--kafka", refusing, "--db", url, "--once", expect=1)
    assert f"cannot use the database postgresql://fleet:***@{refusing}/fleet" in result.stderr
    assert "hunter2" not in result.stdout + result.stderr


def test_prefixes_that_name_the_same_topics_are_refused(sqlite, refusing):
    with pytest.raises(UsageError, match="the same topics"):
        GlobalHub(KafkaSettings(refusing), sqlite, topics=Topics("fw-", "fw-state-"))


@pytest.mark.parametrize("command", ["get hubs", "hubs forget east", "dead-letters list"])
def test_a_missing_database_is_not_created(sqlite, command):
    assert "there is no database" in fleetwire(*command.split(), "--db", sqlite, expect=1).stderr
    assert not Path(sqlite).exists()


@pytest.mark.parametrize(
    ("command", "said"),
    [("hubs forget east", "no hub called 'east'"), ("dead-letters replay 7", "with the id 7")],
)
def test_what_is_not_there_is_named(sqlite, command, said):
    assert said in fleetwire(*command.split(), "--db", prepare(sqlite), expect=1).stderr
