"""CloudEvents to a Kafka topic."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from cloudevents.core.bindings.kafka import to_binary, to_structured
from confluent_kafka import KafkaError, KafkaException, Producer
from pydantic import Field, StringConstraints

from fleetwire_consumers.rules.actions.base import (
    Action,
    ActionArguments,
    Environment,
    Firing,
    Outcome,
    Rejected,
    RetryLater,
)
from fleetwire_consumers.rules.actions.cloud_events import FORMAT, Mode, cloud_event
from fleetwire_consumers.rules.actions.deadline import Deadline
from fleetwire_consumers.rules.actions.fields import AnyCase, Name, Text
from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.kafka import Connection, KafkaSettings, error_of

_LASTING_FAULTS = (
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.INVALID_RECORD,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
)


class KafkaArguments(ActionArguments):
    topic: Annotated[str, StringConstraints(pattern=r"^[a-zA-Z0-9._-]{1,249}$")]
    key: Text = ""
    body: Any = None
    headers: dict[Name, Text] = Field(default_factory=dict)
    mode: Annotated[Mode, AnyCase] = "binary"
    bootstrap: Name | None = None
    config_file: Path | None = None


class Kafka(Action[KafkaArguments]):
    Arguments = KafkaArguments
    only_appends = True

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self._clients: dict[tuple[str | None, Path | None], tuple[Connection, Producer]] = {}
        self._lock = threading.Lock()

    def check(self, arguments: Mapping[str, Any]) -> None:
        if not (self.environment.kafka or {"bootstrap", "config_file"} & arguments.keys()):
            raise Rejected("needs --kafka, or a bootstrap address of its own")

    @classmethod
    def endpoints_of(cls, arguments: Mapping[str, Any], environment: Environment) -> Sequence[str]:
        other = arguments.get("bootstrap") or arguments.get("config_file")
        return [f"kafka {other}"] if other else []

    def run(self, arguments: KafkaArguments, firing: Firing) -> Outcome:
        deadline = Deadline(firing.time_limit)
        event = cloud_event(firing, arguments.body)
        encode = to_structured if arguments.mode == "structured" else to_binary
        record = encode(event, FORMAT)
        headers: dict[str, str | bytes] = {
            **record.headers,
            "idempotency-key": firing.idempotency_key,
            **arguments.headers,
        }
        connection, producer = self._client(arguments)
        reports: list[KafkaError | None] = []
        try:
            producer.produce(
                arguments.topic,
                record.value,
                arguments.key or event.get_attributes().get("subject"),
                headers=list(headers.items()),
                on_delivery=lambda error, _: reports.append(error),
            )
            while not reports and deadline.left:
                producer.poll(0.01)  # another thread's poll may be the one that serves our report
            error = reports[0] if reports else KafkaError(KafkaError._TIMED_OUT)
        except BufferError:
            error = KafkaError(KafkaError._QUEUE_FULL)
        except KafkaException as exception:
            error = error_of(exception)
        if error is None:
            return Outcome()
        if error.fatal() or error.code() == KafkaError._FATAL:
            self.close()
        message = f"topic {arguments.topic}: {connection.unavailable(KafkaException(error))}"
        raise Rejected(message) if error.code() in _LASTING_FAULTS else RetryLater(message)

    def close(self) -> None:
        with self._lock:
            self._clients.clear()

    def _client(self, arguments: KafkaArguments) -> tuple[Connection, Producer]:
        place = (arguments.bootstrap, arguments.config_file)
        with self._lock:
            if place not in self._clients or self._clients[place][0].outdated():
                try:
                    connection = Connection(self._settings(arguments))
                    producer = connection.producer(
                        {"enable.idempotence": True},
                        partitioner="murmur2_random",
                        linger_ms=1,
                        message_timeout_ms=30_000,
                        topic_metadata_propagation_max_ms=2000,
                    )
                except Unavailable as fault:
                    raise RetryLater(str(fault)) from None
                except Failure as failure:
                    raise Rejected(str(failure)) from None
                self._clients[place] = connection, producer
            return self._clients[place]

    def _settings(self, arguments: KafkaArguments) -> KafkaSettings:
        """Another cluster never gets the runner's own credentials."""
        if self.environment.kafka and not (arguments.bootstrap or arguments.config_file):
            return self.environment.kafka
        file = self.environment.find(arguments.config_file) if arguments.config_file else None
        return KafkaSettings(arguments.bootstrap, file)
