"""An exporter that starts on the records that the first release wrote."""

import json

import pytest

from tests.exporter.core import words
from tests.objects import POLICY_PREFIX, ManagedCluster, Policy, stamp

CLUSTER = {
    "type": "cluster",
    "uid": "edge-1",
    "phase": "Importing",
    "createdAt": stamp(0),
    "labels": {"env": "test"},
    "announced": {"Imported": ["once", 0]},
    "joined": True,
    "joinedAt": stamp(1),
    "imported": True,
}
ROOTS = {
    "plain": {"severity": "high", "remediationAction": "inform"},
    "gatekeeper": {"remediationAction": "inform"},
    "twice": {},
}


@pytest.fixture
def objects(core):
    """By name, the objects that the ledger was written of."""
    records = {"ManagedCluster.cluster.open-cluster-management.io//edge-1": CLUSTER}
    for name, fields in ROOTS.items():
        key = f"Policy.policy.open-cluster-management.io/policies/{name}"
        records[key] = {"type": "policy", "uid": name, **fields}
    for key, state in records.items():
        core.topic[key] = json.dumps({"format": 1, "state": state}).encode()
    core.restart()

    roots = {name: Policy(name, uid=name) for name in ROOTS}
    constraint = roots["gatekeeper"].definition()
    constraint["metadata"]["annotations"] = {POLICY_PREFIX + "severity": "critical"}
    constraint["spec"] = {}
    twice = roots["twice"].edit("config", "config").specify(remediationAction=None)
    twice.definition(0)["spec"]["remediationAction"] = "enforce"
    twice.definition(1)["spec"] = {}
    cluster = ManagedCluster(labels={"env": "test"}, uid="edge-1").join(1)
    return roots | {"edge-1": cluster.claim("id.openshift.io", "own")}


def test_what_has_not_changed_gives_no_event_and_a_later_edit_does(core, objects):
    assert core.relist(*objects.values()) == []
    core.restart()
    assert core.relist(*objects.values()) == []
    assert words(core.see(objects["plain"].edit("config", "other"))) == ["PolicyChanged"]


def test_what_changed_during_the_upgrade_is_told_as_far_as_the_records_show_it(core, objects):
    objects["edge-1"].label({"env": "prod"})
    objects["plain"].edit("other").specify(remediationAction="enforce")
    objects["gatekeeper"].specify(disabled=True)
    del objects["twice"]
    relabelled, plain, gatekeeper, deleted = core.relist(*objects.values())
    assert (relabelled.body.previous_labels, deleted.reason) == ({"env": "test"}, "PolicyDeleted")
    assert gatekeeper.body.message == "Policy gatekeeper was changed: it was disabled"
    assert plain.body.previous == ROOTS["plain"] | {"disabled": False, "templatesDigest": None}
    assert plain.body.message == (
        "Policy plain was changed: its action went from inform to enforce; "
        "its severity went from high to low"
    )
