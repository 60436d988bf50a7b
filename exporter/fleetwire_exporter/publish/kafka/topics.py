"""Creates a hub's topics, or checks that they will not lose data."""

from collections.abc import Mapping

from confluent_kafka.admin import NewTopic

from fleetwire_exporter.publish.sink import MAX_RECORD_BYTES, HubTopics
from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.kafka import Connection
from fleetwire_runtime.kafka.connection import is_mock
from fleetwire_runtime.kafka.topic_fitting import BROKER_TIME, DAY_MS, Concession
from fleetwire_runtime.kafka.topics import (
    THIRTY_DAYS,
    alter_topic,
    cleanup_policies,
    config_or_trust,
    create_topic,
    has_broker_time,
    warn_of,
    write_obstacle,
)
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

SMALLEST_RECORD_LIMIT = 8192
_HOUR_MS = 3_600_000
EVENTS_CONFIG = {**THIRTY_DAYS, "retention.bytes": "-1"}
# Only closed segments are compacted, and a start reads all that is not.
STATE_CONFIG = {
    "cleanup.policy": "compact",
    "segment.ms": str(6 * _HOUR_MS),
    "segment.bytes": str(64 * 1024 * 1024),
}


def hub_topics(settings: ExportSettings) -> tuple[NewTopic, NewTopic]:
    """The events' and the ledger's, as we would create them."""
    return (
        NewTopic(settings.topics.events(settings.hub), settings.partitions, config=EVENTS_CONFIG),
        NewTopic(settings.topics.state(settings.hub), 1, config=STATE_CONFIG),
    )


def prepare_topics(connection: Connection, settings: ExportSettings) -> HubTopics:
    events, state = settings.topics.events(settings.hub), settings.topics.state(settings.hub)
    metadata = connection.metadata()
    if is_mock(metadata):
        log.info("this is a mock broker: no topic checks, no transactions and no guarantees")
        return HubTopics(events, state, MAX_RECORD_BYTES, transactions=False, mock=True)
    wanted = hub_topics(settings)
    for topic in wanted:
        if topic.topic not in metadata.topics:
            create_topic(connection, topic)
    events_config, state_config = (config_or_trust(connection, each) for each in wanted)
    check_events(events, events_config)
    if expires_early(events_config):
        early = "events may expire early: see retention.ms and retention.bytes"
        connection.settings.warn_once(early, topic=events)
    described = {name: connection.metadata(name) for name in (events, state)}
    check_state(state, state_config, len(described[state].topics[state].partitions))
    limit = min(record_limit(events, events_config), record_limit(state, state_config))
    obstacle = None
    for name, config in ((events, events_config), (state, state_config)):
        obstacle = obstacle or write_obstacle(described[name], name, config)
        if not has_broker_time(config):
            _move_to_broker_time(connection, name)
    return HubTopics(events, state, limit, settings.transactions, obstacle=obstacle)


def _move_to_broker_time(connection: Connection, topic: str) -> None:
    try:
        alter_topic(connection, topic, BROKER_TIME)
    except Unavailable as fault:
        for name, value in BROKER_TIME.items():
            warn_of(connection, topic, Concession(name, value, None), cause=str(fault))


def check_events(topic: str, config: Mapping[str, str]) -> None:
    if "compact" in cleanup_policies(config):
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


def expires_early(config: Mapping[str, str]) -> bool:
    retention = int(config.get("retention.ms", "-1"))
    return config.get("retention.bytes", "-1") != "-1" or 0 <= retention < DAY_MS


def check_state(topic: str, config: Mapping[str, str], partitions: int) -> None:
    if cleanup_policies(config) != {"compact"}:
        raise Failure(
            f"the topic {topic} has cleanup.policy={config.get('cleanup.policy')}, which would "
            "erase the state of objects that do not change: set cleanup.policy=compact"
        )
    if partitions > 1:
        raise Failure(f"the topic {topic} has {partitions} partitions, and must have 1: delete it")


def record_limit(topic: str, config: Mapping[str, str]) -> int:
    limit = int(config.get("max.message.bytes", MAX_RECORD_BYTES))
    if limit < SMALLEST_RECORD_LIMIT:
        raise Failure(
            f"the topic {topic} has max.message.bytes={limit}, too small for ordinary records: "
            f"set {SMALLEST_RECORD_LIMIT} at least"
        )
    return min(limit, MAX_RECORD_BYTES)
