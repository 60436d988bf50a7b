"""Turns a Kafka record into an event for each ruleset that has a rule for it."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.engine.clocks import ClockReading, reported_skew
from fleetwire_consumers.rules.engine.memory import Item
from fleetwire_consumers.rules.engine.ruleset import Hits
from fleetwire_consumers.rules.rulebook.sources.avro import AvroBodies
from fleetwire_consumers.rules.rulebook.sources.meta import event_time
from fleetwire_consumers.rules.sources.records import DecodedRecord, read_record, usual_body
from fleetwire_consumers.rules.sources.routing import TopicRouter
from fleetwire_consumers.rules.sources.watermarks import Watermarks
from fleetwire_consumers.rules.state import RunnerState
from fleetwire_consumers.rules.store import memory
from fleetwire_consumers.toolkit.decoding import GLOBAL_TYPES, NOT_A_HUBS
from fleetwire_consumers.toolkit.records import Record, RecordBatch
from fleetwire_schemas.cloudevent import JSON, Malformed
from fleetwire_schemas.topics import is_hub_name


class Offer(NamedTuple):
    ruleset: str
    item: Item
    hits: Hits
    digest: str | None


def _as_json(record: Record, avro: AvroBodies | None) -> Record:
    """A CloudEvent in Avro has been turned into JSON already."""
    if not (avro and record.value) or ("content-type", JSON.encode()) in record.headers:
        return record
    body = avro.as_json(record.value)
    return replace(record, value=body if body.startswith(b"{") else b'{"value":%b}' % body)


class OfferMaker:
    def __init__(
        self, router: TopicRouter, watermarks: Watermarks, state: RunnerState, since: float
    ) -> None:
        self._router = router
        self._watermarks = watermarks
        self._state = state
        self._since = since

    def offers(self, record: Record, now: float, batch: RecordBatch) -> Iterator[Offer]:
        """For each ruleset that has a use for the record. Only those remember its id."""
        if self._since and self._is_too_old(record):
            return
        if self._body_fits_no_rule(record):
            return
        hub, routes = self._router.lookup(record.topic)
        decoded: DecodedRecord | None = None
        form = clock = None
        for ruleset, source, subscription, _ in routes:
            if (subscription.encoding, subscription.avro) != form:
                form = subscription.encoding, subscription.avro
                decoded = read_record(_as_json(record, form[1]), hub, form[0], now)
            if decoded is None:
                metrics.SKIPPED.inc()
                return
            event, identity, repeatable, _ = decoded
            from_a_hub = hub is not None or record.topic == self._router.shared_topic
            if from_a_hub and event["meta"]["headers"].get("ce_type") in GLOBAL_TYPES:
                raise Malformed(NOT_A_HUBS)
            matcher = self._state.engine.matchers[ruleset]
            for part, data in enumerate(source.events(event, now, event["meta"]["uuid"])):
                if hits := matcher.hits(data):
                    clock = clock or self._read_clock(record, decoded, batch)
                    owner, (arrived, skew, measured) = clock
                    name = f"{identity}#{part}" if part else identity
                    happened = event_time(event, arrived, skew)
                    item = Item(data, name, arrived, happened, hub=owner)
                    item.skew, item.measured = skew, measured
                    digest = memory.digest(self._state.name, matcher.key, name)
                    yield Offer(ruleset, item, hits, digest if repeatable else None)

    def sample_clocks(self, batch: RecordBatch, now: float) -> None:
        """An event that fits no rule still shows its hub's clock."""
        for record in {each.topic: each for each in batch.records}.values():
            hub, _ = self._router.lookup(record.topic)
            with suppress(Malformed):
                if decoded := read_record(record, hub, "utf-8", now):
                    self._read_clock(record, decoded, batch)

    def _read_clock(
        self, record: Record, decoded: DecodedRecord, batch: RecordBatch
    ) -> tuple[str, ClockReading]:
        """And whose it is."""
        headers = decoded.event["meta"]["headers"]
        hub = self._router.lookup(record.topic)[0] or ""
        source = headers.get("ce_source", "")
        if record.topic == self._router.shared_topic and is_hub_name(source):
            hub = source
        span = None if batch.replayed else (self._watermarks.written_after(record), time.time())
        return hub, self._state.clocks.read(record, headers, hub, decoded.arrived, span)

    def _is_too_old(self, record: Record) -> bool:
        headers = {name: (value or b"").decode(errors="replace") for name, value in record.headers}
        skew = 0 if record.stamped_by_broker else reported_skew(headers) or 0
        return (record.timestamp_ms or 0) / 1000 - skew < self._since

    def _body_fits_no_rule(self, record: Record) -> bool:
        """A shortcut: most records fit no rule, and their `meta` costs twice what the rest does."""
        hub, routes = self._router.lookup(record.topic)
        body = None
        for ruleset, source, subscription, _ in routes:
            matcher = self._state.engine.matchers[ruleset]
            as_sent = subscription.encoding == "utf-8" and not source.filter_names
            if subscription.avro or not (as_sent and matcher.reads_only_the_body):
                return False
            body = body or usual_body(record, hub)
            if not body or matcher.hits({"body": body}):
                return False
        return True
