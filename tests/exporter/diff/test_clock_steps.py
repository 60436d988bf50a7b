"""Setting the hub's clock neither ends a wait nor prolongs it."""

import pytest

from tests.exporter.core import words
from tests.exporter.diff.test_restores import DAY, HOUR, rebaseline, restored
from tests.exporter.kinds.clusters.test_cluster_deployment import installed
from tests.exporter.kinds.hub import Hub
from tests.exporter.kinds.stories import decision
from tests.objects import ManagedCluster, Policy

pytestmark = pytest.mark.parametrize(("before", "after"), [(-30 * DAY, 0), (0, -30 * DAY)])


def violation():
    return Policy(cluster="edge-1").report("NonCompliant", 20)


def test_for_a_blank_status(core, before, after):
    core.skew, policy = before, violation()
    core.see(policy), core.see(policy.blank())
    core.skew = after
    core.restart()
    assert core.relist(policy) + core.tick(200) == []
    assert words(core.tick(100)) == ["Unknown"]


def test_for_a_cluster_to_wake(core, before, after):
    core.skew = before
    install, cluster = installed(), ManagedCluster().imported(2500).available(2500)
    core.see(install, cluster, install.power("Hibernating", 3000))
    core.see(cluster.silent(core.now + before - HOUR))
    assert words(core.see(install.power("Running", core.now + before))) == ["Resumed"]
    core.skew = after
    assert core.see(install) + core.tick(200) == []
    assert words(core.tick(100)) == ["Unavailable"]


@pytest.mark.parametrize("passive", [False, True])
def test_for_a_restored_cluster_and_its_policies(core, before, after, passive):
    core.skew, cluster = before, restored()
    core.see(ManagedCluster().imported(10).available(11), violation())
    rebaseline(core, *[cluster] * (not passive))
    if passive:
        core.skew = after
    assert core.tick(DAY) + core.see(cluster) == []
    assert words(core.see(cluster.imported(HOUR))) == ["Restored"]
    core.skew = after
    assert core.relist(cluster) + core.tick(HOUR - 1) == []
    assert words(core.tick(1)) == ["Removed"]


def test_for_a_placement_to_settle(before, after):
    hub = Hub()
    hub.skew = before
    hub.see(decision("one", "a", "b"))
    assert hub.see(decision("one", "a")) == []
    hub.skew = after
    assert hub.commit(hub.differ.settled(hub.clocks)) == []
    assert words(hub.settle()) == ["PlacementClusterRemoved"]
