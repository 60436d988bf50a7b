from pathlib import Path

import pytest

from fleetwire_exporter.changes import ChangeSet
from fleetwire_exporter.kinds import registry
from fleetwire_exporter.kinds.definitions.reader import read_definitions
from fleetwire_runtime.errors import UsageError
from fleetwire_schemas.vocabulary import KNOWN_REASONS, ResourceReason
from tests.exporter.kinds import stories
from tests.exporter.kinds.hub import Hub, reasons
from tests.exporter.kinds.stories import STORIES, at, condition, conditions, decision, thing
from tests.objects import ClusterDeployment, ManagedCluster
from tests.support import ROOT

each_story = pytest.mark.parametrize("story", STORIES.values(), ids=STORIES)


def play(hub, story):
    told = [reasons(hub.see(story.first))]
    for step in range(len(story.steps)):
        told.append(reasons(hub.see(story.after(step)) + hub.settle()))
        hub.restart()
        assert (hub.see(story.after(step)), hub.writes) == ([], [])
    return told


@each_story
def test_each_step_gives_its_events_once(whole, story):
    assert play(whole, story) == [[], *(expected for _, expected in story.steps)]
    state = whole.state(story.first)
    assert (getattr(state, "status", None) or state.phase) == story.status
    assert "marker" not in whole.published()
    again = Hub()
    play(again, story)
    assert [each.id for each in again.events] == [each.id for each in whole.events]


@each_story
def test_the_first_sight_of_a_kind_is_silent(whole, story):
    whole.differ.ledger.baselined.clear()
    assert whole.list(story.after(-1)) + whole.see(story.after(-1)) == []


def test_every_optional_kind_has_a_story_and_every_reason_is_known_and_documented():
    assert {kind.name for kind in registry.built_in_kinds() if kind.optional} == STORIES.keys()
    for kind in read_definitions(Path(registry.__file__).parent / "definitions/shipped"):
        assert {*kind.reasons, kind.deleted, kind.member_removed} <= {*KNOWN_REASONS, None}
    docs = (ROOT / "docs/kinds.md").read_text() + (ROOT / "docs/events.md").read_text()
    assert [reason for reason in ResourceReason if f"`{reason}`" not in docs] == []


def test_an_upgrade_that_ran_in_a_gap_is_rebuilt_with_each_clusters_result(whole):
    started, first, second, ended = whole.see(stories.UPGRADE.after(-1))
    assert (started.reason, started.body.created_at.minute) == ("CguStarted", 2)
    assert (first.subject, second.subject, ended.subject) == ("edge-1", "edge-2", "apps/wave-1")
    assert ended.type.endswith(".event.clustergroupupgrade")
    assert (ended.body.completed_clusters, ended.body.timed_out_clusters) == (
        ["edge-1"],
        ["edge-2"],
    )
    assert (second.body.completed_clusters, second.body.type) == ([], "Warning")


@pytest.mark.parametrize(
    ("status", "reason", "ours"),
    [("True", "Completed", "CguSuccess"), ("False", "Failed", "CguFailed")],
)
def test_only_succeeded_ends_an_upgrade(whole, status, reason, ours):
    ended = conditions(condition("Succeeded", status, 5, reason))
    assert reasons(whole.see(stories.UPGRADE.first | ended)) == [ours]


def test_a_failure_carries_the_redacted_end_of_its_own_install_log(whole):
    deployment = ClusterDeployment("hive-1").begin_attempt(10)
    whole.see(deployment, stories.PROVISION.after(-1))
    whole.restart()
    events = whole.see(deployment.fail_attempt(600), deployment.close_attempt().give_up(660))
    assert reasons(events) == ["ProvisionAttemptFailed", "ProvisionFailed"]
    for event in events:
        log = event.body.provision.install_log
        assert log.endswith("password: [redacted]\nlevel=fatal msg=no quota")
        assert log.startswith("level=info")
        assert len(log) <= 2000


def test_the_log_of_an_earlier_deployment_of_that_name_is_not_borrowed(whole):
    old = stories.PROVISION.after(-1)
    owner = {"ownerReferences": [{"kind": "ClusterDeployment", "uid": "an-earlier-one"}]}
    whole.see(old | {"metadata": old["metadata"] | owner})
    *_, failed = whole.see(ClusterDeployment("hive-1").begin_attempt(10).fail_attempt(600))
    assert failed.body.provision.install_log is None


def test_a_gap_joins_a_provision_to_its_deployment(whole):
    deployment = ClusterDeployment("hive-1").begin_attempt(10).fail_attempt(600)
    started = deployment.snapshot()["status"]["installStartedTimestamp"]
    initialized = condition("ClusterProvisionInitialized") | {"lastTransitionTime": started}
    changes = map(whole.change, [deployment, stories.PROVISION.after(-1) | conditions(initialized)])
    events = whole.deliver(ChangeSet(list(changes), after_gap=True))
    assert reasons(events) == ["ProvisionStarted", "ProvisionProgress", "ProvisionAttemptFailed"]
    assert events[-1].body.provision.install_log.endswith("no quota")


@pytest.mark.parametrize("story", [stories.HOSTED, stories.CLUSTER_API], ids=["hosted", "capi"])
def test_other_installers_join_their_managed_cluster_and_are_torn_down(whole, story):
    installed = story.after(3)
    changes = map(whole.change, [ManagedCluster(story.name).imported(9), installed])
    events = whole.deliver(ChangeSet(list(changes), after_gap=True))
    assert reasons(events) == ["ProvisionStarted", "ProvisionCompleted", "Imported"]
    going = installed | {"metadata": installed["metadata"] | {"deletionTimestamp": at(30)}}
    assert reasons(whole.see(going)) == ["DeprovisionStarted"]
    assert whole.phase(story.name) == "Deprovisioning"
    assert reasons(whole.see_deleted(going)) == ["Deprovisioned"]


def test_a_restored_hosted_cluster_is_no_new_install(whole):
    history = [{"state": "Completed", "version": "4.17.3", "startedTime": "2025-01-01T00:00:00Z"}]
    restored = conditions(condition("Available"), version={"history": history})
    assert whole.see(stories.HOSTED.first | restored) == []
    assert whole.differ.joins.cluster("hosted-1").version == "4.17.3"


def test_cluster_api_in_its_older_version_can_fail(whole):
    older = {"apiVersion": "cluster.x-k8s.io/v1beta1"}
    older |= {"spec": {"infrastructureRef": {"kind": "AWSCluster"}}}
    older |= {"status": {"phase": "Failed", "failureReason": "InvalidConfiguration"}}
    _, failed = whole.see(stories.CLUSTER_API.first | older)
    assert (failed.reason, failed.body.cloud) == ("ProvisionFailed", "Amazon")
    assert failed.body.provision.failure_reason == "InvalidConfiguration"
    assert failed.body.object.api_version == "cluster.x-k8s.io/v1beta1"


def test_hypershifts_inner_cluster_is_not_a_second_cluster(whole):
    inner = {"spec": {"controlPlaneRef": {"kind": "HostedControlPlane"}}}
    assert (whole.see(stories.CLUSTER_API.after(3) | inner), whole.writes) == ([], [])


@pytest.mark.parametrize("order", [1, -1], ids=["removed first", "added first"])
@pytest.mark.parametrize("listed", [False, True], ids=["watched", "listed"])
def test_a_cluster_that_moves_between_decisions_gives_no_event(whole, order, listed):
    whole.see(decision("one", "a", "b"), decision("two", "c"))
    whole.restart()
    moved = [decision("one", "a"), decision("two", "b", "c")][::order]
    assert (whole.list if listed else whole.see)(*moved) + whole.settle() == []
    assert list(whole.state(decision("one")).members) == ["a"]


def test_a_deleted_decision_removes_only_what_no_other_took(whole):
    whole.see(decision("one", "a"), decision("two", "b", "c"))
    events = whole.see_deleted(decision("two", "b", "c")) + whole.see(
        decision("one", "a", "b", "d")
    )
    assert [(each.reason, each.cluster) for each in events + whole.settle()] == [
        ("PlacementClusterRemoved", "c"),
        ("PlacementClusterAdded", "d"),
    ]


def test_a_held_removal_outlasts_a_restart_and_a_quick_return(whole):
    whole.see(decision("one", "a", "b"))
    assert whole.see(decision("one", "a")) == []
    whole.restart()
    assert reasons(whole.list(decision("one", "a"))) == ["PlacementClusterRemoved"]
    flap = whole.see(decision("one"), decision("one", "a"))
    assert reasons(flap) == ["PlacementClusterRemoved", "PlacementClusterAdded"]


def test_a_works_feedback_is_exported_unless_it_is_from_a_secret(whole):
    *_, event = whole.see(stories.WORK.after(-1))
    assert event.body.current["resources"] == {"Deployment/shop/web": {"feedback": {"ready": 3}}}
    whole.see(stories.WORK.first | stories.work_status(replicas=987654, kind="Secret"))
    assert "987654" not in whole.published()


def test_a_work_whose_status_is_about_an_older_spec_is_not_called_healthy(whole):
    work = stories.WORK.first | conditions(
        condition("Applied", observedGeneration=1), condition("Available")
    )
    whole.see(work | {"metadata": work["metadata"] | {"generation": 2}})
    assert (whole.state(work).status, whole.state(work).healthy) == ("Updating", None)


def test_a_report_tells_of_each_cluster_with_that_clusters_labels(whole):
    whole.see(ManagedCluster("a", {"env": "prod"}), stories.APPLICATION_SET.after(0))
    both = stories.report(a=("OutOfSync", "Healthy"), b=("Synced", "Healthy"))
    event, *_ = whole.see(stories.APPLICATION_SET.first | both)
    assert (event.subject, event.body.cluster_labels) == ("a", {"env": "prod"})
    assert (event.body.previous["sync"], event.body.current["sync"]) == ("Synced", "OutOfSync")
    assert whole.state(stories.APPLICATION_SET.first).status == "OutOfSync"


def kubernetes_event(about, reason, count=1, scope=None):
    involved = {key: about[key] for key in ("apiVersion", "kind")} | about["metadata"]
    event = thing("v1", "Event", f"e-{reason}", involvedObject=involved, reason=reason, count=count)
    event["metadata"]["annotations"] = {"cgu.openshift.io/event-type": scope} if scope else {}
    return event


def test_kubernetes_events_are_passed_on_unless_we_derive_them(whole):
    cluster, upgrade = ManagedCluster().snapshot(), stories.UPGRADE.first
    events = whole.see(
        kubernetes_event(thing("v1", "Pod", "web"), "Pulled"),
        kubernetes_event(cluster, "Imported"),
        kubernetes_event(cluster, "AvailableUnknown"),
        kubernetes_event(cluster, "Importing"),
        kubernetes_event(cluster, "Importing"),
        kubernetes_event(cluster, "Importing", count=2),
        kubernetes_event(upgrade, "CguSuccess", scope="global"),
        kubernetes_event(upgrade, "CguSuccess", scope="cluster"),
        kubernetes_event(upgrade, "CguTimedout", scope="batch"),
    )
    assert [(each.reason, each.subject, each.body.object.kind) for each in events] == [
        ("Importing", "edge-1", "ManagedCluster"),
        ("Importing", "edge-1", "ManagedCluster"),
        ("CguBatchTimedout", "apps/wave-1", "ClusterGroupUpgrade"),
    ]
    assert len(whole.topic) == 2


def test_kinds_of_one_name_are_told_apart_by_their_group(defining):
    kinds = defining("{apiVersion: operators.coreos.com/v1alpha1, kind: Subscription}").kinds
    assert len({kind.label for kind in kinds}) == len(kinds)
    [named] = registry.kinds_named("--kind", ["subscription.operators.coreos.com"], kinds)
    assert named.group == "operators.coreos.com"
    with pytest.raises(UsageError, match="more than one group"):
        registry.kinds_named("--kind", ["subscriptions"], kinds)
