"""Three brokers: what our topics are created with, and the loss of one broker."""

import threading
from contextlib import closing

import pytest
from confluent_kafka.admin import NewTopic

from fleetwire_exporter.publish.kafka.ledger_topic import LedgerTopic
from fleetwire_runtime.kafka import Connection, KafkaSettings
from fleetwire_runtime.kafka.task_topic import prepare_task_topic
from fleetwire_runtime.kafka.topics import create_topic, topic_config
from tests.conftest import emptied
from tests.doctor.support import examine
from tests.exporter.faults.rig import IMPATIENT, Rig, complains, names
from tests.exporter.faults.test_producer import flap
from tests.servers import topics
from tests.servers.kafka import KafkaCluster
from tests.servers.proxy import FaultProxy
from tests.servers.waiting import eventually


@pytest.fixture(scope="module")
def cluster():
    with KafkaCluster({"broker.session.timeout.ms": 3000}) as kafka:
        kafka.proxied_bootstrap = kafka.bootstrap
        yield kafka


@pytest.fixture
def rig(hub, cluster, breakable_api, tmp_path):
    with FaultProxy(breakable_api.port) as hub_proxy:
        yield Rig(hub, cluster.start(), emptied(breakable_api), hub_proxy, tmp_path)


def replication(kafka, topic):
    with closing(Connection(KafkaSettings(kafka.bootstrap))) as connection:
        in_sync = topic_config(connection, topic)["min.insync.replicas"]
    return len(kafka.partition(topic).replicas), int(in_sync)


def doctor(rig, *flags):
    hub = ["--hub", rig.hub, "--kubeconfig", rig.kubeconfig, "--kind", "Policy"]
    return examine("--kafka", rig.kafka.bootstrap, *(flags or hub))


@pytest.mark.slow
def test_doctor_says_which_topics_one_broker_can_take_with_it(rig):
    topics.create_topic(rig.kafka, rig.events_topic)
    topics.create_topic(rig.kafka, rig.state_topic, {"cleanup.policy": "compact"}, on=[[1, 2, 3]])
    rig.once()
    findings = doctor(rig)
    events, state = (findings[f"kafka {it} settings"] for it in (rig.events_topic, rig.state_topic))
    assert events["status"] == state["status"] == "warning"
    assert "1 replica" in events["detail"]
    assert "min.insync.replicas=1" in state["detail"]
    assert "lose no data" not in str(findings)
    assert findings["kafka __transaction_state replicas"]["status"] == "ok"
    as_reader = doctor(rig, "--role", "serve")["kafka gh-status.* replicas"]
    assert as_reader["status"] == "warning"
    assert rig.events_topic in as_reader["detail"]


@pytest.mark.slow
def test_each_event_comes_once_while_the_ledgers_leader_and_the_coordinator_die(rig):
    clusters = rig.add_clusters(*names(5))
    with rig.running(properties=IMPATIENT) as exporter:
        for topic in (rig.events_topic, rig.state_topic):
            assert replication(rig.kafka, topic) == (3, 2)
        expected = {each.name: [] for each in clusters}
        for topic in ("__transaction_state", rig.state_topic):
            killing = threading.Timer(0.1, rig.kafka.start().leader(topic).kill)
            killing.start()
            for name, words in flap(rig, clusters, 20).items():
                expected[name] += words
            killing.join()
            rig.expect(expected, timeout=90)
        eventually(lambda: not exporter.problems())

    # With that broker still down, a start reads the whole ledger, and topics get their replicas.
    rig.once()
    assert rig.transitions() == expected
    assert len(rig.ledger()) == 5
    assert rig.metric("baselines_total", cause="contradicted") == 0
    with closing(Connection(KafkaSettings(rig.kafka.bootstrap))) as connection:
        assert len(connection.metadata().brokers) == 2
        prepare_task_topic(connection, connection.metadata(), tasks := f"fleetwire-tasks.{rig.hub}")
    assert replication(rig.kafka, tasks) == (3, 2)
    assert "2 of 3" in doctor(rig)[f"kafka {rig.state_topic} settings"]["detail"]


@pytest.mark.slow
def test_changes_wait_while_too_few_replicas_are_in_sync(rig):
    config = {"cleanup.policy": "compact", "min.insync.replicas": "3"}
    topics.create_topic(rig.kafka, rig.state_topic, config, on=[[1, 2, 3]])
    clusters = rig.add_clusters("a")
    with rig.running(properties=IMPATIENT) as exporter:
        rig.kafka.brokers[3].stop()
        expected = flap(rig, clusters, 4)
        complains(exporter, "min.insync.replicas=3", "2 in sync")
        assert rig.events() == []
        rig.kafka.start()
        rig.expect(expected, timeout=90)
    assert rig.ledger().keys() == {"a"}


def test_one_broker_gives_one_replica(kafka, hub):
    with closing(Connection(KafkaSettings(kafka.bootstrap))) as connection:
        create_topic(connection, NewTopic(hub, 1))
    assert replication(kafka, hub) == (1, 1)


@pytest.mark.slow
def test_nothing_is_committed_on_a_ledger_that_a_deposed_leader_cut_short(rig, monkeypatch):
    [cluster] = rig.add_clusters("a")
    rig.once()
    stale_end = rig.state_records()[-1].offset() + 2
    cluster.available(5).write(rig.client)
    rig.once()
    load, stale = LedgerTopic.load, [len(rig.state_records())]

    def load_from_a_deposed_leader(topic):
        if stale and stale.pop():
            held = [each for each in rig.state_records() if each.offset() < stale_end]
            with monkeypatch.context() as patch:
                patch.setattr(topic, "_bounds", lambda *_: (0, stale_end))
                records = [(each.key().decode(), each.value()) for each in held]
                patch.setattr(topic, "_read", lambda *_, **__: records)
                return load(topic)
        return load(topic)

    monkeypatch.setattr(LedgerTopic, "load", load_from_a_deposed_leader)
    with rig.running():
        cluster.silent(6).write(rig.client)
        eventually(lambda: "Unavailable" in rig.transitions()["a"])
    assert not stale
    assert rig.transitions() == {"a": ["Available", "Unavailable"]}
