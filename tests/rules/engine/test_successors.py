"""What the rules that remember make of a hub that has taken another's place."""

import random

import msgspec
import pytest

from fleetwire_consumers.rules.engine.engine import Engine
from fleetwire_consumers.rules.engine.memory import Item, WorkingMemory
from fleetwire_consumers.rules.engine.successors import Successors
from tests.rules.support import SAME_CLUSTER, loaded, rule

SAME_HUB = "event.body.leafHubName == events.start.body.leafHubName"
DOWN, UP = (f'event.body.reason == "{reason}"' for reason in ("Unavailable", "Available"))
BY_CLUSTER = {"group_by_attributes": ["event.body.leafHubName", "event.body.clusterName"]}
REPLACED = {"old": "new"}


def pair(kind="not_all", first="true", second=SAME_HUB):
    entries = [f"events.start << {DOWN} and {first}", f"{UP} and {SAME_CLUSTER} and {second}"]
    return rule({kind: entries, "timeout": "1 hour"})


class Story:
    """An engine that is stored and loaded again as a runner's is."""

    def __init__(self, *rules, **more):
        self.rulebook = loaded(*rules, **more)
        self.stored, self.matches, self.now = {}, [], 1000.0
        self.engine = Engine(self.rulebook, WorkingMemory())

    def restart(self, successors, *, crash=False):
        if not crash:
            self.matches += self.engine.fired
            self.stored |= {
                at: value and msgspec.json.encode(value)
                for at, value in self.engine.memory.changes.items()
            }
        self.engine = Engine(self.rulebook, WorkingMemory(successors=Successors(successors)))
        self.engine.restore((*at, value) for at, value in self.stored.items() if value)

    def send(self, hub, reason, cluster="a", at=None, **more):
        self.now += 1
        body = {"leafHubName": hub, "clusterName": cluster, "reason": reason, **more}
        data = {"body": body, "meta": {"headers": {"ce_source": hub}}}
        item = Item(data, str(self.now), self.now, at or self.now, hub=hub)
        self.engine.accept("fleet", item)

    def end(self):
        self.engine.advance(self.now + 86400)
        self.matches += self.engine.fired
        return [f"{match.hub}/{match.cluster}" for match in self.matches]


@pytest.mark.parametrize(
    "join", [SAME_HUB, SAME_HUB.replace("body.leafHubName", "meta.headers.ce_source")]
)
@pytest.mark.parametrize("said_after", range(4))
def test_a_deadline_is_closed_by_the_successor_or_fires_naming_it(said_after, join):
    story = Story(pair(second=join))
    events = [("old", "Unavailable", "a"), ("old", "Unavailable", "b"), ("new", "Available", "a")]
    for event in events[:said_after]:
        story.send(*event)
    story.restart(REPLACED)
    for event in events[said_after:]:
        story.send(*event)
    story.send("other", "Available", "b")
    assert story.end() == ["new/b"]
    meta = story.matches[0].events["start"]["meta"]
    assert meta == {"headers": {"ce_source": "new"}, "former_hubs": ["old"]}


def test_an_event_that_closed_the_successors_own_deadline_closes_the_old_one_too():
    story = Story(pair())
    story.send("old", "Unavailable", "before")
    for cluster in ("before", "backlog"):
        story.send("new", "Unavailable", cluster)
        story.send("new", "Available", cluster)
        story.restart(REPLACED)
    story.send("old", "Unavailable", "backlog", at=900)
    assert story.end() == []


def test_with_no_other_hub_waiting_a_closing_event_is_not_kept():
    story = Story(pair())
    story.send("old", "Unavailable", "b")
    story.send("new", "Unavailable")
    story.send("new", "Available")
    assert story.engine.memory.size == 1


@pytest.mark.parametrize(
    "then", [{"new": "old"}, {"old": "third", "new": "third"}, {"old": "third"}]
)
def test_what_waits_follows_a_failback_a_further_failover_and_a_correction(then):
    story = Story(pair())
    story.send("old", "Unavailable", "a")
    story.send("old", "Unavailable", "b")
    story.restart(REPLACED)
    story.restart(then)
    hub = then.get("old", "old")
    story.send(hub, "Available", "a")
    assert story.end() == [f"{hub}/b"]


@pytest.mark.parametrize(
    "named", ['== "old"', 'in ["old", "x"]', 'is match("old")', '!= "new"', '== "new"']
)
def test_a_rule_that_names_either_hub_loses_nothing(named):
    story = Story(pair(first=f"event.body.leafHubName {named}"))
    story.restart(REPLACED)
    story.send("old", "Unavailable")
    for successors in (REPLACED, {"new": "old"}, {"new": "old"}):
        story.restart(successors)
    assert story.end() == ["old/a"]


def test_a_closing_entry_that_names_the_old_hub_takes_the_successors_event():
    on_old = 'event.body.leafHubName == "old"'
    story = Story(pair(first=on_old, second=on_old))
    for cluster in "abc":
        story.send("old", "Unavailable", cluster)
    story.restart(REPLACED)
    story.send("old", "Available", "a")
    story.send("new", "Available", "b")
    story.send("new", "Unavailable", "never-on-old")
    assert story.end() == ["new/c"]


def test_a_join_with_the_previous_hub_of_a_move_still_holds():
    story = Story(pair(second="event.body.previousHub == events.start.body.leafHubName"))
    story.send("old", "Unavailable")
    story.restart(REPLACED)
    story.send("new", "Available", previousHub="old")
    assert story.end() == []


@pytest.mark.parametrize("multiple", [False, True])
@pytest.mark.parametrize("join", [SAME_HUB, "true"])
def test_all_fires_once_for_a_set_from_both_hubs_through_crashes(join, multiple):
    story = Story(pair("all", second=join), match_multiple_rules=multiple)
    story.send("old", "Unavailable")
    story.send("new", "Available")
    story.restart(REPLACED)
    story.restart(REPLACED, crash=True)
    story.restart(REPLACED)
    story.restart({"new": "old"})
    assert len(story.end()) == 1


def test_a_rule_with_no_memory_sees_the_event_as_it_was_sent():
    story = Story(rule(DOWN, name="plain"), pair(), match_multiple_rules=True)
    story.restart(REPLACED)
    story.send("old", "Unavailable")
    assert story.end() == ["old/a", "new/a"]
    assert story.matches[0].lane == story.matches[1].lane


def test_an_alert_follows_its_cluster_but_not_one_about_the_hub_itself():
    opened = 'events.start << event.body.status == "open"'
    resolved = f'event.body.status == "resolved" and {SAME_HUB} and {SAME_CLUSTER}'
    story = Story(rule({"not_all": [opened, resolved], "timeout": "1 hour"}))
    for cluster in ("a", "b"):
        story.send("old", "", cluster, alert="ClusterUnavailable", status="open")
    story.send("old", "", None, alert="HubStale", status="open")
    story.restart(REPLACED)
    story.send("old", "", "a", alert="ClusterUnavailable", status="resolved")
    assert story.end() == ["new/b", "old/None"]


@pytest.mark.parametrize(
    ("throttle", "fired"),
    [
        ({"once_within": "1 hour"}, ["old/a", "new/b"]),
        ({"accumulate_within": "1 hour", "threshold": 3}, ["new/a"]),
        ({"once_after": "1 hour"}, ["new/a"]),
    ],
)
def test_a_throttle_has_one_group_for_a_cluster_on_both_hubs(throttle, fired):
    story = Story(rule(DOWN, throttle=throttle | BY_CLUSTER))
    story.send("old", "Unavailable")
    if "once_within" not in throttle:
        story.send("new", "Unavailable")
    story.restart(REPLACED)
    story.send("new", "Unavailable")
    story.send("old", "Unavailable", "b")
    assert story.end() == fired
    if "once_after" in throttle:
        metas = [event["meta"] for event in story.matches[0].events.values()]
        assert [meta["rule_engine"]["events_in_window"] for meta in metas] == [3, 1]


def test_a_join_on_the_clusters_id_follows_a_move_with_no_command():
    by_id = f"{UP} and event.body.clusterId == events.start.body.clusterId"
    story = Story(rule({"not_all": [f"events.start << {DOWN}", by_id], "timeout": "1 hour"}))
    story.send("old", "Unavailable", clusterId="1")
    assert [awaited.hubs for awaited in story.engine.memory.first_due()] == [None]
    story.send("new", "Available", "renamed", clusterId="1")
    assert story.end() == []


@pytest.mark.parametrize("seed", range(30))
def test_deadlines_end_as_if_all_had_happened_on_the_successor(seed):
    dice = random.Random(seed)
    followed, plain = Story(pair()), Story(pair())
    failover, said = dice.randrange(20), dice.randrange(20)
    for turn in range(20):
        if turn == said or dice.random() < 0.2:
            followed.restart(REPLACED if turn >= said else {})
        event = dice.choice(["Unavailable", "Available"]), dice.choice("abc")
        followed.send("old" if turn < failover else "new", *event)
        plain.send("new", *event)
    assert sorted(followed.end()) == sorted(plain.end())
