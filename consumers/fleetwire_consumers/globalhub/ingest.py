"""Writes one batch of every hub's records, inside the pump's transaction."""

from collections import Counter, defaultdict

import sqlalchemy as sa

from fleetwire_consumers.globalhub import history, hubs, inventory, metrics
from fleetwire_consumers.globalhub.go import status as go_status
from fleetwire_consumers.globalhub.tables import CONSUMER
from fleetwire_consumers.toolkit.decoding import read_events
from fleetwire_consumers.toolkit.records import Batch, Record, SetAside
from fleetwire_schemas.events import Event
from fleetwire_schemas.topics import Topics


class Ingest:
    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._uncounted: Counter[tuple[str, str]] = Counter()

    def apply(self, connection: sa.Connection, batch: Batch) -> list[SetAside]:
        by_topic = defaultdict(list)
        for record in batch.records:
            by_topic[record.topic].append(record)
        states: dict[str, list[Record]] = {}
        events: list[Record] = []
        set_aside = []
        for topic, records in by_topic.items():
            if hub := self._topics.state_hub(topic):
                states[hub] = records
            elif self._topics.events_hub(topic) or topic == self._topics.shared:
                events += records
            else:  # dead letters from a run with other prefixes
                set_aside += [SetAside(each, f"{topic} is not a hub's topic") for each in records]
        set_aside += self._apply_states(connection, states, batch)
        set_aside += go_status.apply(connection, events, self._topics)
        return set_aside + self._apply_events(connection, events)

    def committed(self) -> None:
        for labels, count in self._uncounted.items():
            metrics.EVENTS.labels(*labels).inc(count)
        self._uncounted.clear()

    def rolled_back(self) -> None:
        self._uncounted.clear()

    def _apply_states(
        self, connection: sa.Connection, by_hub: dict[str, list[Record]], batch: Batch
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
            set_aside += inventory.apply(connection, hub, records, second_try=batch.replayed)
            hubs.save(connection, hub)
        return set_aside

    def _apply_events(self, connection: sa.Connection, records: list[Record]) -> list[SetAside]:
        owners = {topic: self._topics.events_hub(topic) for topic in {it.topic for it in records}}
        read = [
            (each.hub if isinstance(each, Event) else owners[record.topic], record, each)
            for record in records
            for each in read_events(record, self._topics, CONSUMER)
        ]
        names = set(filter(None, [*owners.values(), *(name for name, _, _ in read)]))
        known = hubs.lock_or_add(connection, names, hubs.Lock.HISTORY)
        events = []
        set_aside = []
        for name, record, outcome in read:
            if name is None or known[name].forgotten_at is None:
                match outcome:
                    case Event():
                        events.append((record, outcome))
                        self._uncounted[outcome.hub, metrics.reason_label(outcome)] += 1
                    case SetAside():
                        set_aside.append(outcome)
        history.append(connection, events)
        return set_aside
