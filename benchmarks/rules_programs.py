"""Runs the two programs from their command lines, and checks what they fire."""

import json
import os
import re
import time
from pathlib import Path
from types import SimpleNamespace

from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from benchmarks.measuring import Meter, check, peak_mib
from benchmarks.rules_source import PARTS
from benchmarks.rules_workload import EVENTS_PER_FIRING, FIRING, HUBS
from tests.ecosystem import test_stock_tools
from tests.servers import fetch
from tests.servers.waiting import eventually
from tests.support import Service

_PARTITIONS = 3
_PATIENCE_SECONDS = 600
_AS_INSTALLED = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONUNBUFFERED": "1"}


def ansible_rulebook(workload, folder, part):
    """The figures of `rules_source`, and the seconds from launch to the first firing."""
    program = test_stock_tools.ansible_rulebook.__wrapped__()
    source = {"rules_source": {"file": str(workload.event_file(folder)), "part": part}}
    flags = ["--rulebook", workload.rulebook(folder, source), "--source-dir", Path(__file__).parent]
    environment = _AS_INSTALLED | {
        "JAVA_HOME": str(fetch.java().resolve().parents[1]),
        "PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}",  # for ansible-galaxy
        "ANSIBLE_HOME": str(folder / "ansible"),
    }
    launched = time.perf_counter()
    with Service(*flags, command=[program], env=environment) as peer:
        _wait(peer, FIRING.search)
        load = time.perf_counter() - launched
        figures = _wait(peer, re.compile(r"^figures (.*)\n", re.MULTILINE).search, pause=0.2)[1]
        workload.check_firings("ansible-rulebook", peer.stdout, PARTS * part)
    return SimpleNamespace(load=load, **json.loads(figures))


def publish(workload, kafka, prefix):
    """As the exporters would: a topic for each hub, keyed by cluster, with gzip."""
    topics = {hub: f"{prefix}{hub}" for hub in HUBS}
    admin = kafka.admin()
    for made in admin.create_topics([NewTopic(t, _PARTITIONS) for t in topics.values()]).values():
        made.result()
    eventually(lambda: kafka.topics().issuperset(topics.values()))
    producer = Producer(
        {
            "bootstrap.servers": kafka.bootstrap,
            "compression.type": "gzip",
            "partitioner": "murmur2_random",
            "queue.buffering.max.messages": 0,
        }
    )
    for hub, message in workload.records:
        producer.produce(topics[hub], message.value, message.key, headers=message.headers)
    check(producer.flush(_PATIENCE_SECONDS) == 0, "the events did not reach Kafka")


def fleetwire(workload, folder, kafka, prefix, database):
    """The clocks run from the first firing to the last."""
    source = {"ansible.eda.kafka": {"topic_pattern": re.escape(prefix), "offset": "earliest"}}
    flags = ["--kafka", kafka.bootstrap, "--events-prefix", prefix, "--db", database.location]
    rulebook, events = workload.rulebook(folder, source), len(workload.records)
    launched = time.perf_counter()
    with Service("rules", "run", rulebook, *flags, env=_AS_INSTALLED) as runner:
        # None are left to time, if a tiny run was over at the first look.
        timed = events - len(_wait(runner, FIRING.findall)) * EVENTS_PER_FIRING
        load = time.perf_counter() - launched
        meter = Meter(runner=[runner.process.pid], broker=kafka.pids, database=database.pids)
        _wait(runner, lambda output: output.count("\n") * EVENTS_PER_FIRING >= events)
        per_second, microseconds = timed / meter.seconds(), meter.microseconds_for_each(timed)
        mib = peak_mib(runner.process.pid)
        check(runner.stop() == 0, runner.stderr)
        workload.check_firings("fleetwire rules run", runner.stdout, events)
    return SimpleNamespace(load=load, per_second=per_second, microseconds=microseconds, mib=mib)


def _wait(service, found_in, pause=0.01):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        running = service.running
        if found := found_in(service.stdout):
            return found
        check(running and time.monotonic() < deadline, f"firings are missing: {service.stderr}")
        time.sleep(pause)
