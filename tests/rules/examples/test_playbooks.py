"""The examples' playbooks, on a real API server and with only the rights that the README lists."""

import json

import pytest

from fleetwire.testing import fleet_event
from fleetwire_consumers.rules.actions import Failed
from tests.objects import ClusterDeployment, ManagedCluster
from tests.rules.actions.support import firing, kafka_event, run
from tests.rules.examples.conftest import EXAMPLES, HIVE
from tests.support import cluster_event

LOG = "level=info msg=Password: hunter2\nlevel=error msg=quota {{ 6 * 7 }} exceeded"


@pytest.fixture
def play(inventory):
    def play(name, event, **extra_vars):
        arguments = {"name": name, "extra_vars": extra_vars, "post_events": True}
        fired = firing(event, hosts=["localhost"])
        return run("run_playbook", arguments, fired, inventory=inventory, rulebook_folder=EXAMPLES)

    return play


def reference(obj):
    names = {key: obj["metadata"].get(key) for key in ("namespace", "name", "uid")}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **names}


def joined(client, name):
    client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    return reference(ManagedCluster(name).write(client))


def delivered(client, name):
    works = client.list("ManifestWork", name)
    return {work["metadata"]["name"]: work["spec"]["workload"]["manifests"] for work in works}


def failed_install(client, name, stopped="True", **spec):
    deployment = ClusterDeployment(name, **spec)
    deployment.condition("ProvisionStopped", stopped, "LimitReached", 0, LOG)
    return reference(deployment.write(client))


def clean_up(play, failed, turned_on=True):
    play("recovery/clean-up.yml", {"hub": "hub-a", "object": failed}, clean_up=turned_on)


def test_day_2_delivers_valid_manifests_for_the_cloud(hub_api, inventory, run_example, snow):
    client = hub_api.client
    about = {"cloud": "Amazon", "object": joined(client, "on-aws")}
    event = fleet_event("ClusterAdded", hub="hub-a", cluster="on-aws", **about)
    run_example("day2", [event], "-i", inventory, rulebook="with-playbooks")
    assert snow.items[event.body.cluster_id]["values"]["name"] == "on-aws"
    works = delivered(client, "on-aws")
    assert works.keys() == {"day2-storage", "day2-agents", "day2-security", "day2-network"}
    assert works["day2-storage"][0]["provisioner"] == "ebs.csi.aws.com"
    assert "--tag=hub-a.on-aws" in json.dumps(works["day2-agents"])
    labels = client.get("ManagedCluster", "on-aws")["metadata"]["labels"]
    assert labels == {"security-baseline": "standard"}
    for name in ("day2-security", "day2-storage", "day2-network", "day2-agents"):
        for manifest in works[name]:
            stored = client.create(manifest)  # raises if the server finds it invalid
            if manifest["kind"] != "Namespace":
                client.delete(stored["kind"], *map(stored["metadata"].get, ("name", "namespace")))


def test_day_2_skips_storage_on_an_unknown_cloud_and_a_replaced_cluster_wholly(hub_api, play):
    event = kafka_event("on-metal", object=joined(hub_api.client, "on-metal"))
    earlier = kafka_event("on-metal", object=event["body"]["object"] | {"uid": "an-earlier-one"})
    play("day2/configure.yml", earlier, log_collector="logs.invalid")
    assert not delivered(hub_api.client, "on-metal")
    play("day2/configure.yml", event, log_collector="logs.invalid")
    assert delivered(hub_api.client, "on-metal").keys() == {
        "day2-agents",
        "day2-security",
        "day2-network",
    }


def test_recovery_gathers_diagnostics_and_then_cleans_up(hub_api, inventory, run_example, snow):
    client = hub_api.client
    failed = failed_install(client, "broken")
    labels = {f"{HIVE}/cluster-deployment-name": "broken"}
    provision = {
        "apiVersion": f"{HIVE}/v1",
        "kind": "ClusterProvision",
        "metadata": {"name": "broken-0-abcde", "namespace": "broken", "labels": labels},
        "spec": {"attempt": 0, "stage": "failed", "installLog": LOG},
    }
    client.create(provision)
    details = {"object": failed, "provision": {"attempt": 0, "failureReason": "Quota"}}
    event = cluster_event("hub-a", "broken", "ProvisionFailed", **details)
    flags = ("-i", inventory)
    run_example("recovery", [event, event], *flags, rulebook="with-playbooks", clean_up=True)
    [incident] = snow.incidents
    assert "Reason: Quota\nAttempts: 1" in incident["description"]
    _, diagnosis = incident["notes"]
    assert diagnosis.splitlines() == [
        "Conditions of ClusterDeployment broken/broken",
        "  ProvisionStopped: LimitReached",
        "    level=error msg=quota {{ 6 * 7 }} exceeded",
        "",
        "Attempt 1 (broken-0-abcde): failed",
        "    level=error msg=quota {{ 6 * 7 }} exceeded",
    ]
    assert not client.exists("ClusterDeployment", "broken", "broken")


def test_the_clean_up_spares_a_newer_install_of_the_same_name(hub_api, play):
    first = failed_install(hub_api.client, "again")
    hub_api.client.delete("ClusterDeployment", "again", "again")
    second = failed_install(hub_api.client, "again")
    clean_up(play, first)
    assert reference(hub_api.client.get("ClusterDeployment", "again", "again")) == second


def test_the_clean_up_spares_an_install_that_was_resumed(hub_api, play):
    clean_up(play, failed_install(hub_api.client, "resumed", stopped="False"))
    assert hub_api.client.exists("ClusterDeployment", "resumed", "resumed")


def test_the_clean_up_spares_an_install_whose_resources_would_be_orphaned(hub_api, play):
    clean_up(play, failed_install(hub_api.client, "preserved", preserveOnDelete=True))
    assert hub_api.client.exists("ClusterDeployment", "preserved", "preserved")


def test_the_clean_up_can_be_turned_off(hub_api, play):
    clean_up(play, failed_install(hub_api.client, "kept"), turned_on=False)
    assert hub_api.client.exists("ClusterDeployment", "kept", "kept")


def test_a_name_from_an_event_cannot_change_the_url(hub_api, play):
    failed = failed_install(hub_api.client, "other")
    with pytest.raises(Failed, match="fit for a URL"):
        clean_up(play, failed | {"name": "other?dryRun=All"})
