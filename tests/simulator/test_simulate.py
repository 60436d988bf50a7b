import signal

import pytest

from fleetwire.simulator.writer import LABEL
from fleetwire.simulator.writes import KINDS, MANAGED_CLUSTER, POLICY
from tests.servers.waiting import eventually
from tests.support import Service, fleetwire

SMALL = ("--clusters", 3, "--policies", 1)


def uids(hub_api):
    return {each["metadata"]["uid"] for kind in KINDS for each in hub_api.client.list(kind.name)}


def test_plays_a_labelled_fleet_and_replaces_it_on_the_next_run(hub_api):
    arguments = ("simulate", "--kubeconfig", hub_api.kubeconfig_path, *SMALL)
    with Service(*arguments, "--speed", 1000) as simulate:
        words = {"ProvisionCompleted", "ProvisionFailed", "NonCompliant", "Detached"}
        eventually(lambda: words <= set(simulate.stdout.split()), timeout=60)
        assert simulate.stop(signal.SIGINT) == 0
    for kind in KINDS:
        found = hub_api.client.list(kind.name)
        assert {each["metadata"]["labels"][LABEL] for each in found} == {"true"}
    first = uids(hub_api)
    fleetwire(*arguments, "--for", "0s")
    assert first.isdisjoint(uids(hub_api))
    assert len(hub_api.client.list("ManagedCluster")) >= 3


@pytest.mark.parametrize(
    ("kind", "metadata", "spec"),
    [
        (MANAGED_CLUSTER, {"name": "local-cluster"}, {"hubAcceptsClient": True}),
        (
            POLICY,
            {"name": "etcd-encryption", "namespace": "policies"},
            {"disabled": True, "policy-templates": []},
        ),
    ],
)
def test_leaves_alone_what_it_did_not_make(hub_api, kind, metadata, spec):
    header = {"apiVersion": kind.api_version, "kind": kind.name}
    theirs = hub_api.client.create(header | {"metadata": metadata, "spec": spec})
    result = fleetwire("simulate", "--kubeconfig", hub_api.kubeconfig_path, *SMALL, expect=1)
    assert f"{kind.name} {metadata['name']}, which the simulator did not make" in result.stderr
    assert hub_api.client.list(kind.name) == [theirs]
    assert len(uids(hub_api)) == 1


def test_never_takes_the_kubeconfig_of_the_environment(hub_api):
    result = fleetwire("simulate", expect=2, env={"KUBECONFIG": str(hub_api.kubeconfig_path)})
    assert "--kubeconfig" in result.stderr
    assert not uids(hub_api)
