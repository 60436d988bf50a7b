import signal
from functools import partial

import pytest

from fleetwire.simulator.writer import LABEL
from fleetwire.simulator.writes import (
    AGENT_CLUSTER_INSTALL,
    CLUSTER_INSTANCE,
    CURATOR,
    KINDS,
    MANAGED_CLUSTER,
    POLICY,
)
from tests.servers.kube_client import UPSTREAM_CRDS
from tests.servers.waiting import eventually
from tests.support import Service, fleetwire

SMALL = ("--clusters", 4, "--policies", 1)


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
    assert len(hub_api.client.list("ManagedCluster")) >= 4


@pytest.mark.skipif(not UPSTREAM_CRDS.is_dir(), reason="it needs the upstream CRDs")
def test_plays_zero_touch_installs_and_curators_where_their_crds_are(hub_api, request):
    client, kinds = hub_api.client, (CLUSTER_INSTANCE, AGENT_CLUSTER_INSTALL, CURATOR)
    for kind in kinds:
        client.install_crd(UPSTREAM_CRDS / f"{kind.plural}.{kind.group}.yaml")
        request.addfinalizer(partial(client.remove_crd, kind.name))
    arguments = ("simulate", "--kubeconfig", hub_api.kubeconfig_path, "--policies", 0)
    with Service(*arguments, "--clusters", 8, "--speed", 5000) as simulate:
        eventually(lambda: "CuratorUpgradeCompleted" in simulate.stdout, timeout=60)
        assert simulate.stop(signal.SIGINT) == 0
    assert all(client.list(kind.name) for kind in kinds)
    statuses = [each["status"] for each in client.list(AGENT_CLUSTER_INSTALL.name)]
    assert {"totalPercentage": 100} in [each["progress"] for each in statuses]
    fleetwire(*arguments, "--clusters", 1, "--for", "0s")
    assert not client.list(CURATOR.name)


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
