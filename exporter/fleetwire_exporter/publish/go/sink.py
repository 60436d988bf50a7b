"""The sink that speaks as a Go agent."""

import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import msgspec

from fleetwire_exporter.kinds.base import AnyKind
from fleetwire_exporter.kube.client import HubError
from fleetwire_exporter.publish.batch import OutgoingBatch
from fleetwire_exporter.publish.go import events
from fleetwire_exporter.publish.go.bundles import ComplianceLists, ManagerView, Objects, bundles
from fleetwire_exporter.publish.go.framing import Framer
from fleetwire_exporter.publish.go.hub_info import hub_info
from fleetwire_exporter.publish.go.kinds import for_a_manager
from fleetwire_exporter.publish.go.link import Link
from fleetwire_exporter.publish.go.transport import read_transport
from fleetwire_exporter.publish.ledger_file import LedgerFile
from fleetwire_exporter.publish.sink import MAX_RECORD_BYTES, HubTopics, Sink
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.cloudevent import Message
from fleetwire_schemas.go import wire
from fleetwire_schemas.go.objects import CLUSTER_RESOURCE, POLICY_RESOURCE
from fleetwire_schemas.state import Heartbeat

log = get_logger(__name__)

RESYNC_SECONDS = 6 * 3600
_REST_PER_WORK = 5
"""State goes out at once on a small hub, and takes a fraction of the time on a large one."""
_LONGEST_REST_SECONDS = 5.0
_SOURCES = {
    wire.CLUSTERS: CLUSTER_RESOURCE,
    wire.POLICIES: POLICY_RESOURCE,
    wire.COMPLIANCE: POLICY_RESOURCE,
}


class GoSink(Sink):
    """A batch is safe once the ledger file has it. Every start sends the whole state again.

    It may learn of Kafka only from the hub, and its waits for Kafka never look like a stuck loop.
    """

    ledger_store: LedgerFile

    @staticmethod
    def kinds_for(kinds: tuple[AnyKind, ...]) -> tuple[AnyKind, ...]:
        return for_a_manager(kinds)

    def _open(self) -> None:
        settings, go = self._settings, self._settings.go
        assert go is not None
        self._go = go
        # A single run sends its state with each batch, and stays for no request.
        self._longest_rest = 0.0 if settings.once else _LONGEST_REST_SECONDS
        self._listens = not (settings.once or go.standalone)
        self._transport = read_transport(settings, go, self._client)
        self._link: Link | None = Link(self._transport, settings.hub, self.raise_if_cancelled)
        self.ledger_store = LedgerFile(go.ledger, settings.hub)
        if go.ledger is None:
            log.warning("with no --ledger, what happens while the exporter is down gives no events")
        status = self._transport.status_topic
        self.topics = HubTopics(status, self.ledger_store.name, MAX_RECORD_BYTES, transactions=True)
        self._framer = Framer(settings.hub)
        self._view = ManagerView(settings.hub)
        self._compliance = ComplianceLists(self._framer)
        self._told: dict[str, Objects] = {}
        self._info: wire.HubInfo | None = None
        self._ready: set[str] = set()
        self._baselined: tuple[str, ...] = ()
        """As of the last batch: the one that completes a baseline is still part of it."""
        self._asked: set[str] = set()
        self._next_heartbeat = self._next_resync = self._next_state = 0.0

    def take_over(self) -> None:
        file = self.ledger_store
        self._view.take(file.records())
        for kind in (wire.CLUSTERS, wire.POLICIES):
            entries = msgspec.json.decode(file.note(kind) or b"[]", type=list[wire.BundleEntry])
            self._told[kind] = dict.fromkeys(entries, b"")

    def commit(self, batch: OutgoingBatch, heartbeat: Heartbeat) -> None:
        file = self.ledger_store
        news = [each for event in batch.events for each in events.translate(event.as_event())]
        if POLICY_RESOURCE in self._baselined:
            for edit in self._view.edits(batch.writes.items()):
                news += events.of_edit(edit, heartbeat.time)
        file.commit(batch.writes, news, heartbeat)
        self._baselined = heartbeat.baselined
        self._view.take(batch.writes.items())
        # A list of all that exists, sent half-way through the first sync, would delete the rest.
        if all(each.status != "starting" for each in heartbeat.watchers.values()):
            self._ready = {
                kind for kind, source in _SOURCES.items() if source in heartbeat.baselined
            }
        self.tick()
        if unsent := file.unsent():
            # A crash here sends them again as they are, and a manager ignores a repeat.
            single = self._go.single_events
            self._send(events.messages(unsent, self._framer, datetime.now(UTC), single=single))
            file.all_sent()

    def tick(self) -> None:
        now = time.monotonic()
        if now >= self._next_resync:
            self._next_resync = now + RESYNC_SECONDS
            self._asked.update(wire.RESYNCED_TYPES)
        if self._link is not None and (requested := self._link.requested()):
            log.info("the manager asks for a Resync")
            self._asked |= requested
            if wire.COMPLETE_COMPLIANCE in requested:
                self._asked.add(wire.COMPLIANCE)
            if not requested.isdisjoint((wire.HUB_INFO, wire.HEARTBEAT)):
                self._next_heartbeat = 0.0
        if now >= self._next_heartbeat:
            self._next_heartbeat = now + wire.HEARTBEAT_SECONDS
            self._beat()
        if now >= self._next_state:
            began = time.monotonic()
            self._send_state()
            rest = (time.monotonic() - began) * _REST_PER_WORK
            self._next_state = time.monotonic() + min(rest, self._longest_rest)

    def close(self) -> None:
        self._drop_link()
        self.ledger_store.close()

    def _beat(self) -> None:
        if self.retries.has_succeeded:
            self._follow_transport()
        self._send(self._framer.whole(wire.HEARTBEAT, b"[]"))
        with suppress(HubError):  # which the watches report; the next beat tries again
            info = hub_info(self._client)
            if info != self._info or wire.HUB_INFO in self._asked:
                self._send(self._framer.whole(wire.HUB_INFO, msgspec.json.encode(info)))
                self._info = info
                self._asked.discard(wire.HUB_INFO)
        self._listen()

    def _send_state(self) -> None:
        for kind in _SOURCES:
            resync = kind in self._asked
            if kind in self._ready and (resync or kind in self._view.changed):
                self._asked.discard(kind)
                self._view.changed.discard(kind)
                if kind == wire.COMPLIANCE:
                    self._send(self._compliance.messages(self._view.verdicts(), resync=resync))
                else:
                    self._send_objects(kind, resync)

    def _send_objects(self, kind: str, resync: bool) -> None:
        told = self._told[kind]
        now = self._view.clusters() if kind == wire.CLUSTERS else self._view.policies()
        # The file always names all that a manager may hold, so that no crash can lose a delete.
        if now.keys() - told.keys():
            self.ledger_store.write_note(kind, msgspec.json.encode([*{**told, **now}]))
        self._send(bundles(self._framer, kind, told, now, resync=resync))
        if told.keys() - now.keys():
            self.ledger_store.write_note(kind, msgspec.json.encode([*now]))
        self._told[kind] = now

    def _send(self, messages: Iterable[Message]) -> None:
        if waiting := list(messages):
            self.retries.until_written(partial(self._attempt, waiting), self._drop_link)

    def _attempt(self, messages: list[Message]) -> None:
        if self.retries.problem is not None:
            self._follow_transport()
        self.raise_if_cancelled()
        if self._link is None:
            self._link = Link(self._transport, self._settings.hub, self.raise_if_cancelled)
            self._listen()
        self._link.send(messages)

    def _listen(self) -> None:
        """A request may have passed while we did not."""
        if self._listens and self._link is not None and self._link.listen():
            self._asked.update(_SOURCES)

    def _follow_transport(self) -> None:
        """Certificates are renewed in the Secret. Settings that do not work yet are passed over."""
        try:
            transport = read_transport(self._settings, self._go, self._client)
            outdated = self._link is not None and self._link.connection.outdated()
            if transport != self._transport or outdated:
                if self._transport.has_tls and not transport.has_tls:
                    raise Failure("they no longer ask for TLS; only a restart turns it off")
                link = Link(transport, self._settings.hub, self.raise_if_cancelled)
                self._drop_link()
                self._transport, self._link = transport, link
                self._listen()
        except Failure as failure:
            if self.retries.problem is None:
                log.warning("the Kafka settings stay as they were", cause=str(failure))

    def _drop_link(self) -> None:
        if self._link is not None:
            self._link.close()
        self._link = None
