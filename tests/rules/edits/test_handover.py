"""Series of edits, with no server and on a clock that the test moves."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import REGISTRY

from fleetwire_consumers.rules.edits.handover import Handover
from fleetwire_consumers.rules.edits.snapshot import RulebookSnapshot
from fleetwire_consumers.rules.engine.engine import Engine
from fleetwire_consumers.rules.engine.memory import Item, WorkingMemory
from fleetwire_consumers.rules.plan import Plan
from tests.rules.edits.test_adoption import COMPLETED, HOURLY, STARTED, mistyped
from tests.rules.support import IMPORTED, loaded, overdue, rule

MINUTE, DAY = 60, 86400
GOOD = overdue("1 hour")
OTHER = rule("event.nothing is defined", name="other")


class Book:
    def __init__(self, *rules, **more):
        self.now, self.fired, self.saved, self.stored = DAY, [], {}, b"{}"
        self.edit(*rules, **more)

    def edit(self, *rules, **more):
        rulebook, old = (
            loaded(*rules, **more),
            msgspec.json.decode(self.stored, type=RulebookSnapshot),
        )
        handover = Handover(old, Plan(rulebook), self.saved, self.now, 30 * DAY)
        self.saved, self.stored = handover.saved(), msgspec.json.encode(handover.snapshot)
        histories = msgspec.json.decode(self.stored, type=RulebookSnapshot).histories()
        self.engine = Engine(rulebook, WorkingMemory(), None, histories)
        self.engine.restore((*at, value) for at, value in self.saved.items())
        assert not self.engine.memory.changes

    def send(self, cluster, reason):
        for name in self.engine.matchers:
            data = {"body": {"reason": reason, "clusterName": cluster}}
            self.engine.accept(name, Item(data, "id", self.now, self.now))
        self.wait(0)

    def wait(self, minutes):
        self.now += minutes * MINUTE
        self.engine.advance(self.now)
        self.fired += [f"{match.rule} {match.cluster}" for match in self.engine.fired]
        changes = self.engine.memory.changes
        self.saved |= {at: value and msgspec.json.encode(value) for at, value in changes.items()}
        self.saved = {at: value for at, value in self.saved.items() if value}
        self.engine.fired.clear()
        changes.clear()
        return self.fired


@pytest.fixture
def book():
    book = Book(GOOD)
    book.send("a", STARTED)
    return book


def test_an_orphan_expires_unfired_when_it_was_due_and_leaves_nothing(book):
    def expired():
        labels = {"ruleset": "fleet", "rule": "overdue"}
        return REGISTRY.get_sample_value("fleetwire_rules_orphans_expired_total", labels) or 0

    before = expired()
    book.edit(OTHER)
    book.wait(59)
    assert (len(book.engine.orphans), book.engine.memory.size) == (1, 0)
    assert book.wait(1) == []
    assert (len(book.engine.orphans), expired()) == (0, before + 1)
    book.edit(OTHER)
    assert (book.saved, book.stored) == ({}, Book(OTHER).stored)


def test_a_revert_after_the_deadline_raises_no_stale_alarm(book):
    book.edit(mistyped(GOOD, STARTED))
    book.wait(61)
    book.edit(GOOD)
    assert book.wait(600) == []


def test_a_mend_in_other_words_takes_the_orphans_that_still_wait(book):
    book.send("b", STARTED)
    book.edit(mistyped(GOOD, STARTED))
    book.send("b", COMPLETED)
    book.edit(overdue("2 hours"))
    assert book.wait(119) == []
    assert book.wait(1) == ["overdue a"]


def test_a_revert_catches_up_on_what_began_during_the_typo(book):
    book.edit(mistyped(GOOD, COMPLETED))
    for cluster, reason in [("b", STARTED), ("c", STARTED), ("c", COMPLETED)]:
        book.send(cluster, reason)
    book.edit(GOOD)
    assert book.wait(60) == ["overdue a", "overdue b"]


@pytest.mark.parametrize(("timeout", "minutes"), [("1 minute", 2), ("2 hours", 90)])
def test_an_alarm_is_raised_once_whichever_timeout_is_the_shorter(book, timeout, minutes):
    book.edit(overdue(timeout))
    book.wait(minutes)
    book.edit(GOOD)
    assert book.wait(600) == ["overdue a"]


def test_what_a_mended_rule_settled_does_not_come_back_with_a_later_edit():
    book = Book(mistyped(GOOD, COMPLETED))
    book.send("a", STARTED)
    book.edit(GOOD)
    book.send("a", COMPLETED)
    book.edit(overdue("2 hours"))
    assert book.wait(600) == []


def test_the_same_typo_twice_loses_nothing(book):
    for each in (mistyped(GOOD, STARTED), GOOD, mistyped(GOOD, STARTED), overdue("2 hours")):
        book.edit(each)
    assert book.wait(600) == ["overdue a"]


VERSIONS = {
    "good": GOOD,
    "bad start": mistyped(GOOD, STARTED),
    "bad end": mistyped(GOOD, COMPLETED),
    "removed": OTHER,
}


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*VERSIONS, "rename", "a", "b"]), max_size=10))
def test_edits_that_are_undone_in_time_lose_no_alarm_and_invent_none(steps):
    """A cluster's first step starts its install, and its second completes it."""
    book, version, begun, stalled, awaited = Book(GOOD), "good", set(), set(), set()
    name = "overdue"
    for step in [*steps, "good"]:
        if step == "rename":
            if version != "removed":
                book.edit(VERSIONS[version] | {"name": (name := f"{name}x")})
        elif step in VERSIONS:
            # A rule that came back with a typo would be a new one, with no good version behind it.
            version = "good" if version == "removed" else step
            book.edit(OTHER if version == "removed" else VERSIONS[version] | {"name": name})
        elif step in begun:
            book.send(step, COMPLETED)
            stalled.discard(step)
        else:
            book.send(step, STARTED)
            begun.add(step)
            stalled.add(step)
            if version not in ("removed", "bad start"):
                awaited.add(step)
        book.wait(1)
    fired = [each.split()[1] for each in book.wait(600)]
    assert len(fired) == len(set(fired))
    assert awaited & stalled <= set(fired) <= stalled


def test_rules_that_differ_only_in_their_timeouts_are_renamed_each_to_its_own():
    soon, late = overdue("10 minutes") | {"name": "soon"}, GOOD | {"name": "late"}
    book = Book(late)
    book.send("a", STARTED)
    book.edit(soon, late)
    book.edit(late | {"name": "page"}, soon | {"name": "warn"})
    assert book.wait(600) == ["page a"]


def test_a_rename_carries_a_deadline_that_passed_while_the_runner_was_down(book):
    book.now += DAY
    book.edit(overdue("2 hours") | {"name": "renamed"}, name="moved")
    assert book.wait(0) == ["renamed a"]


@pytest.mark.parametrize(
    ("written", "then", "fired"),
    [
        (rule({"all": GOOD["condition"]["not_all"]}), COMPLETED, 1),
        (
            rule({"not_all": [f'event.body.reason == "{STARTED}"', IMPORTED], "timeout": "1 hour"}),
            "",
            1,
        ),
        (rule(f'event.body.reason == "{STARTED}"', throttle=HOURLY), STARTED, 1),
        (rule(True, throttle={"once_after": "1 hour", "group_by_attributes": ["a"]}), "", 1),
    ],
    ids=["all", "not_all", "once_within", "once_after"],
)
def test_every_kind_of_state_outlives_its_rule_being_disabled(written, then, fired):
    book = Book(written)
    book.send("a", STARTED)
    book.edit(written | {"enabled": False}, OTHER)
    book.wait(10)
    book.edit(written)
    if then:
        book.send("a", then)
    assert book.wait(60) == ["hit a"] * fired


def test_facts_outlive_their_ruleset_being_removed():
    remember = rule(IMPORTED, {"set_fact": {"fact": {"known": 1}}})
    book = Book(remember)
    book.send("a", "Imported")
    book.edit(OTHER, name="another")
    book.wait(29 * 24 * 60)
    assert (len(book.engine.orphans), book.engine.memory.size) == (1, 0)
    book.edit(remember)
    assert (len(book.engine.orphans), book.engine.memory.size) == (0, 1)


def test_a_new_ruleset_under_a_renamed_ones_old_name_has_ids_of_its_own(book):
    book.edit(GOOD, name="renamed")
    assert book.engine.matchers["renamed"].key == "fleet"
    book.edit(OTHER)
    assert book.engine.matchers["fleet"].key != "fleet"


@pytest.mark.parametrize(("name", "on_record"), [("reason", True), ("token", False)])
def test_a_typo_in_a_variable_orphans_too_and_a_secret_one_is_not_stored(name, on_record):
    written = overdue("1 hour")
    written["condition"]["not_all"][0] = f"events.start << event.body.reason == vars.{name}"
    book = Book(written, variables={name: STARTED})
    assert (STARTED.encode() in book.stored) == on_record
    book.send("a", STARTED)
    book.edit(written, variables={name: "typo"})
    book.edit(written, variables={name: STARTED})
    assert book.wait(60) == ["overdue a"]


def test_a_snapshot_keeps_the_names_that_databases_hold():
    stored = msgspec.json.decode(Book(GOOD).stored)
    for its in stored["rulesets"]["fleet"]["rules"].values():
        assert its.keys() == {"edition"}
