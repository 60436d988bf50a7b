"""Faults of a real API server."""

import pytest
import yaml

from fleetwire_exporter.kube.watcher import Watcher
from fleetwire_runtime.errors import Failure
from tests.exporter.core import Core
from tests.exporter.faults.rig import SECOND, complains, documented_rules, names
from tests.objects import ClusterDeployment, ManagedCluster, Policy
from tests.servers.waiting import eventually

LIFE = ["ProvisionStarted", "ProvisionCompleted", "Imported"]


def without(plural):
    return [rule for rule in documented_rules("ClusterRole") if plural not in rule["resources"]]


def reconnect(rig, exporter):
    rig.hub_proxy.heal()
    eventually(lambda: not exporter.problems())


def disconnect(rig, exporter):
    rig.hub_proxy.cut()
    for kind in ("ManagedCluster", "ClusterDeployment", "Policy"):
        complains(exporter, kind, "cannot reach the hub")


@pytest.mark.slow
def test_w1_danger_a_silent_connection_is_noticed_and_loses_nothing(rig):
    with rig.running(watch_timeout=SECOND) as exporter:
        rig.hub_proxy.go_silent()
        rig.add_clusters("a")
        complains(exporter, "ManagedCluster", "timed out")
        reconnect(rig, exporter)
        rig.expect({"a": ["Imported"]})


def test_w4_a_delete_during_an_expired_gap_or_a_stop_is_published(rig):
    _, b, _, d = rig.add_clusters(*"abcd")
    with rig.running() as exporter:
        disconnect(rig, exporter)
        b.delete(rig.client)
        rig.expire_history("ManagedCluster")
        reconnect(rig, exporter)
        rig.expect({"b": ["Detached"]})
    d.delete(rig.client)
    rig.once()
    assert rig.transitions() == {"b": ["Detached"], "d": ["Detached"]}
    assert rig.ledger().keys() == {"a", "c"}


def test_w5_a_relist_is_no_change(rig, monkeypatch):
    lists, listing = [], Watcher.listing
    monkeypatch.setattr(Watcher, "listing", lambda it: lists.append(it.kind.name) or listing(it))
    clusters = rig.add_clusters(*names(50))
    rig.once()
    with rig.running(relist_every=SECOND, watch_timeout=SECOND):
        eventually(lambda: lists.count("ManagedCluster") >= 5)
    assert sum(each.key() != b"heartbeat" for each in rig.state_records()) == 50
    clusters[7].available(5).write(rig.client)
    rig.once()
    assert rig.transitions() == {"edge-7": ["Available"]}


def test_w6_danger_a_403_is_named_and_is_never_an_empty_list(rig):
    replica = Policy(cluster="a").report("Compliant", 1)
    replica.write(rig.client)
    account, kubeconfig = rig.account(documented_rules("ClusterRole"))
    rig.once(kubeconfig=kubeconfig)
    rig.api.set_rules(account, without("policies"))
    with rig.running(ready=False, kubeconfig=kubeconfig) as exporter:
        complains(exporter, "Policy", "403", "policies")
        replica.report("NonCompliant", 2).write(rig.client)
        rig.add_clusters("b")
        rig.expect({"b": ["Imported"]})
        assert "policies.baseline" in rig.ledger()
        assert rig.heartbeats()[-1].watchers["Policy"].status == "failing"
        rig.api.set_rules(account, documented_rules("ClusterRole"))
        rig.expect({"a": ["NonCompliant"], "b": ["Imported"]})
        eventually(lambda: not exporter.problems())


def test_w7_a_rotated_token_needs_no_restart(rig):
    rules = documented_rules("ClusterRole") + documented_rules("Role")
    old, new = (rig.api.service_account(f"{rig.hub}-{age}", rules) for age in ("old", "new"))
    token = rig.folder / "token"
    token.write_text(old)
    config = yaml.safe_load(rig.kubeconfig.read_text())
    config["users"][0]["user"] = {"tokenFile": "token"}
    rig.kubeconfig.write_text(yaml.safe_dump(config))

    def lease():
        return rig.client.get("Lease", f"fleetwire-{rig.hub}", "default")["spec"]

    with rig.running(leader_elect=True, lease_duration=6 * SECOND, watch_timeout=SECOND):
        eventually(lambda: rig.metric("baselines_total", cause="first") and rig.heartbeats())
        token.write_text(new + "\n")
        rig.client.delete("ServiceAccount", f"{rig.hub}-old", "default")
        login = {"Authorization": f"Bearer {old}"}
        eventually(lambda: rig.client.http.get("/api", headers=login).status_code == 401)
        before = lease()
        rig.expire_history("ManagedCluster")
        rig.add_clusters("a")
        rig.expect({"a": ["Imported"]})
        eventually(lambda: lease()["renewTime"] > before["renewTime"])
        assert lease()["leaseTransitions"] == 0


def test_w11_kinds_come_and_go_without_a_restart(rig):
    def status(kind):
        return rig.heartbeats()[-1].watchers[kind].status

    rig.client.remove_crd("ClusterDeployment")
    with rig.running() as exporter:
        assert status("ClusterDeployment") == "absent"
        rig.add_clusters("a")
        rig.expect({"a": ["Imported"]})
        rig.client.remove_crd("Policy")
        eventually(lambda: status("Policy") == "absent" and not exporter.problems())
        rig.client.install_crds()
        ClusterDeployment("b").begin_attempt(1).write(rig.client)
        rig.expect({"a": ["Imported"], "b": ["ProvisionStarted"]})
        eventually(lambda: status("Policy") == "watching")


def test_danger_a_404_is_no_empty_list_for_a_kind_that_had_objects(rig):
    Policy(cluster="a").report("Compliant", 1).write(rig.client)
    rig.once()
    rig.client.remove_crd("Policy")
    with pytest.raises(Failure, match=r"Policy: the hub answers 404.*--accept-deletes"):
        rig.once()
    assert (rig.events(), list(rig.ledger())) == ([], ["policies.baseline"])
    rig.once(accept_deletes=True)
    assert (rig.transitions(), rig.ledger()) == ({"a": ["Removed"]}, {})


def test_w12_only_the_first_dot_parts_a_namespace_from_a_name(rig):
    rig.once()
    root = Policy("cis.v1.4", root_namespace="sec").write(rig.client)
    Policy("cis.v1.4", "a", root_namespace="sec").report("Compliant", 1).write(rig.client)
    rig.once()
    event, created = sorted(rig.events(), key=lambda each: each["reason"], reverse=True)
    [unsalted] = Core().see(Policy())
    assert created["current"]["templatesDigest"] != unsalted.body.current["templatesDigest"]
    assert (event["policyNamespace"], event["policyName"]) == ("sec", "cis.v1.4")
    assert event["policyId"] == root["metadata"]["uid"]


def live_through_a_life(rig):
    """The cluster's object first, so that neither list order nor write order gives the answer."""
    ManagedCluster("a").imported(3000).write(rig.client)
    installer = ClusterDeployment("a").begin_attempt(10).complete(2000).mark_installed()
    installer.write(rig.client)


def test_a_gap_goes_out_in_lifecycle_order_after_the_api_server_restarts(rig):
    with rig.running() as exporter:
        disconnect(rig, exporter)
        live_through_a_life(rig)
        rig.api.kill()
        rig.hub_proxy.heal()
        rig.api.start()
        rig.expect({"a": LIFE}, timeout=60)


def test_a_gap_that_the_hub_remembers_is_replayed_step_by_step(rig):
    with rig.running() as exporter:
        disconnect(rig, exporter)
        live_through_a_life(rig)
        [fleeting] = rig.add_clusters("fleeting")
        fleeting.delete(rig.client)
        reconnect(rig, exporter)
        rig.expect({"a": LIFE, "fleeting": ["Imported", "Detached"]})


def test_a_kind_that_answers_a_moment_late_keeps_its_place_in_the_order(rig, monkeypatch):
    monkeypatch.setattr("fleetwire_exporter.kube.reader._STRAGGLER_SECONDS", 30)
    rig.once()
    live_through_a_life(rig)
    account, kubeconfig = rig.account(without("clusterdeployments"))
    with rig.running(ready=False, kubeconfig=kubeconfig) as exporter:
        complains(exporter, "ClusterDeployment", "403")
        rig.api.set_rules(account, documented_rules("ClusterRole"))
        rig.expect({"a": LIFE})


def test_an_object_of_unexpected_shape_is_reported_and_counted_and_others_flow(rig, caplog):
    [odd] = rig.add_clusters("odd")
    with rig.running() as exporter:
        for status in ({"conditions": "none"}, {"conditions": "still none"}):
            rig.client.replace_status("ManagedCluster", "odd", status)
        rig.add_clusters("a")
        rig.expect({"a": ["Imported"]})
        assert rig.metric("refused_total", kind="ManagedCluster") == 2
        [line] = [each for each in caplog.messages if "not exported" in each]
        assert "/odd" in line
        assert "status.conditions" in line
        assert not exporter.problems()
        odd.available(5).write(rig.client)
        rig.expect({"a": ["Imported"], "odd": ["Available"]})
