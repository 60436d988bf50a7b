"""Creates topics, and reads and changes their settings."""

import time
from collections.abc import Mapping, Sequence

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
from fleetwire_runtime.kafka.settings import TRUST_TOPICS
from fleetwire_runtime.kafka.topic_fitting import (
    BROKER_TIME,
    CLEANUP,
    DAY_MS,
    REPLICAS,
    Concession,
    Fit,
    fit,
    is_objection,
)
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

THIRTY_DAYS = {CLEANUP: "delete", "retention.ms": str(30 * DAY_MS)}
_PASSING = (KafkaError._TIMED_OUT, KafkaError._TRANSPORT, KafkaError.UNKNOWN_TOPIC_OR_PART)


class SettingsHidden(Unavailable):
    """Kafka answers, and does not tell a topic's settings."""


def create_topic(connection: Connection, topic: NewTopic) -> None:
    """The one way that we make a topic: as given, with up to three replicas and the broker's time.

    What a service refuses is left out, but for the cleanup policy and the partitions.
    """
    found = fit_topic(connection, topic, only_validate=False)
    if found.refusal is None:
        log.info("created a topic", topic=topic.topic)
        _tell_of(connection, topic.topic, found.concessions)
    elif found.refusal.code() != KafkaError.TOPIC_ALREADY_EXISTS:
        needs = f"; it needs {needs_of(topic)}, and doctor says more"
        raise Unavailable(
            f"the topic {topic.topic} is missing or hidden from us, and we cannot create it "
            f"(Create): {found.refusal.str()}{needs if is_objection(found.refusal) else ''}"
        )


def fit_topic(connection: Connection, topic: NewTopic, *, only_validate: bool) -> Fit:
    """Asks for three replicas however many brokers answer, as Kafka counts one that is down."""

    def ask(wanted: NewTopic, trial: bool) -> KafkaError | None:
        return refusal_of(connection, wanted, only_validate=trial or only_validate)

    for replicas in range(REPLICAS, 0, -1):
        found = fit(ask, topic, replicas)
        if found.refusal is None or found.refusal.code() != KafkaError.INVALID_REPLICATION_FACTOR:
            break
        if len(known_brokers(connection.metadata())) >= replicas:
            raise Unavailable(
                f"the topic {topic.topic} is missing, and must wait for a broker that is away to "
                f"get {replicas} replicas; if that one is gone for good, create the topic yourself"
            )
    return found


def refusal_of(
    connection: Connection, topic: NewTopic, *, only_validate: bool
) -> KafkaError | None:
    """Asks once for just this topic."""
    try:
        connection.admin.create_topics(
            [topic], validate_only=only_validate, request_timeout=REQUEST_SECONDS
        )[topic.topic].result()
    except KafkaException as exception:
        return error_of(exception)
    return None


def needs_of(topic: NewTopic) -> str:
    partitions = (
        "1 partition" if topic.num_partitions == 1 else f"{topic.num_partitions} partitions"
    )
    return f"{partitions} and {CLEANUP}={policy_of(topic)}"


def policy_of(topic: NewTopic) -> str:
    return str((topic.config or {}).get(CLEANUP, "delete"))


def _tell_of(connection: Connection, topic: str, concessions: Sequence[Concession]) -> None:
    if tuning := [str(each) for each in concessions if not each.cost]:
        log.info("Kafka refuses some tuning, so a topic goes without", topic=topic, tuning=tuning)
    for each in concessions:
        if each.cost:
            warn_of(connection, topic, each)


def warn_of(connection: Connection, topic: str, lost: Concession, **details: str) -> None:
    connection.settings.warn_once(f"the topic {topic} lacks {lost}, so {lost.cost}", **details)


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


def topic_config(
    connection: Connection, topic: str, patience: float = REQUEST_SECONDS
) -> dict[str, str]:
    """The broker that we ask may hear of a new topic a moment after the controller."""
    resource = ConfigResource(ResourceType.TOPIC, topic)
    deadline = time.monotonic() + patience
    cannot = f"cannot read the settings of {topic} (DescribeConfigs)"
    while True:
        try:
            futures = connection.admin.describe_configs([resource], request_timeout=REQUEST_SECONDS)
            entries = futures[resource].result().items()
            break
        except KafkaException as exception:
            error = error_of(exception)
            if error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART or time.monotonic() > deadline:
                passing = error.code() in _PASSING or error.retriable()
                fault = Unavailable if passing else SettingsHidden
                raise fault(f"{cannot}: {error.str()}") from None
            time.sleep(0.1)
    config = {name: entry.value for name, entry in entries if entry.value is not None}
    if CLEANUP not in config:
        raise SettingsHidden(f"{cannot}: the answer has no {CLEANUP}")
    return config


def config_or_trust(connection: Connection, topic: NewTopic) -> dict[str, str]:
    """Its settings. If Kafka hides them and the user vouches for it, those that we would give."""
    try:
        return topic_config(connection, topic.topic)
    except SettingsHidden as fault:
        if not connection.trusts_topics:
            raise SettingsHidden(f"{fault}; if that cannot change, {trust_advice(topic)}") from None
        connection.settings.warn_once(
            f"the topic {topic.topic} is not checked, and loses data unless it has "
            f"{CLEANUP}={policy_of(topic)}",
            cause=str(fault),
        )
        return {**(topic.config or {}), **BROKER_TIME}


def trust_advice(topic: NewTopic) -> str:
    policy = policy_of(topic)
    return f"see that it has {CLEANUP}={policy}, and put {TRUST_TOPICS}=true in --kafka-config"


def cleanup_policies(config: Mapping[str, str]) -> set[str]:
    return {each.strip() for each in config[CLEANUP].split(",")}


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
