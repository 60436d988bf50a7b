"""Reads one Kafka connection, and commits each batch with the state that it changed."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import sqlalchemy as sa

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.engine.memory import Awaited
from fleetwire_consumers.rules.plan import SourceRoute
from fleetwire_consumers.rules.rulebook.sources.filters import FilterFailed
from fleetwire_consumers.rules.settings import RunnerSettings
from fleetwire_consumers.rules.sources.offers import Offer, OfferMaker
from fleetwire_consumers.rules.sources.records import read_record, usual_body
from fleetwire_consumers.rules.sources.routing import TopicRouter, matches_any
from fleetwire_consumers.rules.sources.watermarks import Watermarks
from fleetwire_consumers.rules.state import RunnerState
from fleetwire_consumers.rules.store import memory
from fleetwire_consumers.storage import offsets
from fleetwire_consumers.storage.pump import Pump
from fleetwire_consumers.toolkit.go.reading import as_single_events
from fleetwire_consumers.toolkit.records import (
    START,
    Advance,
    Offset,
    Partition,
    Record,
    RecordBatch,
    SetAside,
)
from fleetwire_consumers.toolkit.stream import Stream
from fleetwire_schemas.cloudevent import Malformed

# Larger reads and batches take memory, and gain little speed.
_FETCH_BYTES = 100_000
_BATCH_RECORDS = 1000


class KafkaFeed:
    def __init__(
        self, consumer: str, routes: list[SourceRoute], state: RunnerState, settings: RunnerSettings
    ) -> None:
        self.busy = False
        self._state = state
        self._settings = settings
        self._router = TopicRouter(routes, state, settings.events_prefix)
        self._fed_by_others = state.engine.rulebook.targets
        self._patterns = [each for route in routes for each in route.subscription.patterns]
        self._followed_before = state.lease.topics.get(consumer, [])
        self._stream = Stream(
            routes[0].subscription.kafka,
            lambda topic: bool(self._router.lookup(topic)[1]),
            name=consumer,
            load=self._offsets,
            from_beginning=False,
            expected=[name for route in routes for name in route.subscription.named_topics],
            fetch_bytes=_FETCH_BYTES,
        )
        self._pump = Pump(
            self._stream, state.database, self._apply, state.invalidate, limit=_BATCH_RECORDS
        )
        ever = state.clocks.known.read_up_to.setdefault(consumer, {})
        self.watermarks = Watermarks(
            self._stream, ever, same_topics=self._patterns == self._followed_before
        )
        self._maker = OfferMaker(self._router, self.watermarks, state, settings.since)

    @property
    def problem(self) -> str | None:
        return self._stream.problem

    @property
    def obstacle(self) -> str | None:
        return self._stream.obstacle

    def close(self) -> None:
        self._stream.close()

    def poll(self, timeout: float) -> None:
        self.busy = False
        self._pump.step(timeout)
        self._state.refresh()
        if not self._state.engine.shutdown:  # else the batch may have been read only in part
            self.watermarks.update()
        # Only now are the first offsets saved. A topic without one will count as new.
        if not self._stream.unplaced:
            self._state.lease.note_topics(self._stream.name, self._patterns)

    def read_up_to(self, awaited: Awaited) -> float:
        """A time before which every record that the timer awaits has been read."""
        ruleset, hubs = awaited
        hubs = hubs and self._state.successors.aliases(hubs)
        with_a_topic = {self._router.lookup(topic)[0] for topic in self.watermarks.topics}

        def matters(topic: str) -> bool:
            hub, routes = self._router.lookup(topic)
            takes_any = ruleset is None or ruleset in self._fed_by_others
            if not takes_any and all(route.ruleset != ruleset for route in routes):
                return False
            if hubs and topic == self._router.shared_topic:
                return not hubs <= with_a_topic
            return not hubs or hub is None or hub in hubs

        return self.watermarks.of(matters, only_readable=hubs == frozenset())

    def _offsets(self, partitions: Collection[Partition]) -> Mapping[Partition, Offset]:
        """The stream begins the rest at their end, unless they appeared while it was open."""

        def from_its_start(topic: str) -> bool:
            asked = any(
                route.subscription.from_beginning for route in self._router.lookup(topic)[1]
            )
            return (
                asked or self._settings.from_beginning or matches_any(self._followed_before, topic)
            )

        with self._state.database.writing() as connection:
            self._state.lease.fence(connection)
            saved = offsets.load(connection, self._stream.name)
            new = [each for each in partitions if each not in saved and from_its_start(each.topic)]
            advances = dict.fromkeys(new, Advance(None, START))
            offsets.advance(connection, self._stream.name, advances)
        return saved | dict.fromkeys(new, START)

    def _apply(self, connection: sa.Connection, batch: RecordBatch) -> Sequence[SetAside]:
        self.busy = bool(batch.records)
        self._state.refresh(connection)
        self._state.read_silences(connection)
        engine, backlog = self._state.engine, self._state.backlog
        in_turn: list[tuple[int, Record, list[Offer]]] = []
        set_aside = {}
        for number, record in enumerate(batch.records):
            try:
                for single in as_single_events(record, self._router.lookup(record.topic)[0]):
                    offers = list(self._maker.offers(single, engine.memory.now, batch))
                    in_turn.append((number, single, offers))
            except (Malformed, FilterFailed) as error:
                set_aside[number] = SetAside(record, str(error))
        self._maker.sample_clocks(batch, engine.memory.now)
        digests = {offer.digest for _, _, offers in in_turn for offer in offers if offer.digest}
        unseen = digests - memory.seen_among(connection, digests)
        taken: set[str] = set()
        for number, record, offers in in_turn:
            if engine.shutdown and not batch.replayed:
                self._unread(connection, batch, number)
                set_aside = {at: aside for at, aside in set_aside.items() if at < number}
                break
            if backlog.watches_events:
                self._show_to_the_gate(record)
            if not offers:
                continue
            for ruleset, item, hits, digest in offers:
                if digest is None or (digest in unseen and digest not in taken):
                    engine.accept(ruleset, item, hits)
                else:
                    metrics.REDELIVERED.inc()
            taken.update(offer.digest for offer in offers if offer.digest)
        memory.note_seen(connection, taken & unseen, engine.memory.now)
        self._state.save(connection)
        return list(set_aside.values())

    def _show_to_the_gate(self, record: Record) -> None:
        """The end of a held action's trouble may be an event that no rule asks for."""
        backlog, hub = self._state.backlog, self._router.lookup(record.topic)[0]
        with suppress(Malformed):
            body = usual_body(record, hub)
            if body is not None and not backlog.is_news(body):
                return
            if decoded := read_record(record, hub, "utf-8", time.time()):
                from_a_hub = hub is not None or record.topic == self._router.shared_topic
                backlog.notice(decoded.event, from_a_hub=from_a_hub)

    def _unread(self, connection: sa.Connection, batch: RecordBatch, first: int) -> None:
        """Leaves the records from `first` on for the next run."""
        back = {}
        for record in reversed(batch.records[first:]):
            partition = Partition(record.topic, record.partition)
            after = batch.advances[partition].after
            back[partition] = Advance(after, Offset(after.topic_id, record.offset))
        offsets.advance(connection, self._stream.name, back)
