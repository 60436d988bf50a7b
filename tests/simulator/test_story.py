from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import product

import pytest

from fleetwire.simulator.story import Story
from fleetwire.simulator.writes import KINDS, LIFECYCLE_KINDS, MANAGED_CLUSTER, POLICY, Verb
from fleetwire_schemas.vocabulary import ClusterReason, Compliance

START = datetime(2026, 3, 1, tzinfo=UTC)


def played(seed, *hours):
    story = Story("east", seed=seed, start=START, clusters=12, policies=3)
    writes = list(story.baseline())
    for hour in hours:
        writes += story.advance(START + timedelta(hours=hour))
    return writes, story.record


def test_the_same_seed_gives_the_same_story_however_the_clock_is_read():
    assert played(7, 24) == played(7, 0.1, 1, 1, 13, 24)
    assert played(7, 24)[1] != played(8, 24)[1]


def test_a_reader_that_stops_early_loses_nothing():
    story = Story("east", seed=7, start=START, clusters=12, policies=3)
    while next(story.advance(START + timedelta(hours=3)), None):
        pass
    assert story.record == played(7, 3)[1]


def test_a_later_telling_has_new_objects():
    first, second = (Story("east", seed=1, start=START + timedelta(days=n)) for n in (0, 1))
    uids = [{each.object["metadata"]["uid"] for each in s.baseline()} for s in (first, second)]
    assert uids[0].isdisjoint(uids[1])


def test_every_reason_and_verdict_comes_up():
    story = Story("east", seed=2, start=START, policies=3, kinds=KINDS + LIFECYCLE_KINDS)
    list(story.advance(START + timedelta(days=4)))
    words = {*ClusterReason, "Compliant", "NonCompliant", "Pending", "Removed", "PolicyStatusSync"}
    words |= {"PolicyCreated", "PolicyChanged", "PolicyDeleted"}
    words |= {"ClusterUpgradeStarted", "ClusterUpgradeFailed"}
    steps = product(("Upgrade", "Prehook", "Posthook"), ("Started", "Completed"))
    words |= {f"Curator{step}{end}" for step, end in steps}
    assert {each.word for each in story.record} == words


def habits(before, now):
    """Which of the real controllers' habits a write shows."""
    status, earlier = now.get("status", {}), before.get("status", {})
    details = status.get("details", [])
    listed, were_listed = len(details), len(earlier.get("details", []))
    histories = [each.get("history", []) for each in details]
    messages = [entry["message"] for history in histories for entry in history]
    stamps = [entry["lastTimestamp"] for history in histories for entry in history]
    true, were_true = (
        {each["type"] for each in it.get("conditions", []) if each["status"] == "True"}
        for it in (status, earlier)
    )
    refused = now["spec"].get("hubAcceptsClient") is False
    shown = {
        "silent template": not earlier and details and not messages,
        "edit": details and now["spec"] != before.get("spec", now["spec"]),
        "dropped template": listed < were_listed,
        "template back with its history": 0 < were_listed < listed and histories[-1],
        "blank status": earlier.get("compliant") and not status.get("compliant"),
        "inherited history": stamps and max(stamps) < now["metadata"]["creationTimestamp"],
        "enforcement": any("was updated successfully" in each for each in messages[1:2]),
        "ignorePending": any(each.startswith("Compliant; Dependencies") for each in messages),
        "unaccepted": refused and not status,
        "denied": refused and true,
        "tainted": now["spec"].get("taints") and "ManagedClusterJoined" in true,
        "joined and available": len(true - were_true) == 2 and before,
    }
    return {name: bool(shows) for name, shows in shown.items()}


def test_every_habit_of_the_real_controllers_comes_up():
    story = Story("east", seed=1, start=START, clusters=20, policies=6)
    last, counts = {}, Counter()
    for write in [*story.baseline(), *story.advance(START + timedelta(days=4))]:
        uid = write.object["metadata"]["uid"]
        counts.update(habits(last.get(uid, {}), write.object))
        last[uid] = write.object
    assert [habit for habit, count in counts.items() if not count] == []


def test_the_baseline_has_the_size_asked_for_and_flips_whole():
    story = Story("east", seed=1, start=START, clusters=40, policies=12, opening=())
    kinds = Counter(write.kind for write in story.baseline())
    assert (kinds[MANAGED_CLUSTER], kinds[POLICY]) == (40, 40 * 12 + 12)
    assert story.record == []
    story.flip_policies(Compliance.NON_COMPLIANT)
    verdicts = [write.object["status"]["compliant"] for write in story.advance(START)]
    assert verdicts == ["NonCompliant"] * 40 * 12


@pytest.mark.parametrize("clusters", [1, 30])
def test_the_fleet_stays_level(clusters):
    story = Story("east", seed=2, start=START, clusters=clusters, policies=1, keep_record=False)
    size, sizes = 0, []
    for write in [*story.baseline(), *story.advance(START + timedelta(days=20))]:
        if write.kind is MANAGED_CLUSTER and write.verb in (Verb.CREATE, Verb.REMOVE):
            size += 1 if write.verb is Verb.CREATE else -1
            sizes.append(size)
    later = sizes[clusters:]
    assert len(later) > 10
    assert clusters - 3 <= min(later) <= max(later) <= clusters + 6
    assert story.record == []


def test_a_condition_keeps_its_time_until_its_status_changes():
    story = Story("east", seed=3, start=START, policies=0)
    last, reasons_changed = {}, 0
    for write in story.advance(START + timedelta(days=2)):
        for now in write.object.get("status", {}).get("conditions", []):
            key = (write.object["metadata"]["uid"], now["type"])
            before, last[key] = last.get(key), now
            if before and before["status"] == now["status"]:
                assert before["lastTransitionTime"] == now["lastTransitionTime"]
                reasons_changed += before["reason"] != now["reason"]
    assert reasons_changed > 20
