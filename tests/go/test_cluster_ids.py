"""A native exporter's events, on a topic that a Go manager reads too."""

import json
import uuid
from datetime import UTC, datetime

import msgspec
import pytest

from fleetwire_exporter.diff.events import EventMaker, ObjectTransition
from fleetwire_exporter.diff.joins import Joins
from fleetwire_exporter.kinds.clusters.cluster_provision import ClusterProvision
from fleetwire_exporter.kinds.transitions import ClusterTransition, Occurrence
from fleetwire_exporter.publish.go.bundles import ManagerView
from fleetwire_exporter.publish.go.events import translate
from fleetwire_schemas.addresses import CONSOLE_CLAIM
from fleetwire_schemas.cloudevent import encode_event
from fleetwire_schemas.go.events import read_event
from fleetwire_schemas.go.objects import reduce_cluster
from fleetwire_schemas.ledger import ObjectKey, decode_state
from fleetwire_schemas.state import ResourceState
from fleetwire_schemas.vocabulary import ClusterReason
from tests.exporter.core import Core
from tests.go.manager import Manager
from tests.go.wire import changed, sample
from tests.objects import EPOCH, ManagedCluster, Policy

RECENTLY = int((datetime.now(UTC) - EPOCH).total_seconds()) - 600
A_UUID = "00000000-0000-4000-8000-00000000000a"


@pytest.mark.parametrize("claim", ["edge-1", "arn:aws:eks:eu-west-1:1:cluster/a", A_UUID])
def test_a_clusters_id_is_one_uuid_in_events_and_lists(reader, claim):
    core, cluster = Core(), ManagedCluster().claim("id.k8s.io", claim).imported(RECENTLY)
    core.now = RECENTLY + 10
    events = core.see(cluster, Policy(cluster="edge-1").report("NonCompliant", RECENTLY))
    reader.publish("hub", *((key, decode_state(value)) for key, value in core.topic.items()))
    core.restart()
    events += core.see_deleted(cluster)
    assert len(Manager("hub", map(encode_event, events)).events) == 2
    [listed] = reader.fields("clusters", "clusterId")
    assert (listed == claim) is (claim == A_UUID)
    for event in events:
        body = event.body.model_dump()
        assert (body["clusterId"], body.get("idClaim", listed)) == (listed, claim)
        assert ("idClaim" in body) is (claim != A_UUID)


def test_an_event_of_a_cluster_that_we_know_nothing_of_has_an_id_too():
    """The manager reads null as an empty id, which is no UUID either."""
    kind, now = ClusterProvision(), datetime.now(UTC)
    occurred = ObjectTransition(
        kind,
        ObjectKey(kind.resource, "edge-1", "edge-1-0-abcde"),
        ResourceState(uid="u", api_version="v1", cluster="edge-1"),
        ClusterTransition(ClusterReason.PROVISION_PROGRESS, Occurrence("1"), now, "a stage"),
        now,
    )
    made = EventMaker("hub", "test", Joins()).make(occurred, "epoch", now)
    assert len(Manager("hub", [encode_event(made)]).events) == 1


def test_an_agents_odd_id_is_one_uuid_in_events_and_lists_too(reader):
    claims = [{"name": "id.k8s.io", "value": "old-name"}]
    cluster = {"metadata": {"name": "c1"}, "status": {"clusterClaims": claims}}
    event = {"clusterName": "c1", "clusterId": "old-name", "reason": "Imported"}
    event["createdAt"] = datetime.now(UTC).isoformat()
    assert not reader.east(changed(sample(14), {"update": [cluster]}), changed(sample(10), [event]))
    [listed], [row] = reader.fields("clusters", "clusterId"), reader.rows("events")
    assert row["body"]["clusterId"] == listed == str(uuid.UUID(listed))
    assert row["body"]["idClaim"] == "old-name"


def test_openshifts_id_and_the_addresses_come_from_an_agent_and_through_the_dialect():
    cluster = ManagedCluster().claim("id.openshift.io", A_UUID)
    cluster.claim(CONSOLE_CLAIM, "https://console.example.com/?token=t")
    cluster.spec["managedClusterClientConfigs"] = [{"url": "https://me:pw@api.example.com:6443"}]
    core, view = Core(), ManagerView("hub")
    core.see(cluster)
    view.take(core.writes)
    for whole in (msgspec.json.encode(cluster.snapshot()), *view.clusters().values()):
        state = reduce_cluster(msgspec.Raw(whole)).state
        assert (state.openshift_id, state.console_url, state.api_url) == (
            A_UUID,
            "https://console.example.com/",
            "https://api.example.com:6443",
        )


def test_a_manager_takes_a_relabelling_and_our_readers_get_the_clusters_labels():
    core, cluster = Core(), ManagedCluster(uid=A_UUID)
    core.now = RECENTLY
    core.see(cluster)
    relabelled, created = core.see(cluster.label({"env": "prod"}), Policy(created=RECENTLY))
    assert len(Manager("hub", [encode_event(relabelled)]).events) == 1
    assert list(translate(created)) == []
    [(kind, body)] = translate(relabelled)
    as_first_released = {k: v for k, v in json.loads(body).items() if k != "clusterLabels"}
    for sent in (body, json.dumps(as_first_released)):
        read = read_event("hub", kind, EPOCH, msgspec.Raw(sent)).body
        assert (read.previous_labels, read.cluster_labels) == ({}, {"env": "prod"})
