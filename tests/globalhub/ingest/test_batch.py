"""Batches cut exactly as each test needs them, written to real databases."""

import itertools
import json
from collections import Counter
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fleetwire_consumers.globalhub.db import hubs, tables
from fleetwire_consumers.globalhub.ingest import inventory
from fleetwire_consumers.globalhub.ingest.batch import Ingest
from fleetwire_consumers.globalhub.queries import listings
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.storage.database import Database
from fleetwire_consumers.toolkit.records import Advance, Offset, Partition, Record, RecordBatch
from fleetwire_schemas import ledger as wire
from fleetwire_schemas.cloudevent import Message, encode_event
from fleetwire_schemas.state import WatcherHealth
from fleetwire_schemas.topics import DEFAULT_TOPICS
from tests.globalhub.fleet import Ledger, cluster, gone, installer, policy, policy_event, replica
from tests.support import cluster_event

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


class Store:
    def __init__(self, database):
        self.database = database
        self.ledger = Ledger("east")
        self._offsets = Counter()

    def record(self, topic, message, partition=0):
        self._offsets[topic, partition] += 1
        offset = self._offsets[topic, partition]
        return Record(topic, partition, offset, message.key, message.value, message.headers)

    def raw(self, *messages):
        return [self.record("fleetwire-state.east", message) for message in messages]

    def state(self, *entries, **heartbeat):
        return self.raw(*self.ledger.batch(*entries, **heartbeat))

    def events(self, *events, partition=0):
        return [self.record("gh-status.east", encode_event(each), partition) for each in events]

    def apply(self, records, **batch):
        with self.database.writing() as connection:
            return Ingest(DEFAULT_TOPICS).apply(connection, RecordBatch(list(records), **batch))

    def get(self, what, *names, **filters):
        with self.database.reading() as connection:
            rows = listings.LISTS[what].answer(connection, Filters(**filters)).rows
        return [tuple(row[name] for name in names) for row in rows] if names else rows

    def answers(self):
        return {what: self.get(what) for what in listings.LISTS}

    def tally_matches(self):
        with self.database.reading() as connection:
            [hub] = hubs.load_all(connection)
        return hub.tally.matches(wire.decode_heartbeat(self.ledger.heartbeat().value))

    def clear(self):
        with self.database.writing() as connection:
            for table in set(tables.metadata.tables.values()) - {tables.marks}:
                connection.execute(table.delete())


@pytest.fixture
def store(database):
    with closing(Database(database)) as opened:
        tables.migrate(opened)
        yield Store(opened)


def test_s3_compliance_is_kept_until_its_cluster_and_policy_arrive(store):
    entries = [replica("a", "cis", "NonCompliant"), cluster("a"), installer("a"), policy("cis")]
    store.apply(store.state(entries[0]))
    assert store.get("compliance", "cluster", "policyId") == [("a", None)]
    assert store.get("policies", "name", "nonCompliant") == [("cis", 1)]
    for order in itertools.permutations(entries):
        store.clear()
        for entry in order:
            store.apply(store.state(entry))
        assert store.get("compliance", "policyId") == [("uid-cis",)]
        assert store.get("policies", "policyId", "nonCompliant") == [("uid-cis", 1)]
        assert store.get("clusters", "clusterId", "phase") == [("uid-a", "Available")]


NAMES = st.sampled_from("ab")
ENTRIES = st.one_of(
    st.builds(cluster, NAMES, st.sampled_from(["Importing", "Available"])),
    st.builds(installer, NAMES, st.sampled_from(["Provisioning", "Hibernating"]), NAMES),
    st.builds(policy, NAMES, severity=NAMES),
    st.builds(replica, NAMES, NAMES, st.sampled_from(["Compliant", "Pending"])),
)
UNREADABLE = ENTRIES.map(lambda entry: (entry[0], b'{"format":99}'))


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    entries=st.lists(st.one_of(ENTRIES, ENTRIES.map(gone), UNREADABLE), min_size=8, max_size=30),
    random=st.randoms(use_true_random=True),
)
def test_any_arrival_order_gives_the_same_answers(store, entries, random):
    store.clear()
    store.ledger = Ledger("east")
    happened = [cluster_event("east", "a", created_at=NOON) for _ in range(6)]
    partitions = [
        store.state(*entries),
        store.events(*happened[:3], happened[0]),
        store.events(*happened[3:], partition=1),
    ]
    store.apply(itertools.chain(*partitions))
    at_once = store.answers()

    store.clear()
    # Kafka keeps each key's order, and nothing more is relied on.
    lanes = {}
    for record in itertools.chain(*partitions):
        lanes.setdefault((record.topic, record.partition, record.key), []).append(record)
    turns = [lane for lane, records in lanes.items() for _ in records]
    random.shuffle(turns)
    waiting = [lanes[lane].pop(0) for lane in turns]
    while waiting:
        size = random.randint(1, 8)
        store.apply(waiting[:size])
        del waiting[:size]
    assert store.answers() == at_once
    assert store.tally_matches()


def test_events_of_one_second_keep_their_published_order(store):
    steps = [("Detached", 700_000), ("ProvisionStarted", 0), ("Imported", 0), ("Available", 0)]
    events = [
        cluster_event("east", "a", reason, created_at=NOON.replace(microsecond=fraction))
        for reason, fraction in steps
    ]
    store.apply(reversed(store.events(*events)))
    assert store.get("events", "reason") == [(reason,) for reason, _ in steps]
    assert store.get("events", "reason", limit=2) == [("Imported",), ("Available",)]


def test_s5_nul_is_replaced_wherever_it_is(store):
    odd, clean = "a\0b \\u0000", "a\ufffdb \\u0000"
    failing = {odd: WatcherHealth(status="failing", cause=odd)}
    entries = [
        cluster("a", labels={odd: odd}, cloud=odd, uid=odd),
        policy("cis", standards=(odd,)),
        replica("a", "cis", message=odd, policy_namespace=odd),
    ]
    event = cluster_event("east", "a", odd, message=odd, labels={odd: odd})
    assert store.apply(store.state(*entries, watchers=failing) + store.events(event)) == []
    assert store.get("clusters", "labels", "cloud") == [({clean: clean}, clean)]
    assert store.get("compliance", "message") == [(clean,)]
    assert store.get("hubs", "problem") == [(f"{clean}: {clean}",)]
    [(message, body)] = store.get("events", "message", "body")
    assert (message, body["labels"]) == (clean, {clean: clean})


def test_huge_text_fits_the_indexes(store):
    # Four bytes a character, and too varied for PostgreSQL to compress.
    huge = "".join(chr(0x20000 + n * n * 7919 % 40_000) for n in range(20_000))
    entries = [cluster(huge), replica(huge, huge, message=huge, policy_namespace=huge)]
    event = replace(policy_event("east", huge, huge, message=huge), id=huge[:512], subject="a")
    assert store.apply(store.state(*entries) + store.events(event)) == []
    assert store.get("clusters", "name") == [(huge[:128],)]
    assert store.get("compliance", "message") == [(huge[:16_383] + "…",)]
    assert store.get("events")[0]["body"]["message"] == huge
    store.apply(store.state(*map(gone, entries)))
    assert store.get("clusters") == store.get("compliance") == []


def test_times_at_the_edges(store):
    first, last = datetime(1, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
    too_early = first.replace(tzinfo=timezone(timedelta(hours=14)))
    times = {"a": first, "b": last, "c": too_early, "d": NOON.replace(tzinfo=None)}
    entries = [cluster(name, since=time) for name, time in times.items()]
    entries += [replica(name, "cis", since=time) for name, time in times.items()]
    events = [cluster_event("east", created_at=time) for time in (last, first)]
    [aside] = store.apply(store.state(*entries, time=too_early) + store.events(*events))
    assert "out of range" in aside.reason
    now = pytest.approx(datetime.now(UTC), abs=timedelta(minutes=1))  # nothing is later
    for what in ("clusters", "compliance"):
        assert [row["since"] for row in store.get(what)] == [first, now, None, NOON]
    assert [row["createdAt"] for row in store.get("events")] == [first, now]


@pytest.mark.parametrize("year", [1, 9999])
@pytest.mark.parametrize("skew", [None, 1e300, -3e9])
def test_no_clock_is_too_wrong_to_be_stored(store, year, skew):
    for day in (1, 2):
        stamp = datetime(year, 1, day, tzinfo=UTC)
        entries = cluster("a", since=NOON), replica("a", "cis", since=stamp)
        records = store.state(*entries, time=stamp, clock_skew=skew)
        records += store.events(cluster_event("east", created_at=stamp))
        just_now = {Partition("fleetwire-state.east", 0): datetime.now(UTC).timestamp()}
        assert store.apply(records, written_after=just_now) == []
    assert store.get("hubs", "status") == [("live",)]
    assert store.answers()


@pytest.mark.parametrize(
    "extra", ["NaN", "1e999", "9" * 4000, '"\\ud800"', "[" * 190 + "]" * 190, "[" * 9000], ids=len
)
def test_an_odd_value_in_an_event_is_stored_or_set_aside(store, extra):
    [record] = store.events(cluster_event("east"))
    odd = replace(record, value=record.value[:-1] + f',"extra":{extra}}}'.encode())
    set_aside = store.apply([odd])
    bodies = store.get("events", "body")
    assert len(set_aside) + len(bodies) == 1
    json.dumps(bodies, allow_nan=False)


def test_what_cannot_be_read_is_set_aside_and_still_counted(store):
    key, _ = cluster("a")
    store.apply(store.state(cluster("a"), cluster("b")))
    entries = [
        (key, b'{"format":2,"state":{}}'),
        ("Widget.example.com/ns/w", b'{"format":1,"state":{"type":"widget"}}'),
        ("no-slashes\0", wire.encode_state(cluster("x")[1])),
        (cluster("y")[0], b"\xff not json"),
    ]
    [forged] = store.ledger.records(cluster("z"))
    forged = wire.state_message("west", "id", forged.key.decode(), forged.value)
    set_aside = store.apply(store.raw(forged) + store.state(*entries))
    assert len(set_aside) == 5
    assert store.tally_matches()
    assert store.get("clusters", "name") == [("a",), ("b",)]
    assert store.get("hubs", "unreadRecords") == [(5,)]

    store.apply(store.state(*map(gone, [*entries, cluster("z")])))
    assert store.tally_matches()
    assert store.get("hubs", "clusters", "unreadRecords") == [(1, 0)]


def test_a_tombstone_needs_no_headers_but_may_not_name_another_hub(store):
    store.apply(store.state(cluster("a"), cluster("b")))
    forged = wire.state_message("west", "id", cluster("a")[0], None)
    [aside] = store.apply(store.raw(forged, Message(cluster("b")[0].encode(), None, [])))
    assert "claims to come from 'west'" in aside.reason
    assert store.get("clusters", "name") == [("a",)]


def test_a_replayed_dead_letter_never_overwrites_newer_state(store, monkeypatch):
    with monkeypatch.context() as later_release:
        later_release.setattr(wire, "FORMAT", 2)
        records = store.state(*(cluster(name, "Importing") for name in "abc"))
        records += store.state()
    letters = [aside.record for aside in store.apply(records)]
    assert len(letters) == 4  # one for both heartbeats
    assert "upgrade the global hub" in store.get("hubs")[0]["problem"]
    store.apply(store.state(cluster("a", "Available"), gone(cluster("b"))))
    heard = store.get("hubs", "lastSeen")

    monkeypatch.setattr(wire, "FORMAT", 2)
    assert store.apply(letters, replayed=True) == []
    assert store.get("clusters", "name", "phase") == [("a", "Available"), ("c", "Importing")]
    assert store.get("hubs", "lastSeen") == heard
    assert store.get("hubs", "unreadRecords") == [(0,)]
    assert store.tally_matches()


def test_a_hub_with_only_events_appears(store):
    store.apply(store.events(cluster_event("east")))
    assert store.get("hubs", "name", "status", "inSync", "lastSeen", "problem") == [
        ("east", "stale", None, None, "no heartbeat has arrived")
    ]


def test_policies_are_counted_again_after_a_replay(store):
    entries = [replica("a", "cis"), replica("b", "cis", "NonCompliant")]
    store.apply(store.state(*entries, replica("c", "cis")))
    start = {Partition("fleetwire-state.east", 0): Advance(None, Offset("id", 3))}
    store.apply(store.state(*entries), advances=start)
    with store.database.writing() as connection:
        [hub] = hubs.load_all(connection)
        inventory.sweep(connection, hub)
        hubs.save(connection, hub)
    assert store.get("policies", "compliant", "nonCompliant") == [(1, 1)]


def test_a_large_batch_with_repeats_and_faults_among_it(store):
    events = [policy_event("east", f"c{n:03}", "cis") for n in range(300)]
    store.apply(store.events(events[150]))
    records = store.events(*events)
    records.insert(200, broken := replace(records[0], value=b"{}"))
    assert [aside.record for aside in store.apply(records)] == [broken]
    assert sorted(store.get("events", "id")) == sorted((event.id,) for event in events)
