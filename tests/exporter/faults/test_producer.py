"""Faults of a real broker."""

import os
import secrets
import signal

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from fleetwire_exporter.kube import follower, inbox
from fleetwire_exporter.publish.kafka.writer import Writer
from tests.exporter.faults.rig import IMPATIENT, complains, names
from tests.objects import ClusterDeployment, ManagedCluster, Policy
from tests.servers.waiting import eventually
from tests.support import probe


def flap(rig, clusters, rounds):
    """One write and one event for each cluster in each round. Returns the events to expect."""
    for at in range(10, 10 + rounds):
        for cluster in clusters:
            (cluster.silent if at % 2 else cluster.available)(at)
            rig.client.replace_status("ManagedCluster", cluster.name, cluster.status)
    return {each.name: ["Available", "Unavailable"] * (rounds // 2) for each in clusters}


def queued(exporter, rig):
    exporter.update_gauges()
    return rig.metric("queued_changes")


def metric_of(service, name):
    lines = probe(service.port, "/metrics")[1].splitlines()
    return sum(
        float(line.split()[-1]) for line in lines if f"_{name}{{" in line and "#" not in line
    )


@pytest.mark.slow
def test_p1_an_outage_past_every_timeout_loses_nothing_and_bounds_the_backlog(rig, monkeypatch):
    monkeypatch.setattr(inbox, "CAPACITY", 100)
    clusters = rig.add_clusters(*names(10))
    properties = IMPATIENT | {"queue.buffering.max.messages": "10"}
    with rig.running(properties=properties) as exporter:
        rig.kafka.kill()
        try:
            expected = flap(rig, clusters, 100)
            complains(exporter, "cannot use Kafka")
            # The second retry follows the timeout of a whole new connection.
            eventually(lambda: rig.metric("retries_total", source="kafka") >= 2)
            assert 100 <= queued(exporter, rig) < 150  # one read can hold several
        finally:
            rig.kafka.start()
        rig.expect(expected, timeout=90)
        eventually(lambda: not exporter.problems())
    assert len(rig.ledger()) == 10


@pytest.mark.slow
def test_what_piles_up_behind_a_broker_outage_goes_out_in_lifecycle_order(rig, monkeypatch):
    monkeypatch.setattr(inbox, "CAPACITY", 1)
    monkeypatch.setattr(follower, "_STALL_SECONDS", 0.5)
    [other] = rig.add_clusters("other")
    with rig.running(properties=IMPATIENT) as exporter:
        rig.kafka.proxy.cut()
        other.available(5).write(rig.client)
        complains(exporter, "cannot use Kafka")
        other.silent(6).write(rig.client)
        eventually(lambda: queued(exporter, rig))
        ManagedCluster("a").imported(3000).write(rig.client)
        installer = ClusterDeployment("a").begin_attempt(10)
        for _ in range(30):
            installer.metadata["labels"]["step"] = secrets.token_hex(4)
            installer.write(rig.client)
        installer.complete(2000).mark_installed().write(rig.client)
        eventually(lambda: not any(each._response for each in exporter._session._reader.watchers))
        rig.kafka.proxy.heal()
        life = ["ProvisionStarted", "ProvisionCompleted", "Imported"]
        rig.expect({"a": life, "other": ["Available", "Unavailable"]})


@pytest.mark.parametrize(("fault", "written"), [("drop_replies", 1), ("cut", 2)])
def test_a_commit_with_no_answer_gives_each_event_once(rig, monkeypatch, fault, written):
    """With the reply lost it did commit. With the request lost it did not, and is sent again."""
    finish, faults = Writer._finish, [getattr(rig.kafka.proxy, fault)]

    def finish_under_fault(writer, step):
        if faults and step == Producer.commit_transaction:
            faults.pop()()
        finish(writer, step)

    [cluster] = rig.add_clusters("a")
    with rig.running(properties=IMPATIENT) as exporter:
        monkeypatch.setattr(Writer, "_finish", finish_under_fault)
        cluster.available(5).write(rig.client)
        complains(exporter, "cannot use Kafka")
        rig.kafka.proxy.heal()
        cluster.silent(6).write(rig.client)
        rig.expect({"a": ["Available", "Unavailable"]})
    first, second = (event["id"] for event in rig.events())
    assert [event["id"] for event in rig.events("read_uncommitted")] == [first] * written + [second]
    assert rig.ledger().keys() == {"a"}


def test_without_transactions_a_retry_repeats_an_event_under_its_id(rig):
    [cluster] = rig.add_clusters("a")
    with rig.running(properties=IMPATIENT, transactions=False) as exporter:
        cluster.available(5).write(rig.client)
        rig.expect({"a": ["Available"]})
        eventually(lambda: rig.metric("events_total", reason="Available"))
        before = rig.ledger()
        rig.kafka.proxy.drop_replies()
        cluster.silent(6).write(rig.client)
        complains(exporter, "cannot use Kafka")
        assert rig.ledger() == before  # no state until its events are acknowledged
        rig.kafka.proxy.heal()
        eventually(lambda: not exporter.problems())
    _, first, again = rig.events()
    assert first == again
    assert rig.ledger() != before
    assert not rig.heartbeats()[-1].atomic


def test_clients_and_threads_end_with_the_exporter(rig):
    def held():
        return [len(os.listdir(f"/proc/self/{each}")) for each in ("task", "fd")]  # noqa: PTH208

    rig.once()
    before = held()
    with rig.running(properties=IMPATIENT) as exporter:
        rig.kafka.proxy.cut()
        rig.add_clusters("a")
        complains(exporter, "cannot use Kafka")
        rig.kafka.proxy.heal()
        rig.expect({"a": ["Imported"]})
    del exporter
    rig.hub_proxy.cut()  # both proxies live in this process
    eventually(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))


@pytest.mark.slow
def test_p2_a_stop_drains_what_is_queued_or_says_what_is_not_delivered(rig):
    clusters = rig.add_clusters(*names(10))
    with rig.process("--drain-timeout", "1s") as exporter:
        rig.kafka.proxy.cut()
        expected = flap(rig, clusters, 2)
        eventually(lambda: metric_of(exporter, "queued_changes"))
        assert exporter.stop() == 1
        assert "events undelivered" in exporter.stderr.splitlines()[-1]
    assert rig.events() == []
    rig.kafka.proxy.heal()
    rig.once()
    assert rig.transitions() == {name: ["Unavailable"] for name in expected}

    with rig.process("--drain-timeout", "60s") as exporter:
        rig.kafka.proxy.go_silent()
        clusters[0].claim("platform.open-cluster-management.io", "AWS").write(rig.client)
        eventually(lambda: is_stuck(exporter, rig))
        waiting = metric_of(exporter, "queued_changes")
        more = flap(rig, clusters, 50)
        eventually(lambda: metric_of(exporter, "queued_changes") >= waiting + 500)
        exporter.process.send_signal(signal.SIGTERM)
        rig.kafka.proxy.heal()
        rig.kafka.proxy.delay(0.05)
        assert exporter.process.wait(90) == 0
    assert rig.transitions() == {name: ["Unavailable", *more[name]] for name in more}


def is_stuck(exporter, rig):
    """Changes that give no event pile up, once a commit waits."""
    rig.client.patch("ManagedCluster", "edge-0", {"spec": {"nudge": secrets.token_hex(4)}})
    return metric_of(exporter, "queued_changes") >= 5


def bulky_labels(count):
    return {secrets.token_hex(30): secrets.token_hex(30) for _ in range(count)}


def test_p3_what_is_too_big_is_trimmed_or_refused_and_the_rest_flows(rig, caplog):
    ManagedCluster("a", bulky_labels(40)).imported(1).write(rig.client)
    rig.create_topic(rig.events_topic, max_message_bytes=8192)
    with rig.running():
        Policy(cluster="a").report("NonCompliant", 1, text="no " * 100_000).write(rig.client)
        rig.add_clusters("huge", **bulky_labels(200))
        rig.add_clusters("small")
        rig.expect({"a": ["NonCompliant"], "small": ["Imported"]})
    [trimmed] = [event for event in rig.events() if event.get("transition")]
    assert (trimmed["trimmed"], trimmed["clusterLabels"]) == (True, None)
    assert rig.metric("trimmed_events_total") >= 1
    assert rig.metric("refused_total", kind="ManagedCluster") == 2
    assert any("/huge" in each and "bytes" in each for each in caplog.messages)


def lower_limit(rig, name):
    limit = ConfigEntry("max.message.bytes", "8192", incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource("topic", name, incremental_configs=[limit])
    admin = rig.kafka.admin()
    admin.incremental_alter_configs([topic])[topic].result()
    eventually(lambda: admin.describe_configs([topic])[topic].result()[limit.name].value == "8192")


def test_p3_a_limit_that_is_lowered_meanwhile_causes_no_endless_retry(rig):
    with rig.running():
        lower_limit(rig, rig.state_topic)
        rig.add_clusters("huge", **bulky_labels(250))
        rig.add_clusters("small")
        rig.expect({"small": ["Imported"]})


def test_p3_an_event_that_the_broker_refuses_takes_its_state_along(rig, caplog):
    ManagedCluster("a", bulky_labels(250)).imported(1).write(rig.client)
    with rig.running():
        lower_limit(rig, rig.events_topic)
        Policy(cluster="a").report("NonCompliant", 1).write(rig.client)
        rig.expect({"a": ["NonCompliant"]})
    assert any("max.message.bytes was lowered" in each for each in caplog.messages)
