"""What the probes, the metrics and the log say of a runner that is stuck or has missed records."""

import os
from contextlib import ExitStack, closing, contextmanager

import pytest
from confluent_kafka import TopicPartition
from prometheus_client import REGISTRY

from fleetwire_consumers.rules.runner import Runner
from fleetwire_consumers.rules.settings import RunnerSettings
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime import watchdog
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_runtime.probes import Address, serve_probes
from fleetwire_schemas.cloudevent import Message, encode_event
from tests.rules.support import IMPORTED, SAY_CLUSTER, Bench, rule
from tests.servers.ports import reserve_port
from tests.servers.proxy import FaultProxy
from tests.servers.waiting import eventually
from tests.support import cluster_event, in_thread, probe


@contextmanager
def probed(bench, monkeypatch, write):
    """Gives the status of a probe, by its path."""
    monkeypatch.setattr(watchdog, "PATIENCE_SECONDS", 0.4)
    kafka = KafkaSettings(bench.kafka.bootstrap)
    settings = RunnerSettings(rulebook=bench.path, database=bench.database, kafka=kafka)
    runner = Runner(settings, write=write)
    with ExitStack() as stack:
        port = reserve_port(stack)
        stack.enter_context(serve_probes(Address("127.0.0.1", port), runner.problems))
        stack.enter_context(in_thread(runner.run))
        eventually(lambda: probe(port, "/readyz")[0] == 200)
        yield lambda path: probe(port, path)[0]


def lag(bench):
    labels = {"consumer": "rules:rules", "topic": bench.topic, "partition": "0"}
    return REGISTRY.get_sample_value("fleetwire_consumer_lag_records", labels)


def test_an_unread_stdout_shows_in_the_probes_and_the_lag(bench, monkeypatch):
    bench.write(rule(IMPORTED, {"debug": {"msg": "{{ 'x' * 200000 }}"}}))
    source, sink = os.pipe()
    with (
        os.fdopen(source) as reader,
        os.fdopen(sink, "w") as writer,
        probed(bench, monkeypatch, lambda text: print(text, file=writer, flush=True)) as status,
    ):
        try:
            bench.send(cluster_event(bench.hub))
            eventually(lambda: status("/readyz") == 503, timeout=8)
            eventually(lambda: status("/healthz") == 503 and lag(bench), timeout=15)
        finally:
            reader.readline()
        eventually(lambda: status("/healthz") == status("/readyz") == 200 and not lag(bench))


def test_a_locked_table_fails_liveness_and_an_outage_does_not(
    kafka, hub, tmp_path, postgres, postgres_url, monkeypatch
):
    with FaultProxy(postgres.port) as proxy, closing(Database(postgres_url)) as database:
        url = postgres_url.replace(f":{postgres.port}/", f":{proxy.port}/")
        bench = Bench(kafka, hub, tmp_path, url)
        bench.write(rule(IMPORTED, SAY_CLUSTER))
        with probed(bench, monkeypatch, lambda _: None) as status:
            with database.writing() as connection:
                connection.exec_driver_sql("LOCK TABLE rule_seen_events")
                bench.send(cluster_event(hub))
                eventually(lambda: status("/readyz") == status("/healthz") == 503, timeout=8)
                eventually(lambda: lag(bench), timeout=15)
            eventually(lambda: status("/readyz") == status("/healthz") == 200)

            proxy.go_silent()
            try:
                eventually(lambda: status("/readyz") == 503)
                with pytest.raises(AssertionError):
                    eventually(lambda: status("/healthz") == 503, timeout=2.5)
            finally:
                proxy.heal()
            eventually(lambda: status("/readyz") == 200)


def test_records_that_retention_took_unread_are_warned_of(bench, caplog):
    bench.write(rule(IMPORTED, SAY_CLUSTER))
    bench.send(cluster_event(bench.hub, "read"))
    assert bench.once() == ["read"]
    bench.send(*(cluster_event(bench.hub, name) for name in ("lost", "lost", "lost", "kept")))
    admin = bench.kafka.admin()
    for done in admin.delete_records([TopicPartition(bench.topic, 0, 4)]).values():
        done.result(30)

    assert bench.once() == ["kept"]
    [warning] = [each for each in caplog.messages if bench.topic in each]
    assert "count=3" in warning
    labels = {"consumer": "rules:rules", "topic": bench.topic}
    assert REGISTRY.get_sample_value("fleetwire_consumer_lost_records_total", labels) == 3


def test_an_event_of_an_unknown_type_reaches_the_rules(bench):
    bench.write(rule('event.meta.headers.ce_type == "io.example.new"', SAY_CLUSTER))
    message = encode_event(cluster_event(bench.hub))
    headers = dict(message.headers) | {"ce_type": b"io.example.new"}
    bench.send(Message(None, message.value, list(headers.items())))
    assert bench.once() == ["edge-1"]
