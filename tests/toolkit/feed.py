"""Event topics under a prefix of one test's own, and readers of them."""

import re
import subprocess
import sys
from contextlib import contextmanager

from confluent_kafka import ConsumerGroupTopicPartitions, Producer
from confluent_kafka.admin import NewTopic

import fleetwire
from fleetwire_schemas.cloudevent import encode_event
from tests.servers.waiting import eventually
from tests.support import ROOT, cluster_event, in_thread, produce


class Feed:
    """Events are told apart by their cluster's name."""

    def __init__(self, kafka, prefix):
        self.kafka, self.prefix = kafka, prefix
        self.group = f"{prefix}group"
        self._admin = kafka.admin()

    def add_hub(self, hub, clusters=(), partitions=1):
        topic = self.prefix + hub
        self._admin.create_topics([NewTopic(topic, partitions)])[topic].result()
        eventually(lambda: topic in self._admin.list_topics(timeout=30).topics)
        self.write(hub, clusters)

    def delete_hub(self, hub):
        topic = self.prefix + hub
        self._admin.delete_topics([topic])[topic].result()
        eventually(lambda: topic not in self._admin.list_topics(timeout=30).topics)

    def write(self, hub, items, **options):
        messages = [cluster_event(hub, each) if isinstance(each, str) else each for each in items]
        if messages:
            options |= {"retry.backoff.ms": 10, "enable.idempotence": False, "max.in.flight": 1}
            produce(self.kafka.bootstrap, self.prefix + hub, messages, **options)

    def subscribe(self, kafka=None, **options):
        address = kafka or self.kafka.bootstrap
        return fleetwire.subscribe(address, events_prefix=self.prefix, **options)

    def read(self, **options):
        return [event.cluster for event in self.subscribe(once=True, **options)]

    @contextmanager
    def reading(self, work=lambda event: None, **options):
        """Gives the list to which a thread adds each cluster."""
        seen = []

        def run(stop):
            for event in self.subscribe(stop=stop, **options):
                work(event)
                seen.append(event.cluster)

        with in_thread(run):
            yield seen

    def offsets(self):
        request = [ConsumerGroupTopicPartitions(self.group)]
        answer = self._admin.list_consumer_group_offsets(request)[self.group].result()
        return answer.topic_partitions

    def committed(self):
        return [each.offset for each in self.offsets()]

    def restore(self, offset):
        request = [ConsumerGroupTopicPartitions(self.group, [offset])]
        self._admin.alter_consumer_group_offsets(request)[self.group].result()


def transact(feed, hub, *transactions):
    """Each transaction is a list of clusters, then "commit" or "abort"."""
    config = {"bootstrap.servers": feed.kafka.bootstrap, "transactional.id": feed.prefix}
    producer = Producer(config | {"retry.backoff.ms": 10})
    producer.init_transactions(60)
    for clusters, outcome in transactions:
        producer.begin_transaction()
        for message in (encode_event(cluster_event(hub, each)) for each in clusters):
            producer.produce(feed.prefix + hub, message.value, headers=message.headers)
        producer.flush()
        getattr(producer, f"{outcome}_transaction")(60)


def names(stem, count):
    return [f"{stem}-{number}" for number in range(count)]


def code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@contextmanager
def python(*arguments):
    """A user's program, killed at the end."""
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
