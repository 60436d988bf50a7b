"""Writes one batch of every hub's records, inside the pump's transaction."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import attrgetter

import sqlalchemy as sa

from fleetwire_consumers.globalhub import metrics
from fleetwire_consumers.globalhub.db import hubs, losses
from fleetwire_consumers.globalhub.db.tables import CONSUMER
from fleetwire_consumers.globalhub.ingest import go_state, history, inventory
from fleetwire_consumers.globalhub.ingest.timestamps import BatchContext, SkewCorrector
from fleetwire_consumers.toolkit.decoding import read_events
from fleetwire_consumers.toolkit.records import Record, RecordBatch, SetAside
from fleetwire_schemas.events import Event
from fleetwire_schemas.fast_decode import decode_fast
from fleetwire_schemas.topics import Topics


class Ingest:
    def __init__(self, topics: Topics) -> None:
        self.watching = True
        """False for one who stops at the present, and so cannot wait for a hub's next heartbeat."""
        self._topics = topics
        self._uncounted: dict[tuple[str, str], int] = defaultdict(int)

    def apply(self, connection: sa.Connection, batch: RecordBatch) -> list[SetAside]:
        by_topic: dict[str, list[Record]] = defaultdict(list)
        for topic, run in groupby(batch.records, attrgetter("topic")):
            by_topic[topic] += run
        states: dict[str, list[Record]] = {}
        events: dict[str, list[Record]] = {}
        set_aside = []
        for topic, records in by_topic.items():
            if hub := self._topics.state_hub(topic):
                states[hub] = records
            elif self._topics.events_hub(topic) or topic == self._topics.shared:
                events[topic] = records
            else:  # dead letters from a run with other prefixes
                set_aside += [SetAside(each, f"{topic} is not a hub's topic") for each in records]
        losses.note(connection, batch, self._topics)
        context = BatchContext(batch.advances, batch.written_after, watching=self.watching)
        set_aside += self._apply_states(connection, states, batch, context)
        return set_aside + self._apply_events(connection, events, context)

    def committed(self) -> None:
        for (hub, word), count in self._uncounted.items():
            metrics.EVENTS.labels(hub, metrics.reason_label(word)).inc(count)
        self._uncounted.clear()

    def rolled_back(self) -> None:
        self._uncounted.clear()

    def _apply_states(
        self,
        connection: sa.Connection,
        by_hub: dict[str, list[Record]],
        batch: RecordBatch,
        context: BatchContext,
    ) -> list[SetAside]:
        from_the_start = {
            name
            for partition, advance in batch.advances.items()
            if partition.number == 0 and (advance.before is None or advance.topic_replaced)
            if (name := self._topics.state_hub(partition.topic))
        }
        touched = hubs.lock_or_add(connection, by_hub, hubs.Lock.STATE)
        touched |= hubs.lock(connection, from_the_start - touched.keys(), hubs.Lock.STATE)
        set_aside = []
        for name, hub in touched.items():
            if name in from_the_start:
                inventory.begin_replay(connection, hub)
            records = by_hub.get(name, [])
            set_aside += inventory.apply(
                connection, hub, records, context, second_try=batch.replayed
            )
            hubs.save(connection, hub)
        return set_aside

    def _apply_events(
        self, connection: sa.Connection, by_topic: dict[str, list[Record]], context: BatchContext
    ) -> list[SetAside]:
        if not by_topic:
            return []
        set_aside = go_state.apply(connection, chain(*by_topic.values()), self._topics, context)
        owned = {hub: its for it, its in by_topic.items() if (hub := self._topics.events_hub(it))}
        shared = [*self._read(by_topic.get(self._topics.shared or "", []), None, set_aside)]
        names = {*owned, *(event.hub for _, event in shared)}
        known = hubs.lock_or_add(connection, names, hubs.Lock.HISTORY)
        wanted = {
            name: SkewCorrector(hub.clock, context)
            for name, hub in known.items()
            if not hub.forgotten_at
        }
        # Read only as they are written, so that PostgreSQL works meanwhile.
        events = chain(
            ((record, event) for record, event in shared if event.hub in wanted),
            *(self._read(its, hub, set_aside) for hub, its in owned.items() if hub in wanted),
        )
        history.append(connection, self._counted(events), wanted)
        return set_aside

    def _read(
        self, records: list[Record], owner: str | None, set_aside: list[SetAside]
    ) -> Iterator[history.DecodedEvent]:
        for record in records:
            if owner and (event := decode_fast(record.key, record.value, record.headers, owner)):
                yield record, event
                continue
            for outcome in read_events(record, self._topics, CONSUMER):
                if isinstance(outcome, Event):
                    yield record, outcome
                else:
                    set_aside.append(outcome)

    def _counted(self, events: Iterable[history.DecodedEvent]) -> Iterator[history.DecodedEvent]:
        for record, event in events:
            self._uncounted[event.hub, event.transition or event.reason] += 1
            yield record, event
