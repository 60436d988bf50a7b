"""Reads a hub's events as they are committed, and judges them."""

import json
import threading
import time
from collections import Counter
from contextlib import ExitStack

from confluent_kafka import Consumer, TopicPartition

from benchmarks.measuring import check
from tests.support import in_thread

_PARTITIONS = 3


class Tap(ExitStack):
    """`eager` notes each record the moment that it comes, and costs more."""

    def __init__(self, kafka, topic, *, eager=False):
        super().__init__()
        self.arrivals = []
        """The time and the value of each."""
        self._lock = threading.Lock()
        self._eager = eager
        self._consumer = Consumer(
            {
                "bootstrap.servers": kafka.bootstrap,
                "group.id": "tap",
                "enable.auto.commit": False,
                "fetch.queue.backoff.ms": 10,
            }
        )
        self._consumer.assign([TopicPartition(topic, each, 0) for each in range(_PARTITIONS)])
        self.callback(self._consumer.close)
        self.enter_context(in_thread(self._read))

    def __len__(self):
        return len(self.arrivals)

    def take(self):
        """When each event came, and its body, since the last call."""
        with self._lock:
            taken, self.arrivals = self.arrivals, []
        return [(at, json.loads(value)) for at, value in taken]

    def _read(self, stop):
        while not stop.is_set():
            records = self._consumer.consume(1 if self._eager else 10_000, 0.05)
            now = time.monotonic()
            with self._lock:
                self.arrivals += [(now, each.value()) for each in records if not each.error()]


def transition_in(body):
    return body["clusterName"], body.get("policyName"), body.get("transition")


def check_transitions(arrivals, expected):
    """Each of the expected ones came once, and no other came."""
    came = Counter(transition_in(body) for _, body in arrivals if body.get("transition"))
    expected = Counter(expected)
    lost, invented = (expected - came).total(), (came - expected).total()
    check(not lost and not invented, f"{lost} transitions were lost, and {invented} invented")
