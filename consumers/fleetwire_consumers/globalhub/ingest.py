"""Writes one batch of every hub's records, inside the pump's transaction."""

from collections import Counter, defaultdict
from itertools import groupby
from operator import attrgetter

import sqlalchemy as sa

from fleetwire_consumers.globalhub import history, hubs, inventory, metrics
from fleetwire_consumers.globalhub.go import status as go_status
from fleetwire_consumers.globalhub.tables import CONSUMER
from fleetwire_consumers.toolkit.decoding import read_events
from fleetwire_consumers.toolkit.records import Batch, Record, SetAside
from fleetwire_schemas.events import Event
from fleetwire_schemas.skimming import Skimmed, skim
from fleetwire_schemas.topics import Topics


class Ingest:
    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._uncounted: Counter[tuple[str, str]] = Counter()

    def apply(self, connection: sa.Connection, batch: Batch) -> list[SetAside]:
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
        set_aside += self._apply_states(connection, states, batch)
        return set_aside + self._apply_events(connection, events)

    def committed(self) -> None:
        for (hub, word), count in self._uncounted.items():
            metrics.EVENTS.labels(hub, metrics.reason_label(word)).inc(count)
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

    def _apply_events(
        self, connection: sa.Connection, by_topic: dict[str, list[Record]]
    ) -> list[SetAside]:
        by_hub: dict[str, list[tuple[Record, Event | Skimmed]]] = defaultdict(list)
        unusual = []
        faults = []
        for topic, records in by_topic.items():
            owner = self._topics.events_hub(topic)
            owned = by_hub[owner] if owner else []
            for record in records:
                if owner and (event := skim(record.key, record.value, record.headers, owner)):
                    owned.append((record, event))
                    continue
                unusual.append(record)
                for outcome in read_events(record, self._topics, CONSUMER):
                    if isinstance(outcome, Event):
                        by_hub[outcome.hub].append((record, outcome))
                    else:
                        faults.append((owner, outcome))
        set_aside = go_status.apply(connection, unusual, self._topics)
        known = hubs.lock_or_add(connection, by_hub, hubs.Lock.HISTORY)
        forgotten = {name for name, hub in known.items() if hub.forgotten_at}
        events = [each for name, its in by_hub.items() if name not in forgotten for each in its]
        history.append(connection, events)
        self._uncounted.update((event.hub, event.transition or event.reason) for _, event in events)
        return set_aside + [fault for owner, fault in faults if owner not in forgotten]
