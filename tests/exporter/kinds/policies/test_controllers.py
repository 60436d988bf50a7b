"""What OCM's policy controllers do to a replica besides adding to its history."""

from pathlib import Path

import pytest
from msgspec import json

from fleetwire_exporter.explain.manifests import load_manifests
from fleetwire_exporter.explain.offline import explain
from fleetwire_exporter.kinds import POLICY
from fleetwire_exporter.kinds.base import DiffContext, Instant
from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_schemas.ledger import decode_state, encode_state
from tests.exporter.core import Core, words
from tests.objects import Policy, moment

CASES = Path(__file__).parents[1] / "cases"
C, N, P = "Compliant", "NonCompliant", "Pending"


def replica(*templates, **options):
    return Policy(cluster="edge-1", templates=templates or ("config",), **options)


def flapping(policy, times, template="config"):
    """Ends in a violation, if `times` is odd in length."""
    for number, at in enumerate(times):
        policy.report(C if number % 2 else N, at, template)
    return policy


def transitions(events):
    return [event.transition for event in events if event.transition]


def stored(core):
    [state] = [decode_state(value) for value in core.topic.values() if value]
    return state


def explained(case):
    return explain(load_manifests(CASES / f"{case}.yaml"), "hub").events


# Old history


def test_a_policy_made_again_tells_only_what_is_newer_than_itself():
    events = explained("recreated-policy")
    assert words(events) == [N, C, "Removed", C]
    assert events[-1].body.created_at.minute == 41


@pytest.mark.parametrize("seen_blank", [True, False])
def test_history_that_a_new_replica_inherits_gives_its_verdict_and_no_flips(core, seen_blank):
    first = flapping(replica(), [10, 20, 30, 40, 50])
    core.see(first), core.see_deleted(first)
    core.restart()
    second = replica(uid="second", created=55)
    if seen_blank:
        core.see(second)
    [event] = core.see(second.inherit(first))
    assert (event.transition, event.body.created_at) == (N, moment(55))
    assert core.see(second) == []
    assert words(core.see(second.report(C, 60))) == [C]


def test_inherited_histories_of_two_templates_give_one_verdict(core):
    first = replica("config", "other").report(N, 5, "other").report(P, 10).report(N, 20, "other")
    second = replica("config", "other", uid="second", created=55).inherit(first)
    assert transitions(core.see(second)) == [N]


def test_an_inherited_verdict_that_ended_long_after_it_was_given_is_not_told(core):
    policy = replica(created=5000).report(C, 10).report(N, 20).report(C, 5010)
    assert words(core.see(policy)) == [C]


@pytest.mark.parametrize("behind", [3, 600, 10**7])
def test_a_cluster_whose_clock_is_behind_loses_no_verdict(core, behind):
    policy = replica(created=behind)
    core.see(policy)
    assert words(core.see(policy.report(N, 1).report(C, 1, text="was created"))) == [N, C]
    assert words(core.see(flapping(policy, [2, 10, 20]))) == [N, C, N]


def test_a_first_verdict_by_a_slow_clock_outlasts_a_gap(core):
    policy = replica(created=600).report(N, 5).report(C, 900)
    assert words(core.relist(policy)) == [N, C]


def test_a_template_that_returns_repeats_no_entry(core):
    policy = flapping(replica("config", "other").report(C, 1), [10, 20, 30, 40], "other")
    core.see(policy)
    assert core.see(policy.edit("config")) == core.see(policy.sync()) == []
    core.restart()
    assert core.see(policy.edit("config", "other")) == core.see(policy.sync()) == []
    assert words(core.see(policy.report(N, 50, "other"))) == [N]


@pytest.mark.parametrize(("times", "told"), [([10, 20, 30, 40], []), ([10, 20, 30], [N])])
def test_a_template_that_left_before_our_baseline_returns_with_its_last_word(times, told):
    core = Core(baselined=False)
    policy = flapping(replica("config", "other").report(C, 1), times, "other")
    core.relist(policy.edit("config").sync())
    assert transitions(core.see(policy.edit("config", "other").sync())) == told


def test_a_template_that_is_added_tells_its_first_evaluation_and_all_of_a_gap(core):
    policy = replica().report(C, 1)
    core.see(policy)
    policy.edit("config", "enforced").sync().report(N, 10, "enforced").report(C, 11, "enforced")
    assert transitions(core.see(policy)) == [N, C]
    flapping(policy.edit("config", "enforced", "other").sync(), [20, 30, 40, 50], "other")
    assert transitions(core.relist(policy)) == [N, C, N, C]


@pytest.mark.parametrize("others", [(), ("config",)])
def test_a_violation_goes_and_returns_with_its_template_under_new_ids(core, others):
    policy = flapping(replica(*others, "other"), [10, 20, 30], "other")
    for name in others:
        policy.report(C, 35, name)
    core.see(policy)
    assert words(core.see(policy.edit(*others).sync())) == [C]
    assert words(core.see(policy.edit(*others, "other").sync())) == [N]
    assert len({event.id for event in core.events}) == len(core.events)


def test_what_a_template_said_unseen_before_it_was_dropped_flips_nothing_on_its_return(core):
    policy = replica("config", "other").report(N, 1).report(C, 2, "other")
    core.see(policy)
    flapping(policy, [10, 20], "other").edit("config").sync()
    assert words(core.relist(policy.report(C, 5000)))[-1] == C
    assert transitions(core.see(policy.edit("config", "other").sync())) == []


def test_templates_that_are_renamed_for_ever_do_not_grow_the_state(core):
    policy, sizes = replica(), []
    for number in range(100, 200):
        core.see(policy.edit(f"v{number}").sync().report(C, number, f"v{number}"))
        sizes.append(len(stored(core).templates))
    assert (transitions(core.events), sizes[-1]) == ([C], sizes[50])


def test_a_template_that_is_named_twice_is_told_once(core):
    policy = replica().report(C, 5).report(N, 10).report(C, 20)
    core.see(policy)
    assert core.see(policy.edit("config", "config")) == core.see(policy.sync()) == []
    assert words(core.see(policy.report(N, 30, text="template-error; not unique"))) == [N]
    assert words(core.see(policy.report(C, 40).report(N, 50).report(C, 60))) == [C, N, C]
    assert core.see(policy.edit("config", "other").sync()) == []


def test_a_status_that_goes_back_and_forth_repeats_no_entry(core):
    policy = flapping(replica(), range(11))
    earlier = policy.snapshot()
    core.see(policy), core.see(policy.report(C, 20))
    assert words(core.see(earlier) + core.see(policy)) == [N, C]
    assert len({event.id for event in core.events}) == len(core.events)


# Gaps


def mended_beside_a_violation(core):
    policy = replica("config", "other").report(C, 1).report(N, 2, "other")
    core.see(policy)
    return policy.report(N, 10).report(C, 20, "other")


def test_no_recovery_is_made_up_where_a_templates_history_has_overflowed(core):
    policy = mended_beside_a_violation(core)
    for at in range(30, 40):
        policy.report(N, at)
    assert words(core.relist(policy)) == ["-"] * 11


def test_no_recovery_is_made_up_from_a_template_that_was_dropped_in_the_gap(core):
    policy = mended_beside_a_violation(core).report(N, 30, "other").edit("other").sync()
    assert transitions(core.relist(policy)) == []


def test_no_recovery_is_made_up_from_a_history_that_began_again_in_the_gap(core):
    policy = mended_beside_a_violation(core).blank().report(C, 30, "other").report(N, 31)
    assert transitions(core.relist(policy)) == []


def test_flips_after_the_overflow_are_still_told(core):
    policy = flapping(mended_beside_a_violation(core), range(30, 42))
    assert transitions(core.relist(policy)) == [C, N] * 4 + [C]


# A blank status


@pytest.mark.parametrize(("verdict", "word"), [(N, "-"), (C, C)])
def test_a_status_that_is_blank_for_a_while_keeps_its_verdict(core, verdict, word):
    policy = replica().report(N, 5)
    core.see(policy)
    assert core.see(policy.blank()) == core.tick(60) == []
    assert (stored(core).compliance, stored(core).since) == (N, moment(5))
    [event] = core.see(policy.report(verdict, 70))
    assert (words([event]), event.body.previous_compliance) == ([word], N)
    assert core.tick(3600) == []


@pytest.mark.parametrize("first", [C, P])
def test_the_first_template_to_speak_again_does_not_end_anothers_violation(core, first):
    policy = replica("config", "other").report(N, 5).report(first, 6, "other")
    core.see(policy)
    assert words(core.see(policy.blank().report(first, 10, "other"))) == ["-"]
    assert words(core.see(policy.report(N, 11))) == ["-"]


def test_a_violation_beside_a_blank_template_is_told(core):
    policy = replica("config", "other").report(C, 5).report(C, 6, "other")
    core.see(policy), core.see(policy.blank())
    assert words(core.see(policy.report(N, 10, "other"))) == [N]


@pytest.mark.parametrize("restart", [False, True])
def test_a_status_that_stays_blank_is_unknown_in_the_end(core, restart):
    policy = replica().report(N, 5)
    core.see(policy), core.see(policy.blank())
    assert core.tick(200) == []
    if restart:
        core.restart()
        assert core.relist(policy) == []
    assert words(core.tick(100)) == ["Unknown"]
    assert stored(core).compliance == "Unknown"
    assert core.tick(3600) == core.see(policy) == []
    assert words(core.see(policy.report(N, 4000))) == [N]


def test_a_template_that_stays_silent_gives_way_to_one_that_is_pending(core):
    policy = replica("config", "other").report(N, 5).report(P, 6, "other")
    core.see(policy), core.see(policy.blank().report(P, 10, "other"))
    assert words(core.tick(300)) == [P]


def test_a_blank_replica_that_is_deleted_stays_deleted(core):
    policies = [Policy(name, "edge-1").report(N, 5) for name in "ab"]
    core.see(*policies), core.see(*(each.blank() for each in policies))
    assert words(core.see_deleted(policies[0])) == ["Removed"]
    assert [event.body.policy_name for event in core.tick(3600)] == ["b"]


# A hosted add-on


def test_a_hosted_add_ons_copy_is_no_replica(core):
    policy = replica().report(N, 5)
    assert words(core.see(policy.hosted_copy(), policy)) == [N]
    assert core.see_deleted(policy.hosted_copy()) == []
    assert stored(core).uid == policy.metadata["uid"]


def released(core, namespace, uid, templates):
    """Puts into the ledger what the first release stored for `replica().report(N, 5)`."""
    state = {"type": "replica", "uid": uid, "cluster": "edge-1", "policyNamespace": "policies"}
    state |= {"policyName": "baseline", "compliance": N, "message": "NonCompliant; as reported"}
    state |= {"since": "2026-03-01T12:00:05Z"}
    state |= {"templates": {name: [N, N, "8+TOMjk4"] for name in templates}}
    key = f"{POLICY.resource}/{namespace}/policies.baseline"
    core.topic[key] = json.encode({"format": 1, "state": state})
    core.restart()


@pytest.mark.parametrize("copy_is", ["there", "gone", "made again"])
def test_a_copy_that_the_first_release_stored_leaves_the_state_in_silence(core, copy_is):
    policy = replica(uid="uid").report(N, 5)
    released(core, "edge-1", "uid", ["config"])
    released(core, "klusterlet-edge-1", "copy-uid" if copy_is == "there" else "old", ["config"])
    assert core.relist(policy, *[policy.hosted_copy()] * (copy_is != "gone")) == []
    assert core.writes == [(f"{POLICY.resource}/klusterlet-edge-1/policies.baseline", None)]


def test_a_name_that_the_first_release_stored_twice_gives_no_event(core):
    released(core, "edge-1", "uid", ["config", "config#1"])
    assert core.relist(replica("config", "config", uid="uid").sync().report(N, 5)) == []


# A restored hub


class Restored:
    """The kind alone, which is given the state of the replica from before the restore."""

    def __init__(self, old):
        self.state, self.now = None, 1000
        self.see(old)

    def see(self, policy, after=0):
        self.now += after
        now = moment(self.now)
        observed, context = Core().change(policy).observed, DiffContext(Instant(now, now))
        state, told = POLICY.diff(policy.name, self.state, observed, context)
        key = f"{POLICY.resource}/edge-1/{policy.name}"
        self.state = Ledger([(key, encode_state(state))]).get(key)
        assert self.state.uid == policy.metadata["uid"]
        return [(each.previous, each.transition) for each in told]


@pytest.mark.parametrize("seen_blank", [True, False])
@pytest.mark.parametrize(
    ("status", "told"),
    [
        (lambda new, old: new.inherit(old), []),
        (lambda new, old: new.report(N, 2000), [(N, None)]),
        (lambda new, old: new.inherit(old).report(C, 400).report(N, 500), [(N, None)]),
        (lambda new, old: new.inherit(old).report(C, 500), [(N, C)]),
        (lambda new, old: new.report(C, 2000), [(N, C)]),
    ],
    ids=["same history", "same verdict", "same in the end", "mended meanwhile", "mended"],
)
def test_a_restored_replica_goes_on_from_the_kept_verdict(seen_blank, status, told):
    old, new = flapping(replica(), [10, 20, 30]), replica(uid="new", created=1000)
    hub = Restored(old)
    if seen_blank:
        assert hub.see(new) == hub.see(new.sync(), after=86400) == hub.see(new, after=86400) == []
        assert (hub.state.compliance, hub.state.since) == (N, moment(30))
    assert hub.see(status(new, old)) == told
    assert hub.see(new.blank()) == []
    assert hub.see(new, after=3600)[0][1] == "Unknown"


def test_a_gatekeeper_constraint_has_its_severity_in_an_annotation():
    assert [event.body.severity for event in explained("gatekeeper-severity")] == ["critical"]
