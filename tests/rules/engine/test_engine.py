"""The engine on its own, with a clock that the test moves."""

import tracemalloc

import msgspec
import pytest

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.engine.engine import Engine
from fleetwire_consumers.rules.engine.memory import Item, WorkingMemory
from fleetwire_consumers.rules.rulebook.sources.meta import event_time
from tests.rules.support import IMPORTED, SAME_CLUSTER, loaded, overdue, rule

HOUR = 3600
STARTED, COMPLETED = "ProvisionStarted", "ProvisionCompleted"


class Rig:
    def __init__(self, *rules, memory=None, **more):
        self.engine = Engine(loaded(*rules, **more), memory or WorkingMemory())

    def send(self, reason, cluster="a", at=0, arrived=None, **body):
        data = {"body": {"reason": reason, "clusterName": cluster, **body}}
        self.engine.accept("fleet", Item(data, "id", at if arrived is None else arrived, at))

    def fired(self, by=None):
        if by is not None:
            self.engine.advance(by)
        return [f"{match.rule} {match.cluster}" for match in self.engine.fired]

    def restarted(self, *rules):
        changes = self.engine.memory.changes.items()
        rig = Rig(*rules)
        rig.engine.restore((*at, msgspec.json.encode(value)) for at, value in changes if value)
        return rig


def test_a_joined_deadline_fires_for_the_stalled_cluster_only_and_outlasts_the_ttl():
    rig = Rig(overdue("3 hours"), default_events_ttl="1 hour")
    rig.send(STARTED, "stalled")
    rig.send(STARTED, "slow")
    rig.send(COMPLETED, "never-started")
    assert rig.fired(by=2.5 * HOUR) == []
    rig.send(COMPLETED, "slow", at=2.5 * HOUR)

    assert rig.fired(by=9 * HOUR) == ["overdue stalled"]
    assert rig.engine.memory.size == 0


def test_in_a_backlog_a_late_completion_raises_the_alarm_before_it_resolves_it():
    rig = Rig(rule(f'event.body.reason == "{COMPLETED}"', name="resolve"), overdue("1 hour"))
    for cluster, took in [("in-time", HOUR), ("late", HOUR + 1)]:
        rig.send(STARTED, cluster)
        rig.send(COMPLETED, cluster, at=took)

    assert rig.fired(by=9 * HOUR) == ["resolve in-time", "overdue late", "resolve late"]


@pytest.mark.parametrize(("completed_at", "alarms"), [(50, 1), (100, 1), (150, 0)])
def test_a_completion_that_is_read_first_counts_only_if_it_happened_later(completed_at, alarms):
    rig = Rig(overdue("1 hour"))
    rig.send(COMPLETED, at=completed_at)
    rig.send(STARTED, at=100)
    assert len(rig.fired(by=9 * HOUR)) == alarms


def test_a_joined_deadline_with_three_entries_needs_them_all():
    condition = overdue("1 hour")["condition"]
    condition["not_all"].append(f"{IMPORTED} and {SAME_CLUSTER}")
    rig = Rig(rule(condition))
    for cluster, reasons in {"a": [COMPLETED, "Imported"], "b": ["Imported"]}.items():
        for reason in [STARTED, *reasons]:
            rig.send(reason, cluster)
    assert rig.fired(by=2 * HOUR) == ["hit b"]


def test_a_start_that_is_overdue_on_arrival_waits_a_moment_for_its_completion():
    rig = Rig(overdue("1 hour"), memory=WorkingMemory(grace=3))
    now = rig.engine.memory.now = 9 * HOUR
    rig.send(STARTED, "a")
    rig.send(STARTED, "b")
    assert rig.fired(by=now + 1) == []
    rig.send(COMPLETED, "a", at=60)
    assert rig.fired(by=now + 3) == ["overdue b"]


def test_all_goes_by_event_time_and_its_timeout_outlasts_the_ttl():
    rig = Rig(rule({"all": overdue("")["condition"]["not_all"], "timeout": "3 hours"}))
    rig.send(STARTED, "a")
    rig.send(STARTED, "b")
    rig.fired(by=2.5 * HOUR)
    rig.send(COMPLETED, "a", at=2.5 * HOUR)
    rig.send(COMPLETED, "b", at=4 * HOUR, arrived=2.5 * HOUR)
    assert rig.fired() == ["hit a"]


@pytest.mark.parametrize(
    ("created", "sent", "expected"),
    [
        ("1970-01-01T00:01:00Z", "1970-01-01T00:02:00Z", 60),
        ("soon", "1970-01-01t01:02:00+01:00", 120),
        ("0001-01-01T00:00:00Z", "9999-12-31T23:59:59-23:00", 7),
        (None, 5, 7),
    ],
)
def test_event_time_is_created_at_then_ce_time_then_arrival(created, sent, expected):
    event = {"body": {"createdAt": created}, "meta": {"headers": {"ce_time": sent}}}
    assert event_time(event, 7) == expected


def test_once_after_keeps_its_groups_and_counts_across_a_restart():
    throttle = {"once_after": "1 hour", "group_by_attributes": ["event.body.clusterName"]}
    rig = Rig(rule(IMPORTED, throttle=throttle))
    for cluster in "aba":
        rig.send("Imported", cluster)
    rig = rig.restarted(rule(IMPORTED, throttle=throttle))
    rig.send("Imported", "a", at=60)

    rig.fired(by=HOUR)

    (match,) = rig.engine.fired
    counts = [each["meta"]["rule_engine"]["events_in_window"] for each in match.events.values()]
    assert counts == [1, 3]


def test_state_that_an_edited_rule_has_no_use_for_is_let_go():
    rig = Rig(overdue("1 hour"))
    rig.send(STARTED, "a")
    rig.send(STARTED, "b")
    edited = overdue("1 hour")
    edited["condition"]["not_all"][0] += ' and event.body.clusterName == "b"'

    assert rig.restarted(edited).fired(by=HOUR) == ["overdue b"]
    assert list(rig.restarted(rule(IMPORTED)).engine.memory.changes.values()) == [None, None]


def test_rules_that_feed_each_other_for_ever_are_stopped():
    rig = Rig(rule(True, {"post_event": {"event": {"again": True}}}))
    rig.send("Imported")
    assert "feed each other" in rig.engine.fired[-1].rehearsed[0]["error"]


def test_r3_waiting_state_has_an_expiry_a_cap_and_a_metric():
    throttle = {"once_within": "1 hour", "group_by_attributes": ["event.body.clusterName"]}
    pair = {"all": overdue("")["condition"]["not_all"]}
    rig = Rig(rule(pair, name="pair"), rule(IMPORTED, throttle=throttle), memory=WorkingMemory(100))
    evicted = metrics.EVICTED.labels("fleet", "pair")._value
    evicted_before = evicted.get()

    def flood(start):
        for number in range(start, start + 1200):
            for reason in (STARTED, "Imported", "Other"):
                rig.send(reason, f"edge-{number}")
        rig.engine.fired.clear()
        rig.engine.memory.changes.clear()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        sizes = [flood(start) for start in (0, 1200, 2400)]
    finally:
        tracemalloc.stop()

    assert sizes[2] - sizes[0] < 300_000  # cancelled timers come and go; a leak would be megabytes
    assert rig.engine.memory.size == 200
    assert evicted.get() - evicted_before == 3500
    rig.fired(by=2 * HOUR)
    assert rig.engine.memory.size == 0


def test_r4_an_awkward_label_works_in_a_condition_and_a_template():
    label = 'event.body.labels["cluster.open-cluster-management.io/clusterset"]'
    rig = Rig(rule(f'{label} != "dev"', {"debug": {"msg": f"{{{{ {label} }}}}"}}))
    for labels in ({"cluster.open-cluster-management.io/clusterset": "prod"}, {}, None):
        rig.send("Imported", labels=labels)
    assert [match.rehearsed[0]["arguments"] for match in rig.engine.fired] == [{"msg": "prod"}]
