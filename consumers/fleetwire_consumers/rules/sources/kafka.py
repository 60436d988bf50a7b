"""Brings the events of the sources to the engine."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import sqlalchemy as sa

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.conditions.patterns import Pattern
from fleetwire_consumers.rules.engine.clocks import Reading, told_skew
from fleetwire_consumers.rules.engine.memory import Awaited, Item
from fleetwire_consumers.rules.engine.ruleset import Hits
from fleetwire_consumers.rules.plan import Route
from fleetwire_consumers.rules.rulebook.sources.filters import Unfit
from fleetwire_consumers.rules.rulebook.sources.meta import event_time
from fleetwire_consumers.rules.settings import RunnerSettings
from fleetwire_consumers.rules.sources.records import Delivery, read_record, usual_body
from fleetwire_consumers.rules.sources.watermarks import Reach
from fleetwire_consumers.rules.state import State
from fleetwire_consumers.rules.store import memory
from fleetwire_consumers.storage import positions
from fleetwire_consumers.storage.pump import Pump
from fleetwire_consumers.toolkit.go.reading import as_single_events
from fleetwire_consumers.toolkit.records import (
    ANY_TOPIC,
    Advance,
    Batch,
    Partition,
    Position,
    Record,
    SetAside,
)
from fleetwire_consumers.toolkit.stream import Stream
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.topics import Topics, hub_of, is_hub_name

# Larger reads and batches take memory, and gain little speed.
_FETCH_BYTES = 100_000
_BATCH_RECORDS = 1000


class _Offer(NamedTuple):
    ruleset: str
    item: Item
    hits: Hits
    digest: str | None


def _matches(patterns: Sequence[str], topic: str) -> bool:
    return any(Pattern(pattern, anchored=True).found_in(topic) for pattern in patterns)


class KafkaFeed:
    def __init__(
        self, consumer: str, routes: list[Route], state: State, settings: RunnerSettings
    ) -> None:
        self.busy = False
        self._routes = routes
        self._state = state
        self._settings = settings
        self._by_topic: dict[str, tuple[str | None, list[Route]]] = {}
        self._shared = Topics(settings.events_prefix).shared
        self._fed_by_others = {step.controls.ruleset for step in state.engine.rulebook.steps}
        self._patterns = [each for route in routes for each in route.subscription.patterns]
        self._followed_before = state.lease.topics.get(consumer, [])
        self._stream = Stream(
            routes[0].subscription.kafka,
            lambda topic: bool(self._routes_of(topic)[1]),
            name=consumer,
            load=self._positions,
            from_beginning=False,
            expected=[name for route in routes for name in route.subscription.named_topics],
            fetch_bytes=_FETCH_BYTES,
        )
        self._pump = Pump(
            self._stream, state.database, self._apply, state.invalidate, limit=_BATCH_RECORDS
        )
        ever = state.clocks.known.read_up_to.setdefault(consumer, {})
        self.reach = Reach(self._stream, ever, same_topics=self._patterns == self._followed_before)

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
            self.reach.update()
        # Only now are the first positions saved. A topic without one will count as new.
        if not self._stream.unplaced:
            self._state.lease.note_topics(self._stream.name, self._patterns)

    def read_up_to(self, awaited: Awaited) -> float:
        """A time before which every record that the timer awaits has been read."""
        ruleset, hubs = awaited
        with_a_topic = {self._routes_of(topic)[0] for topic in self.reach.topics}

        def matters(topic: str) -> bool:
            hub, routes = self._routes_of(topic)
            if ruleset not in self._fed_by_others and all(r.ruleset != ruleset for r in routes):
                return False
            if hubs and topic == self._shared:
                return not hubs <= with_a_topic
            return not hubs or hub is None or hub in hubs

        return self.reach.of(matters, only_readable=hubs == frozenset())

    def _routes_of(self, topic: str) -> tuple[str | None, list[Route]]:
        if topic not in self._by_topic:
            routes = [r for r in self._routes if _matches(r.subscription.patterns, topic)]
            internal = topic.startswith("__")
            hub = hub_of(topic, self._settings.events_prefix)
            # A ruleset that is gone still has to learn which of its orphans are settled.
            routes += [
                route._replace(ruleset=name)
                for route in routes[:1]
                for name, past in self._state.outline.rulesets.items()
                if past.gone_until and _matches(past.patterns, topic)
            ]
            self._by_topic[topic] = hub, [] if internal else routes
        return self._by_topic[topic]

    def _positions(self, partitions: Collection[Partition]) -> Mapping[Partition, Position]:
        """The stream begins the rest at their end, unless they appeared while it was open."""

        def from_its_start(topic: str) -> bool:
            asked = any(route.subscription.from_beginning for route in self._routes_of(topic)[1])
            return asked or self._settings.from_beginning or _matches(self._followed_before, topic)

        with self._state.database.writing() as connection:
            self._state.lease.fence(connection)
            saved = positions.load(connection, self._stream.name)
            start = Position(ANY_TOPIC, 0)
            new = [each for each in partitions if each not in saved and from_its_start(each.topic)]
            advances = dict.fromkeys(new, Advance(None, start))
            positions.advance(connection, self._stream.name, advances)
        return saved | dict.fromkeys(new, start)

    def _apply(self, connection: sa.Connection, batch: Batch) -> Sequence[SetAside]:
        self.busy = bool(batch.records)
        self._state.refresh(connection)
        engine = self._state.engine
        wanted: dict[int, list[list[_Offer]]] = {}
        set_aside = {}
        for number, record in enumerate(batch.records):
            try:
                for single in as_single_events(record, self._routes_of(record.topic)[0]):
                    if offers := list(self._offers(single, engine.memory.now, batch)):
                        wanted.setdefault(number, []).append(offers)
            except (Malformed, Unfit) as error:
                set_aside[number] = SetAside(record, str(error))
        self._glance_at_the_clocks(batch, engine.memory.now)
        in_turn = [(number, offers) for number, events in wanted.items() for offers in events]
        digests = {offer.digest for _, offers in in_turn for offer in offers if offer.digest}
        unseen = digests - memory.seen_among(connection, digests)
        taken: set[str] = set()
        for number, offers in in_turn:
            if engine.shutdown and not batch.replayed:
                self._unread(connection, batch, number)
                set_aside = {at: aside for at, aside in set_aside.items() if at < number}
                break
            for ruleset, item, hits, digest in offers:
                if digest is None or (digest in unseen and digest not in taken):
                    engine.accept(ruleset, item, hits)
                else:
                    metrics.REDELIVERED.inc()
            taken.update(offer.digest for offer in offers if offer.digest)
        memory.note_seen(connection, taken & unseen, engine.memory.now)
        self._state.save(connection)
        return list(set_aside.values())

    def _plainly_unwanted(self, record: Record) -> bool:
        """Most records fit no rule, and their `meta` costs more to make than their body."""
        hub, routes = self._routes_of(record.topic)
        body = None
        for ruleset, source, subscription, _ in routes:
            network = self._state.engine.networks[ruleset]
            as_sent = subscription.encoding == "utf-8" and not source.filter_names
            if not (as_sent and network.reads_only_the_body):
                return False
            body = body or usual_body(record, hub)
            if not body or network.hits({"body": body}):
                return False
        return True

    def _glance_at_the_clocks(self, batch: Batch, now: float) -> None:
        """An event that fits no rule still shows its hub's clock."""
        for record in {each.topic: each for each in batch.records}.values():
            with suppress(Malformed):
                if delivery := read_record(record, self._routes_of(record.topic)[0], "utf-8", now):
                    self._read_clock(record, delivery, batch)

    def _read_clock(self, record: Record, delivery: Delivery, batch: Batch) -> tuple[str, Reading]:
        """And whose it is."""
        headers = delivery.event["meta"]["headers"]
        hub = self._routes_of(record.topic)[0] or ""
        if record.topic == self._shared and is_hub_name(source := headers.get("ce_source", "")):
            hub = source
        span = None if batch.replayed else (self.reach.written_after(record), time.time())
        return hub, self._state.clocks.read(record, headers, hub, delivery.arrived, span)

    def _is_too_old(self, record: Record) -> bool:
        headers = {name: (value or b"").decode(errors="replace") for name, value in record.headers}
        skew = 0 if record.stamped_by_broker else told_skew(headers) or 0
        return (record.timestamp_ms or 0) / 1000 - skew < self._settings.since

    def _offers(self, record: Record, now: float, batch: Batch) -> Iterator[_Offer]:
        """For each ruleset that has a use for the record. Only those remember its id."""
        if self._settings.since and self._is_too_old(record):
            return
        if self._plainly_unwanted(record):
            return
        hub, routes = self._routes_of(record.topic)
        delivery: Delivery | None = None
        encoding = clock = None
        for ruleset, source, subscription, _ in routes:
            if subscription.encoding != encoding:
                encoding = subscription.encoding
                delivery = read_record(record, hub, encoding, now)
            if delivery is None:
                metrics.SKIPPED.inc()
                return
            event, identity, repeatable, _ = delivery
            network = self._state.engine.networks[ruleset]
            for part, data in enumerate(source.events(event, now, event["meta"]["uuid"])):
                if hits := network.hits(data):
                    clock = clock or self._read_clock(record, delivery, batch)
                    owner, (arrived, skew, measured) = clock
                    name = f"{identity}#{part}" if part else identity
                    happened = event_time(event, arrived, skew)
                    item = Item(data, name, arrived, happened, hub=owner)
                    item.skew, item.measured = skew, measured
                    digest = memory.digest(self._state.name, network.key, name)
                    yield _Offer(ruleset, item, hits, digest if repeatable else None)

    def _unread(self, connection: sa.Connection, batch: Batch, first: int) -> None:
        """Leaves the records from `first` on for the next run."""
        back = {}
        for record in reversed(batch.records[first:]):
            partition = Partition(record.topic, record.partition)
            after = batch.advances[partition].after
            back[partition] = Advance(after, Position(after.topic_id, record.offset))
        positions.advance(connection, self._stream.name, back)
