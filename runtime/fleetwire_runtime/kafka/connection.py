"""Makes Kafka clients from one reading of the settings."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any, TypeVar

from confluent_kafka import (
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ClusterMetadata

from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.kafka.bearer_tokens import for_librdkafka
from fleetwire_runtime.kafka.faults import Faults
from fleetwire_runtime.kafka.settings import TRUST_TOPICS, KafkaSettings, revision
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

Client = TypeVar("Client")

REQUEST_SECONDS = 10.0
_ROTATION_CHECK_SECONDS = 5.0
_FIRST_WAITS = (0.5, 1.0, 1.5)
_ALL_DOWN_SECONDS = 2.5
_RIGHTS = {
    KafkaError.GROUP_AUTHORIZATION_FAILED: ("group.id", "Read on the group"),
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: (
        "transactional.id",
        "Write on the transactional id",
    ),
}
_DEFAULTS = {
    "client.id": "fleetwire",
    "socket.keepalive.enable": True,
    "socket.nagle.disable": True,
    "socket.connection.setup.timeout.ms": 10_000,
    "reconnect.backoff.max.ms": 2000,
    "enable.metrics.push": False,
}

# Each fault also reaches the error callback, so librdkafka's own lines are only for debugging.
_librdkafka_log = logging.getLogger("fleetwire.librdkafka")
_librdkafka_log.propagate = False
_librdkafka_log.addHandler(logging.NullHandler())


def error_of(exception: KafkaException) -> KafkaError:
    error: KafkaError = exception.args[0]
    return error


def checked(answers: list[TopicPartition]) -> list[TopicPartition]:
    """A request about several partitions succeeds even if it failed for some."""
    if error := next((each.error for each in answers if each.error), None):
        raise KafkaException(error)
    return answers


class Connection:
    """librdkafka loads certificates once. When `outdated()`, make a new connection and clients."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self._properties = settings.resolve()
        try:
            self._revision = revision(self._properties)
        except Failure as failure:
            raise settings.classify(failure) from None
        self.trusts_topics = self._properties.pop(TRUST_TOPICS, "").lower() == "true"
        self._checked_at = time.monotonic()
        self._unusable: str | None = None
        self._faults = Faults(self._properties)
        self._required: dict[str, Any] = {}
        self._admin: AdminClient | None = None
        self.address = self._properties["bootstrap.servers"]

    def producer(self, required: Mapping[str, Any], **preferred: Any) -> Producer:
        """The user's properties win over `preferred` ones, never over `required` ones."""
        dotted = {name.replace("_", "."): value for name, value in preferred.items()}
        return self._client(Producer, {"allow.auto.create.topics": False, **dotted}, required)

    def consumer(self, required: Mapping[str, Any], **preferred: Any) -> Consumer:
        dotted = {name.replace("_", "."): value for name, value in preferred.items()}
        always = {
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
            "auto.offset.reset": "earliest",
        }
        return self._client(Consumer, dotted, {**always, **required})

    @property
    def admin(self) -> AdminClient:
        if self._admin is None:
            self._admin = self._client(AdminClient, {}, {"allow.auto.create.topics": False})
        return self._admin

    def metadata(
        self, topic: str | None = None, timeout: float = REQUEST_SECONDS
    ) -> ClusterMetadata:
        """Waits in steps, so that a refused login or connection is reported early."""
        admin, faults = self.admin, self._faults
        began = time.monotonic()
        waits = iter(_FIRST_WAITS)
        admin.poll(0)  # serves callbacks, such as the one that renews a token
        while True:
            wait = max(0.0, min(next(waits, timeout), began + timeout - time.monotonic()))
            try:
                metadata: ClusterMetadata = admin.list_topics(topic, timeout=wait)
            except KafkaException as exception:
                admin.poll(0)
                patience = min(timeout, _ALL_DOWN_SECONDS) if faults.all_down else timeout
                if faults.refused or time.monotonic() - began >= patience:
                    faults.start_over(mended=False)
                    raise self.unavailable(exception) from None
            else:
                faults.start_over(mended=True)
                self.settings.note_success(self._properties)
                return metadata

    def may_see(self, topic: str) -> bool:
        """Kafka leaves a forbidden topic out of its list, but says so when asked by name."""
        error = self.metadata(topic).topics[topic].error
        return error is None or error.code() != KafkaError.TOPIC_AUTHORIZATION_FAILED

    def topic_ids(self, metadata: ClusterMetadata, topics: list[str]) -> dict[str, str]:
        """What tells each topic from an earlier one of its name. One that is gone is left out."""
        if not topics or is_mock(metadata):
            return dict.fromkeys(topics, str(metadata.cluster_id))
        ids = {}
        admin = self.admin  # its futures fail if it is dropped
        described = admin.describe_topics(TopicCollection(topics), request_timeout=REQUEST_SECONDS)
        for topic, future in described.items():
            try:
                ids[topic] = f"{metadata.cluster_id}/{future.result().topic_id}"
            except KafkaException as exception:
                if error_of(exception).code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise self.unavailable(exception) from None
        return ids

    def unavailable(self, exception: KafkaException) -> Unavailable:
        error = error_of(exception)
        cause = self._faults.explain(error)
        if error.code() in _RIGHTS:
            name, right = _RIGHTS[error.code()]
            cause = f"we need {right} {self._required.get(name)}"
        return Unavailable(f"cannot use Kafka at {self.address}: {cause}")

    def outdated(self) -> bool:
        """Whether changed credentials are on disk, and Kafka takes them. Cheap to call often."""
        if time.monotonic() - self._checked_at < _ROTATION_CHECK_SECONDS:
            return False
        try:
            with closing(Connection(self.settings)) as successor:
                if successor._revision == self._revision:
                    return False
                successor.metadata()  # a new key may not have its certificate yet, or be trusted
        except Failure as failure:
            if str(failure) != self._unusable:
                log.warning("the changed Kafka settings are not usable yet", cause=str(failure))
            self._unusable = str(failure)
            return False
        finally:
            self._checked_at = time.monotonic()
        log.info("Kafka credentials changed; connecting again")
        return True

    def close(self) -> None:
        """Lets go of the admin client. The next request makes a new one."""
        self._admin = None

    def _client(
        self,
        make: Callable[[dict[str, Any]], Client],
        preferred: Mapping[str, Any],
        required: Mapping[str, Any],
    ) -> Client:
        try:
            given = for_librdkafka(self._properties)
        except Failure as failure:
            raise self.settings.classify(failure) from None
        config: dict[str, Any] = {**_DEFAULTS, **preferred, **given, **required}
        config["error_cb"] = self._faults.note
        self._required.update(required)
        if "debug" not in config:
            config["logger"] = _librdkafka_log
        try:
            return make(config)
        except KafkaException as exception:
            cause = self._faults.explain(error_of(exception))
        except (AttributeError, TypeError, ValueError) as error:
            cause = str(error)  # a property that the Python client wants an object for
        place = f" in {self.settings.config_file}" if self.settings.config_file else ""
        raise self.settings.classify(Failure(f"the Kafka settings{place} are wrong: {cause}"))


def is_mock(metadata: ClusterMetadata) -> bool:
    """librdkafka's built-in broker has no admin API and no real transactions."""
    return str(metadata.cluster_id).startswith("mockCluster")
