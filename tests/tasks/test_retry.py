"""Failed installs on a real API server. The tests play Hive, which does not run here."""

import json
import signal
import subprocess
import sys
from datetime import timedelta

import pytest

from tests.exporter.faults.rig import documented_rules as exporter_rules
from tests.support import ROOT
from tests.tasks.site import documented_rules

ALLOWED = "ClusterDeployment.hive.openshift.io:*"
OTHER_REGION = {"spec": {"platform": {"aws": {"region": "eu-north-1"}}}}
HIVE = "hive.openshift.io/v1"


def killed_at(site, step, allowed=ALLOWED):
    export = ["export", *site.flags, "--kubeconfig", site.kubeconfig, "--once"]
    flags = ["--allow-tasks", allowed, "--kind", "ClusterDeployment"]
    command = [sys.executable, "-m", "tests.tasks.dying", str(step), *map(str, export), *flags]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert result.returncode == -signal.SIGKILL, result.stderr


def history(site, since):
    """Every creation and removal of a ClusterDeployment, as the API server recorded them."""
    query = {"watch": "true", "resourceVersion": since, "timeoutSeconds": 1}
    path = f"/apis/{HIVE}/namespaces/{site.hub}/clusterdeployments"
    events = map(json.loads, site.client.http.get(path, params=query).text.splitlines())
    return [each["type"] for each in events if each["type"] in ("ADDED", "DELETED")]


def hold(site, finalizers):
    changes = {"metadata": {"finalizers": finalizers}}
    site.client.patch("ClusterDeployment", site.hub, changes, site.hub)


@pytest.mark.slow
def test_a_retry_re_creates_exactly_once_with_the_agent_killed_at_each_step(site):
    failed = site.failed_install(clusterMetadata=_what_hive_noted())
    old = failed["metadata"]["uid"]
    site.owned_by(failed, "Secret", "install-config")
    task = site.ask("retry-provision", failed, OTHER_REGION)

    def hub_has():
        uid = (site.deployment() or {"metadata": {}})["metadata"].get("uid")
        return uid, site.owners("Secret", "install-config")

    killed_at(site, 1)  # the intent is saved
    assert (hub_has(), site.outcomes(task)) == ((old, [old]), ["running Started"])
    killed_at(site, 2)  # the Secret is set free
    assert hub_has() == (old, [])
    killed_at(site, 4)  # the delete
    assert hub_has() == (None, [])
    site.once()  # a start with the wrong flags must not lose the saved spec
    killed_at(site, 2)  # the create
    new = hub_has()[0]
    assert new not in (None, old)
    killed_at(site, 2)  # the Secret has its owner again, and the result is not committed
    assert hub_has() == (new, [new])
    site.send(task)
    site.once(ALLOWED)

    assert site.outcomes(task) == ["applied Recreated"]
    assert site.news_of(task).count("TaskApplied") == 1
    assert history(site, failed["metadata"]["resourceVersion"]) == ["DELETED", "ADDED"]
    spec = {name: value for name, value in failed["spec"].items() if name != "clusterMetadata"}
    assert site.deployment()["spec"] == spec | OTHER_REGION["spec"]
    assert "status" not in site.deployment()


def _what_hive_noted():
    return {"clusterID": "a", "infraID": "b", "adminKubeconfigSecretRef": {"name": "admin"}}


def test_a_patch_that_a_kill_cut_short_is_not_run_again(site):
    site.client.create(site.config())
    task = site.ask("patch", site.config(), {"data": {"count": "1"}}, force_conflicts=True)
    killed_at(site, 2, "ConfigMap:*")
    site.client.patch("ConfigMap", "settings", {"data": {"count": "2"}}, site.hub)
    site.once("ConfigMap:*")
    assert (site.outcomes(task), site.read()["data"]) == (["failed Interrupted"], {"count": "2"})


def test_a_retry_waits_for_hive_keeps_what_it_needs_and_has_a_cap(site):
    token = site.api.service_account(site.hub, exporter_rules("ClusterRole") + documented_rules())
    site.kubeconfig = site.api.kubeconfig(site.folder / "agent", token=token)
    failed = site.failed_install()
    site.owned_by(failed, "MachinePool", "workers", HIVE)
    site.owned_by(failed, "Secret", "merged-pull-secret")
    hold(site, ["hive.openshift.io/deprovision"])
    with site.running(ALLOWED):
        task = site.ask("retry-provision", failed, max_retries=1, lifetime=timedelta(minutes=5))
        site.expect(task, "running Deprovisioning")
        site.expect(site.ask("retry-provision", failed), "refused Terminating")
        site.expect(site.ask("cancel", cancels=task.id), "refused Begun")
        hold(site, None)
        site.expect(task, "applied Recreated")
        assert site.owners("MachinePool", "workers") == [site.deployment()["metadata"]["uid"]]
        assert site.owners("Secret", "merged-pull-secret") == [failed["metadata"]["uid"]]

        again = site.fail()
        site.expect(site.ask("retry-provision", failed), "refused Replaced")
        site.expect(site.ask("retry-provision", again, max_retries=1), "refused TooManyRetries")
        site.expect(site.ask("clean-up", again), "applied Deleted")
    assert site.deployment() is None


def test_a_retry_that_could_not_end_well_deletes_nothing(site):
    failed, busy = site.failed_install(), site.install("busy").write(site.client)
    by_agents = {"group": "a.b", "version": "v1", "kind": "AgentClusterInstall", "name": "a"}
    agents = site.failed_install("agents", clusterInstallRef=by_agents)
    key = {"installerEnv": [{"name": "AWS_SECRET_ACCESS_KEY", "value": "swordfish"}]}
    unnamed = {"installerEnv": [{"name": "BLOB", "value": "Swordfish1" * 7}]}
    before = site.client.list("ClusterDeployment", site.hub)
    tasks = {
        "refused NotFailed": site.ask("retry-provision", busy),
        "refused Unsupported": site.ask("retry-provision", agents),
        "refused Invalid": site.ask("retry-provision", failed, {"status": {}}),
        "failed Invalid": site.ask("retry-provision", failed, {"metadata": {"labels": {"a": "?"}}}),
        "checked Recreated": site.ask("retry-provision", failed, OTHER_REGION, dry_run=True),
    }
    more = [
        site.ask("clean-up", busy),
        site.ask("retry-provision", failed, {"spec": {"provisioning": key}}),
    ]
    blob = site.ask("retry-provision", failed, {"spec": {"provisioning": unnamed}}, dry_run=True)
    site.once(ALLOWED)
    assert site.outcomes(blob) == ["refused Unsupported"]
    assert site.outcomes(*tasks.values(), *more) == [*tasks, *list(tasks)[:2]]
    assert "swordfish" not in site.published()

    unsafe = [each for each in documented_rules() if "secrets" not in each["resources"]]
    token = site.api.service_account(site.hub, exporter_rules("ClusterRole") + unsafe)
    blind = site.ask("retry-provision", failed)
    site.once(ALLOWED, kubeconfig=site.api.kubeconfig(site.folder / "agent", token=token))
    assert site.outcomes(blind) == ["refused Forbidden"]
    assert site.client.list("ClusterDeployment", site.hub) == before
