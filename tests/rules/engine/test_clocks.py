"""Hubs whose clocks are wrong, with an exporter that says so and with one that does not."""

import time
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from confluent_kafka import Producer

from fleetwire_consumers.rules import state
from fleetwire_schemas.cloudevent import encode_event
from tests.rules.support import IMPORTED, SAY_CLUSTER, overdue, rule
from tests.servers.topics import create_topic
from tests.servers.waiting import eventually
from tests.support import cluster_event

STARTED, COMPLETED = "ProvisionStarted", "ProvisionCompleted"
BY_THE_BROKER = {"message.timestamp.type": "LogAppendTime"}


class Hub:
    """`tells` as this release's exporter does. With `by_the_broker`, so is its topic stamped."""

    def __init__(self, bench, name, skew, tells=False, by_the_broker=False):
        self.name, self.skew, self.tells = f"{bench.hub}-{name}", skew, tells
        create_topic(
            bench.kafka, f"gh-status.{self.name}", config=BY_THE_BROKER if by_the_broker else {}
        )
        self._producer = Producer({"bootstrap.servers": bench.kafka.bootstrap, "linger.ms": 0})

    def send(self, cluster, reason, age=0, held=0):
        """It happened `age` seconds ago. The exporter has `held` it since it saw it."""
        now = time.time() + self.skew
        created, seen = (datetime.fromtimestamp(now - each, UTC) for each in (age, held))
        event = replace(cluster_event(self.name, cluster, reason, created_at=created), time=seen)
        message = encode_event(event)
        reported = [("ce_clockskew", str(self.skew).encode())] if self.tells and self.skew else []
        headers, topic = [*message.headers, *reported], f"gh-status.{self.name}"
        self._producer.produce(topic, message.value, headers=headers, timestamp=int(now * 1000))
        assert self._producer.flush(30) == 0


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(state, "GRACE_SECONDS", 0.2)


def test_a_deadline_is_neither_early_nor_late_whatever_the_hubs_clock(bench):
    ways = {"told": (True, True), "broker": (False, True), "plain": (False, False)}
    hubs = [
        Hub(bench, f"{way}{skew}", skew, *how) for way, how in ways.items() for skew in (-600, 600)
    ]
    bench.write(overdue("5 minutes"))
    with bench.running() as lines:
        for hub in hubs:
            hub.send(f"brief {hub.name}", STARTED, age=10)
            hub.send(f"stalled {hub.name}", STARTED, age=310)
        eventually(lambda: sum("stalled" in line for line in lines) == len(hubs), timeout=20)
        for hub in hubs:
            hub.send(f"brief {hub.name}", COMPLETED)
    assert bench.once() == []
    assert sorted(lines) == sorted(f"overdue stalled {hub.name}" for hub in hubs)


def test_a_clock_is_known_from_the_last_run_or_from_when_that_ended(bench):
    known, unknown = Hub(bench, "known", 600), Hub(bench, "unknown", -600)
    bench.write(overdue("5 minutes"), rule(IMPORTED, SAY_CLUSTER))
    with bench.running() as lines:
        known.send("seen", "Imported")
        eventually(lambda: lines)
    known.send("stalled", STARTED, age=310)
    unknown.send("brief", STARTED, age=10)
    assert bench.once() == ["overdue stalled"]


def test_joins_and_throttles_across_hubs_go_by_one_clock(bench):
    slow, fast = Hub(bench, "slow", -600, tells=True), Hub(bench, "fast", 600, True, True)
    pair = {"all": overdue("")["condition"]["not_all"], "timeout": "5 minutes"}
    throttle = {"once_within": "5 minutes", "group_by_attributes": ["event.body.clusterName"]}
    bench.write(
        overdue("5 minutes"),
        rule(pair, {"debug": {"msg": "pair {{ events.start.body.clusterName }}"}}, "pair"),
        rule(IMPORTED, SAY_CLUSTER, throttle=throttle),
    )
    for first, second, cluster in [(slow, fast, "east"), (fast, slow, "west")]:
        first.send(cluster, STARTED, age=400)
        second.send(cluster, COMPLETED, age=390)
        first.send("throttled", "Imported")
    assert sorted(bench.once()) == ["pair east", "pair west", "throttled"]


@pytest.mark.parametrize("by_the_broker", [False, True])
def test_a_batch_that_an_outage_held_up_is_not_taken_for_a_wrong_clock(bench, by_the_broker):
    hub = Hub(bench, "right", 0, by_the_broker=by_the_broker)
    bench.write(overdue("5 minutes"), rule(IMPORTED, SAY_CLUSTER))
    with bench.running() as lines:
        hub.send("done", STARTED, age=700)
        hub.send("done", COMPLETED, age=600, held=600)
        hub.send("stalled", STARTED, age=600, held=600)
        eventually(lambda: lines, timeout=20)
    assert lines == ["overdue stalled"]


def test_a_clock_that_is_set_right_between_start_and_end_raises_no_alarm(bench):
    hub = Hub(bench, "mended", 600, True, True)
    bench.write(overdue("5 minutes"))
    for cluster in ("done", "stalled"):
        hub.send(cluster, STARTED, age=400)
    hub.skew = 0
    hub.send("done", COMPLETED, age=390)
    assert bench.once() == ["overdue stalled"]


def test_a_deadline_from_a_backlog_is_put_right_once_the_clock_is_known(bench):
    hub = Hub(bench, "slow", -600)
    bench.write(overdue("605 seconds"), rule(IMPORTED, SAY_CLUSTER))
    hub.send("brief", STARTED)
    due_by_its_stamp = time.time() + 5
    with bench.running() as lines:
        eventually(
            lambda: hub.send("seen", "Imported") or time.time() > due_by_its_stamp, interval=0.5
        )
    assert "overdue brief" not in lines + bench.once()
