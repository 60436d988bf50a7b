"""The gate in a whole runner, on real Kafka."""

import json
import random
import time
from collections import Counter
from datetime import UTC, datetime

import pytest
from prometheus_client import REGISTRY

from fleetwire.testing import policy_event
from fleetwire_consumers.rules import active
from fleetwire_schemas.tasks import decode_task
from tests.rules.support import IMPORTED, rule
from tests.servers.waiting import eventually
from tests.support import cluster_event, fleetwire, fleetwire_json, read_topic

FAILED = 'event.body.reason == "ProvisionFailed"'
CLEAN_UP = {"hub_task": {"task": "clean-up"}}


def install(bench, name, reason="ProvisionFailed", uid="first"):
    deployment = {"apiVersion": "hive.openshift.io/v1", "kind": "ClusterDeployment"}
    named = {"namespace": name, "name": name, "uid": f"{uid}-{name}"}
    return cluster_event(bench.hub, name, reason, object=deployment | named)


def tasks_sent(bench):
    topic = f"fleetwire-tasks.{bench.hub}"
    records = read_topic(bench.kafka.bootstrap, topic) if topic in bench.kafka.topics() else []
    return [decode_task(each.headers(), each.value()) for each in records]


def decide(bench, *arguments, **options):
    return fleetwire("actions", *arguments, "--db", bench.database, **options)


def statuses(bench):
    return Counter(row["heldFor"] or row["status"] for row in bench.actions())


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_200_failed_installs_give_five_clean_ups_through_any_kills(each_bench):
    bench, dice = each_bench, random.Random(17)
    bench.write(rule(FAILED, CLEAN_UP), execution_strategy="parallel")

    def killed(meanwhile):
        """Just after it has begun, or with its work under way."""
        with bench.service("--from-beginning") as service:
            meanwhile()
            time.sleep(dice.choice([0, 0.03, 0.1, 0.3, 1]))
            service.kill()

    def cleaned():
        """A task that a kill cut short is sent again with its id, and a hub runs an id once."""
        ids = {(task.target.name, task.id) for task in tasks_sent(bench)}
        return sorted(name for name, _ in ids)

    names = [f"edge-{number:03}" for number in range(200)]
    for start in range(0, 200, 40):
        some = [install(bench, name) for name in names[start : start + 40]]
        killed(lambda some=some: bench.send(*some))
    bench.run_command()
    first, held = cleaned(), bench.actions()
    assert (len(first), statuses(bench)) == (5, {"blastRadius": 195})
    assert sorted([*first, *(row["cluster"] for row in held)]) == names

    approved, rejected = held[10:20], held[20:23]
    killed(lambda: decide(bench, "reject", *(row["id"] for row in rejected)))
    for pair in zip(approved[::2], approved[1::2], strict=True):
        killed(lambda pair=pair: decide(bench, "approve", *(row["id"] for row in pair)))
    bench.run_command()
    assert cleaned() == sorted([*first, *(row["cluster"] for row in approved)])
    assert statuses(bench) == {"blastRadius": 182}

    decide(bench, "approve", "--all")
    killed(lambda: None)
    bench.run_command()
    assert cleaned() == sorted({*names} - {row["cluster"] for row in rejected})
    firings = fleetwire_json("get", "firings", "--db", bench.database, "--limit", 0)
    assert Counter(row["status"] for row in firings) == {"done": 197, "rejected": 3}
    done = [step for row in firings for step in row["actions"][0]["log"] if step.get("made")]
    assert len(done) == 197


def test_a_late_task_expires_from_its_release_and_spares_a_replaced_object(bench):
    diagnosed = 'event.body.reason == "ProvisionProgress"'
    bench.write(rule(diagnosed, {"hub_task": {"task": "clean-up", "approval": "required"}}))
    names = ("same", "replaced", "completes")
    bench.send(*(install(bench, name, "ProvisionProgress") for name in names))
    bench.once()
    decide(bench, "approve", "--rule", "hit")
    bench.send(install(bench, "replaced", "ProvisionBlocked", uid="second"))  # no rule wants it
    bench.send(install(bench, "completes", "ProvisionCompleted"))
    released = datetime.now(UTC)

    bench.once()

    (task,) = tasks_sent(bench)
    assert (task.target.name, task.target.uid) == ("same", "first-same")
    assert (task.expires_at - released).total_seconds() > 3600
    skipped = fleetwire_json("get", "firings", "--db", bench.database, "--status", "skipped")
    assert {row["cluster"]: row["actions"][0]["message"] for row in skipped} == {
        "replaced": "its object was replaced by another of that name",
        "completes": "the install has completed after all",
    }


def test_a_silence_that_passed_unread_opens_no_ticket_for_what_is_over(each_bench, target):
    bench = each_bench
    bench.write(rule('event.body.transition == "NonCompliant"', target.action()))
    bench.once()
    flags = ("--for", "1h", "--reason", "patching", "--db", bench.database)
    (silence,) = fleetwire_json("silences", "add", "-l", "env=prod", *flags)
    story = [("mended", "NonCompliant"), ("lasts", "NonCompliant"), ("mended", "Compliant")]
    labels = {"hub": bench.hub, "cluster_labels": {"env": "prod"}}
    bench.send(*(policy_event(word, cluster=name, **labels) for name, word in story))
    fleetwire("silences", "end", silence["id"], "--db", bench.database)

    bench.once()

    assert (target.bodies(), bench.actions()) == (["lasts"], [])


def test_a_running_runner_tells_a_hold_and_follows_silences_and_decisions(bench, target):
    bench.write(rule(IMPORTED, target.action(approval="required")))

    def held(why):
        labels = {"runner": "rules", "held_for": why}
        return REGISTRY.get_sample_value("fleetwire_rules_held_actions", labels) == 1

    with bench.running():
        fleetwire("silences", "add", "--for", "1h", "--reason", "x", "--db", bench.database)
        bench.send(cluster_event(bench.hub))
        eventually(lambda: held("approval"))
        decide(bench, "approve", "--all")
        eventually(lambda: held("silence"))
        assert not target.requests
        fleetwire("silences", "end", 1, "--db", bench.database)
        eventually(lambda: target.requests)


def test_held_actions_do_not_pause_reading(bench, target, monkeypatch):
    monkeypatch.setattr(active, "MAX_QUEUED", 2)
    steps = [target.action(approval="required"), target.action()]
    bench.write(rule(FAILED, steps), rule(IMPORTED, target.action(), "other"))
    bench.send(*(install(bench, name) for name in "abc"))
    with bench.running():
        eventually(lambda: len(bench.actions()) == 6)
        bench.send(cluster_event(bench.hub, "d"))
        eventually(lambda: target.bodies() == ["d"])


def test_a_dry_run_shows_what_would_be_held(bench):
    bench.write(rule(FAILED, CLEAN_UP))
    bench.send(*(install(bench, name) for name in "abcdefg"))

    lines = bench.run_command("--dry-run", "--from-beginning").stdout.splitlines()

    held = [json.loads(line)["actions"][0].get("heldFor") for line in lines]
    assert held == [None] * 5 + ["blastRadius"] * 2
    assert not tasks_sent(bench)
