"""Finds the topics to read and their ends, and keeps looking."""

import sys
import threading
import time
from collections.abc import Callable, Collection
from fnmatch import filter as matching
from typing import NamedTuple

from fleetwire_consumers.toolkit import metrics
from fleetwire_consumers.toolkit.records import Partition
from fleetwire_consumers.toolkit.stream.end_offsets import EndOffsets, Location
from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.kafka import Connection
from fleetwire_runtime.kafka.connection import is_mock
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.topics import DEFAULT_TOPICS

log = get_logger(__name__)

DISCOVERY_SECONDS = 3.0
UNREADABLE_SECONDS = 5.0
"""A shorter silence is that of a new topic, or of a change of leader."""
_CLOSE_SECONDS = 1.0
_USUAL_TOPICS = DEFAULT_TOPICS.events("*")


class Topic(NamedTuple):
    id: str
    partitions: int


class Discovery:
    """Looks from a thread of its own, so that a silent broker never holds the reader up."""

    def __init__(
        self,
        connection: Connection,
        wanted: Callable[[str], bool],
        expected: Collection[str],
        ends: EndOffsets,
        consumer_name: str,
    ) -> None:
        self._ends = ends
        self._name = consumer_name
        self.unreadable: dict[Partition, str] = {}
        self._connection = connection
        self._wanted = wanted
        self._expected = expected or ([_USUAL_TOPICS] if wanted(_example_of(_USUAL_TOPICS)) else [])
        self._closed = threading.Event()
        self._look()
        self.ask_for_ends(self.listed_at)
        self.problem: str | None = None
        self._thread = threading.Thread(target=self._keep_looking, name="discovery", daemon=True)
        self._thread.start()

    def ask_for_ends(self, since: float) -> None:
        self._ends.ask(self._connection.admin, since)

    def _look(self) -> None:
        began_at = time.time()
        metadata = self._connection.metadata()
        sizes = {
            name: len(topic.partitions)
            for name, topic in metadata.topics.items()
            if topic.partitions and self._wanted(name)
        }
        if not is_mock(metadata):  # which creates any topic that it is asked about
            self._check_rights(sizes)
        ids = self._connection.topic_ids(metadata, list(sizes))
        self._ends.follow(
            {
                Partition(name, number): Location(topic_id, partition.leader)
                for name, topic_id in ids.items()
                for number, partition in metadata.topics[name].partitions.items()
            }
        )
        self.topics = {name: Topic(topic_id, sizes[name]) for name, topic_id in ids.items()}
        self.listed_at = began_at

    def close(self) -> None:
        """A look that Kafka leaves unanswered is not waited for: it ends by its own deadline."""
        self._closed.set()
        if not sys.is_finalizing() and self._thread is not threading.current_thread():
            self._thread.join(_CLOSE_SECONDS)

    def _check_rights(self, found: Collection[str]) -> None:
        for pattern in self._expected:
            if pattern.rpartition(".")[0] in found:
                continue  # the topic that Go agents share may be the only one
            if not matching(found, pattern) and not self._connection.may_see(_example_of(pattern)):
                topics = "topics" if "*" in pattern else "topic"
                raise Unavailable(
                    f"Kafka at {self._connection.address} hides what we are to read: "
                    f"we need Read on the {topics} {pattern}"
                )

    def _keep_looking(self) -> None:
        while not self._closed.wait(DISCOVERY_SECONDS):
            try:
                self._look()
            except Failure as failure:
                if self.problem is None and not self._closed.is_set():
                    log.warning("waiting for Kafka", cause=str(failure))
                self.problem = str(failure)
            else:
                if self.problem is not None:
                    log.info("Kafka is back")
                self.problem = None
            if not self._closed.is_set():
                self._note_unreadable(self._ends.unreadable(UNREADABLE_SECONDS))
                self.ask_for_ends(time.time())
        for partition in self.unreadable:
            metrics.UNREADABLE.remove(self._name, *partition)
        self._connection.close()

    def _note_unreadable(self, found: dict[Partition, str]) -> None:
        before, self.unreadable = self.unreadable, found
        for partition in found.keys() - before.keys():
            metrics.UNREADABLE.labels(self._name, *partition).set(1)
            if self.problem is None:  # else all are, and that has been said
                log.warning("a topic must wait; the others go on", cause=found[partition])
        for partition in before.keys() - found.keys():
            metrics.UNREADABLE.remove(self._name, *partition)
            log.info("a partition is back", topic=partition.topic, partition=partition.number)


def _example_of(pattern: str) -> str:
    return pattern.replace("*", "any-hub")
