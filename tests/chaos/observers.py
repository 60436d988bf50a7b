"""Looks at Kafka and the database as any client would, with none of the product's readers."""

import json
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from typing import NamedTuple

import psycopg
from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

from tests.support import read_topic

PARTITIONS = 3

# A record of the transaction log begins with its version, producer, epoch and timeout.
_STATUS_BYTE = 2 + 8 + 2 + 4
_COMPLETE_COMMIT, _COMPLETE_ABORT = 4, 5


class Sighting(NamedTuple):
    id: str
    body: dict


class Pulse:
    """When something last moved."""

    def __init__(self) -> None:
        self._at = time.monotonic()

    def beat(self) -> None:
        self._at = time.monotonic()

    @property
    def age(self) -> float:
        return time.monotonic() - self._at


class LiveReader:
    """A `read_committed` consumer that lives through the faults."""

    def __init__(self, bootstrap: str, topic: str) -> None:
        self.sightings: list[Sighting] = []
        self.count_by_uid: Counter[str] = Counter()
        self.pulse = Pulse()
        self._bootstrap, self._topic = bootstrap, topic

    def run(self, stop: threading.Event) -> None:
        settings = {
            "bootstrap.servers": self._bootstrap,
            "group.id": "chaos",
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "fetch.wait.max.ms": 100,
            "reconnect.backoff.max.ms": 500,
            "log_level": 0,
        }
        with closing(Consumer(settings)) as consumer:
            consumer.assign(
                [TopicPartition(self._topic, each, OFFSET_BEGINNING) for each in range(PARTITIONS)]
            )
            while not stop.is_set():
                message = consumer.poll(0.2)
                if message is not None and message.error() is None:
                    sighting = _sighting(message)
                    self.sightings.append(sighting)
                    self.count_by_uid[sighting.body["object"]["uid"]] += 1
                    self.pulse.beat()


class HistoryGauge:
    """How many events the database holds."""

    def __init__(self, url: str) -> None:
        self.count = 0
        self.pulse = Pulse()
        self._url = url

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(0.2):
            with suppress(psycopg.Error), psycopg.connect(self._url, autocommit=True) as database:
                while not stop.wait(0.2):
                    (count,) = database.execute("SELECT count(*) FROM events").fetchone()
                    if count != self.count:
                        self.count = count
                        self.pulse.beat()


def read_events(bootstrap: str, topic: str, isolation: str) -> list[Sighting]:
    messages = read_topic(bootstrap, topic, **{"isolation.level": isolation})
    return [_sighting(message) for message in messages]


def count_transactions(bootstrap: str) -> tuple[int, int]:
    """How many were committed and how many aborted, by the broker's own log."""
    log = read_topic(bootstrap, "__transaction_state")
    statuses = Counter(value[_STATUS_BYTE] for each in log if (value := each.value()))
    return statuses[_COMPLETE_COMMIT], statuses[_COMPLETE_ABORT]


def _sighting(message: Message) -> Sighting:
    return Sighting(dict(message.headers())["ce_id"].decode(), json.loads(message.value()))
