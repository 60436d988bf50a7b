"""Publishes alerts and the fleet's events, in order. One that is sent again keeps its id."""

import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

import sqlalchemy as sa
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import NewTopic

from fleetwire_consumers.globalhub.db import kv_store, locks
from fleetwire_consumers.globalhub.db.tables import outbox
from fleetwire_consumers.storage.database import Database
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.kafka import Connection, KafkaSettings, error_of
from fleetwire_runtime.kafka.connection import REQUEST_SECONDS, is_mock
from fleetwire_runtime.kafka.topics import THIRTY_DAYS, create_topic
from fleetwire_schemas.alerts import FLEET_SOURCE
from fleetwire_schemas.cloudevent import encode_event
from fleetwire_schemas.events import Event, EventBody

_AT_A_TIME = 1000
_CLAIM_SECONDS = 3 * REQUEST_SECONDS


def send(database: Database, kafka: KafkaSettings, model: type[EventBody], topic: str) -> None:
    """Until none of that type waits, or another process is at it. A `Failure` loses nothing."""
    waiting = sa.select(outbox).filter_by(type=model.event_type)
    claim = kv_store.SENDING + model.event_type
    with database.reading() as connection:
        if not connection.scalar(sa.select(waiting.exists())):
            return
    # These are rare, so each round connects afresh, and with that takes up rotated credentials.
    with closing(Connection(kafka)) as broker:
        _prepare(broker, topic)
        while rows := _claim(database, waiting, claim):
            done: list[int] = []
            try:
                _produce(broker, model, topic, rows, done)
            finally:
                # A crash before this sends them again, once the claim has run out.
                with database.writing() as connection:
                    connection.execute(outbox.delete().where(outbox.c.position.in_(done)))
                    kv_store.write(connection, claim, 0)


def _claim(database: Database, waiting: sa.Select[Any], claim: str) -> Sequence[Any]:
    """No transaction stays open while Kafka is waited for, since it would hold up ingest."""
    with database.writing() as connection:
        locks.lock_jobs(connection)
        if kv_store.read(connection, claim) > time.time():
            return []
        rows = connection.execute(waiting.order_by("position").limit(_AT_A_TIME)).all()
        if rows:
            kv_store.write(connection, claim, time.time() + _CLAIM_SECONDS)
        return rows


def _prepare(broker: Connection, topic: str) -> None:
    metadata = broker.metadata()
    if topic not in metadata.topics and not is_mock(metadata):
        create_topic(broker, NewTopic(topic, 1, config=THIRTY_DAYS))


def _produce(
    broker: Connection, model: type[EventBody], topic: str, rows: Sequence[Any], done: list[int]
) -> None:
    """Adds to `done` the positions that Kafka has acknowledged."""
    errors: list[KafkaError] = []
    producer = broker.producer(
        {"enable.idempotence": True, "message.timeout.ms": int(REQUEST_SECONDS * 1000)},
        allow_auto_create_topics=is_mock(broker.metadata()),
        partitioner="murmur2_random",
    )

    def acknowledged(position: int, error: KafkaError | None, _: object) -> None:
        if error:
            errors.append(error)
        else:
            done.append(position)

    try:
        for row in rows:
            body = model.model_validate_json(row.body)
            hub = body.leaf_hub_name or FLEET_SOURCE
            message = encode_event(
                Event(row.id, hub, body.cluster_name or hub, body.created_at, body)
            )
            note = partial(acknowledged, row.position)
            producer.produce(
                topic, message.value, message.key, headers=[*message.headers], callback=note
            )
        producer.flush(2 * REQUEST_SECONDS)
    except KafkaException as exception:
        errors.append(error_of(exception))
    if len(done) < len(rows):
        cause = errors[0].str() if errors else "no answer"
        raise Unavailable(f"cannot publish on the topic {topic} (Write): {cause}")
