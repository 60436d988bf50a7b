"""Creates topics, and reads and changes their settings."""

import time
from collections.abc import Mapping

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import (
    AlterConfigOpType,
    ClusterMetadata,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    ResourceType,
)

from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS, Connection, error_of
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

REPLICAS = 3
IN_SYNC_REPLICAS = 2
BROKER_TIME = {"message.timestamp.type": "LogAppendTime"}
"""A writer's own clock then decides neither whether a record is accepted, nor when it expires."""


def create_topic(connection: Connection, topic: NewTopic) -> None:
    """The one way that we make a topic: as given, with up to three replicas and the broker's time.

    Kafka is asked for three and not told how many there are, since it counts a broker that is down.
    """
    refusal = None
    for replicas in range(REPLICAS, 0, -1):
        refusal = _create(connection, _replicated(topic, replicas))
        if refusal is None or refusal.code() != KafkaError.INVALID_REPLICATION_FACTOR:
            break
        if len(known_brokers(connection.metadata())) >= replicas:
            raise Unavailable(
                f"the topic {topic.topic} is missing, and must wait for a broker that is away to "
                f"get {replicas} replicas; if that one is gone for good, create the topic yourself"
            )
    if refusal and refusal.code() in (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG):
        log.warning("a topic gets the brokers' defaults", topic=topic.topic, cause=refusal.str())
        refusal = _create(connection, topic)
    if refusal is not None:
        raise Unavailable(
            f"the topic {topic.topic} is missing or hidden from us, "
            f"and we cannot create it (Create): {refusal.str()}"
        )


def _replicated(topic: NewTopic, replicas: int) -> NewTopic:
    config = {**BROKER_TIME, **(topic.config or {})}
    if replicas == REPLICAS:
        config["min.insync.replicas"] = str(IN_SYNC_REPLICAS)
    return NewTopic(topic.topic, topic.num_partitions, replicas, config=config)


def _create(connection: Connection, topic: NewTopic) -> KafkaError | None:
    """Returns the refusal, if there is one."""
    try:
        futures = connection.admin.create_topics([topic], request_timeout=REQUEST_SECONDS)
        futures[topic.topic].result()
    except KafkaException as exception:
        error = error_of(exception)
        return None if error.code() == KafkaError.TOPIC_ALREADY_EXISTS else error
    log.info("created a topic", topic=topic.topic)
    return None


def known_brokers(metadata: ClusterMetadata) -> set[int]:
    """Those that run, and those that are away but hold a replica of a topic that we may see."""
    partitions = (each for topic in metadata.topics.values() for each in topic.partitions.values())
    return {*metadata.brokers, *(broker for each in partitions for broker in each.replicas)}


def alter_topic(connection: Connection, topic: str, config: Mapping[str, str]) -> None:
    """Leaves its other settings as they are."""
    entries = [
        ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        for name, value in config.items()
    ]
    resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=entries)
    try:
        admin = connection.admin
        admin.incremental_alter_configs([resource], request_timeout=REQUEST_SECONDS)[
            resource
        ].result()
    except KafkaException as exception:
        cause = error_of(exception).str()
        raise Unavailable(
            f"cannot change the settings of {topic} (AlterConfigs): {cause}"
        ) from None
    deadline = time.monotonic() + REQUEST_SECONDS  # brokers hear of it after the controller
    while config.items() - topic_config(connection, topic).items() and time.monotonic() < deadline:
        time.sleep(0.1)
    log.info("changed a topic's settings", topic=topic, **config)


def topic_config(connection: Connection, topic: str) -> dict[str, str]:
    resource = ConfigResource(ResourceType.TOPIC, topic)
    deadline = time.monotonic() + REQUEST_SECONDS
    while True:
        try:
            futures = connection.admin.describe_configs([resource], request_timeout=REQUEST_SECONDS)
            return {name: entry.value for name, entry in futures[resource].result().items()}
        except KafkaException as exception:
            error = error_of(exception)
            # The broker that we ask may hear of a new topic a moment after the controller.
            if error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART or time.monotonic() > deadline:
                raise Unavailable(
                    f"cannot read the settings of {topic} (DescribeConfigs): {error.str()}"
                ) from None
            time.sleep(0.1)


def cleanup_policies(config: Mapping[str, str]) -> set[str]:
    return {each.strip() for each in config.get("cleanup.policy", "delete").split(",")}


def has_broker_time(config: Mapping[str, str]) -> bool:
    return BROKER_TIME.items() <= config.items()


def write_obstacle(metadata: ClusterMetadata, topic: str, config: Mapping[str, str]) -> str | None:
    """What a producer only sees as a timeout."""
    wanted = int(config.get("min.insync.replicas") or 1)
    for number, partition in sorted(metadata.topics[topic].partitions.items()):
        if partition.leader < 0:
            return f"partition {number} of {topic} has no leader"
        if len(partition.isrs) < wanted:
            return (
                f"{topic} has min.insync.replicas={wanted}, "
                f"and partition {number} has only {len(partition.isrs)} in sync"
            )
    return None
