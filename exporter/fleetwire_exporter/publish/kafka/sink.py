"""Commits batches one after another, each exactly once, through any outage."""

import uuid
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from fleetwire_exporter.clock import wall_lead
from fleetwire_exporter.publish.batch import OutgoingBatch
from fleetwire_exporter.publish.kafka.encoding import prepare_encoding
from fleetwire_exporter.publish.kafka.fencing import take_over
from fleetwire_exporter.publish.kafka.ledger_topic import LedgerTopic
from fleetwire_exporter.publish.kafka.topics import prepare_topics
from fleetwire_exporter.publish.kafka.writer import Receipt, Writer, fenced
from fleetwire_exporter.publish.sink import Sink, StartOver
from fleetwire_exporter.publish.wire import WireBatch, encode_batch
from fleetwire_exporter.settings import ExportSettings
from fleetwire_runtime.kafka import Connection
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.clock import NOTICEABLE_SKEW_SECONDS
from fleetwire_schemas.state import Heartbeat

log = get_logger(__name__)

_STEP_SECONDS = 2.0


class KafkaSink(Sink):
    """Our own topics. The ledger is one of them, so one transaction holds a whole batch."""

    has_tasks = True
    ledger_store: LedgerTopic

    @staticmethod
    def check_settings(settings: ExportSettings) -> None:
        settings.kafka.resolve()

    @staticmethod
    def ping(settings: ExportSettings) -> None:
        with closing(Connection(settings.kafka)) as connection:
            connection.metadata()

    def _open(self) -> None:
        self._writer: Writer | None = None
        self._transactional_id: str | None = None
        self._committed: Heartbeat | None = None
        self._logged_skew = 0.0
        self._offset: int | None = None
        self._markers: int | None = None
        self._encoding = prepare_encoding(self._settings)
        self._connect()

    def take_over(self) -> None:
        self.raise_if_cancelled()
        self._writer, self._transactional_id = take_over(
            self._connection, self._settings, self.topics, self.raise_if_cancelled
        )

    def commit(self, batch: OutgoingBatch, heartbeat: Heartbeat) -> None:
        lead = wall_lead()
        while self._committed and self._clock.in_doubt:
            self._commit(OutgoingBatch(), _again(self._committed, heartbeat.time), skew=None)
        self._commit(batch, heartbeat, self._clock.skew(lead))

    def tick(self) -> None:
        """A skew that is new is told at once, and not only with the next batch."""
        told, skew = self._committed, self._clock.skew()
        if told and skew is not None and abs(skew - (told.clock_skew or 0)) >= _STEP_SECONDS:
            self.commit(OutgoingBatch(), _again(told, datetime.now(UTC)))

    def close(self) -> None:
        self._drop_writer()
        self._connection.close()

    def _commit(self, batch: OutgoingBatch, heartbeat: Heartbeat, skew: float | None) -> None:
        heartbeat = replace(heartbeat, clock_skew=skew, transactional_id=self._transactional_id)
        self._log_skew(skew)
        limit = self.topics.max_record_bytes
        wire = encode_batch(batch, self._settings.hub, heartbeat, limit, self._encoding)
        if self._connection.outdated():
            self._drop_writer()
        self.retries.until_written(partial(self._attempt, wire, heartbeat), self._drop_writer)
        self._committed = heartbeat

    def _log_skew(self, skew: float | None) -> None:
        if skew is None or abs(skew - self._logged_skew) < NOTICEABLE_SKEW_SECONDS:
            return
        self._logged_skew = skew
        if abs(skew) < NOTICEABLE_SKEW_SECONDS:
            log.info("our clock agrees with the broker's again")
        else:
            log.warning(
                "our clock is not the broker's; readers are told", seconds_ahead=round(skew)
            )

    def _connect(self) -> None:
        self._connection = Connection(self._settings.kafka)
        try:
            self.topics = prepare_topics(self._connection, self._settings)
        finally:
            self._connection.close()
        self.ledger_store = LedgerTopic(
            self._connection, self.topics.state, self.raise_if_cancelled
        )

    def _drop_writer(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._writer = None

    def _attempt(self, wire: WireBatch, heartbeat: Heartbeat) -> None:
        self.raise_if_cancelled()
        if self._writer is None and self._recover(heartbeat):
            return
        assert self._writer is not None
        receipt = self._writer.write(wire, partial(self._confirm_ledger, wire))
        if receipt.reading:
            self._clock.note(receipt.reading)
        else:
            self._clock.forget()
        previous, self._offset = self._offset, receipt.offset
        if previous is not None and self._offset >= 0:
            self._check_spacing(self._offset - previous - len(wire.states) - 1)

    def _confirm_ledger(self, wire: WireBatch, receipt: Receipt) -> None:
        if self._offset is None:  # a producer's first batch, which rests on what was read
            self.ledger_store.confirm_end(len(wire.states) + 1, receipt.offset)

    def _check_spacing(self, strangers: int) -> None:
        """Only a transaction's markers lie between two batches. Brokers differ in how many."""
        if strangers < 0:
            raise StartOver("the state topic was replaced")
        if self.topics.transactions and self._markers is not None and strangers > self._markers:
            raise StartOver("something else has written to the state topic")
        self._markers = strangers

    def _recover(self, uncertain: Heartbeat) -> bool:
        """With a new producer, learns from the ledger whether the batch did commit."""
        assert self._committed is not None
        self._offset = None  # an aborted attempt takes up offsets too
        self._connection.close()
        self._connect()
        self._own(self.ledger_store.last_heartbeat(committed=False))  # before we fence anyone
        self.take_over()
        last = self._own(self.ledger_store.last_heartbeat(committed=True))
        if last.id not in (uncertain.id, self._committed.id):
            raise StartOver("the state topic has lost its last records")
        return last.id == uncertain.id

    def _own(self, heartbeat: Heartbeat | None) -> Heartbeat:
        assert self._committed is not None
        if heartbeat is None:
            raise StartOver("the state topic was emptied")
        if heartbeat.instance != self._committed.instance:
            raise fenced(self._settings.hub)
        return heartbeat


def _again(heartbeat: Heartbeat, now: datetime) -> Heartbeat:
    """The last one committed is true of the topic until the next batch is."""
    return replace(heartbeat, id=str(uuid.uuid4()), time=now)
