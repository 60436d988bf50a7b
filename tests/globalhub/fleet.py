"""Plays a hub's exporter, and asks the global hub what it made of it."""

import threading
import uuid
from contextlib import closing
from datetime import UTC, datetime

from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from fleetwire_consumers.globalhub.db import tables
from fleetwire_consumers.globalhub.queries import listings
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.service import GlobalHub
from fleetwire_consumers.globalhub.settings import JobSettings
from fleetwire_consumers.storage import dead_letters
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.cloudevent import encode_event
from fleetwire_schemas.events import Event, PolicyEvent
from fleetwire_schemas.ledger import HEARTBEAT_KEY, Tally, encode_state, fingerprint, state_message
from fleetwire_schemas.state import (
    ClusterState,
    Heartbeat,
    InstallerState,
    PolicyState,
    ReplicaState,
)
from fleetwire_schemas.topics import Topics
from fleetwire_schemas.vocabulary import Compliance, Phase
from tests.servers.waiting import eventually

POLICY = "Policy.policy.open-cluster-management.io"


def cluster(name, phase="Available", **fields):
    state = ClusterState(**{"uid": f"uid-{name}", "phase": Phase(phase), **fields})
    return f"ManagedCluster.cluster.open-cluster-management.io//{name}", state


def installer(name, phase="Provisioning", namespace=None, **fields):
    state = InstallerState(**{"uid": f"installer-{name}", "phase": Phase(phase), **fields})
    return f"ClusterDeployment.hive.openshift.io/{namespace or name}/{name}", state


def policy(name, **fields):
    return f"{POLICY}/sec/{name}", PolicyState(**{"uid": f"uid-{name}", **fields})


def replica(cluster, name, compliance="Compliant", **fields):
    identity = {"uid": "u", "cluster": cluster, "policy_namespace": "sec", "policy_name": name}
    state = ReplicaState(compliance=Compliance(compliance), **identity | fields)
    return f"{POLICY}/{cluster}/sec.{name}", state


def gone(entry):
    return entry[0], None


def policy_event(hub, cluster, name, compliance="NonCompliant", **fields):
    now = datetime.now(UTC)
    fields = {"created_at": now, "transition": compliance, "policy_namespace": "sec", **fields}
    body = PolicyEvent(
        leaf_hub_name=hub,
        cluster_name=cluster,
        policy_name=name,
        reason="PolicyStatusSync",
        compliance=compliance,
        **fields,
    )
    return Event(str(uuid.uuid4()), hub, cluster, now, body)


class Ledger:
    """Makes a hub's state messages, and keeps the tally that its heartbeats carry."""

    def __init__(self, name):
        self.name = name
        self.live = {}

    def records(self, *entries):
        """Each entry is a key with a state, raw bytes, or None for a tombstone."""
        messages = []
        for key, state in entries:
            value = state if isinstance(state, bytes | None) else encode_state(state)
            self.live[key] = value and fingerprint(key.encode(), value)
            messages.append(state_message(self.name, "id", key, value))
        return messages

    def heartbeat(self, **fields):
        tally = Tally()
        for each in filter(None, self.live.values()):
            tally.add(each)
        usual = {"time": datetime.now(UTC), "count": tally.count, "digest": tally.digest}
        beat = Heartbeat(id="id", instance="test", hub_uid="uid", epoch="1", **usual | fields)
        return state_message(self.name, "id", HEARTBEAT_KEY, encode_state(beat))

    def batch(self, *entries, **heartbeat):
        return [*self.records(*entries), self.heartbeat(**heartbeat)]


class Fleet:
    """Hubs on a real broker, under prefixes that no other test uses."""

    def __init__(self, kafka):
        self.kafka = kafka
        self.admin = kafka.admin()
        self.producer = Producer({"bootstrap.servers": kafka.bootstrap, "enable.idempotence": True})
        unique = uuid.uuid4().hex[:8]
        self.topics = Topics(f"{unique}-events.", f"{unique}-state.")
        self.alerts_topic = f"{unique}-alerts"
        self.fleet_topic = f"{unique}-fleet"
        self.flags = [
            *("--fleet-topic", self.fleet_topic),
            *("--alerts-topic", self.alerts_topic),
            *("--kafka", kafka.bootstrap),
            *("--events-prefix", self.topics.events_prefix),
            *("--state-prefix", self.topics.state_prefix),
        ]

    def hub(self, name, **state_config):
        return Exporter(self, name, {"cleanup.policy": "compact", **state_config})

    def global_hub(self, database, **jobs):
        topics = {"alerts_topic": self.alerts_topic, "fleet_topic": self.fleet_topic}
        settings = JobSettings(**topics | jobs)
        kafka = KafkaSettings(self.kafka.bootstrap)
        return GlobalHub(kafka, database, topics=self.topics, jobs=settings)

    def serve_once(self, database):
        self.global_hub(database).run_once(threading.Event())

    def send(self, topic, messages, partition=-1):
        errors = []
        for each in messages:
            message = encode_event(each) if isinstance(each, Event) else each
            self.producer.produce(
                *(topic, message.value, message.key, partition),
                headers=message.headers,
                on_delivery=lambda error, _: error and errors.append(error),
            )
        assert self.producer.flush(60) == 0
        assert not errors


class Exporter(Ledger):
    def __init__(self, fleet, name, state_config):
        super().__init__(name)
        self._fleet = fleet
        self.state_topic, self.events_topic = fleet.topics.state(name), fleet.topics.events(name)
        self._wanted = [
            NewTopic(self.state_topic, 1, config=state_config),
            NewTopic(self.events_topic, 2),
        ]
        self._create_topics()

    def publish(self, *entries, **heartbeat):
        self._fleet.send(self.state_topic, self.batch(*entries, **heartbeat))

    def emit(self, *events, partition=-1):
        self._fleet.send(self.events_topic, events, partition)

    def replace_topics(self):
        names = [self.state_topic, self.events_topic]
        for deletion in self._fleet.admin.delete_topics(names).values():
            deletion.result()
        eventually(lambda: self._fleet.kafka.topics().isdisjoint(names))
        self._create_topics()
        self.live.clear()
        self._fleet.producer = Fleet(self._fleet.kafka).producer  # it remembers the old ones

    def _create_topics(self):
        for creation in self._fleet.admin.create_topics(self._wanted).values():
            creation.result()
        eventually(lambda: {self.state_topic, self.events_topic} <= self._fleet.kafka.topics())


def get(database, what, **filters):
    with closing(tables.open_existing(database)) as opened, opened.reading() as connection:
        return listings.LISTS[what].answer(connection, Filters(**filters)).rows


def fields(database, what, *names, **filters):
    """The values of one field, or tuples of several."""
    rows = [tuple(row[name] for name in names) for row in get(database, what, **filters)]
    return rows if len(names) > 1 else [value for (value,) in rows]


def letters(database):
    with closing(Database(database)) as opened, opened.reading() as connection:
        return [dead_letters.described(row) for row in dead_letters.listing(connection, None)]


def execute(database, statement):
    with closing(Database(database)) as opened, opened.writing() as connection:
        result = connection.exec_driver_sql(statement)
        return result.all() if result.returns_rows else None


def prepare(database):
    with closing(Database(database)) as opened:
        tables.migrate(opened)
    return database
