"""Objects that know their cluster by something other than its name."""

import pytest

from tests.exporter.kinds.hub import Hub, reasons
from tests.exporter.kinds.stories import STORIES, argo, condition, conditions, thing
from tests.objects import ManagedCluster

SERVER = "https://api.edge-1.example.com:6443"


def hosted(cluster="web-prod"):
    status = conditions(condition("Available"))
    found = thing("hypershift.openshift.io/v1beta1", "HostedCluster", "web", **status)
    found["spec"] = {"platform": {"type": "AWS"}}
    found["metadata"]["annotations"] = {
        "cluster.open-cluster-management.io/managedcluster-name": cluster
    }
    return found


def application(server=SERVER, health="Degraded"):
    parts = {"spec": {"destination": {"server": server}}, **argo("Synced", health)}
    return thing("argoproj.io/v1alpha1", "Application", "guestbook", **parts)


def served_at(url, name="edge-1"):
    cluster = ManagedCluster(name, {"env": "prod"})
    cluster.spec["managedClusterClientConfigs"] = [{"url": url}]
    return cluster


def test_a_hosted_cluster_goes_by_the_name_of_its_managed_cluster(whole):
    told = whole.see(hosted(), ManagedCluster("web-prod").imported(9))
    assert reasons(told) == ["ProvisionStarted", "ProvisionCompleted", "Imported"]
    assert {(each.subject, each.cluster, each.body.cloud) for each in told} == {
        ("web-prod", "web-prod", "Amazon")
    }
    assert (told[0].body.object.name, told[1].body.message) == ("web", "web-prod is installed")
    assert whole.differ.joins.cluster("web") is None


def test_a_hosted_cluster_that_is_given_its_name_later_moves_with_no_event(whole):
    whole.see(hosted(cluster="web"))
    assert whole.see(hosted()) == []
    assert whole.differ.joins.cluster("web") is None
    assert whole.phase("web-prod") == "Provisioned"
    whole.see_deleted(hosted())
    assert whole.differ.joins.cluster("web-prod") is None


@pytest.mark.parametrize(
    ("configured", "destination"),
    [
        (SERVER, SERVER),
        (SERVER + "/", SERVER.upper()),
        ("https://edge-1.example.com", "https://admin:secret@edge-1.example.com:443/"),
    ],
)
def test_an_application_belongs_to_the_cluster_that_has_its_server(whole, configured, destination):
    whole.see(served_at(configured), served_at("https://api.edge-2.example.com:6443", "edge-2"))
    whole.restart()
    told = whole.see(application(destination))
    assert reasons(told) == ["ApplicationSynced", "ApplicationDegraded"]
    assert all((it.cluster, it.body.cluster_labels) == ("edge-1", {"env": "prod"}) for it in told)
    assert "secret" not in whole.published()


def test_an_application_finds_a_cluster_that_comes_later_and_keeps_one_that_goes(whole):
    assert {each.cluster for each in whole.see(application())} == {None}
    cluster = ManagedCluster().claim("apiserverurl.openshift.io", SERVER)
    assert whole.see(cluster) == []
    whole.restart()
    assert whole.state(application()).cluster == "edge-1"
    whole.see_deleted(cluster)
    [removed] = whole.see_deleted(application())
    assert (removed.reason, removed.cluster) == ("ApplicationRemoved", "edge-1")


@pytest.mark.parametrize("server", [SERVER, "https://kubernetes.default.svc", "https://[broken"])
def test_a_server_that_names_no_one_cluster_gives_none(whole, server):
    whole.see(served_at(SERVER), served_at(SERVER, "clone"))
    whole.see(served_at("https://kubernetes.default.svc", "local-cluster"))
    assert {each.cluster for each in whole.see(application(server))} == {None}


@pytest.mark.parametrize("story", STORIES.values(), ids=STORIES)
def test_every_event_about_a_cluster_has_its_labels_and_no_other_has_any(whole, story):
    named = play_through(Hub(), story)
    clusters = {event.cluster for event in named if event.cluster}
    whole.see(*(ManagedCluster(name, {"site": name}) for name in clusters))
    told = play_through(whole, story)
    assert told
    for event in told:
        assert event.body.cluster_labels == (event.cluster and {"site": event.cluster})


def play_through(hub, story):
    steps = [story.after(step) for step in range(len(story.steps))]
    return hub.see(story.first, *steps) + hub.settle()
