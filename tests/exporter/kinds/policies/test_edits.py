"""A root policy's own events."""

import json

import pytest

from tests.exporter.core import Core, words
from tests.objects import POLICY_PREFIX, ManagedCluster, Policy, moment, stamp

SECRET = "correct-horse"


def holding(root, value):
    secret = {"kind": "Secret", "stringData": {"pin": value}}
    root.definition()["spec"]["object-templates"] = [{"objectDefinition": secret}]
    return root


def written(root, at, by="kubectl", part="f:spec"):
    others = [it for it in root.metadata.get("managedFields", []) if it["manager"] != by]
    entry = {"manager": by, "time": stamp(at), "fieldsV1": {part: {}}}
    root.metadata["managedFields"] = [*others, entry]
    return root


def test_a_root_is_created_changed_and_deleted_and_no_template_leaves_the_hub(core):
    root = holding(Policy(created=7), SECRET).label({"team": "security"})
    [created] = core.see(root)
    [changed] = core.see(holding(root, SECRET + "!").specify(remediationAction="enforce"))
    assert SECRET not in repr(core.topic)
    [deleted] = core.see_deleted(root)
    assert SECRET not in repr(core.events)
    assert words(core.events) == ["PolicyCreated", "PolicyChanged", "PolicyDeleted"]
    assert {
        (it.type, it.subject, it.cluster, it.body.kind, it.body.namespace, it.body.name)
        for it in core.events
    } == {
        ("io.fleetwire.event.resource", "policies/baseline", None, "Policy", "policies", "baseline")
    }
    assert (created.body.created_at, deleted.body.labels) == (moment(7), {"team": "security"})
    assert (created.body.previous, deleted.body.current) == (None, None)
    before, after = changed.body.previous, changed.body.current
    assert (before, after) == (created.body.current, deleted.body.previous)
    assert before.pop("templatesDigest") != after["templatesDigest"]
    assert before == {"remediationAction": "inform", "severity": "high", "disabled": False}
    assert changed.body.message == (
        "Policy baseline was changed: its action went from inform to enforce; "
        "its templates were edited"
    )


@pytest.mark.parametrize(
    ("edit", "told"),
    [
        (lambda root: root.specify(disabled=True), "it was disabled"),
        (lambda root: root.edit("other"), "its severity went from high to low; its templates"),
        (lambda root: root.specify(dependencies=[{"name": "first"}]), "its templates were edited"),
        (lambda root: holding(root, ""), "its templates were edited"),
    ],
)
def test_the_message_says_what_changed(core, edit, told):
    root = Policy()
    core.see(root)
    [changed] = core.see(edit(root))
    assert changed.body.message.startswith(f"Policy baseline was changed: {told}")


def test_a_write_that_changes_nothing_that_the_policy_demands_is_no_edit(core):
    root = Policy()
    core.see(root)
    root.metadata["annotations"][POLICY_PREFIX + "trigger-update"] = "1"
    root.spec["policy-templates"][0] |= {"ignorePending": False, "extraDependencies": []}
    root.specify(remediationAction="inform", dependencies=[], hubTemplateOptions={})
    written(root, 5).overall("NonCompliant").label({"team": "security"})
    assert core.see(root, json.loads(json.dumps(root.snapshot(), sort_keys=True))) == []
    reordered = dict(reversed(root.definition().items()))
    root.spec["policy-templates"][0]["objectDefinition"] = reordered
    assert core.see(root) == []


def test_a_replica_tells_of_no_edit(core):
    replica = Policy(cluster="edge-1")
    core.see(replica)
    assert core.see(replica.specify(remediationAction="enforce")) == []


def test_an_edit_in_a_gap_has_the_time_of_its_write_if_the_hub_kept_one(core):
    root = written(Policy(), 0)
    core.see(root)
    written(written(root.specify(disabled=True), 50), 60, "propagator", "f:status")
    assert [event.body.created_at for event in core.relist(root)] == [moment(50)]
    del root.spec["disabled"]
    assert [event.body.created_at for event in core.relist(root)] == [moment(core.now)]


def test_each_edit_has_its_own_id_and_the_same_one_when_it_is_made_again():
    core, root = Core(), Policy()
    core.see(root)
    ids = [core.see(root.specify(disabled=each))[0].id for each in (True, False)]
    core.see(root.overall("Compliant"))
    committed = dict(core.topic)
    [lost] = core.see(root.specify(disabled=True))
    core.topic = committed
    core.restart()
    assert [event.id for event in core.relist(root)] == [lost.id]
    assert len({*ids, lost.id}) == 3


def test_a_root_that_is_made_again_in_a_gap_is_deleted_and_then_created(core):
    core.see(Policy(uid="first"))
    told = [(each.reason, each.body.object.uid) for each in core.relist(Policy(uid="second"))]
    assert told == [("PolicyDeleted", "first"), ("PolicyCreated", "second")]


def test_a_baseline_tells_nothing():
    core, edited = Core(baselined=False), Policy("edited")
    assert core.relist(edited, Policy("replaced"), Policy("deleted")) == []
    core.differ.ledger.start_new_baseline()
    others = Policy("replaced", uid="new"), Policy("new")
    assert core.relist(edited.specify(disabled=True), *others) == []
    assert words(core.see(edited.specify(disabled=False))) == ["PolicyChanged"]


def test_a_root_that_a_restore_of_etcd_brings_back_is_created_again_under_a_new_id(core):
    root = Policy()
    core.see(root)
    core.see_deleted(root)
    [back] = core.relist(root)
    assert (back.reason, back.body.created_at) == ("PolicyCreated", moment(core.now))
    core.see_deleted(root)
    assert len({event.id for event in core.events}) == 4


def test_a_digest_is_the_same_within_a_hub_and_cannot_be_made_without_its_uid():
    def digests(hub_uid):
        core = Core()
        core.differ.ledger.hub_uid = hub_uid
        events = core.see(Policy("one"), Policy("two"))
        return {event.body.current["templatesDigest"] for event in events}

    assert len(digests("east") | digests("east")) == 1
    assert len(digests("east") | digests("west") | digests("")) == 3


def test_a_policy_from_a_backup_is_news_only_on_a_hub_that_has_its_clusters(core):
    labels = {"velero.io/restore-name": "restore"}
    core.see(ManagedCluster("local-cluster", {"local-cluster": "true"}).imported(1))
    assert core.see(Policy("first").label(labels)) == []
    assert words(core.see(Policy("made-here"))) == ["PolicyCreated"]
    assert words(core.see(ManagedCluster(labels=labels).imported(2))) == ["Restored"]
    assert core.see(Policy("second").label(labels)) + core.tick(7200) == []
    assert words(core.see(Policy("copied").label(labels))) == ["PolicyCreated"]
