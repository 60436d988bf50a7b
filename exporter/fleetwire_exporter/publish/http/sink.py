"""The sink that posts each event to a URL."""

import time
from collections.abc import Callable

from fleetwire_exporter import metrics
from fleetwire_exporter.publish.batch import OutgoingBatch
from fleetwire_exporter.publish.http.courier import Courier, Standing
from fleetwire_exporter.publish.http.outbox import DeadLetters, Outbox
from fleetwire_exporter.publish.http.receiver import Receiver
from fleetwire_exporter.publish.ledger_file import LedgerFile
from fleetwire_exporter.publish.sink import MAX_RECORD_BYTES, HubTopics, Sink
from fleetwire_exporter.publish.wire import RECORD_OVERHEAD, fitted
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.formats import Encoding, Mode
from fleetwire_schemas.state import Heartbeat

log = get_logger(__name__)

_AS_STORED = Encoding(mode=Mode.STRUCTURED)
_POLL_SECONDS = 0.02


class HttpSink(Sink):
    """A batch is safe once the ledger file has it, and no event leaves before that."""

    ledger_store: LedgerFile

    def _open(self) -> None:
        settings, to = self._settings, self._settings.to
        assert to is not None
        self._to = to
        self._is_full = False
        self._receiver = Receiver(to, settings.mode)
        if weakness := self._receiver.weakness:
            log.warning(weakness)
        self.ledger_store = file = LedgerFile(to.ledger, settings.hub)
        self.topics = HubTopics(to.origin, file.name, MAX_RECORD_BYTES, transactions=True)
        self._outbox = Outbox(file.database)
        self._courier = Courier(settings.hub, to, self._outbox, self._receiver)

    def take_over(self) -> None:
        self._courier.start()
        log.info("sending events", to=self._to.origin, unsent=self._courier.standing().unsent)

    def commit(self, batch: OutgoingBatch, heartbeat: Heartbeat) -> None:
        limit = MAX_RECORD_BYTES - RECORD_OVERHEAD
        events = [(it.subject or "", fitted(it, limit, _AS_STORED).value) for it in batch.events]
        if events:
            self._wait_for_room()
        with self.ledger_store.database.transaction():
            self._outbox.add(events)
            self.ledger_store.commit(batch.writes, [], heartbeat)
        self._courier.collect()

    def tick(self) -> None:
        self._courier.raise_if_broken()

    def drain(self) -> None:
        """A service that is stopping does not wait for a retry: its next start makes it."""
        self._wait_while(lambda it: it.unsent > 0 if self._settings.once else it.is_moving)

    def problems(self) -> list[str]:
        standing = self._courier.standing()
        full = f"{standing.unsent} events are unsent, and no more are made until some are taken"
        return [each for each in (standing.problem, self._is_full and full) if each]

    def update_gauges(self) -> None:
        hub = self._settings.hub
        metrics.UNSENT.labels(hub).set(self._courier.standing().unsent)
        metrics.DEAD_LETTERS.labels(hub).set(len(DeadLetters(self.ledger_store.database)))

    def close(self) -> None:
        self._courier.close()
        self._receiver.close()
        self.ledger_store.close()
        if unsent := self._courier.standing().unsent:
            log.warning("the ledger keeps the unsent events for the next start", unsent=unsent)

    def _wait_for_room(self) -> None:
        """As for a Kafka that is away: the watches wait, and the hub keeps the rest."""
        most = self._to.max_unsent

        def is_full(standing: Standing) -> bool:
            if standing.unsent >= most and standing.problem and not self._is_full:
                log.warning("--max-unsent is reached; the hub's changes wait", unsent=most)
                self._is_full = True
            return standing.unsent >= most

        self._wait_while(is_full)
        self._is_full = False

    def _wait_while(self, holds: Callable[[Standing], bool]) -> None:
        """Only a run under `--once` gives up, when tries fail and no event gets through."""
        patience = self._settings.drain_timeout.total_seconds()
        while holds(standing := self._courier.standing()):
            self._courier.raise_if_broken()
            self.raise_if_cancelled()
            if self._settings.once and standing.stalled_seconds >= patience:
                raise Failure(
                    f"{standing.problem}. {self.ledger_store.name} keeps the unsent events, "
                    f"{standing.unsent} in all, and the next run sends them"
                )
            time.sleep(_POLL_SECONDS)
