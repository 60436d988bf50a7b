"""Where the partitions ended when a stream began."""

import time
from collections.abc import Callable, Collection

from confluent_kafka import Consumer, TopicPartition

from fleetwire_consumers.toolkit.records import Offset, Partition
from fleetwire_consumers.toolkit.stream.end_offsets import EndOffsets
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS, checked

_ANSWER_SECONDS = 0.02


class StartOffsets:
    """Making one waits for the partitions that have a leader. The rest are `found_late`."""

    def __init__(
        self, partitions: Collection[Partition], ends: EndOffsets, ask: Callable[[float], None]
    ) -> None:
        self._ends = ends
        self.began_at = time.time()
        self.known: dict[Partition, Offset] = {}
        self.unknown = set(partitions)
        deadline = time.monotonic() + REQUEST_SECONDS
        while any(map(ends.has_leader, self.unknown)) and time.monotonic() < deadline:
            ask(self.began_at)
            time.sleep(_ANSWER_SECONDS)
            self.known |= self._answered()
            self.unknown -= self.known.keys()

    def found_late(self, consumer: Consumer) -> set[Partition]:
        """Those that answer by now. Writers may have been quicker, so their time decides."""
        if not self.unknown or not (answered := self._answered()):
            return set()
        wanted = [TopicPartition(*each, int(self.began_at * 1000)) for each in answered]
        for first in checked(consumer.offsets_for_times(wanted, REQUEST_SECONDS)):
            each = Partition(first.topic, first.partition)
            end = answered[each]
            self.known[each] = end._replace(offset=first.offset) if first.offset >= 0 else end
        self.unknown -= answered.keys()
        return set(answered)

    def _answered(self) -> dict[Partition, Offset]:
        latest = self._ends.latest()
        return {
            each: latest[each].end
            for each in self.unknown & latest.keys()
            if latest[each].at >= self.began_at
        }
