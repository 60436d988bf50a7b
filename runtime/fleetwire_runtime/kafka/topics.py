"""Creates topics, and reads their settings."""

import time
from collections.abc import Mapping

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, NewTopic, ResourceType

from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS, Connection, error_of
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)


def create_topic(connection: Connection, topic: NewTopic) -> None:
    try:
        connection.admin.create_topics([topic], request_timeout=REQUEST_SECONDS)[
            topic.topic
        ].result()
    except KafkaException as exception:
        error = error_of(exception)
        if error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise Unavailable(
                f"the topic {topic.topic} is missing or hidden from us, "
                f"and we cannot create it (Create): {error.str()}"
            ) from None
    else:
        log.info("created a topic", topic=topic.topic)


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
