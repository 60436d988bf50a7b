"""What a task may not destroy unless the hub's administrator has said so by name."""

from pathlib import Path

import pytest
import yaml

from fleetwire_exporter.tasks.actions.guards import CREATED_BY, PROTECTED, RETRIES
from tests.objects import ManagedCluster

CASES = Path(__file__).with_name("cases")
DEPLOYMENTS, CONFIGS = "ClusterDeployment:*", "ConfigMap:*"


def annotated(**annotations):
    return {"metadata": {"annotations": annotations}}


def manifest(site, name, **spec):
    """Of a ClusterDeployment, as a person would write it."""
    written = yaml.safe_load((CASES / "cleanup-unprotected.yaml").read_text())
    metadata = {"name": name, "namespace": site.hub}
    return written | {"metadata": metadata, "spec": written["spec"] | spec, "status": None}


def test_a_clean_up_has_the_guards_of_a_retry(site):
    def case(name):
        written = yaml.safe_load((CASES / f"cleanup-{name}.yaml").read_text())
        written["metadata"] |= {"name": name, "namespace": site.hub, "uid": None}
        written["spec"].pop("clusterMetadata", None)  # Hive's own CRD wants more of it
        return site.client.create(written)

    pool = {"namespace": "pools", "poolName": "a"}
    failed = [*map(case, ("preserve", "agent")), site.failed_install("pooled", clusterPoolRef=pool)]
    failed += [site.failed_install("protected"), case("unprotected")]
    site.client.patch("ClusterDeployment", "protected", annotated(**{PROTECTED: "True"}), site.hub)
    tasks = [site.ask("clean-up", each) for each in failed]
    site.once(DEPLOYMENTS)
    refusals = [*["refused Unsupported"] * 3, "refused Protected"]
    assert site.outcomes(*tasks) == [*refusals, "applied Deleted"]
    assert len(site.client.list("ClusterDeployment", site.hub)) == 4


def test_deleting_what_others_made_or_an_installed_cluster_must_be_named(site):
    def outcomes(*allowed):
        tasks = [site.desire("delete", each) for each in (config, joined, dump, ours, unfinished)]
        site.once(DEPLOYMENTS, CONFIGS, "ManagedCluster:*", *allowed)
        messages.extend(site.results()[each.id].message for each in tasks)
        return [each.split()[1] for each in site.outcomes(*tasks)]

    config, messages = site.client.create(site.config()), []
    joined = ManagedCluster(site.hub, {"env": "prod"}).imported(1).write(site.client)
    dump = site.client.create(manifest(site, "theirs", installed=True))
    ours, unfinished = manifest(site, "ours", installed=True), manifest(site, "unfinished")
    site.desire("apply", ours, unfinished)
    site.once(DEPLOYMENTS)

    assert outcomes() == [*["NotAllowed"] * 4, "Deleted"]
    [refusal] = [it for it in site.events() if it["object"]["kind"] == "ManagedCluster"]
    assert (refusal["kind"], refusal["clusterLabels"]) == ("Task", {"env": "prod"})
    assert messages[2].endswith(f"hive.openshift.io:{site.hub}:delete-any,delete-installed")
    any_of = (f"{each}:delete-any" for each in (CONFIGS, DEPLOYMENTS, "ManagedCluster:*"))
    assert outcomes(*any_of) == ["Deleted", *["NotAllowed"] * 3, "Absent"]
    assert outcomes(f"{DEPLOYMENTS}:delete-installed")[2:4] == ["NotAllowed", "Deleted"]
    assert outcomes(f"{DEPLOYMENTS}:delete-any,delete-installed")[2] == "Deleted"


def test_a_namespace_is_not_deleted_with_a_cluster_in_it(site):
    def namespace(name):
        return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f"{site.hub}-{name}"}}

    names = ("full", "protected", "empty")
    site.desire("apply", *map(namespace, names))
    site.once("Namespace:*")
    for name, annotations in (("full", {}), ("protected", {PROTECTED: "true"})):
        cluster = manifest(site, "theirs")
        cluster["metadata"] |= {"namespace": f"{site.hub}-{name}", "annotations": annotations}
        site.client.create(cluster)
    tasks = [site.desire("delete", namespace(name)) for name in names]
    site.once("Namespace:*")
    assert site.outcomes(*tasks) == ["refused NotAllowed", "refused Protected", "applied Deleted"]
    assert "the ClusterDeployment theirs" in site.results()[tasks[0].id].message


def test_named_verbs_allow_no_others(site):
    failed = site.failed_install()
    tasks = [
        site.ask("diagnose", failed),
        site.ask("patch", failed, annotated(a="b")),
        site.ask("clean-up", failed),
        site.desire("apply", manifest(site, "new")),
        site.desire("delete", failed),
        site.desire("apply", site.config() | {"kind": "NotYetServed"}),
    ]
    typo = site.send(site.order("diagnose").task(site.target(failed, namespace=None)))
    site.once(f"ClusterDeployment:{site.hub}:diagnose")
    assert site.outcomes(*tasks) == ["applied Diagnosed", *["refused NotAllowed"] * 5]
    assert site.results()[typo.id].message.endswith("this kind needs a namespace")


@pytest.mark.parametrize("verbs", ["", ":apply,patch,retry-provision,lift-guards"])
def test_a_change_that_would_lift_a_guard_must_be_named(site, verbs):
    guarded = manifest(site, "guarded", installed=True, preserveOnDelete=True)
    guarded["metadata"] |= {"annotations": {PROTECTED: "true", RETRIES: "3"}, "finalizers": ["a/b"]}
    site.desire("apply", guarded)
    site.once(DEPLOYMENTS)
    theirs, failed = site.client.create(site.config(a="b")), site.failed_install()
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"}
    self_deleting = annotated(**{"hive.openshift.io/delete-after": "1s"})
    changes = [
        {"spec": {"installed": False}},
        {"spec": {"preserveOnDelete": None}},
        annotated(**{PROTECTED: "false"}),
        annotated(**{RETRIES: None}),
        self_deleting,
        {"metadata": {"finalizers": []}},
        {"metadata": {"ownerReferences": [owner]}},
    ]
    dry = {"dry_run": True, "force_conflicts": True}
    tasks = [site.ask("patch", guarded, each, **dry) for each in changes]
    tasks += [
        site.ask("patch", theirs, annotated(**{CREATED_BY: "fleetwire"}), **dry),
        site.ask("patch", theirs, changes[-1], **dry),
        site.ask("retry-provision", failed, self_deleting, **dry),
        site.desire("apply", manifest(site, "guarded", installed=True), **dry),
    ]
    harmless = site.ask("patch", guarded, {"spec": {"powerState": "Hibernating"}})
    site.once(DEPLOYMENTS + verbs, CONFIGS + verbs)
    results = site.results()
    expected = "checked" if verbs else "refused"
    assert [results[each.id].status for each in tasks] == [expected] * len(tasks)
    assert verbs or all(results[each.id].message.endswith(":lift-guards") for each in tasks)
    assert site.outcomes(harmless) == ["applied Patched"]


def test_a_patch_does_not_make_a_persons_copy_ours(site):
    copy = site.config(a="b")
    copy["metadata"]["annotations"] = {CREATED_BY: "fleetwire"}
    site.ask("patch", site.client.create(copy), annotated(a="b"))
    delete = site.desire("delete", copy)
    site.once(CONFIGS)
    assert site.outcomes(delete) == ["refused NotOurs"]
