"""Fleetwire and the plain pipeline, behind one face, so that both are run and judged alike."""

import sys
from contextlib import ExitStack, contextmanager

from confluent_kafka.admin import NewTopic

from benchmarks.hubs import FLIPPED
from benchmarks.measuring import check
from fleetwire_schemas.topics import DEFAULT_TOPICS
from tests.servers.kafka import KafkaServer
from tests.servers.ports import reserve_port
from tests.servers.waiting import eventually
from tests.support import Service, probe

PATIENCE = 1800


def broker():
    return KafkaServer(jvm_flags=["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC"])


@contextmanager
def listening(*arguments):
    """A `fleetwire` service with its probes on a port of its own."""
    with ExitStack() as stack:
        port = reserve_port(until=stack)
        service = stack.enter_context(Service(*arguments, "--listen", f"127.0.0.1:{port}"))
        service.port = port
        service.is_ready = lambda: probe(port, "/readyz")[0] == 200
        service.metrics = lambda: probe(port, "/metrics")[1]
        yield service


class Fleetwire:
    name = "Fleetwire"
    hubs_query = "SELECT count(*) FROM fleet_hubs"
    verdicts_query = "SELECT hub, cluster, policy_name, compliance FROM fleet_compliance"
    flips_query = (
        f"SELECT hub, cluster, policy_name FROM fleet_events WHERE transition = '{FLIPPED}'"
    )
    count_query = "SELECT coalesce(sum(replicas), 0) FROM policy_counts"
    # The first is nearly free, and never less than the second.
    events_queries = ("SELECT coalesce(max(arrival), 0) FROM events", "SELECT count(*) FROM events")

    def __init__(self, kafka):
        self.kafka = kafka

    def topic(self, hub):
        return DEFAULT_TOPICS.events(hub)

    def events_of_first_sync(self, _truth):
        return 0

    def events_of_flip(self, truth):
        return truth.entries

    def prepare(self, _hubs):
        """An exporter makes its own topics."""

    def exporter(self, hub, kubeconfig):
        flags = ("--kafka", self.kafka.bootstrap, "--hub", hub, "--kubeconfig", kubeconfig)
        return listening("export", *flags)

    @contextmanager
    def consumer(self, database, _hubs):
        with listening("serve", "--kafka", self.kafka.bootstrap, "--db", database) as service:
            wait_for(service.is_ready, service)
            yield service


class Plain:
    name = "plain"
    hubs_query = None  # it is told its hubs
    verdicts_query = "SELECT hub, cluster, policy, compliance FROM verdicts"
    flips_query = "SELECT hub, cluster, policy FROM events WHERE previous IS NOT NULL"
    count_query = "SELECT count(*) FROM verdicts"
    events_queries = ("SELECT count(*) FROM events",)

    def __init__(self, kafka):
        self.kafka = kafka

    def topic(self, hub):
        return f"plain.{hub}"

    def events_of_first_sync(self, truth):
        return len(truth.verdicts) + truth.clusters

    def events_of_flip(self, truth):
        return len(truth.flips)

    def prepare(self, hubs):
        admin, topics = self.kafka.admin(), [self.topic(hub) for hub in hubs]
        for created in admin.create_topics([NewTopic(each, 3) for each in topics]).values():
            created.result()
        eventually(lambda: self.kafka.topics() >= set(topics))

    def exporter(self, hub, kubeconfig):
        service = _module("plain_exporter", hub, self.kafka.bootstrap, kubeconfig)
        service.is_ready = lambda: True  # it has no way to say
        return service

    @contextmanager
    def consumer(self, database, hubs):
        topics = map(self.topic, hubs)
        with _module("plain_consumer", self.kafka.bootstrap, database, *topics) as service:
            wait_for(lambda: "ready" in service.stdout, service)
            yield service


def _module(name, *arguments):
    return Service(*arguments, command=[sys.executable, "-m", f"benchmarks.{name}"])


def wait_for(condition, *services, interval=0.1):
    """Fails at once if a program has ended."""

    def holds():
        for service in services:
            check(service.running, f"a program has ended: {service.stderr[-2000:]}")
        return condition()

    return eventually(holds, PATIENCE, interval)
