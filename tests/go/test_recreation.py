"""An agent gathers five seconds of changes in one bundle, which does not say their order."""

import json

import pytest

from tests.go.wire import changed, sample

OLD, NEW = (f"00000000-0000-4000-8000-00000000000{n}" for n in (1, 2))


def cluster(name, claim, life):
    claims = [{"name": "id.k8s.io", "value": claim}]
    metadata = {"name": name, "uid": life, "labels": {"life": life}}
    return {"metadata": metadata, "status": {"clusterClaims": claims}}


def policy(uid):
    return {"metadata": {"namespace": "sec", "name": "again", "uid": uid}}


def clusters(version, **bundle):
    return changed(sample(14), bundle, extversion=f"1.{version}")


def policies(version, **bundle):
    return changed(sample(15), bundle, extversion=f"1.{version}")


def verdicts(version, uid, **lists):
    return changed(sample(6), [{"policyId": uid, **lists}], extversion=f"1.{version}")


@pytest.mark.parametrize("field", ["create", "update", "resync"])
@pytest.mark.parametrize("list_first", [False, True])
@pytest.mark.parametrize("entry", [{}, {"id": OLD}], ids=json.dumps)
def test_a_policy_that_is_deleted_and_made_again_is_the_new_one(reader, field, list_first, entry):
    reader.east(policies(1, update=[policy(OLD)]), verdicts(1, OLD, nonCompliantClusters=["c1"]))
    news = [
        policies(2, delete=[{"ns": "sec", "name": "again", **entry}], **{field: [policy(NEW)]}),
        verdicts(2, NEW, compliantClusters=["c2"]),
    ]
    assert not reader.east(*(reversed(news) if list_first else news))
    assert reader.fields("policies", "policyId") == [NEW]
    assert reader.verdicts() == {("again", "c2"): "Compliant"}


def test_a_policy_that_we_never_saw_before_it_was_made_again_is_there(reader):
    reader.east(policies(1, delete=[{"ns": "sec", "name": "again"}], update=[policy(NEW)]))
    assert reader.fields("policies", "policyId") == [NEW]


@pytest.mark.parametrize(("name", "claim"), [("c1", OLD), ("c1", NEW), ("renamed", OLD)])
@pytest.mark.parametrize("entry", [{}, {"id": OLD}], ids=json.dumps)
def test_a_cluster_that_is_detached_and_imported_again_is_the_new_one(reader, name, claim, entry):
    reader.east(clusters(1, update=[cluster("c1", OLD, "first")]))
    bundle = {"delete": [{"name": "c1", **entry}], "update": [cluster(name, claim, "second")]}
    assert not reader.east(clusters(2, **bundle))
    shown = reader.fields("clusters", "name", "clusterId", "labels")
    assert shown == [(name, claim, {"life": "second"})]


def test_a_resync_does_not_bring_back_what_its_bundle_deletes(reader):
    """It lists an object that waits for a finalizer, whose delete the agent has just added."""
    leaving = cluster("c1", OLD, "first")
    reader.east(clusters(1, update=[leaving]), policies(1, update=[policy(OLD)]))
    reader.east(
        clusters(2, resync=[leaving], delete=[{"id": OLD, "name": "c1"}]),
        policies(2, resync=[policy(OLD)], delete=[{"ns": "sec", "name": "again"}]),
    )
    assert reader.rows("clusters") == reader.rows("policies") == []
