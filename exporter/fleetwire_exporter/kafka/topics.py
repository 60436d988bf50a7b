"""Creates a hub's topics, or checks that they will not lose data."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, NewTopic, ResourceType

from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.kafka import Connection, error_of
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS, is_mock
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

MAX_RECORD_BYTES = 1_000_000
SMALLEST_RECORD_LIMIT = 8192
_HOUR_MS = 3_600_000
_EVENTS_CONFIG = {
    "cleanup.policy": "delete",
    "retention.ms": str(30 * 24 * _HOUR_MS),
    "retention.bytes": "-1",
}
# Only closed segments are compacted, and a start reads all that is not.
_STATE_CONFIG = {
    "cleanup.policy": "compact",
    "segment.ms": str(6 * _HOUR_MS),
    "segment.bytes": str(64 * 1024 * 1024),
}
_DAY_MS = 24 * _HOUR_MS


@dataclass(frozen=True)
class HubTopics:
    events: str
    state: str
    max_record_bytes: int
    transactions: bool


def prepare_topics(connection: Connection, settings: ExportSettings) -> HubTopics:
    events, state = settings.topics.events(settings.hub), settings.topics.state(settings.hub)
    metadata = connection.metadata()
    if is_mock(metadata):
        log.info("this is a mock broker: no topic checks, no transactions and no guarantees")
        return HubTopics(events, state, MAX_RECORD_BYTES, transactions=False)
    wanted = [
        NewTopic(events, settings.partitions, config=_EVENTS_CONFIG),
        NewTopic(state, 1, config=_STATE_CONFIG),
    ]
    for topic in wanted:
        if topic.topic not in metadata.topics:
            _create(connection, topic)
    events_config, state_config = _config(connection, events), _config(connection, state)
    _check_events(events, events_config)
    _check_state(state, state_config, len(connection.metadata(state).topics[state].partitions))
    limit = min(_record_limit(events, events_config), _record_limit(state, state_config))
    return HubTopics(events, state, limit, settings.transactions)


def _create(connection: Connection, topic: NewTopic) -> None:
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


def _config(connection: Connection, topic: str) -> dict[str, str]:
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


def _policies(config: Mapping[str, str]) -> set[str]:
    return {each.strip() for each in config.get("cleanup.policy", "delete").split(",")}


def _check_events(topic: str, config: Mapping[str, str]) -> None:
    if "compact" in _policies(config):
        raise Failure(
            f"the topic {topic} has cleanup.policy={config['cleanup.policy']}, and compaction "
            "would erase all but each cluster's last event: set cleanup.policy=delete"
        )
    retention = int(config.get("retention.ms", "-1"))
    if 0 <= retention < _HOUR_MS:
        raise Failure(
            f"the topic {topic} has retention.ms={retention}, so a short stop of a consumer "
            "would lose events: set an hour at least (we create it with 30 days)"
        )
    if config.get("retention.bytes", "-1") != "-1" or 0 <= retention < _DAY_MS:
        log.warning("events may expire early: see retention.ms and retention.bytes", topic=topic)


def _check_state(topic: str, config: Mapping[str, str], partitions: int) -> None:
    if _policies(config) != {"compact"}:
        raise Failure(
            f"the topic {topic} has cleanup.policy={config.get('cleanup.policy')}, which would "
            "erase the state of objects that do not change: set cleanup.policy=compact"
        )
    if partitions > 1:
        raise Failure(f"the topic {topic} has {partitions} partitions, and must have 1: delete it")


def _record_limit(topic: str, config: Mapping[str, str]) -> int:
    limit = int(config.get("max.message.bytes", MAX_RECORD_BYTES))
    if limit < SMALLEST_RECORD_LIMIT:
        raise Failure(
            f"the topic {topic} has max.message.bytes={limit}, too small for ordinary records: "
            f"set {SMALLEST_RECORD_LIMIT} at least"
        )
    return min(limit, MAX_RECORD_BYTES)
