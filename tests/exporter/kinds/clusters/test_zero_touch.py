"""The objects of a zero-touch install are one cluster, with one story."""

import random
from collections import Counter

import pytest

from fleetwire_exporter.changes import ChangeSet, CompleteList
from fleetwire_exporter.explain.manifests import LoadedManifest
from fleetwire_exporter.explain.offline import explain
from fleetwire_schemas.state import InstallerState, ResourceState
from tests.exporter.kinds.hub import Hub, reasons
from tests.exporter.kinds.stories import HOSTED_SPEC, condition, conditions, thing
from tests.exporter.kinds.zero_touch import Site, installing
from tests.objects import ClusterDeployment, stamp

RESTORED = {"velero.io/restore-name": "restore"}
ENDINGS = {"complete": "ProvisionCompleted", "fail": "ProvisionFailed"}


def play(hub, writes):
    told = []
    for obj, deleted in writes:
        told += hub.see_deleted(obj) if deleted else hub.see(obj)
    return told


def after_a_gap(hub, *objects):
    changes = [hub.change(each) for each in objects]
    keys = {each.key for each in changes}
    listings = [CompleteList(kind, keys) for kind in hub.kinds if kind.is_cluster_part]
    return hub.deliver(ChangeSet(changes, listings, after_gap=True))


def steps(events):
    """A blocker reads as its cause, and progress as its stage."""
    return [
        (event.reason == "ProvisionBlocked" and it.failure_reason) or it.stage or event.reason
        for event in events
        if (it := event.body.provision)
    ]


def everything(site):
    return site.instance, site.agent, site.deployment, site.managed


def test_an_install_is_told_once_under_its_clusters_name(whole):
    site = installing(Site().invalid(10))
    site.stage("installing-pending-user-action", 600, 40, "the host booted the wrong disk")
    site.stage("installing", 700, 45).stage("finalizing", 800, 80).complete(900)
    told = play(whole, site.take())
    assert steps(told) == [
        *("ClusterInstanceValidatedFailed", "ValidationsFailing", "preparing-for-installation"),
        *("ProvisionStarted", "InstallationInProgress", "installing", "PendingUserAction"),
        *("installing-pending-user-action", "installing", "finalizing", "ProvisionCompleted"),
    ]
    assert {each.subject for each in told} == {"sno-1"}
    assert told[0].body.labels == {"site": "north"}
    waiting = told[7].body
    assert (waiting.type, waiting.provision.percent) == ("Warning", 40)
    assert waiting.message.endswith("waits for a person: the host booted the wrong disk")
    assert told[-1].body.object.kind == "ClusterDeployment"
    assert whole.differ.joins.installer("sno-1").openshift_id == "0f6c1a52"
    assert "marker" not in whole.published()


@pytest.mark.parametrize("seed", range(30))
def test_any_order_with_gaps_and_restarts_gives_one_start_and_one_end(whole, seed):
    chance, ending = random.Random(seed), sorted(ENDINGS)[seed % 2]
    site = getattr(installing(Site().invalid(10)), ending)(900)
    queues, latest = {}, {}
    for obj, _ in site.take():
        queues.setdefault(obj["kind"], []).append(obj)
    while kinds := [kind for kind, queue in queues.items() if queue]:
        kind = chance.choice(kinds)
        latest[kind] = queues[kind].pop(0)
        if chance.random() < 0.6:
            whole.see(latest[kind])
        elif chance.random() < 0.3:
            whole.restart()
            after_a_gap(whole, *chance.sample(list(latest.values()), len(latest)))
    after_a_gap(whole, *latest.values())
    counts = Counter(steps(whole.events))
    assert set(counts.values()) == {1}
    assert counts.keys() & {"ProvisionStarted", *ENDINGS.values()} == {
        *("ProvisionStarted", ENDINGS[ending])
    }


def test_what_a_watch_replays_after_a_gap_is_in_the_order_of_the_install(whole):
    writes = installing(Site().invalid(10)).complete(900).take()
    assert steps(after_a_gap(whole, *(obj for obj, _ in writes))) == [
        *("ClusterInstanceValidatedFailed", "ValidationsFailing", "ProvisionStarted"),
        *("preparing-for-installation", "installing", "InstallationInProgress"),
        "ProvisionCompleted",
    ]


def test_a_cancelled_install_is_one_blocker(whole):
    site = installing(Site())
    play(whole, site.take())
    assert steps(play(whole, site.cancel(600).take())) == ["InstallationCancelled"]


def test_a_pause_is_a_blocker_unless_a_failure_explains_it(whole):
    site = Site().invalid(10)
    whole.see(site.instance)
    site.instance.status["paused"] = {"reason": "deletion timed out", "timeSet": stamp(20)}
    assert whole.see(site.instance) == []
    assert steps(whole.see(site.render(60).instance)) == ["Paused"]


@pytest.mark.parametrize("kind", ["ClusterInstance", "AgentClusterInstall"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_an_object_that_is_explained_alone_tells_the_start_and_the_end(kind, ending):
    writes = getattr(installing(Site()), ending)(900).take()
    its = [LoadedManifest("file", obj) for obj, _ in writes if obj["kind"] == kind]
    for manifests in (its, its[-1:]):
        explained = explain(manifests, "hub")
        told = [each for each in steps(explained.events) if each.startswith("Provision")]
        assert told == ["ProvisionStarted", ENDINGS[ending]]
        assert [state["cluster"] for state in explained.states] == ["sno-1"]
    waiting = explain([each for each in its if "'ClusterNotReady'" in str(each.object)], "hub")
    assert waiting.states[0]["phase"] == "Pending"
    assert "ProvisionStarted" not in reasons(waiting.events)


def test_a_reinstall_is_a_new_install_of_the_same_request(whole):
    site = installing(Site()).complete(900)
    first = site.take()
    play(whole, first)
    assert steps(play(whole, site.ask_to_reinstall(2000, "Failed").take())) == [
        "ReinstallRequestProcessedFailed"
    ]
    gone = play(whole, site.ask_to_reinstall(2000).tear_down(2010).take())
    assert steps(gone) == []
    assert whole.differ.joins.installer("sno-1").phase == "Pending"
    again = installing(site, 2000).complete(2900).take()
    assert [each for each in steps(play(whole, again)) if each.startswith("Provision")] == [
        *("ProvisionStarted", "ProvisionCompleted")
    ]
    both = [obj for obj, _ in first + again if obj["kind"] == "ClusterInstance"]
    alone = explain([LoadedManifest("file", obj) for obj in both], "hub").events
    assert reasons(alone).count("ProvisionCompleted") == 2
    assert len({each.id for each in alone}) == len(alone)


def test_deleting_the_request_gives_one_teardown(whole):
    site = installing(Site()).complete(900)
    play(whole, site.take())
    told = whole.see(site.instance.deleting(1000)) + play(whole, site.tear_down(1010).take())
    assert whole.differ.joins.installer("sno-1").phase == "Deprovisioning"
    told += whole.see_deleted(site.instance)
    assert reasons(told) == ["Detaching", "Detached", "DeprovisionStarted", "Deprovisioned"]
    assert whole.differ.joins.installer("sno-1") is None


@pytest.mark.parametrize("labels", [RESTORED, {}], ids=["restored", "adopted"])
def test_an_install_from_before_gives_no_provision_event(whole, labels):
    site = Site().render(60)
    site.deployment.mark_installed().status["installedTimestamp"] = stamp(60)
    for each in everything(site):
        each.metadata["labels"] |= labels
    if not labels:
        whole.see(site.deployment)
    whole.see(site.instance, site.agent)
    site.agent.condition("SpecSynced", "False", "InputError", 70, "no pull secret")
    whole.see(site.invalid(70).instance, site.agent, site.deployment)
    site.instance.condition("Provisioned", "True", "Completed", 80)
    whole.see(site.instance, site.agent.condition("Completed", "True", "InstallationCompleted", 80))
    assert (whole.events, whole.phase("sno-1")) == ([], "Provisioned")


def test_a_hosted_cluster_tells_its_own_install_and_ends_the_requests(whole):
    site = Site()
    spec = HOSTED_SPEC | {"clusterID": "77aa"}
    hosted = thing("hypershift.openshift.io/v1beta1", "HostedCluster", "sno-1", "sno-1", spec=spec)
    told = whole.see(site.instance, hosted | conditions(condition("Available", minute=9)))
    assert steps(told) == ["ProvisionStarted", "ProvisionCompleted"]
    site.invalid(0).instance.status["conditions"][0]["lastTransitionTime"] = "2026-06-01T00:00:00Z"
    assert whole.see(site.instance) == []
    installer = whole.differ.joins.installer("sno-1")
    assert (installer.phase, installer.openshift_id) == ("Provisioned", "77aa")


def test_requests_that_go_while_their_clusters_stay_are_no_restore(whole):
    deployments = [ClusterDeployment(f"sno-{n}") for n in range(12)]
    whole.see(*deployments, *(Site(each.name).instance for each in deployments))
    assert after_a_gap(whole, *deployments) == []
    assert len(list(filter(None, whole.topic.values()))) == 12


def test_a_definition_keeps_its_kind_and_no_handover_invents_an_event(tmp_path):
    site = Site().invalid(10)
    definition = tmp_path / "instances.yaml"
    definition.write_text(
        f"{{apiVersion: {site.take()[0][0]['apiVersion']}, kind: ClusterInstance}}"
    )
    hub = Hub(definition)
    assert reasons(hub.see(site.instance)) == ["ClusterInstanceNotClusterInstanceValidated"]
    for watch, kept in (((), InstallerState), ((definition,), ResourceState)):
        hub.watch(*watch)
        assert after_a_gap(hub, site.instance) == []
        assert isinstance(hub.state(site.instance), kept)
        assert (hub.differ.joins.installer("sno-1") is None) == (kept is ResourceState)
