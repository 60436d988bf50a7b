"""Baselines, gaps and ids: what holds across kinds."""

from datetime import timedelta

import pytest

from tests.exporter.core import Core, words
from tests.objects import ClusterDeployment, ManagedCluster, Policy


def whole_life(suffix="", start=0):
    install = ClusterDeployment(uid="installer" + suffix).begin_attempt(start + 10)
    cluster = ManagedCluster(uid="cluster" + suffix).imported(start + 2500).available(start + 2500)
    return install.complete(start + 2400).mark_installed(), cluster


def test_the_first_sight_of_a_hub_gives_state_and_no_events():
    core = Core(baselined=False)
    install, cluster = whole_life()
    policy = Policy(cluster="edge-1").report("Compliant", 2600)
    assert core.relist(install, cluster, policy) == []
    assert len(core.topic) == 3
    core.restart()
    assert (core.relist(install, cluster, policy), core.writes) == ([], [])
    assert words(core.see(policy.report("NonCompliant", 2700))) == ["NonCompliant"]


def test_backfill_gives_what_is_recent_by_the_objects_own_stamps():
    core = Core(baselined=False, backfill=timedelta(seconds=1000))
    core.now = 3000
    policy = Policy(cluster="edge-1").report("Compliant", 50).report("NonCompliant", 2600)
    events = core.relist(*whole_life(), policy)
    assert words(events) == ["ProvisionCompleted", "Imported", "Available", "NonCompliant"]


def test_a_gap_is_rebuilt_in_lifecycle_order_whatever_the_clocks_say(core):
    install = ClusterDeployment().begin_attempt(10).complete(2400).mark_installed()
    cluster = ManagedCluster().imported(2300).available(2300).deleting(5000)
    install.deleting(5000).deprovision("Deprovisioning", 5000)
    assert words(core.relist(cluster, install)) == [
        "ProvisionStarted",
        "ProvisionCompleted",
        "Imported",
        "Available",
        "Detaching",
        "DeprovisionStarted",
    ]


def test_a_cluster_re_created_in_a_gap_ends_before_it_begins_again(core):
    core.relist(*whole_life())
    events = core.relist(*whole_life("-2", start=9000))
    assert [(event.reason, event.body.object.uid) for event in events] == [
        ("Detached", "cluster"),
        ("ProvisionStarted", "installer-2"),
        ("ProvisionCompleted", "installer-2"),
        ("Imported", "cluster-2"),
        ("Available", "cluster-2"),
    ]


def test_a_detach_that_hid_the_import_still_gives_imported(core):
    core.see(ManagedCluster().importing(1))
    cluster = ManagedCluster().imported(10).importing(50, "ManagedClusterDetaching").deleting(50)
    assert words(core.relist(cluster)) == ["Imported", "Detaching"]


def test_an_id_is_the_same_live_and_rebuilt_and_owes_nothing_to_joined_fields():
    live, install, cluster = (
        Core(),
        ClusterDeployment(uid="installer"),
        ManagedCluster(uid="cluster"),
    )
    live.see(install.begin_attempt(10)), live.see(install.complete(2400))
    live.see(cluster.imported(2500)), live.see(cluster.available(2500))
    install, cluster = whole_life()
    cluster.metadata["labels"] = {"clusterID": "known-only-later"}
    assert [event.id for event in Core().relist(install, cluster)] == [
        event.id for event in live.events
    ]


@pytest.mark.parametrize("earlier_changes", [1, 2, 3])
def test_a_flap_rebuilt_after_an_aborted_batch_has_the_ids_that_it_had_in_it(earlier_changes):
    aborted, retried, cluster = Core(), Core(), ManagedCluster().imported(1)
    for number in range(earlier_changes + 2):
        aborted.see((cluster.silent if number % 2 else cluster.available)(10 + number))
        if number < earlier_changes:
            retried.see(cluster)
    retried.restart()
    assert len(retried.relist(cluster)) == 2
    assert [event.id for event in retried.events] == [event.id for event in aborted.events]


def test_outages_after_a_lost_ledger_repeat_no_id():
    cluster, ids = ManagedCluster().imported(1), []
    for at in (10, 20):
        core = Core(baselined=False)
        core.relist(cluster.available(at))
        ids += [event.id for event in core.see(cluster.silent(at + 1))]
    assert len(set(ids)) == 2


def test_counters_that_start_again_after_a_new_baseline_repeat_no_id():
    ids = []
    for _ in range(2):
        core, policy = Core(), Policy(cluster="edge-1")
        core.differ.ledger.start_new_baseline()
        core.relist(policy.overall("Compliant"))
        ids += [event.id for event in core.see(policy.overall("NonCompliant"))]
    assert len(set(ids)) == 2


@pytest.mark.parametrize(
    "status",
    [
        {"conditions": "none"},
        {"conditions": [{"lastTransitionTime": "noon"}]},
        [],
        {
            "conditions": [
                {
                    "type": "ManagedClusterJoined",
                    "status": "True",
                    "lastTransitionTime": "0001-01-01T00:00:00+10:00",
                }
            ]
        },
    ],
)
def test_an_object_of_unexpected_shape_keeps_its_state_and_the_others_flow(core, status):
    odd, other = ManagedCluster("odd"), ManagedCluster("other")
    core.see(odd)
    before = dict(core.topic)
    events = core.relist(odd.snapshot() | {"status": status}, other.imported(2))
    assert [event.cluster for event in events] == ["other"]
    assert before.items() <= core.topic.items()
    [(change, problem)] = core.refused
    assert (change.key.endswith("/odd"), "status" in problem) == (True, True)
    assert words(core.see(odd.imported(3))) == ["Imported"]
