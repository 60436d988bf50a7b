"""Asks Go agents to send their whole state again."""

from collections.abc import Iterable
from contextlib import closing

from confluent_kafka import KafkaError

from fleetwire_runtime.errors import Failure
from fleetwire_runtime.kafka import Connection, KafkaSettings
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.go import wire

log = get_logger(__name__)


def ask_for_resync(kafka: KafkaSettings, topic: str, hubs: Iterable[str] = ()) -> None:
    """Of every agent, if no hub is named. Returns once Kafka has the request; none replies."""
    errors: list[KafkaError | None] = []
    addressees = list(hubs) or [wire.BROADCAST]
    with closing(Connection(kafka)) as connection:
        errors.append(connection.metadata(topic).topics[topic].error)
        if not any(errors):
            timeout = {"message.timeout.ms": int(REQUEST_SECONDS * 1000)}
            producer = connection.producer({"acks": "all", **timeout})
            for request in map(wire.resync_request, addressees):
                producer.produce(
                    topic,
                    request.value,
                    request.key,
                    headers=list(request.headers),
                    on_delivery=lambda error, _: errors.append(error),
                )
            producer.flush()
    if error := next(filter(None, errors), None):
        raise Failure(
            f"cannot ask for a Resync: the topic {topic} must exist, and we need Write on it "
            f"({error.str()})"
        )
    log.info("asked for a Resync", hubs=",".join(addressees), topic=topic)
