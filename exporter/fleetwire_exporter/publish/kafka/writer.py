"""One Kafka producer, and the order in which a batch is written."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, KafkaError, KafkaException, Producer
from confluent_kafka import Message as Report

from fleetwire_exporter.clock import ClockSample
from fleetwire_exporter.publish.sink import Fenced, HubTopics, StartOver
from fleetwire_exporter.publish.wire import WireBatch
from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.kafka import Connection, error_of
from fleetwire_schemas.cloudevent import Message

TIMEOUT_SECONDS = 20.0
"""How long one attempt at a batch may take, unless the user sets transaction.timeout.ms."""
_SLICE_SECONDS = 0.5
_FENCED = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH)
# Where a service lacks a request, the client may only wait.
_UNSUPPORTED = (
    KafkaError._TIMED_OUT,
    KafkaError._MSG_TIMED_OUT,
    KafkaError._UNSUPPORTED_FEATURE,
    KafkaError.UNSUPPORTED_VERSION,
    KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT,
)
_BY_KEY = -1


class IdRefused(Unavailable):
    """We have no right to the transactional id."""


@dataclass(frozen=True, slots=True)
class Receipt:
    """Of a batch's heartbeat."""

    offset: int
    reading: ClockSample | None
    """None unless the broker stamped it."""


class Writer:
    """Not usable after an error. `raise_if_cancelled` is called during every wait."""

    def __init__(
        self,
        connection: Connection,
        settings: ExportSettings,
        topics: HubTopics,
        transactional_id: str,
        raise_if_cancelled: Callable[[], None],
    ) -> None:
        self._connection = connection
        self._hub = settings.hub
        self._timeout = _timeout_of(settings)
        self._topics = topics
        self._raise_if_cancelled = raise_if_cancelled
        self._errors: list[KafkaError] = []
        self._sent_at = 0.0
        self._receipt = Receipt(-1, None)
        required = {
            "enable.idempotence": True,
            "acks": "all",
            "partitioner": "murmur2_random",  # as Java clients hash keys
            "message.max.bytes": topics.max_record_bytes,
        }
        if topics.transactions:
            required["transactional.id"] = transactional_id
        timeout_name = "transaction_timeout_ms" if topics.transactions else "message_timeout_ms"
        self._producer = connection.producer(
            required,
            compression_type="gzip",  # the only one that a plain aiokafka reads
            compression_level=1,
            linger_ms=20,  # a flush ends it
            retry_backoff_ms=10,
            **{timeout_name: int(self._timeout * 1000)},
        )

    def fence_others(self) -> None:
        """Also settles the transaction that an earlier producer left open."""
        if self._topics.transactions:
            try:
                with _fatal_errors():
                    self._finish(Producer.init_transactions)
            except KafkaException as exception:
                raise self._unavailable(exception) from None

    def write(self, batch: WireBatch, before_commit: Callable[[Receipt], None]) -> Receipt:
        """`before_commit` may raise to leave a transaction uncommitted."""
        began = time.monotonic()
        try:
            with _fatal_errors():
                if self._topics.transactions:
                    self._write_atomically(batch, before_commit)
                else:
                    self._write_in_order(batch)
        except KafkaException as exception:
            codes = {error.code() for error in (error_of(exception), *self._errors)}
            if KafkaError.MSG_SIZE_TOO_LARGE in codes:
                raise StartOver("a topic's max.message.bytes was lowered") from None
            # The broker also fences a producer whose transaction it timed out.
            if codes.intersection(_FENCED) and time.monotonic() - began < self._timeout / 2:
                raise fenced(self._hub) from None
            raise self._unavailable(exception) from None
        return self._receipt

    def close(self) -> None:
        """A producer that lingered would go on connecting, and could fence its successor."""
        with suppress(KafkaException), _fatal_errors():  # the caller has had that error already
            self._producer.purge()
            self._producer.poll(0)
        del self._producer  # its own close() waits for the broker

    def _write_atomically(self, batch: WireBatch, before_commit: Callable[[Receipt], None]) -> None:
        self._producer.begin_transaction()
        self._send(self._topics.events, _BY_KEY, batch.events, self._report)
        self._send(self._topics.state, 0, batch.states, self._report)
        self._seal(batch.heartbeat)
        before_commit(self._receipt)
        self._raise_if_cancelled()
        self._finish(Producer.commit_transaction)

    def _write_in_order(self, batch: WireBatch) -> None:
        # A crash after the events repeats them, under the same ids. State first would lose them.
        self._send(self._topics.events, _BY_KEY, batch.events, self._report)
        self._flush()
        self._send(self._topics.state, 0, batch.states, self._report)
        self._flush()
        self._seal(batch.heartbeat)

    def _seal(self, heartbeat: Message) -> None:
        self._sent_at = time.monotonic()
        self._send(self._topics.state, 0, [heartbeat], self._report_heartbeat)
        self._flush()

    def _send(
        self,
        topic: str,
        partition: int,
        messages: Sequence[Message],
        report: Callable[[KafkaError | None, Report], None],
    ) -> None:
        self._raise_if_cancelled()
        deadline = time.monotonic() + self._timeout
        produce: Callable[..., None] = self._producer.produce
        for each in messages:
            while True:
                try:
                    # By name, the client would look up each of its parameters for each record.
                    produce(topic, each.value, each.key, partition, report, None, 0, each.headers)
                    break
                except BufferError:
                    self._wait(deadline)
                    self._producer.poll(_SLICE_SECONDS)

    def _report(self, error: KafkaError | None, report: Report) -> None:
        if error is not None:  # a failed transaction alone does not say why a record failed
            self._errors.append(error)

    def _report_heartbeat(self, error: KafkaError | None, report: Report) -> None:
        self._report(error, report)
        clock, stamp = report.timestamp()
        stamped = clock == TIMESTAMP_LOG_APPEND_TIME and not self._topics.mock  # which makes one up
        reading = ClockSample(self._sent_at, stamp / 1000, time.monotonic()) if stamped else None
        self._receipt = Receipt(report.offset() or 0, reading)

    def _flush(self) -> None:
        deadline = time.monotonic() + self._timeout
        while self._producer.flush(_SLICE_SECONDS):
            self._wait(deadline)
        if self._errors:
            if self._topics.transactions and self._errors[0].code() == KafkaError._PURGE_QUEUE:
                self._producer.begin_transaction()  # raises what made the transaction fail
            raise KafkaException(self._errors[0])

    def _finish(self, step: Callable[[Producer, float], None]) -> None:
        """A transactional call that timed out is resumed by calling it again."""
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                return step(self._producer, _SLICE_SECONDS)
            except KafkaException as exception:
                if not error_of(exception).retriable():
                    raise
                self._producer.poll(0.01)
                self._wait(deadline)

    def _wait(self, deadline: float) -> None:
        self._raise_if_cancelled()
        if time.monotonic() > deadline:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))

    def _unavailable(self, exception: KafkaException) -> Unavailable:
        fault = self._connection.unavailable(exception)
        codes = {error.code() for error in (error_of(exception), *self._errors)}
        if KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED in codes:
            return IdRefused(str(fault))
        if KafkaError.INVALID_TIMESTAMP in codes:
            return Unavailable(
                "Kafka refuses our records, as this machine's clock is far from the broker's: set "
                f"the clock, or message.timestamp.type=LogAppendTime on {self._topics.events} "
                f"and {self._topics.state}"
            )
        if error_of(exception).code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            return Unavailable(
                f"{fault}; we need Write on {self._topics.events} and {self._topics.state}"
            )
        if obstacle := self._topics.obstacle:
            return Unavailable(f"cannot use Kafka at {self._connection.address}: {obstacle}")
        has_written = self._receipt.offset >= 0
        if self._topics.transactions and not has_written and codes.intersection(_UNSUPPORTED):
            advice = "if the service has no transactions at all, use --no-transactions"
            return Unavailable(f"{fault}; {advice}")
        return fault


@contextmanager
def _fatal_errors() -> Iterator[None]:
    """The client runs callbacks with a fatal error pending, which Python wraps in a SystemError."""
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        # At times the cause is lost. The next attempt learns from the ledger if we were fenced.
        raise (cause or KafkaException(KafkaError(KafkaError._FATAL))) from None


def _timeout_of(settings: ExportSettings) -> float:
    written = settings.kafka.resolve().get("transaction.timeout.ms", "")
    return int(written) / 1000 if written.isdecimal() else TIMEOUT_SECONDS


def fenced(hub: str) -> Fenced:
    return Fenced(
        f"another exporter has taken over the hub {hub!r}; run one, or several with --leader-elect"
    )
