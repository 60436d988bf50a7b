"""A fleet's records: the real exporter writes one simulated hub's, and the others are copies."""

import re
import uuid
from itertools import islice
from typing import NamedTuple

import msgspec
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from benchmarks.hubs import simulated_hubs
from fleetwire_schemas.cloudevent import Message
from fleetwire_schemas.ledger import (
    HEARTBEAT_KEY,
    Tally,
    decode_heartbeat,
    encode_state,
    fingerprint,
)
from fleetwire_schemas.topics import DEFAULT_TOPICS
from tests.servers.waiting import eventually
from tests.support import fleetwire, read_topic

STEPS = ("first sync", "flip")

_ORIGINAL = "original"
_HEARTBEAT = HEARTBEAT_KEY.encode()
_EVENT_PARTITIONS = 3
_OF_CLUSTERS = (b"ManagedCluster.", b"ClusterDeployment.")
_UUID = re.compile(rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Transaction(NamedTuple):
    events: list[Message]
    states: list[Message]
    """The last is a heartbeat."""


class Recording:
    """The transactions of each of the `STEPS`, and what the simulator says they must lead to."""

    def __init__(self, kafka, clusters, policies):
        topics = DEFAULT_TOPICS.events(_ORIGINAL), DEFAULT_TOPICS.state(_ORIGINAL)
        self.steps, seen = {}, 0
        with simulated_hubs(1, clusters, policies) as hubs:
            [self.truth], [kubeconfig] = hubs.truths(), hubs.kubeconfigs()
            flags = ("--hub", _ORIGINAL, "--kafka", kafka.bootstrap, "--kubeconfig", kubeconfig)
            for step, begin in zip(STEPS, (hubs.answer, hubs.flip), strict=True):
                begin()
                fleetwire("export", "--once", *flags, timeout=600)
                events, states = (read_topic(kafka.bootstrap, topic) for topic in topics)
                self.steps[step] = list(_transactions(events, states[seen:]))
                seen = len(states)


def _transactions(events, states):
    """Each ends with a heartbeat, and has its share of the events."""
    waiting = map(_message, sorted(events, key=lambda each: each.timestamp()))
    begun = 0
    for end, record in enumerate(states, 1):
        if record.key() == _HEARTBEAT:
            share = len(events) * end // len(states) - len(events) * begun // len(states)
            yield Transaction([*islice(waiting, share)], [*map(_message, states[begun:end])])
            begun = end


def _message(record):
    return Message(record.key(), record.value(), record.headers())


class Copy:
    """A hub that says what the recorded one said, with its own clusters and event ids."""

    def __init__(self, kafka, recording, name, topics=DEFAULT_TOPICS):
        self.name = name
        self.event_ids = []
        self.topics = topics.events(name), topics.state(name)
        self._clusters = {cluster.encode() for cluster, _ in recording.truth.verdicts}
        self.tally, self._live = Tally(), {}
        admin = kafka.admin()
        wanted = [
            NewTopic(self.topics[0], _EVENT_PARTITIONS),
            NewTopic(self.topics[1], 1, config={"cleanup.policy": "compact"}),
        ]
        self.partitions = [(it.topic, n) for it in wanted for n in range(it.num_partitions)]
        for created in admin.create_topics(wanted).values():
            created.result()
        eventually(lambda: kafka.topics() >= set(self.topics))
        self.settings = {
            "bootstrap.servers": kafka.bootstrap,
            "transactional.id": self.topics[1],
            "compression.type": "gzip",
            "partitioner": "murmur2_random",
            "linger.ms": 20,
            "retry.backoff.ms": 10,
            "log_level": 3,
        }

    def cluster(self, original):
        return f"{self.name}-{original}"

    def publish(self, transactions):
        producer = Producer(self.settings)
        producer.init_transactions()
        for events, states in transactions:
            producer.begin_transaction()
            copies = map(self._event, events), map(self._state, states)
            for topic, messages in zip(self.topics, copies, strict=True):
                for each in messages:
                    producer.produce(topic, each.value, each.key, headers=each.headers)
            producer.commit_transaction()

    def _event(self, message):
        self.event_ids.append(event_id := str(uuid.uuid4()))
        key, value = self._renamed(message)
        headers = self._headers(message) | {"ce_id": event_id, "ce_subject": key}
        return Message(key, value.replace(_ORIGINAL.encode(), self.name.encode()), headers)

    def _state(self, message):
        key, value = self._renamed(message)
        if key == _HEARTBEAT:
            ours = {"count": self.tally.count, "digest": self.tally.digest}
            value = encode_state(msgspec.structs.replace(decode_heartbeat(value), **ours))
        else:
            if key.startswith(_OF_CLUSTERS):
                value = _UUID.sub(self._own_id, value)
            if key in self._live:
                self.tally.remove(self._live[key])
            self._live[key] = fingerprint(key, value)
            self.tally.add(self._live[key])
        return Message(key, value, self._headers(message))

    def _own_id(self, match):
        return str(uuid.uuid5(uuid.UUID(match[0].decode()), self.name)).encode()

    def _renamed(self, message):
        key, value = message.key, message.value
        for cluster in self._clusters.intersection(key.split(b"/")):
            ours = self.cluster(cluster.decode()).encode()
            key, value = key.replace(cluster, ours), value.replace(cluster, ours)
        return key, value

    def _headers(self, message):
        return dict(message.headers, ce_source=self.name)
