"""What a Go manager's history, dashboards and alerts read of the dialect."""

import json
from datetime import UTC, datetime

import pytest

from fleetwire_consumers.toolkit.go.reading import read_events
from fleetwire_exporter.kube.client import HubClient
from fleetwire_exporter.publish.go import events
from fleetwire_exporter.publish.go.framing import Framer
from fleetwire_exporter.publish.go.hub_info import hub_info
from tests.exporter.core import Core
from tests.go.manager import Manager
from tests.go.wire import as_record
from tests.objects import Policy


def sent(native):
    unsent = [each for event in native for each in events.translate(event)]
    return list(events.messages(unsent, Framer("hub"), datetime.now(UTC), single=False))


def test_a_new_replica_is_only_said_to_be_propagated():
    manager = Manager("hub", sent(Core().see(Policy(cluster="edge-1"))))
    assert manager.types == ["event.localrootpolicy"]
    # A dashboard takes the last word for the cluster.
    [message] = manager.propagations
    assert message == "Policy policies/baseline was propagated to cluster edge-1"


@pytest.mark.parametrize("unknown", ["at first", "while a template is silent", "after a removal"])
def test_no_unknown_hides_the_days_violation(unknown):
    core, replica = Core(), Policy(cluster="edge-1", templates=("config", "other"))
    if unknown == "at first":
        core.see(replica)
    if unknown == "while a template is silent":
        core.see(replica.report("Compliant", 1, "other"))
    core.see(replica.report("NonCompliant", 2))
    if unknown == "after a removal":
        core.see_deleted(replica)
    assert "Unknown" in [event.body.compliance for event in core.events]
    assert list(Manager("hub", sent(core.events)).history.values()) == ["NonCompliant"]


def test_our_own_consumers_still_hear_of_a_removal_in_its_turn():
    core, replica = Core(), Policy(cluster="edge-1").report("NonCompliant", 1)
    core.see(replica), core.see_deleted(replica)
    core.see(Policy(cluster="edge-1", uid="again").report("Compliant", 2))
    heard = [it for each in sent(core.events) for it in read_events(as_record(each), "hub")]
    assert [it.transition for it in heard if it.reason == "PolicyStatusSync"] == [
        "NonCompliant",
        "Removed",
        "Compliant",
    ]


ROUTES = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "routes.route.openshift.io"},
    "spec": {
        "group": "route.openshift.io",
        "names": {"kind": "Route", "plural": "routes"},
        "scope": "Namespaced",
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}


def test_the_links_come_from_the_routes_that_an_agent_may_read(hub_api, tmp_path):
    client = HubClient(hub_api.kubeconfig_path, None)
    assert (hub_info(client).console_url, hub_info(client).grafana_url) == ("", "")
    (tmp_path / "crd").write_text(json.dumps(ROUTES))
    hub_api.client.install_crd(tmp_path / "crd")
    try:
        for namespace, name in (
            ("openshift-console", "console"),
            ("open-cluster-management-observability", "grafana"),
        ):
            route = {"apiVersion": "route.openshift.io/v1", "kind": "Route"}
            route["metadata"] = {"namespace": namespace, "name": name}
            hub_api.client.create(route | {"spec": {"host": f"{name}.example.com"}})
        info = hub_info(client)
    finally:
        hub_api.client.remove_crd("Route")
    assert info.console_url == "https://console.example.com"
    assert info.grafana_url == "https://grafana.example.com"
