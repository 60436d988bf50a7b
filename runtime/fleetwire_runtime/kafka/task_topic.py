"""A hub's tasks topic, which its senders and its agent both create and check."""

from confluent_kafka.admin import ClusterMetadata, NewTopic

from fleetwire_runtime.errors import Failure
from fleetwire_runtime.kafka.connection import Connection, is_mock
from fleetwire_runtime.kafka.topics import cleanup_policies, config_or_trust, create_topic

_HOUR_MS = 3_600_000
# Only closed segments are compacted, and a replaced Secret should not lie there for long.
_CONFIG = {
    "cleanup.policy": "compact",
    "segment.ms": str(6 * _HOUR_MS),
    "max.compaction.lag.ms": str(24 * _HOUR_MS),
}


def task_topic(name: str) -> NewTopic:
    return NewTopic(name, 1, config=_CONFIG)


def prepare_task_topic(connection: Connection, metadata: ClusterMetadata, topic: str) -> None:
    if is_mock(metadata):
        return
    if topic not in metadata.topics:
        create_topic(connection, task_topic(topic))
    config = config_or_trust(connection, task_topic(topic))
    if cleanup_policies(config) != {"compact"}:
        raise Failure(
            f"the topic {topic} has cleanup.policy={config.get('cleanup.policy')}, so a hub that "
            "is away would miss tasks: set cleanup.policy=compact"
        )
    if (partitions := len(connection.metadata(topic).topics[topic].partitions)) > 1:
        raise Failure(f"the topic {topic} has {partitions} partitions, and must have 1: delete it")
