"""Asks where partitions end, and never waits for the answer."""

import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from fleetwire_consumers.toolkit.records import Offset, Partition
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS

NO_LEADER = -1
_END: OffsetSpec = OffsetSpec.latest()  # type: ignore[no-untyped-call]


class Location(NamedTuple):
    topic_id: str
    leader: int


class EndOffset(NamedTuple):
    """Every record that was committed before `at` lies before `end`."""

    at: float
    end: Offset


class _Request(NamedTuple):
    partition: Partition
    topic_id: str
    at: float
    answer: Future[Any]


class EndOffsets:
    """Each broker is asked apart, so that a silent one holds up only its own partitions.

    Any thread may call it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._partitions: Mapping[Partition, Location] = {}
        self._requests: list[_Request] = []
        self._latest: dict[Partition, EndOffset] = {}
        self._unanswered_since: dict[Partition, float] = {}

    def follow(self, partitions: Mapping[Partition, Location]) -> None:
        with self._lock:
            self._partitions = partitions
            self._latest = {
                each: known
                for each, known in self._latest.items()
                if self._is_current(each, known.end.topic_id)
            }
            for gone in self._unanswered_since.keys() - partitions.keys():
                del self._unanswered_since[gone]

    def ask(self, admin: AdminClient, since: float) -> None:
        """About each partition for which no answer from that time on has come, or is due."""
        with self._lock:
            self._collect()
            covered = {each for each, known in self._latest.items() if known.at >= since}
            covered |= {request.partition for request in self._requests if request.at >= since}
            by_leader: dict[int, dict[TopicPartition, OffsetSpec]] = defaultdict(dict)
            for each in self._partitions.keys() - covered:
                self._unanswered_since.setdefault(each, time.monotonic())
                by_leader[self._partitions[each].leader][TopicPartition(*each)] = _END
            by_leader.pop(NO_LEADER, None)
            now = max(since, time.time())
            for wanted in by_leader.values():
                answers = admin.list_offsets(
                    wanted,
                    isolation_level=IsolationLevel.READ_COMMITTED,
                    request_timeout=REQUEST_SECONDS,
                )
                for it, answer in answers.items():
                    each = Partition(it.topic, it.partition)
                    self._requests.append(
                        _Request(each, self._partitions[each].topic_id, now, answer)
                    )

    def latest(self) -> Mapping[Partition, EndOffset]:
        with self._lock:
            self._collect()
            return self._latest

    def unreadable(self, seconds: float) -> dict[Partition, str]:
        """The partitions that have given no answer for so long, and why."""
        with self._lock:
            self._collect()
            return {
                each: _why_silent(each, self._partitions[each].leader)
                for each, since in sorted(self._unanswered_since.items())
                if time.monotonic() - since >= seconds
            }

    def has_leader(self, partition: Partition) -> bool:
        location = self._partitions.get(partition)
        return location is not None and location.leader != NO_LEADER

    def _collect(self) -> None:
        """A failure is passed over: the next round asks again."""
        requests, self._requests = self._requests, []
        answered: dict[Partition, EndOffset] = {}
        for request in requests:
            each, topic_id, at, answer = request
            if not answer.done():
                if time.time() - at < 2 * REQUEST_SECONDS:  # else its client was closed
                    self._requests.append(request)
            elif _gives_an_offset(answer) and self._is_current(each, topic_id):
                answered[each] = EndOffset(at, Offset(topic_id, answer.result().offset))
                self._unanswered_since.pop(each, None)
        if answered:
            self._latest = self._latest | answered  # a new one, since callers hold the old

    def _is_current(self, partition: Partition, topic_id: str) -> bool:
        return partition in self._partitions and self._partitions[partition].topic_id == topic_id


def _gives_an_offset(answer: Future[Any]) -> bool:
    return answer.exception() is None and answer.result().offset >= 0


def _why_silent(partition: Partition, leader: int) -> str:
    place = f"partition {partition.number} of {partition.topic}"
    if leader == NO_LEADER:
        return f"{place} has no leader"
    return f"the leader of {place}, broker {leader}, does not answer"
