"""A hub that is restored from an ACM backup, which holds no status and no replicas."""

import pytest

from tests.exporter.core import Core, words
from tests.objects import ManagedCluster, Policy

LABELS = {"velero.io/backup-name": "acm-managed-clusters", "velero.io/restore-name": "restore"}
HOUR, DAY = 3600, 86400


def restored(name="edge-1"):
    return ManagedCluster(name, dict(LABELS), uid=f"restored-{name}")


def new_replica(name="baseline"):
    return Policy(name, "edge-1", uid=f"new-{name}", created=HOUR)


def transitions(events):
    return [word for word in words(events) if word != "-"]


def rebaseline(core, *objects):
    core.restart()
    core.differ.ledger.start_new_baseline()
    assert core.relist(*objects) == []
    core.restart()


@pytest.fixture
def violated(core):
    """The old hub: one cluster, which violates one policy and meets another."""
    core.see(
        ManagedCluster().imported(10).available(11),
        Policy("baseline", "edge-1").report("NonCompliant", 20),
        Policy("limits", "edge-1").report("Compliant", 20),
    )
    return core


@pytest.mark.parametrize("hub", ["rebaselined", "passive", "small", "already rejoined"])
def test_a_cluster_that_rejoins_is_restored_and_keeps_its_verdicts(violated, hub):
    core, cluster, rejoining = violated, restored(), ["Restored", "Available"]
    if hub == "rebaselined":
        rebaseline(core, cluster)
    elif hub == "passive":  # it has no clusters until it is activated
        rebaseline(core)
        assert core.tick(DAY) + core.see(cluster) == []
    elif hub == "small":  # too few clusters are replaced for the exporter to pause
        assert core.relist(cluster) == []
    else:
        rebaseline(core, cluster.imported(HOUR).available(HOUR))
        rejoining = []
    if rejoining:
        assert core.tick(30 * DAY) + core.relist(cluster) == []
    assert words(core.see(cluster.imported(HOUR).available(HOUR))) == rejoining

    same, changed = new_replica("baseline"), new_replica("limits")
    assert core.see(same, changed) + core.tick(600) == []
    core.restart()
    assert core.relist(cluster, same, changed) == []
    assert transitions(core.see(same.report("NonCompliant", HOUR + 5))) == []
    [flip] = core.see(changed.report("NonCompliant", HOUR + 5))
    assert (flip.transition, flip.body.previous_compliance) == ("NonCompliant", "Compliant")
    assert core.tick(30 * DAY) == []
    assert sum(value is not None for value in core.topic.values()) == 3


def test_a_replica_that_waits_for_its_cluster_keeps_the_verdict_however_long(violated):
    cluster, replica = restored(), new_replica()
    rebaseline(violated, cluster, replica)
    assert violated.tick(3 * DAY) + violated.relist(cluster, replica) + violated.tick(DAY) == []
    assert words(violated.see(cluster.imported(HOUR))) == ["Restored"]
    assert violated.tick(60) == []
    assert transitions(violated.see(replica.report("NonCompliant", HOUR + 5))) == []


def test_under_a_new_name_the_verdicts_are_published():
    core, cluster = Core(baselined=False), restored()
    assert core.relist(cluster) == []
    assert words(core.see(cluster.imported(HOUR))) == ["Restored"]
    assert transitions(core.see(new_replica().report("NonCompliant", HOUR + 5))) == ["NonCompliant"]


def test_a_policy_that_the_restored_hub_does_not_give_the_cluster_is_removed(violated):
    cluster, same = restored(), new_replica().report("NonCompliant", HOUR + 5)
    rebaseline(violated, cluster)
    violated.see(cluster.imported(HOUR), same)
    assert violated.relist(cluster, same) + violated.tick(HOUR - 1) == []
    [removed] = violated.tick(2)
    assert (removed.transition, removed.body.policy_name) == ("Removed", "limits")
    again = Policy("baseline", "edge-1", uid="third")
    assert transitions(violated.relist(cluster, again)) == ["Removed"]


def test_a_cluster_that_is_given_up_before_it_rejoins_loses_its_verdicts(violated):
    rebaseline(violated, restored())
    assert violated.relist(restored()) == []
    told = violated.see_deleted(restored()) + violated.tick(15)
    assert words(told) == ["Detached", "Removed", "Removed"]


@pytest.mark.parametrize("then", ["never returns", "is imported afresh"])
def test_verdicts_are_not_kept_for_a_cluster_that_no_restore_brings(violated, then):
    rebaseline(violated)
    if then == "never returns":
        assert violated.tick(8 * DAY) == []
        assert not any(violated.topic.values())
    else:
        fresh = ManagedCluster(uid="fresh").imported(HOUR)
        told = violated.see(fresh, new_replica().report("NonCompliant", HOUR + 5))
        assert transitions(told) == ["Imported", "NonCompliant"]


def test_a_cluster_that_the_restore_found_there_is_not_restored(core):
    waiting, joined = ManagedCluster("waiting"), ManagedCluster("joined").imported(1)
    core.see(waiting, joined)
    for each in (waiting, joined):
        each.metadata["labels"] |= LABELS
    assert core.see(waiting, joined, waiting.importing(5)) == []
    assert words(core.see(waiting.imported(9))) == ["Imported"]
