"""Which changes of a cluster's labels are told."""

import json

import pytest

from fleetwire_exporter.changes import ChangeSet
from fleetwire_exporter.kinds.filters import ObjectFilter
from fleetwire_exporter.publish.batch import OutgoingBatch
from fleetwire_exporter.publish.wire import encode_batch
from fleetwire_runtime.selectors import Selector
from fleetwire_schemas.formats import Encoding
from fleetwire_schemas.state import Heartbeat
from tests.exporter.core import Core, words
from tests.objects import EPOCH, ClusterDeployment, ManagedCluster

ADD_ON = "feature.open-cluster-management.io/addon-work-manager"
SET = "cluster.open-cluster-management.io/clusterset"
UNDETECTED = {"cloud": "auto-detect", "vendor": "auto-detect"}


def known(core, labels):
    cluster = ManagedCluster(labels=labels).imported(1)
    core.see(cluster)
    return cluster


def test_a_relabelling_has_both_whole_sets_and_names_what_a_person_changed(core):
    cluster = known(core, {"env": "test", "tier": "1"})
    assert core.see(cluster.label({ADD_ON: "available"})) == []
    [event] = core.see(cluster.label({"env": "prod", "tier": None, "gpu": "", "name": "edge-1"}))
    body = event.body
    assert (event.reason, event.subject) == ("LabelsChanged", "edge-1")
    assert body.previous_labels == {"env": "test", "tier": "1", ADD_ON: "available"}
    assert body.labels == body.cluster_labels == cluster.metadata["labels"]
    assert body.message == (
        'edge-1 is relabelled: env from "test" to "prod", gpu added, tier=1 removed'
    )


@pytest.mark.parametrize(
    ("before", "change"),
    [
        ({}, {"name": "edge-1", SET: "default", "clusterID": "1", ADD_ON: "unreachable"}),
        (UNDETECTED, {"cloud": "Amazon", "vendor": "OpenShift", "managed-by": "platform"}),
        ({"cloud": "Amazon", "vendor": "OpenShift"}, UNDETECTED),
        ({ADD_ON: "available"}, {ADD_ON: None}),
        ({}, {f"openshiftVersion{part}": "4" for part in ("", "-major", "-major-minor")}),
        ({}, {"lcm.openshift.io/ibgu-prep-completed": "", "microshiftVersion": "4.18"}),
        ({}, {"velero.io/backup-name": "b", "velero.io/restore-name": "r"}),
        ({}, {"ztp-running": ""}),
    ],
)
def test_what_the_hubs_controllers_write_is_kept_and_not_told(core, before, change):
    cluster = known(core, before)
    assert core.see(cluster.label(change)) == []
    assert core.differ.joins.cluster("edge-1").labels == cluster.metadata["labels"]


@pytest.mark.parametrize(
    ("before", "change"),
    [
        ({SET: "default"}, {SET: "prod"}),
        ({SET: "prod"}, {SET: "default"}),
        ({SET: "prod"}, {SET: None}),
        ({"ztp-running": ""}, {"ztp-running": None, "ztp-done": ""}),
        ({"cloud": "Other"}, {"cloud": "BareMetal"}),
        ({}, {"managed-by": "platform"}),
        ({}, {"velero.io/exclude-from-backup": "true"}),
    ],
)
def test_what_a_person_changes_or_waits_for_is_told_once(core, before, change):
    cluster = known(core, before).label(change)
    assert words(core.see(cluster) + core.see(cluster) + core.relist(cluster)) == ["LabelsChanged"]


def test_each_change_has_its_own_id_and_the_same_one_when_it_is_made_again():
    core = Core()
    cluster = known(core, {"env": "a"})
    ids = [core.see(cluster.label({"env": env}))[0].id for env in "ba"]
    committed = dict(core.topic)
    [lost] = core.see(cluster.label({"env": "b"}))
    core.topic = committed
    core.restart()
    assert [event.id for event in core.relist(cluster)] == [lost.id]
    assert len({*ids, lost.id}) == 3


def test_in_a_gap_it_follows_the_import(core):
    cluster, installer = ManagedCluster(), ClusterDeployment()
    core.see(cluster, installer)
    cluster.label({"env": "prod"}).imported(9).available(10)
    events = core.relist(cluster, installer.begin_attempt(1).complete(5))
    assert words(events)[1:] == ["ProvisionCompleted", "Imported", "Available", "LabelsChanged"]
    assert all(each.body.cluster_labels == each.body.labels == {"env": "prod"} for each in events)


def test_none_in_a_baseline_at_a_filters_edge_or_while_detaching():
    core = Core(filters=ObjectFilter(selectors={"ManagedCluster": Selector.parse("export")}))
    cluster = known(core, {})
    for change in ({"export": "yes"}, {"export": None}, {"export": "yes", "env": "a"}):
        assert core.see(cluster.label(change)) == []
    core.differ.ledger.start_new_baseline()
    assert core.relist(cluster.label({"env": "b"})) == []
    assert words(core.see(cluster.label({"env": "c"}).deleting(5))) == ["Detaching"]
    assert core.see(cluster.label({"env": "d"})) == []


def test_a_label_that_is_pushed_past_the_limit_has_not_changed(core):
    cluster = known(core, {f"key-{number:03}": "x" for number in range(256)})
    assert core.see(cluster.label({ADD_ON: "available"}), cluster.label({ADD_ON: None})) == []
    core.see(cluster.label({ADD_ON: "available"}))
    [event] = core.see(cluster.label(dict.fromkeys(cluster.metadata["labels"], "y")))
    assert len(event.body.message) <= 2000


def test_an_event_that_is_too_big_loses_all_three_sets_of_labels(core):
    cluster = known(core, {f"key-{number}": "x" * 60 for number in range(40)})
    change = core.change(cluster.label({"env": "prod"}))
    [result] = core.differ.diff(ChangeSet([change]), core.clocks)
    heartbeat = Heartbeat(id="1", time=EPOCH, instance="", hub_uid="", epoch="", count=0, digest="")
    [sent] = encode_batch(OutgoingBatch(result.events), "hub", heartbeat, 4096, Encoding()).events
    body = json.loads(sent.value)
    assert (body["trimmed"], body["message"]) == (True, "edge-1 is relabelled: env=prod added")
    assert not any(map(body.get, ("labels", "clusterLabels", "previousLabels")))
