import json

import pytest
import yaml

from fleetwire.cli.actor import actor
from tests.rules.gate.rig import about
from tests.rules.support import IMPORTED, rule, ruleset
from tests.support import fleetwire

ADDED = 'event.body.reason == "ClusterAdded"'


@pytest.fixture
def known(rig):
    """A runner's own database knows the clusters that have fired a rule."""
    rig.write(rule("event.body.reason is defined", name="any"))
    clouds = {"a": "Amazon", "b": "Amazon", "c": "Amazon", "d": "Azure", "gone": "Amazon"}
    prod = {"clusterLabels": {"env": "prod"}}
    rig.send(*(about(name, cloud=cloud, **prod) for name, cloud in clouds.items()))
    rig.send(about("lab", clusterLabels={"env": "lab"}), about("gone", "Detached", **prod))
    return rig


def trigger(rig, *flags, **options):
    where = (rig.path, "--db", rig.location, "--rule", "hit")
    return fleetwire("rules", "trigger", *where, *flags, **options)


def test_it_shows_asks_and_passes_the_gate(known, target):
    rig, radius = known, {"clusters": 2, "within": "1h"}
    rig.write(rule(f'{ADDED} and event.body.cloud == "Amazon"', target.action(blast_radius=radius)))

    shown = trigger(rig, "-l", "env=prod", "-o", "json", input="no\n", expect=1)
    assert [(row["cluster"], row["would"]) for row in json.loads(shown.stdout)] == [
        ("a", "run"),
        ("b", "run"),
        ("c", "be held"),
    ]
    assert "Left out by the rule's own condition: 1 of 4" in shown.stderr
    trigger(rig, "-l", "env=prod", "--dry-run", "--yes")
    assert not rig.listed()

    trigger(rig, "-l", "env=prod", "--reason", "new agent", input="y\n")
    rig.settle()

    assert (rig.ran(), rig.listed()) == (["a", "b"], [("c", "blastRadius")])
    assert rig.ran("message")[0] == f"{actor()} triggered the rule 'hit': new agent"
    assert {row["triggeredBy"] for row in rig.rows("firings", rules=["hit"])} == {actor()}
    logged = [(row["decision"], row["cluster"], row["reason"]) for row in rig.rows("audit")]
    assert sorted(logged) == [("trigger", each, "new agent") for each in "abc"]


def test_a_rule_that_differs_from_the_one_shown_needs_approval(known, target):
    rig = known
    rig.write(rule(ADDED, target.action()))
    trigger(rig, "--cluster", "a", "--yes")
    rig.write(rule(ADDED, target.action(method="put")))
    rig.settle()
    assert (rig.ran(), rig.listed()) == ([], [("a", "approval")])


def test_a_silence_holds_it_for_a_runner_that_starts_later(known, target):
    rig = known
    rig.write(rule(ADDED, target.action()))
    rig.silence(clusters=["a"])
    trigger(rig, "--cluster", "a,lab", "--yes")
    rig.restart()
    rig.settle()
    assert (rig.ran(), rig.listed()) == (["lab"], [("a", "silence")])


def test_it_picks_no_cluster_and_no_rule_by_accident(known):
    known.write(rule(IMPORTED, name="hits"))
    assert "or else say --all" in trigger(known, "--yes", expect=2).stderr
    assert "or else say --all" in trigger(known, "-l", " ", "--yes", expect=2).stderr
    assert "Did you mean 'hits'" in trigger(known, "--all", "--yes", expect=1).stderr


def test_a_rule_on_a_webhooks_payload_picks_its_clusters_too(known):
    say = {"debug": {"msg": "{{ event.payload.clusterName }}"}}
    rules = ruleset(rule('event.payload.cloud == "Azure"', say), sources=[{"webhook": {"port": 1}}])
    known.path.write_text(yaml.safe_dump([rules]))
    shown = trigger(known, "--all", "--dry-run", "-o", "json")
    assert [(row["cluster"], row["would"]) for row in json.loads(shown.stdout)] == [("d", "run")]
