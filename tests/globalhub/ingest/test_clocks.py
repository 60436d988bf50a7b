"""A hub whose clock is wrong, or is set, with an exporter of this release or an earlier one."""

import itertools
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from prometheus_client import REGISTRY

from fleetwire_consumers.globalhub import decisions
from fleetwire_consumers.globalhub.alerts import checks
from fleetwire_consumers.globalhub.db import hubs
from fleetwire_consumers.globalhub.ingest import audit, timestamps
from fleetwire_consumers.globalhub.queries import trends
from fleetwire_consumers.globalhub.settings import JobSettings
from fleetwire_consumers.toolkit.records import Advance, Offset, Partition, Record, RecordBatch
from fleetwire_schemas.cloudevent import Message, encode_event, format_time
from fleetwire_schemas.go import wire
from tests.globalhub.fleet import (
    Ledger,
    cluster,
    fields,
    installer,
    policy_event,
    prepare,
    replica,
)
from tests.servers.waiting import eventually
from tests.support import cluster_event, fleetwire, in_thread

STATE, EVENTS = "fleetwire-state.east", "gh-status.east"
TOLD, STAMPED, WITNESSED, BACKLOG = "told", "stamped", "witnessed", "backlog"
"""How we can tell: the exporter says, the broker stamps, we read as it comes, or not at all."""
SKEWS = pytest.mark.parametrize("skew", [-600, 600])
WAYS = pytest.mark.parametrize("way", [TOLD, STAMPED, WITNESSED])
ONE_DATABASE = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def about(moment):
    return pytest.approx(moment, abs=timedelta(seconds=2))


class East:
    """Each record is written, and unless it is a backlog read, so many minutes before `now`."""

    def __init__(self, offline, monkeypatch):
        self.offline, self.skew, self.way = offline, 0, TOLD
        self.now = datetime.now(UTC).replace(microsecond=0)
        self._ledger, self._offsets, self._patch = Ledger("east"), itertools.count(), monkeypatch

    def ago(self, minutes):
        return self.now - timedelta(minutes=minutes)

    def stamp(self, minutes):
        return self.ago(minutes) + timedelta(seconds=self.skew)

    def publish(self, minutes, *entries, **heartbeat):
        said = {"time": self.stamp(minutes), "clock_skew": self.skew if self.way == TOLD else None}
        return self.send(minutes, STATE, self._ledger.batch(*entries, **said | heartbeat))

    def emit(self, minutes, event):
        message = encode_event(replace(event, time=self.stamp(minutes)))
        if self.way == TOLD and self.skew:
            message.headers.append(("ce_clockskew", b"%d" % self.skew))
        self.send(minutes, EVENTS, [message])

    def flip(self, minutes, verdict, previous, stamp=None):
        stamp = stamp or self.stamp(minutes)
        facts = {"created_at": stamp, "previous_compliance": previous}
        self.emit(minutes, policy_event("east", "a", "cis", verdict, **facts))
        self.publish(minutes, replica("a", "cis", verdict, since=stamp))
        self.offline.roll_up()

    def beat_as_go(self, minutes):
        attributes = {"specversion": "1.0", "id": "1", "source": "east", "type": wire.HEARTBEAT}
        attributes |= {"time": format_time(self.stamp(minutes)), "extversion": "0.1"}
        headers = [(f"ce_{name}", text.encode()) for name, text in attributes.items()]
        self.send(minutes, EVENTS, [Message(wire.HEARTBEAT.encode(), b"[]", headers)])

    def send(self, minutes, topic, messages):
        at, by_broker = self.ago(minutes).timestamp(), self.way in (TOLD, STAMPED)
        stamps = {"timestamp_ms": int(1000 * (at if by_broker else at + self.skew))}
        stamps["stamped_by_broker"] = by_broker
        batch = RecordBatch()
        for it in messages:
            place = (topic, 0, next(self._offsets))
            batch.records.append(Record(*place, it.key, it.value, it.headers, **stamps))
        with self._patch.context() as patch:
            if self.way == WITNESSED:
                batch.written_after = {Partition(topic, 0): at - 2}
                then = SimpleNamespace(time=lambda: at)
                patch.setattr(timestamps, "time", then)
            self.offline.apply(batch)
        return batch

    def hub(self):
        with self.offline.database.reading() as connection:
            [hub] = hubs.load_all(connection)
        return hub

    def alerts(self, later=0, **settings):
        with self.offline.database.reading() as connection:
            found = checks.find(connection, [self.hub()], self.ago(-later), JobSettings(**settings))
            return {(each.subject.name, each.subject.cluster) for each in found if each.opens}

    def status(self):
        [status] = self.offline.fields("hubs", "status")
        return status


@pytest.fixture
def east(offline, monkeypatch):
    return East(offline, monkeypatch)


@SKEWS
@WAYS
@ONE_DATABASE
def test_liveness_and_deadlines_are_by_our_clock(east, skew, way):
    east.skew, east.way = skew, way
    late, in_time = (installer(f"i{n}", started_at=east.stamp(n)) for n in (95, 85))
    long, short = (cluster(f"c{n}", "Unavailable", since=east.stamp(n)) for n in (9, 3))
    east.publish(2, late, in_time, long, short)
    assert (east.status(), ("HubStale", None) in east.alerts()) == ("stale", True)
    east.publish(0)
    assert east.offline.fields("hubs", "status", "lastSeen", "clockSkewSeconds") == [
        ("live", about(east.now), skew)
    ]
    assert east.alerts(unavailable_after=timedelta(minutes=5)) == {
        *[("ProvisionOverdue", "i95"), ("ClusterUnavailable", "c9")]
    }
    assert [each // 60 for each in east.offline.fields("installs", "elapsedSeconds")] == [85, 95]


@SKEWS
@pytest.mark.parametrize(
    ("database", "way"),
    [("postgres", TOLD), ("sqlite", STAMPED), ("sqlite", WITNESSED)],
    indirect=["database"],
)
def test_the_past_is_by_our_clock(east, skew, way):
    east.skew, east.way, fed = skew, way, east.offline
    words = ["Compliant", "NonCompliant"] * 4
    east.publish(70, replica("a", "cis", since=east.stamp(500)))
    for n, minutes in enumerate((55, 40, 30, 20, 10, 0.1)):
        east.flip(minutes, words[n + 1], words[n])
    east.emit(0.1, cluster_event("east", "a", created_at=east.stamp(4)))

    def as_of(minutes):
        return fed.fields("compliance", "compliance", as_of=east.ago(minutes))

    assert as_of(0) == fed.fields("compliance", "compliance") == ["Compliant"]
    assert [as_of(n) for n in (71, 56, 54, 1)] == [[], *([words[n]] for n in (0, 1, 5))]
    assert fed.fields("changes", "changedAt", since=east.ago(1)) == [east.ago(0.1)]
    assert fed.fields("compliance", "since") == [east.ago(0.1)]
    assert fed.fields("events", "createdAt", since=east.ago(5)) == [east.ago(4), east.ago(0.1)]
    assert east.alerts() == {("ComplianceFlapping", "a")}


@WAYS
@ONE_DATABASE
@pytest.mark.parametrize(("skew", "its_own"), [(0, 600), (600, 0), (-600, 0), (-600, 10**8)])
def test_a_clusters_clock_may_differ_from_its_hubs(east, way, skew, its_own):
    east.skew, east.way = skew, way
    east.publish(30, replica("a", "cis", since=east.ago(500)))
    east.flip(2, "NonCompliant", "Compliant", stamp=east.ago(2) + timedelta(seconds=its_own))
    assert east.offline.fields("changes", "after", "changedAt") == [("NonCompliant", east.ago(2))]
    assert east.offline.fields("compliance", "since") == [east.ago(2)]


def test_a_cluster_that_is_behind_leaves_changes_in_their_order(east):
    east.publish(30, replica("a", "cis", since=east.ago(500)))
    east.flip(9, "Pending", "Compliant")
    east.flip(8, "NonCompliant", "Pending", stamp=east.ago(12))
    assert east.offline.ask(trends.movement, east.ago(20), east.now)["violations"] == 1


@SKEWS
@WAYS
@ONE_DATABASE
def test_a_clock_that_is_set_keeps_its_hub_live_and_its_earlier_stamps_right(east, skew, way):
    east.skew, east.way = skew, way
    install = installer("a", started_at=east.stamp(80))
    for minutes in (40, 39):
        east.publish(minutes, install)
    east.skew = -skew
    east.publish(0.5)
    assert east.status() == "live"
    east.publish(0.25)
    east.publish(0, install, cluster("b", since=east.stamp(0.1)))
    assert east.offline.fields("hubs", "lastSeen", "clockSkewSeconds") == [(about(east.now), -skew)]
    assert east.offline.fields("installs", "startedAt") == [east.ago(80)]
    assert east.offline.fields("clusters", "since", clusters=["b"]) == [east.ago(0.1)]


@ONE_DATABASE
@pytest.mark.parametrize("way", [STAMPED, WITNESSED])
def test_a_heartbeat_that_was_held_up_is_no_skew(east, way):
    east.way = way
    east.publish(11)
    east.publish(0, cluster("a", since=east.ago(10)), time=east.ago(10))
    assert east.offline.fields("hubs", "status", "clockSkewSeconds") == [("live", 0)]
    assert east.offline.fields("clusters", "since") == [east.ago(10)]


@SKEWS
@ONE_DATABASE
@pytest.mark.parametrize("way", [TOLD, STAMPED, BACKLOG])
@pytest.mark.parametrize("speaks", ["publish", "beat_as_go"])
def test_a_backlog_makes_no_dead_hub_live(east, skew, way, speaks):
    east.skew, east.way = skew, way
    for minutes in (15, 10, 5):
        getattr(east, speaks)(minutes)
    assert east.status() == "stale"
    assert east.alerts(later=4) == {("HubStale", None)}


@SKEWS
@ONE_DATABASE
@pytest.mark.parametrize("speaks", ["publish", "beat_as_go"])
def test_a_hub_that_only_its_own_clock_calls_silent_gets_time_to_be_heard(east, skew, speaks):
    east.skew, east.way = skew, BACKLOG
    getattr(east, speaks)(0.2)
    assert east.alerts(later=0.3) == set()
    east.way = WITNESSED
    getattr(east, speaks)(0)
    assert east.offline.fields("hubs", "status", "clockSkewSeconds") == [("live", skew)]


@ONE_DATABASE
def test_a_backlog_of_a_clock_that_is_behind_begins_no_history_early(east):
    east.skew, east.way = -600, BACKLOG
    east.publish(3, installer("a", started_at=east.stamp(30)))
    east.way = WITNESSED
    east.publish(0)
    assert east.offline.fields("hubs", "historyBeginsAt") == [east.ago(3)]
    assert east.offline.fields("installs", "startedAt") == [east.ago(30)]


@SKEWS
@WAYS
@ONE_DATABASE
def test_a_forgotten_hub_comes_back_by_what_reached_the_broker_since(east, skew, way):
    def comes_back():
        return audit.next_step(east.hub(), at_end=True, may_repair=True) is audit.AuditStep.REVIVE

    east.skew, east.way = skew, way
    east.publish(3)
    with east.offline.database.writing() as connection:
        decisions.forget(connection, "east")
    east.publish(1)
    assert not comes_back()
    east.skew, east.now = -3600, datetime.now(UTC) + timedelta(seconds=3 if way == WITNESSED else 1)
    east.publish(0)
    assert comes_back()


@ONE_DATABASE
@pytest.mark.parametrize("way", [TOLD, BACKLOG])
def test_a_replay_goes_on_past_a_heartbeat_from_before_the_clock_was_set_back(east, way):
    east.skew, east.way = 600, way
    first = east.publish(12, cluster("a"))
    east.skew = -600
    last = east.publish(11, cluster("b"))
    heard = east.hub().fresh_at
    first.advances = {Partition(STATE, 0): Advance(None, Offset("", 2))}
    for batch, step in ((first, None), (last, audit.AuditStep.SWEEP)):
        east.offline.apply(batch)
        assert audit.next_step(east.hub(), at_end=False, may_repair=True) is step
    assert east.hub().fresh_at == heard


def test_serve_finds_the_skew_of_an_exporter_that_does_not_tell_it(fleet, hub, sqlite):
    behind = fleet.hub(hub)

    def is_measured():
        behind.publish(time=datetime.now(UTC) - timedelta(minutes=10))
        time.sleep(0.2)
        [(status, skew)] = fields(sqlite, "hubs", "status", "clockSkewSeconds")
        assert (status, skew) == ("live", pytest.approx(-600, abs=10))
        gauge = REGISTRY.get_sample_value("fleetwire_hub_clock_skew_seconds", {"hub": hub})
        assert gauge == pytest.approx(-600, abs=10)

    behind.publish(time=datetime.now(UTC) - timedelta(minutes=10))
    with in_thread(fleet.global_hub(prepare(sqlite)).run):
        eventually(lambda: fields(sqlite, "hubs", "name"))
        eventually(is_measured)
    assert fields(sqlite, "alerts", "name") == []
    assert "CLOCK-SKEW-SECONDS" in fleetwire("get", "hubs", "--db", sqlite).stdout
