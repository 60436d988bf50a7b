"""What a ManagedCluster's status means."""

import pytest

from fleetwire_exporter.explain.manifests import LoadedManifest
from fleetwire_exporter.explain.offline import explain
from fleetwire_schemas.addresses import API_CLAIM, CONSOLE_CLAIM
from tests.exporter.core import words
from tests.objects import ClusterDeployment, ManagedCluster, moment


def running(**options):
    return ManagedCluster(**options).imported(10).available(11)


def test_on_acm_the_import_condition_decides(core):
    cluster = ManagedCluster().importing(1, "ManagedClusterWaitForImporting")
    assert (core.see(cluster), core.phase()) == ([], "Pending")
    assert (core.see(cluster.importing(5).join(9)), core.phase()) == ([], "Importing")
    [imported] = core.see(cluster.imported(20))
    assert (imported.reason, imported.subject, imported.body.type) == (
        "Imported",
        "edge-1",
        "Normal",
    )
    assert imported.body.object.uid == cluster.metadata["uid"]


def test_on_plain_ocm_joining_is_the_import_and_deletion_is_the_detach(core):
    cluster = ManagedCluster()
    assert words(core.see(cluster, cluster.join(9))) == ["Imported"]
    [detaching] = core.see(cluster.deleting(50))
    assert (detaching.reason, detaching.body.created_at) == ("Detaching", moment(50))
    assert words(core.see_deleted(cluster)) == ["Detached"]


@pytest.mark.parametrize("reason", ["ManagedClusterImportFailed", "KubeConfigNotFound"])
def test_each_import_failure_counts_though_the_conditions_time_stands_still(core, reason):
    cluster = ManagedCluster().importing(1)
    core.see(cluster)
    for at in (2, 3):
        [failed] = core.see(cluster.importing(at, reason, "no route"))
        assert (failed.reason, failed.body.created_at) == ("ImportFailed", moment(core.now))
        assert core.see(cluster.importing(at, reason, "still no route")) == []
        assert core.see(cluster.importing(at)) == []


def test_a_re_import_is_not_a_second_import_and_a_detach_is_no_import_failure(core):
    cluster = running()
    core.see(cluster)
    assert core.see(cluster.importing(500)) == core.see(cluster.imported(50_000)) == []
    [detaching] = core.see(cluster.importing(60_000, "ManagedClusterForceDetaching"))
    assert (detaching.reason, detaching.body.type) == ("Detaching", "Warning")
    assert core.see(cluster.deleting(60_000)) == core.see(cluster.silent(60_300)) == []


def test_imported_is_dated_by_the_join_and_not_by_a_later_re_import(core):
    [imported] = core.see(ManagedCluster().join(10).imported(50_000))
    assert imported.body.created_at == moment(10)


@pytest.mark.parametrize("seen_waiting", [True, False])
def test_a_cluster_whose_agent_never_came_is_not_lost(core, seen_waiting):
    cluster = ManagedCluster().silent(300)
    assert not seen_waiting or core.see(cluster) == []
    assert words(core.see(cluster.imported(2000))) == ["Imported"]
    assert core.phase() == "Importing"
    assert words(core.see(cluster.available(2001))) == ["Available"]


def test_unknown_and_false_are_one_outage(core):
    cluster = running()
    core.see(cluster)
    [lost] = core.see(cluster.silent(400))
    assert (lost.reason, lost.body.type, lost.body.created_at) == (
        "Unavailable",
        "Warning",
        moment(400),
    )
    assert (
        core.see(cluster.condition("ManagedClusterConditionAvailable", "False", "Down", 500)) == []
    )
    assert core.phase() == "Unavailable"
    assert words(core.see(cluster.available(600))) == ["Available"]


def test_flaps_within_one_second_each_get_an_id(core):
    cluster = running()
    core.see(cluster)
    for _ in range(3):
        assert words(core.see(cluster.silent(11)) + core.see(cluster.available(11))) == [
            "Unavailable",
            "Available",
        ]


def test_a_flap_in_a_gap_is_rebuilt_from_the_time_that_it_left(core):
    cluster = running()
    core.see(cluster)
    lost, back = core.relist(cluster.silent(400).available(700))
    assert (lost.reason, back.reason) == ("Unavailable", "Available")
    assert lost.body.created_at == back.body.created_at == moment(700)


def test_an_upgrade_is_a_change_in_one_kind_of_version(core):
    cluster = running()
    cluster.status["version"] = {"kubernetes": "v1.30.1"}
    core.see(cluster)
    cluster.status["version"] = {"kubernetes": "v1.31.0"}
    assert words(core.see(cluster)) == ["Upgraded"]
    assert core.see(cluster.claim("version.openshift.io", "4.18.3")) == []
    cluster.status |= {"clusterClaims": [], "version": {"kubernetes": "v1.32.0"}}
    assert core.see(cluster) == []
    [upgraded] = core.see(cluster.claim("version.openshift.io", "4.19.0"))
    assert (upgraded.body.version, "from 4.18.3 to 4.19.0" in upgraded.body.message) == (
        "4.19.0",
        True,
    )


def test_the_cluster_id_is_the_best_one_known_at_the_time(core):
    label, claim = "00000000-0000-4000-8000-000000000001", "00000000-0000-4000-8000-000000000002"
    install, cluster = (
        ClusterDeployment(uid="of-the-installer"),
        ManagedCluster(uid="of-the-cluster"),
    )
    core.see(install.begin_attempt(1))
    core.see(cluster.imported(10))
    cluster.metadata["labels"]["clusterID"] = label
    core.see(cluster.available(11))
    core.see(cluster.claim("id.k8s.io", claim).silent(400))
    ids = [event.body.cluster_id for event in core.events]
    assert ids == ["of-the-installer", "of-the-cluster", label, claim]
    assert {event.subject for event in core.events} == {"edge-1"}


@pytest.mark.parametrize(
    ("label", "claim", "cloud"),
    [
        ("Amazon", None, "Amazon"),
        ("auto-detect", "AWS", "Amazon"),
        (None, "GCP", "Google"),
        (None, None, "Amazon"),
        ("Hetzner", None, "Hetzner"),
    ],
)
def test_a_platform_has_one_spelling(core, label, claim, cloud):
    cluster = ManagedCluster(labels={"cloud": label} if label else {}).imported(1)
    if claim:
        cluster.claim("platform.open-cluster-management.io", claim)
    [imported] = core.see(ClusterDeployment(), cluster)
    assert imported.body.cloud == cloud


def test_too_many_labels_are_cut_with_a_marker(core):
    [imported] = core.see(ManagedCluster(labels={f"key-{n}": "x" for n in range(300)}).imported(1))
    assert len(imported.body.labels) == 257
    assert imported.body.labels["fleetwire.io/labels-trimmed"] == "44"


def test_an_outage_that_follows_a_denial_names_it(core):
    cluster = running()
    core.see(cluster)
    cluster.spec["hubAcceptsClient"] = False
    cluster.condition("HubAcceptedManagedCluster", "False", "HubClusterAdminDenied", 20)
    assert core.see(cluster) == []
    [denied] = core.see(cluster.silent(40))
    assert denied.reason == "Unavailable"
    assert "the hub has denied it" in denied.body.message
    cluster.spec["hubAcceptsClient"] = True
    cluster.condition("HubAcceptedManagedCluster", "True", "HubClusterAdminAccepted", 50)
    assert words(core.see(cluster, cluster.available(51))) == ["Available"]
    [silent] = core.see(cluster.silent(90))
    assert "denied" not in silent.body.message


def test_a_recovery_by_a_restore_of_etcd_is_not_dated_before_the_outage(core):
    cluster = running()
    backup = cluster.snapshot()
    core.see(cluster, cluster.silent(40))
    [recovery] = core.relist(backup)
    assert (recovery.reason, recovery.body.created_at) == ("Available", moment(core.now))


@pytest.mark.parametrize("succeeded", [True, False])
def test_an_import_that_ends_in_the_same_gap_as_the_detach_begins(core, succeeded):
    cluster = ManagedCluster().importing(1).join(2)
    assert core.see(cluster) == []
    if succeeded:
        cluster.imported(3)
    events = core.relist(cluster.importing(4, "ManagedClusterDetaching"))
    assert words(events) == ["Imported"] * succeeded + ["Detaching"]


def described(cluster):
    [state] = explain([LoadedManifest("cluster.yaml", cluster.snapshot())], "hub").states
    return state


@pytest.mark.parametrize(
    ("claimed", "kept"),
    [
        ("https://console.apps.example.com", "https://console.apps.example.com"),
        (" http://[::1]:8080/k8s/c-1/\n", "http://[::1]:8080/k8s/c-1/"),
        ("https://admin:p@ss@example.com:6443/a;id=1?token=t#key", "https://example.com:6443/a"),
        ("https://admin:12/34@example.com", None),
        ("https://admin:secret#1@example.com", None),
        ("https://evil.example\\@example.com", None),
        ("https://example.com/\x1b[2J", None),
        ("https://example.com/" + "a" * 500, None),
        ("javascript:alert(1)", None),
        ("console.example.com", None),
        ("https://[", None),
    ],
)
def test_an_address_is_a_whole_url_with_no_secret_or_else_nothing(claimed, kept):
    state = described(ManagedCluster().claim(CONSOLE_CLAIM, claimed).claim(API_CLAIM, claimed))
    assert (state["consoleUrl"], state["apiUrl"]) == (kept, kept)


def test_the_api_is_where_the_hub_reaches_it_and_openshifts_id_is_its_claim_alone():
    cluster = ManagedCluster(labels={"clusterID": "copied"}).claim(API_CLAIM, "https://claimed")
    cluster.spec["managedClusterClientConfigs"] = [{"url": ""}, {"url": "https://api:6443"}]
    before = described(cluster)
    assert (before["apiUrl"], before["openshiftId"]) == ("https://api:6443", None)
    after = described(cluster.claim("id.openshift.io", "own"))
    assert (after["openshiftId"], after["clusterId"]) == ("own", before["clusterId"])
