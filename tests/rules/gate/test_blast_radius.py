import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetwire_consumers.rules.actions import Action, ActionArguments
from fleetwire_consumers.rules.engine.engine import Engine
from fleetwire_consumers.rules.engine.memory import Item, WorkingMemory
from fleetwire_consumers.rules.gate.passes import Passes, StepId
from fleetwire_consumers.rules.queue.backlog import ActionBacklog
from fleetwire_consumers.rules.rulebook import steps
from fleetwire_consumers.rules.rulebook.schema import BlastRadius
from tests.rules.gate.rig import about
from tests.rules.support import IMPORTED, loaded, rule

TWO = {"blast_radius": {"clusters": 2, "within": "10 minutes"}}


def backlog_of(action, bodies, **variables):
    rulebook = loaded(rule(True, action), variables=variables)
    backlog = ActionBacklog(rulebook, "parallel")
    engine = Engine(rulebook, WorkingMemory(), backlog)
    for number, body in enumerate(bodies):
        engine.accept("fleet", Item({"body": body}, str(number), 0, 0))
    return backlog


def test_it_counts_distinct_clusters_through_a_restart_and_a_rename(rig, target):
    rig.write(rule(IMPORTED, target.action(**TWO)))
    rig.send(about("a"), about("a"), about("a", hub="west"))
    rig.write(rule(IMPORTED, target.action(**TWO), "renamed"))
    rig.send(about("b"), about("a"), about("c"))
    assert rig.ran() == ["a"] * 4
    assert rig.listed() == [("b", "blastRadius"), ("c", "blastRadius")]

    rig.settle(later=700)  # the window is over, but a person was asked
    rig.write(rule(IMPORTED, target.action(blast_radius="none"), "renamed"))
    rig.settle()
    assert rig.listed() == [("b", "blastRadius"), ("c", "blastRadius")]

    rig.decide("approve", *rig.ids("c"))
    rig.settle()
    assert rig.ran()[4:] == ["c"]


def test_what_a_silence_releases_meets_it_then(rig, target):
    rig.write(rule(IMPORTED, target.action(**TWO)))
    silence = rig.silence()
    rig.send(*map(about, "abc"))
    rig.end(silence)
    rig.settle()
    assert (rig.ran(), rig.listed()) == (["a", "b"], [("c", "blastRadius")])


@pytest.mark.parametrize(
    ("arguments", "runs"),
    [
        ({"task": "clean-up"}, 5),
        ({"task": "Retry-Provision"}, 5),
        ({"task": "delete", "manifests": [{"kind": "Namespace"}]}, 5),
        ({"task": "{{ chosen }}"}, 5),
        ({"task": "clean-up", "blast_radius": "None"}, 8),
        ({"task": "clean-up", "blast_radius": {"clusters": 7, "within": "1h"}}, 7),
        ({"task": "clean-up", "dry_run": True}, 8),
        ({"task": "diagnose"}, 8),
    ],
)
def test_tasks_that_destroy_have_one_by_default(arguments, runs):
    backlog = backlog_of({"hub_task": arguments}, map(about, "abcdefgh"), chosen="clean-up")
    assert (backlog.waiting, len(backlog.newly_held)) == (runs, 8 - runs)


def test_firings_that_name_no_cluster_each_count():
    backlog = backlog_of({"hub_task": {"task": "clean-up"}}, [{"leafHubName": "east"}] * 8)
    assert backlog.waiting == 5


def test_a_plugin_passes_the_same_gate(monkeypatch):
    class Wipe(Action):
        class Arguments(ActionArguments):
            password: str

        destroys = classmethod(lambda cls, arguments: True)

    monkeypatch.setattr(steps, "find_action", {"wipe": Wipe}.get)
    backlog = backlog_of({"wipe": {"password": "plain"}}, map(about, "abcdef"))
    assert [job.arguments for job in backlog.newly_held] == [{"password": "*" * 10}]


def test_actions_that_queued_up_over_many_windows_do_not_all_start_at_once(monkeypatch):
    rulebook = loaded(rule(True, {"hub_task": {"task": "clean-up"}}))
    backlog = ActionBacklog(rulebook, "parallel")
    engine = Engine(rulebook, WorkingMemory(), backlog)
    for number in range(12):  # slowly enough for each to pass, while none can start
        monkeypatch.setattr(time, "time", lambda now=1e9 + number * 1000: now)
        engine.accept("fleet", Item({"body": about(f"edge-{number}")}, str(number), 0, 0))
    assert backlog.waiting == 12

    started = list(iter(lambda: backlog.take(2e9), []))

    assert (len(started), len(backlog.newly_held)) == (5, 7)


@given(st.lists(st.tuples(st.integers(0, 6), st.sampled_from("abcdef"), st.booleans())))
def test_a_cluster_passes_exactly_when_the_window_has_room(asked):
    step, radius = StepId("", "", "", 0), BlastRadius(clusters=3, within=10)
    passes, stored, granted, now = Passes(), {}, [], 0
    for wait, cluster, restarts in asked:
        now += wait
        if restarts:
            passes = Passes((*key, at) for key, at in sorted(stored.items(), key=lambda it: it[1]))
        in_window = {each for at, each in granted if at > now - 10} | {cluster}
        assert passes.grant(step, [cluster], radius, now) == (len(in_window) <= 3)
        granted += [(now, cluster)] * (len(in_window) <= 3)
        stored |= passes.changes


def test_no_text_of_an_event_stops_the_runner(rig, target):
    body = {"cluster": "{{ event.body.clusterName }}", "number": "{{ event.body.message | float }}"}
    rig.write(rule(IMPORTED, target.action(body=body, **TWO)))
    names = ["\0", "".join(map(chr, range(0x4E00, 0x7000))), *(f"\t\\{n}" for n in range(300))]
    odd = {"clusterLabels": {"\0": ["\n"]}, "clusterId": "\0" * 9000, "message": "nan"}

    rig.feed(*(about(name, **odd) for name in names), about("plain", message="1"))

    assert len(rig.rows("actions", statuses=["held"])) == 301
    assert [row["events"]["m"]["body"]["clusterName"] for row in rig.rows("firings")][:-1] == names


def test_one_that_waits_behind_an_approval_takes_no_place(rig, target):
    rig.write(rule(IMPORTED, [target.action(approval="required"), target.action(**TWO)]))
    rig.send(*map(about, "abc"))
    rig.decide("approve", rig.ids("c")[0])
    rig.settle()
    assert rig.ran() == ["c", "c"]
