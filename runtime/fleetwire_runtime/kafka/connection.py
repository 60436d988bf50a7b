"""Makes Kafka clients from one reading of the settings, and explains why they fail."""

import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicCollection
from confluent_kafka.admin import AdminClient, ClusterMetadata

from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.files import read_text
from fleetwire_runtime.kafka.settings import TOKEN_FILE, KafkaSettings, revision
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

Client = TypeVar("Client")

REQUEST_SECONDS = 10.0
_ROTATION_CHECK_SECONDS = 5.0
_TOKEN_REREAD_SECONDS = 60.0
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


class Connection:
    """librdkafka loads certificates once. When `outdated()`, make a new connection and clients."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._properties = settings.resolve()
        self._revision = revision(self._properties)
        self._checked_at = time.monotonic()
        self._last_fault: str | None = None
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
        self.admin.poll(0)  # serves callbacks, such as the one that renews a token
        try:
            metadata: ClusterMetadata = self.admin.list_topics(topic, timeout=timeout)
        except KafkaException as exception:
            self.admin.poll(0)
            raise self.unavailable(exception) from None
        self._last_fault = None
        return metadata

    def topic_ids(self, metadata: ClusterMetadata, topics: list[str]) -> dict[str, str]:
        """What tells each topic from an earlier one of its name. One that is gone is left out."""
        if not topics or is_mock(metadata):
            return dict.fromkeys(topics, str(metadata.cluster_id))
        ids = {}
        described = self.admin.describe_topics(
            TopicCollection(topics), request_timeout=REQUEST_SECONDS
        )
        for topic, future in described.items():
            try:
                ids[topic] = f"{metadata.cluster_id}/{future.result().topic_id}"
            except KafkaException as exception:
                if error_of(exception).code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise self.unavailable(exception) from None
        return ids

    def unavailable(self, exception: KafkaException) -> Unavailable:
        error = error_of(exception)
        vague = (KafkaError._TRANSPORT, KafkaError._TIMED_OUT, KafkaError._ALL_BROKERS_DOWN)
        cause = self._last_fault if self._last_fault and error.code() in vague else error.str()
        return Unavailable(f"cannot use Kafka at {self.address}: {cause}")

    def outdated(self) -> bool:
        """Whether a certificate, key or secret has changed on disk. Cheap to call often."""
        if time.monotonic() - self._checked_at < _ROTATION_CHECK_SECONDS:
            return False
        self._checked_at = time.monotonic()
        try:
            if revision(self._settings.resolve()) == self._revision:
                return False
            Connection(self._settings).admin.poll(0)  # a new key may not have its certificate yet
        except Failure as failure:
            log.warning("the changed Kafka settings are not usable yet", cause=str(failure))
            return False
        log.info("Kafka credentials changed; connecting again")
        return True

    def close(self) -> None:
        """Lets go of the admin client, whose callback would otherwise keep it alive."""
        self._admin = None

    def _client(
        self,
        make: Callable[[dict[str, Any]], Client],
        preferred: Mapping[str, Any],
        required: Mapping[str, Any],
    ) -> Client:
        config: dict[str, Any] = {**_DEFAULTS, **preferred, **self._properties, **required}
        config["error_cb"] = self._note_fault
        if "debug" not in config:
            config["logger"] = _librdkafka_log
        if token_file := config.pop(TOKEN_FILE, None):
            config["oauth_cb"] = _token_reader(Path(token_file))
        try:
            return make(config)
        except KafkaException as exception:
            raise Failure(f"the Kafka settings are wrong: {error_of(exception).str()}") from None

    def _note_fault(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_fault = error.str()


def is_mock(metadata: ClusterMetadata) -> bool:
    """librdkafka's built-in broker has no admin API and no real transactions."""
    return str(metadata.cluster_id).startswith("mockCluster")


def _token_reader(path: Path) -> Callable[[str], tuple[str, float]]:
    read_text(path)  # fail now, and by name, rather than inside librdkafka
    return lambda _config: (read_text(path).strip(), time.time() + _TOKEN_REREAD_SECONDS)
