"""A runner follows `hubs replace` and a move: what waits, what is queued, what was opened."""

import json
from contextlib import closing

import pytest

from fleetwire.testing import fleet_event
from fleetwire_consumers.rules import state
from fleetwire_consumers.storage import successors, tables
from fleetwire_consumers.storage.database import Database
from tests.rules.actions.real_alertmanager import AlertmanagerServer
from tests.rules.actions.services import ServiceNow
from tests.rules.actions.support import TOKEN
from tests.rules.engine.test_hubs import SAME_HUB, deadline
from tests.rules.support import IMPORTED, ago, rule
from tests.servers.topics import create_topic
from tests.servers.waiting import eventually
from tests.support import cluster_event, fleetwire, read_topic

WHERE = "{{ events.start.body.leafHubName }}/{{ events.start.body.clusterName }}"
OBJECT = {"apiVersion": "v1", "kind": "ManagedCluster", "name": "edge-1", "uid": "on-old"}


class Failover:
    def __init__(self, bench):
        self.bench, self.old, self.new = bench, bench.hub, f"{bench.hub}-new"
        create_topic(bench.kafka, f"gh-status.{self.new}")

    def send(self, hub, *arguments, **fields):
        self.bench.send(cluster_event(hub, *arguments, **fields), topic=f"gh-status.{hub}")

    def declare(self):
        with closing(Database(self.bench.database)) as database:
            tables.migrate(database)
            with database.writing() as connection:
                successors.declare(connection, self.old, self.new)

    def tasks(self, hub):
        topic, kafka = f"fleetwire-tasks.{hub}", self.bench.kafka
        records = read_topic(kafka.bootstrap, topic) if topic in kafka.topics() else []
        return [json.loads(record.value()) for record in records]


def overdue_on_its_hub(timeout="1 hour"):
    written = deadline(SAME_HUB, "overdue") | {"action": {"debug": {"msg": WHERE}}}
    written["condition"]["timeout"] = timeout
    return written


def test_a_runner_follows_at_its_start_before_a_deadline_rings(each_bench):
    bench, hubs = each_bench, Failover(each_bench)
    bench.write(overdue_on_its_hub("1 day"))
    for cluster in ("before", "after", "never"):
        hubs.send(hubs.old, cluster, "ProvisionStarted", created_at=ago(hours=2))
    hubs.send(hubs.new, "before", "ProvisionCompleted", created_at=ago(minutes=90))
    assert bench.once() == []

    hubs.send(hubs.old, "backlog", "ProvisionStarted", created_at=ago(hours=2))
    hubs.send(hubs.new, "after", "ProvisionCompleted", created_at=ago(minutes=90))
    hubs.declare()
    bench.write(overdue_on_its_hub())
    assert sorted(bench.once()) == [f"{hubs.new}/backlog", f"{hubs.new}/never"]
    assert bench.once() == []


def test_an_edit_to_the_successors_name_keeps_what_waits(bench):
    def write(hub, timeout):
        written = overdue_on_its_hub(timeout)
        written["condition"]["not_all"][0] += f' and event.body.leafHubName == "{hub}"'
        bench.write(written)

    hubs = Failover(bench)
    write(hubs.old, "1 day")
    hubs.send(hubs.old, "a", "ProvisionStarted", created_at=ago(hours=2))
    assert bench.once() == []
    hubs.declare()
    write(hubs.new, "1 hour")
    assert bench.once() == [f"{hubs.new}/a"]


def test_a_running_runner_follows_and_does_not_wait_for_the_deleted_topic(bench, monkeypatch):
    monkeypatch.setattr(state, "GRACE_SECONDS", 0.2)
    hubs = Failover(bench)
    entries = overdue_on_its_hub()["condition"]["not_all"]
    both = rule({"all": entries}, {"debug": {"msg": f"both {WHERE}"}}, "both")
    read = rule('event.body.reason == "ProvisionCompleted"', {"debug": {"msg": "read"}}, "read")
    bench.write(overdue_on_its_hub("8 seconds"), both, read, match_multiple_rules=True)
    with bench.running() as lines:
        hubs.send(hubs.old, "a", "ProvisionStarted")
        hubs.send(hubs.old, "b", "ProvisionStarted")
        hubs.send(hubs.new, "a", "ProvisionCompleted")
        eventually(lambda: lines)
        hubs.declare()
        eventually(lambda: len(lines) == 2)
        admin = bench.kafka.admin()
        admin.delete_topics([bench.topic])[bench.topic].result()
        eventually(lambda: len(lines) == 3, timeout=60)
    assert lines == ["read", f"both {hubs.new}/a", f"{hubs.new}/b"]


@pytest.mark.parametrize(
    "condition", [IMPORTED, {"not_all": [IMPORTED, "false"], "timeout": "1 hour"}]
)
def test_a_task_goes_to_the_successor_unless_it_deletes(bench, condition):
    hubs = Failover(bench)
    patch = {"task": "patch", "patch": {"metadata": {"labels": {"a": "b"}}}}
    bench.write(rule(condition, [{"hub_task": patch}, {"hub_task": {"task": "clean-up"}}]))
    hubs.send(hubs.old, object=OBJECT, created_at=ago(hours=2))
    hubs.declare()
    bench.once()
    hubs.send(hubs.new, object=OBJECT | {"uid": "on-new"}, created_at=ago(hours=2))
    bench.once()

    sent = [(task["action"], task["target"].get("uid")) for task in hubs.tasks(hubs.new)]
    assert sent == [("patch", None), ("patch", "on-new"), ("clean-up", "on-new")]
    assert hubs.tasks(hubs.old) == []
    [failed] = bench.actions()
    assert "a task that deletes is not passed on" in failed["error"]


def test_a_fleet_events_task_goes_to_the_hub_that_has_the_cluster(bench):
    hubs, topic = Failover(bench), f"fleet-{bench.hub}"
    create_topic(bench.kafka, topic)
    throttle = {"once_within": "1 hour", "group_by_attributes": ["event.body.clusterId"]}
    diagnose = {"hub_task": {"task": "diagnose"}}
    bench.write(rule(True, diagnose, throttle=throttle), source={"topic": topic})
    moves = [fleet_event("ClusterMoved", hub=hub, object=OBJECT) for hub in (hubs.new, hubs.old)]
    bench.send(*moves, topic=topic)
    bench.once()
    [task] = hubs.tasks(hubs.new)
    assert (task["cluster"], task["target"]["uid"]) == ("edge-1", "on-old")
    assert hubs.tasks(hubs.old) == []


@pytest.mark.parametrize("by", ["failover", "move"])
@pytest.mark.parametrize("status", [503, 400])
def test_a_clusters_actions_keep_their_order_across_hubs(bench, target, by, status):
    hubs, topic = Failover(bench), f"{bench.topic}_fleet"
    bench.write(rule(True, target.action(delay=20)))
    create_topic(bench.kafka, topic)
    target.answer = lambda _: status
    bench.send(fleet_event("ClusterAdded", hub=hubs.old, message="first"), topic=topic)
    bench.once()

    target.answer = lambda _: 200
    if by == "failover":
        hubs.declare()
        hubs.send(hubs.new, message="second")
    else:
        before = {"previous_hub": hubs.old, "previous_name": "edge-1"}
        moved = fleet_event(
            "ClusterMoved", hub=hubs.new, cluster="renamed", message="second", **before
        )
        bench.send(moved, topic=topic)
    bench.once()

    if status == 400:
        assert [each["overtaken"] for each in bench.actions()] == [True]
        return
    first, _ = bench.actions()
    fleetwire("actions", "retry", first["id"], "--db", bench.database)
    bench.once()
    assert target.bodies("message") == ["first", "first", "second"]


def test_the_successors_event_ends_the_alert_and_incident_that_name_the_old_hub(bench):
    hubs, hub = Failover(bench), "{{ event.body.leafHubName }}"
    with AlertmanagerServer() as alertmanager, ServiceNow() as snow:
        alert = {"url": alertmanager.url, "labels": {"alertname": "Down", "hub": hub}}
        incident = {"url": snow.url, "username": "robot", "password": TOKEN, "key": f"{hub}/down"}

        def on(reason, alert_state, incident_state):
            actions = [
                {"alertmanager": alert | {"state": alert_state}},
                {"servicenow_incident": incident | {"state": incident_state}},
            ]
            return rule(f'event.body.reason == "{reason}"', actions, reason)

        bench.write(on("Unavailable", "firing", "open"), on("Available", "resolved", "resolve"))
        hubs.send(hubs.old, reason="Unavailable")
        bench.once()
        assert [each["labels"]["hub"] for each in alertmanager.alerts()] == [hubs.old]
        hubs.declare()
        hubs.send(hubs.new, reason="Unavailable")
        hubs.send(hubs.new, reason="Available")
        bench.once()
        assert not alertmanager.alerts()
    assert [each["state"] for each in snow.incidents] == ["6"]
    assert [(each["rule"], each["hub"]) for each in bench.actions()] == [("Available", hubs.new)]
