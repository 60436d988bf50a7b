"""Finds the topics to read, and keeps looking."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from fleetwire_runtime.errors import Failure
from fleetwire_runtime.kafka import Connection
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

DISCOVERY_SECONDS = 3.0


class Topic(NamedTuple):
    id: str
    partitions: int


class Discovery:
    """Looks from a thread of its own, so that a silent broker never holds the reader up."""

    def __init__(self, connection: Connection, wanted: Callable[[str], bool]) -> None:
        self._connection = connection
        self._wanted = wanted
        self._closed = threading.Event()
        self.topics = self.look()
        self.problem: str | None = None
        threading.Thread(target=self._keep_looking, name="discovery", daemon=True).start()

    def look(self) -> dict[str, Topic]:
        metadata = self._connection.metadata()
        sizes = {
            name: len(topic.partitions)
            for name, topic in metadata.topics.items()
            if topic.partitions and self._wanted(name)
        }
        ids = self._connection.topic_ids(metadata, list(sizes))
        return {name: Topic(topic_id, sizes[name]) for name, topic_id in ids.items()}

    def close(self) -> None:
        self._closed.set()

    def _keep_looking(self) -> None:
        while not self._closed.wait(DISCOVERY_SECONDS):
            try:
                self.topics = self.look()
            except Failure as failure:
                if self.problem is None and not self._closed.is_set():
                    log.warning("waiting for Kafka", cause=str(failure))
                self.problem = str(failure)
            else:
                if self.problem is not None:
                    log.info("Kafka is back")
                self.problem = None
        self._connection.close()
