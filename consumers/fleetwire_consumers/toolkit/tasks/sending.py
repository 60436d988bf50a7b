"""Makes tasks, and sends them to hubs."""

import dataclasses
import difflib
import threading
import time
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer
from msgspec.structs import replace

from fleetwire_consumers.toolkit.tasks.embedded_secrets import ADVICE, is_secret, secrets_in
from fleetwire_consumers.toolkit.tasks.manifests import Manifest
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.kafka import Connection, KafkaSettings, error_of
from fleetwire_runtime.kafka.task_topic import prepare_task_topic
from fleetwire_runtime.text import one_line
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.tasks import (
    DEFAULT_LIFETIME,
    DEFAULT_RETRIES,
    Action,
    Target,
    Task,
    encode_task,
)
from fleetwire_schemas.topics import DEFAULT_TOPICS, Topics, hub_of

SEND_SECONDS = 30.0

_NOT_SENT = ("lifetime", "allow_secrets")
_LASTING_FAULTS = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "we need Write on it",
    # Kafka gives no producer id to a user who may write to no topic at all.
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "we need Write on it",
    KafkaError.MSG_SIZE_TOO_LARGE: "the task is larger than its max.message.bytes",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Order:
    """What the tasks of one call have in common. A wrong word raises ValueError."""

    id: str
    action: Action
    created_at: datetime
    lifetime: timedelta | None = None
    """With none, a one-off task has the default, and the others wait for ever."""
    allow_secrets: bool = False
    requires: Target | None = None
    dry_run: bool = False
    force_conflicts: bool = False
    max_retries: int = DEFAULT_RETRIES
    cluster: str | None = None
    origin: str | None = None
    cancels: str | None = None

    def task(self, target: Target | None = None, body: dict[str, Any] | None = None) -> Task:
        fields = {name: value for name, value in vars(self).items() if name not in _NOT_SENT}
        lifetime = DEFAULT_LIFETIME if self.lifetime is None else self.lifetime
        task = Task(**fields, expires_at=self.created_at + lifetime, target=target, body=body)
        try:
            encode_task("", task)
        except Malformed as error:
            raise Failure(f"{target}: {error}") from None
        if target and body and not self.allow_secrets:
            _refuse_secrets(target, body)
        lasts = task.cancels or (task.is_desired and self.lifetime is None)
        return replace(task, expires_at=None) if lasts else task

    def tasks(self, manifests: Sequence[Manifest]) -> list[Task]:
        """Of several, each has its number after the id. A delete carries no content."""
        tasks = []
        for number, each in enumerate(manifests, 1):
            order = (
                dataclasses.replace(self, id=f"{self.id}.{number}") if len(manifests) > 1 else self
            )
            if self.action is Action.DELETE:
                tasks.append(order.task(each.target))
            else:
                tasks.append(order.task(replace(each.target, uid=None), each.body))
        return tasks


def _refuse_secrets(target: Target, body: dict[str, Any]) -> None:
    if path := next(secrets_in(body, in_secret=is_secret(target.kind)), None):
        raise Failure(
            f"{target} has a Secret's value, at {one_line(path)[1:200]}, which would lie in Kafka "
            f"unencrypted. {ADVICE}. --allow-secrets (in a rule, allow_secrets) sends it anyway"
        )


class Sent(NamedTuple):
    hub: str
    task: Task
    offset: int


class TaskSender:
    """Safe to share between threads."""

    def __init__(self, kafka: KafkaSettings, topics: Topics = DEFAULT_TOPICS) -> None:
        self.connection = Connection(kafka)
        self.topics = topics
        self._lock = threading.Lock()
        self._producer = self._new_producer()

    def known_hubs(self) -> list[str]:
        """Those whose exporter has run, as far as Kafka shows us their topics."""
        names = self.connection.metadata().topics
        hubs = (self.topics.state_hub(each) or self.topics.events_hub(each) for each in names)
        return sorted(set(filter(None, hubs)))

    def check_known(self, hubs: Sequence[str]) -> None:
        """Any of a hub's topics will do, so this takes no right that sending does not."""
        topics, prefixes = self.connection.metadata().topics, dataclasses.astuple(self.topics)
        known = {hub for topic in topics for prefix in prefixes if (hub := hub_of(topic, prefix))}
        for hub in (each for each in hubs if each not in known):
            nearest = difflib.get_close_matches(hub, known, n=1, cutoff=0)
            hint = f" The nearest is {nearest[0]!r}." if nearest else ""
            if not self.connection.may_see(topic := self.topics.tasks(hub)):
                hint += f" If the name is right, we need Write on {topic}."
            raise Failure(
                f"Kafka shows us no hub {hub!r}.{hint} "
                "For a hub that is still to come, give --new-hub (in a rule, new_hub)"
            )

    def send(
        self, hubs: Sequence[str], tasks: Sequence[Task], seconds: float = SEND_SECONDS
    ) -> list[Sent]:
        """Returns once Kafka has them all. Sends none if a hub's topic is unfit."""
        with self._lock:
            metadata = self.connection.metadata()
            for hub in hubs:
                prepare_task_topic(self.connection, metadata, self.topics.tasks(hub))
        return [sent for hub in hubs for sent in self._send_to(hub, tasks, seconds)]

    def close(self) -> None:
        self.connection.close()

    def _new_producer(self) -> Producer:
        return self.connection.producer(
            {"enable.idempotence": True, "acks": "all"},
            linger_ms=1,
            message_timeout_ms=int(SEND_SECONDS * 1000),
        )

    def _cause_of(self, error: KafkaError) -> KafkaError:
        """A fatal error ends a producer, which names the cause only when it is polled."""
        if error.fatal() or error.code() == KafkaError._FATAL:
            dead, self._producer = self._producer, self._new_producer()
            try:
                dead.poll(0.5)
            except KafkaException as exception:
                return error_of(exception)
        return error

    def _send_to(self, hub: str, tasks: Sequence[Task], seconds: float) -> list[Sent]:
        topic, deadline = self.topics.tasks(hub), time.monotonic() + seconds
        reports: list[Message] = []
        try:
            for message in (encode_task(hub, task) for task in tasks):
                self._producer.produce(
                    topic,
                    message.value,
                    message.key,
                    0,
                    lambda _, report: reports.append(report),
                    headers=list(message.headers),
                )
            while len(reports) < len(tasks):
                self._producer.poll(0.01)  # another thread's poll may serve our reports
                if time.monotonic() > deadline:
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
            if error := next(filter(None, (each.error() for each in reports)), None):
                raise KafkaException(error)
        except KafkaException as exception:
            cause = self._cause_of(error_of(exception))
            if why := _LASTING_FAULTS.get(cause.code()):
                raise Failure(f"cannot send to the topic {topic}: {why}") from None
            raise self.connection.unavailable(KafkaException(cause)) from None
        offsets = {each.key(): each.offset() or 0 for each in reports}
        return [Sent(hub, task, offsets[task.key.encode()]) for task in tasks]
