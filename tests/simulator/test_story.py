from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from fleetwire.simulator.story import Story
from fleetwire.simulator.writes import MANAGED_CLUSTER, POLICY, Verb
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
    story = Story("east", seed=1, start=START, policies=3)
    list(story.advance(START + timedelta(days=4)))
    words = {*ClusterReason, "Compliant", "NonCompliant", "Pending", "Removed", "PolicyStatusSync"}
    assert {each.word for each in story.record} == words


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
