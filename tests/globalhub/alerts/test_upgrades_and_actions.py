"""Failed upgrades, and the runners' actions that need a person."""

import json
import time

import pytest

from fleetwire_consumers.rules.store.tables import actions
from tests.globalhub.fleet import fields, gone, prepare
from tests.globalhub.offline import Offline, resource
from tests.servers.waiting import eventually
from tests.support import in_thread

OVER = ("AlertResolved", None)


def queue(offline, *rows):
    usual = dict.fromkeys(("ruleset", "lane", "idempotency_key"), "") | {"runner": "ops"}
    usual |= dict.fromkeys(("occurrence", "attempts", "failures", "due"), 0)
    usual |= {"rule": "Open a ticket", "action": "servicenow", "status": "failed", "events": b"{}"}
    with offline.database.writing() as connection:
        for row in rows:
            connection.execute(actions.insert(), usual | {"fired_at": time.time()} | row)


def change(offline, **columns):
    with offline.database.writing() as connection:
        connection.execute(actions.update(), columns)


def test_a_clusters_failed_upgrade_is_one_alert_whoever_says_so(scene):
    scene.hub("east", ["a", "b"])
    failing = {"cluster": "a", "status": "UpgradeFailed", "fields": {"desiredVersion": "4.17.2"}}
    info = resource("ManagedClusterInfo.internal", "a", "a", **failing)

    def curator(name, curation):
        facts = {"curation": curation, "version": "4.17.2"}
        failed = {"cluster": name, "status": "Failed", "message": "the hook failed"}
        return resource("ClusterCurator.cluster", name, name, fields=facts, **failed)

    scene.offline.publish("east", info, curator("a", "upgrade"), curator("b", "install"))
    assert scene.judge() == [("UpgradeFailed", "a")]
    assert scene.bodies[0]["message"] == "The upgrade of a to 4.17.2 failed: the hook failed"
    scene.offline.publish("east", gone(curator("a", "upgrade")))
    assert scene.judge() == []
    scene.offline.publish("east", gone(info))
    assert scene.judge() == [("AlertResolved", "a")]


def test_a_failed_wave_is_one_alert_with_the_clusters_that_it_left(scene):
    scene.hub("east", ["a", "b", "c"])
    members = {"a": {"healthy": True}, "b": {"healthy": False}, "c": {"healthy": None}}

    def wave(name, status):
        return resource("ClusterGroupUpgrade.ran", "ztp", name, status=status, members=members)

    silence = scene.silence(clusters=["b", "c"])
    scene.offline.publish("east", wave("one", "TimedOut"), wave("two", "Failed"))
    scene.offline.publish("east", wave("three", "InProgress"))
    assert scene.judge() == []
    scene.end(silence)
    scene.silence(clusters=["b"])
    assert scene.judge() == [("UpgradeFailed", None)] * 2
    assert [each["name"] for each in scene.bodies[0]["details"]["clusters"]] == ["b", "c"]
    scene.offline.publish("east", gone(wave("one", "TimedOut")))
    assert scene.judge() == [OVER]


def test_actions_that_were_given_up_are_one_alert_for_each_rule_and_action(scene):
    failed = ({"cluster": f"c{n}", "failed_at": 9 - n, "error": f"fault {n}"} for n in range(3))
    queue(scene.offline, *failed, {"action": "slack"}, {"action": "webhook", "status": "waiting"})
    assert scene.judge() == [("DeliveryFailed", None)] * 2
    assert "The rule 'Open a ticket' gave up 3 servicenow actions: fault 0" in {
        body["message"] for body in scene.bodies
    }
    queue(scene.offline, {"error": "latest"})
    assert scene.judge() == []
    assert {(it["count"], it["details"]["error"]) for it in scene.open("DeliveryFailed")} == {
        *((4, "latest"), (1, "no cause was given"))
    }
    change(scene.offline, request="retry")
    assert scene.judge() == [OVER] * 2


@pytest.mark.parametrize("how", [{"status": "failed"}, {"status": "held", "held_for": "approval"}])
def test_a_rule_that_is_stuck_on_its_own_alerts_breeds_none(scene, how):
    def acts_on_each_alert():
        told = scene.judge()
        bound = (json.dumps({"m": {"body": body}}).encode() for body in scene.bodies)
        queue(scene.offline, *(how | {"events": each} for each in bound))
        return len(told)

    queue(scene.offline, how)
    assert [acts_on_each_alert() for _ in range(2)] == [1, 0]
    change(scene.offline, request="drop")
    assert [acts_on_each_alert() for _ in range(2)] == [1, 0]


def test_actions_that_await_approval_ask_for_it(scene):
    why = ("approval", "blastRadius", "silence")
    queue(scene.offline, *({"status": "held", "held_for": it, "action": it} for it in why))
    assert scene.judge() == [("ActionsHeld", None)]
    [body] = scene.bodies
    assert (body["severity"], body["details"]["count"]) == ("warning", 2)
    assert body["message"].endswith("fleetwire actions approve --name ops --rule 'Open a ticket'")
    change(scene.offline, held_for="silence")
    assert scene.judge() == [OVER]


def test_serve_tells_of_them_before_any_hub_has_reported(fleet, sqlite):
    offline = Offline(prepare(sqlite))
    queue(offline, {})
    with in_thread(fleet.global_hub(sqlite).run):
        eventually(lambda: fleet.alerts_topic in fleet.kafka.topics())
        change(offline, request="drop")
        eventually(lambda: fields(sqlite, "alerts", "hub", "status") == [(None, "resolved")])
    offline.database.close()
