"""Which partitions a consumer reads, as topics come and go and its group rebalances."""

from collections.abc import Callable, Collection, Mapping

from confluent_kafka import Consumer, TopicPartition

from fleetwire_consumers.toolkit.records import Offset, Partition
from fleetwire_consumers.toolkit.stream.discovery import Topic
from fleetwire_consumers.toolkit.stream.offset_tracker import OffsetTracker
from fleetwire_consumers.toolkit.stream.start_offsets import StartOffsets

LoadOffsets = Callable[[Collection[Partition]], Mapping[Partition, Offset]]


class Assignment:
    """With `shared`, the consumer's group hands out the partitions; without, it takes all."""

    def __init__(self, consumer: Consumer, tracker: OffsetTracker, *, shared: bool) -> None:
        self._consumer = consumer
        self._tracker = tracker
        self._shared = shared
        self.topics: dict[str, Topic] = {}
        self.unloaded: set[Partition] = set()
        """Ours, whose saved offsets the next `seek` must load."""
        self.unplaced: set[Partition] = set()
        """Ours, with no saved offset, whose start offset is not known yet."""
        self.joining = False

    def is_settled(self, topics: Mapping[str, Topic]) -> bool:
        return self.topics == topics and not self.joining and not self.unloaded

    def follow(self, topics: dict[str, Topic]) -> None:
        if topics == self.topics:
            return
        before, self.topics, tracker = self.topics, topics, self._tracker
        self.unplaced = {each for each in self.unplaced if each.topic in topics}
        # librdkafka carries on at its old offset in a topic that was replaced.
        self.unloaded |= {
            partition
            for partition, state in tracker.open.items()
            if partition.topic in topics and topics[partition.topic].id != state.topic_id
        }
        if not self._shared:
            present = set(partitions_of(topics))
            if gone := tracker.open.keys() - present:
                tracker.forget(gone)
                tracker.assign(self._consumer)
            self.unloaded = (self.unloaded & present) | (present - tracker.open.keys())
        elif not topics:
            self._consumer.unsubscribe()
            self.joining = False
        elif topics.keys() != before.keys():
            self.joining = True
            self._consumer.subscribe(
                list(topics), self._on_assign, self._on_revoke, self._on_revoke
            )

    def seek(self, load: LoadOffsets, starts: StartOffsets) -> None:
        """Each unloaded partition goes to its saved offset, or else to its start offset."""
        self.unloaded |= self.unplaced & starts.found_late(self._consumer)
        if unloaded := {each for each in self.unloaded if each.topic in self.topics}:
            saved = load(unloaded)
            self.unplaced -= unloaded
            self.unplaced |= (unloaded & starts.unknown) - saved.keys()
            self._tracker.forget(self.unplaced & self._tracker.open.keys())
            for each in unloaded - self.unplaced:
                topic_id = self.topics[each.topic].id
                self._tracker.begin(each, topic_id, saved.get(each), starts.known.get(each))
            self._tracker.assign(self._consumer)
        self.unloaded.clear()

    def _on_assign(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        # Nothing is fetched until the offsets are loaded, which can fail, outside this callback.
        consumer.assign([])
        self.joining = False
        self.unloaded = {Partition(each.topic, each.partition) for each in assigned}

    def _on_revoke(self, _consumer: Consumer, _revoked: list[TopicPartition]) -> None:
        self.joining = bool(self.topics)
        self.unloaded.clear()
        self.unplaced.clear()
        self._tracker.forget(self._tracker.open)


def partitions_of(topics: Mapping[str, Topic]) -> list[Partition]:
    return [Partition(name, n) for name, topic in topics.items() for n in range(topic.partitions)]
