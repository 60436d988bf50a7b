"""librdkafka's mock cluster: a broker on loopback that lives as long as its producer does."""

import signal
from collections.abc import Iterable
from contextlib import closing

from confluent_kafka import KafkaException, Producer, TopicPartition

from fleetwire_runtime.errors import Failure
from fleetwire_runtime.kafka import Connection, KafkaSettings, error_of
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS


class MockBroker:
    def __init__(self, topics: Iterable[str]) -> None:
        """The topics exist from the start, so no consumer has to wait to discover them."""
        # Its thread inherits the mask. Without, a Ctrl-C that lands there ends the broker.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self._host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
            [broker] = self._host.list_topics(timeout=REQUEST_SECONDS).brokers.values()
            for topic in topics:  # it has no admin API, but creates what a producer asks about
                self._host.list_topics(topic, timeout=REQUEST_SECONDS)
        except KafkaException as exception:
            raise Failure(
                f"the embedded broker did not start: {error_of(exception).str()}"
            ) from None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self.address = f"{broker.host}:{broker.port}"
        self.settings = KafkaSettings(self.address)

    def count(self, topics: Iterable[str]) -> int:
        """How many records were ever written to these topics."""
        known = self._host.list_topics(timeout=REQUEST_SECONDS).topics
        partitions = [TopicPartition(t, number) for t in topics for number in known[t].partitions]
        with closing(Connection(self.settings).consumer({"group.id": "demo"})) as consumer:
            ends = (consumer.get_watermark_offsets(each, REQUEST_SECONDS) for each in partitions)
            return sum(end for _, end in ends)

    def close(self) -> None:
        self._host.close()
