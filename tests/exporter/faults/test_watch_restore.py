"""A real etcd goes back to a backup, under a running exporter."""

import pytest

from fleetwire_exporter.kinds import KINDS, MANAGED_CLUSTER
from fleetwire_exporter.kube.client import HubClient
from tests.exporter.faults.rig import SECOND, Rig, complains, names
from tests.exporter.faults.test_watch import disconnect
from tests.objects import ClusterDeployment, ManagedCluster, Policy
from tests.servers.api_server import ApiServer
from tests.servers.kube_client import OWN_CRDS
from tests.servers.proxy import FaultProxy
from tests.servers.waiting import eventually


@pytest.fixture(scope="module")
def restorable_api():
    with ApiServer(crds=OWN_CRDS) as api:
        api.client.install_crds()
        yield api


@pytest.fixture
def rig(hub, breakable_kafka, restorable_api, tmp_path):
    restorable_api.client.clear()
    with FaultProxy(restorable_api.port) as hub_proxy:
        yield Rig(hub, breakable_kafka, restorable_api, hub_proxy, tmp_path)


def revision(rig):
    page = rig.client.request("GET", f"{MANAGED_CLUSTER.path}?limit=1")
    return int(page["metadata"]["resourceVersion"])


def count_past(rig, target):
    """With writes that no watch of ours sees."""
    while (now := revision(rig)) <= target:
        rig.client.patch("Namespace", "default", {"metadata": {"labels": {"at": str(now)}}})
    return target


def etcd_alone_goes_back(rig, backup):
    rig.api.etcd.restore(backup)
    eventually(rig.api.is_ready)


@pytest.mark.slow
def test_danger_changes_after_a_restore_arrive_and_are_only_the_true_ones(rig):
    kept, gone = rig.add_clusters("kept", "gone")
    install = ClusterDeployment("gone").begin_attempt(10).complete(2000).mark_installed()
    replica = Policy(cluster="gone").report("Compliant", 1).report("NonCompliant", 2)
    install.write(rig.client), replica.write(rig.client)
    backup = rig.api.snapshot()
    with rig.running(kinds=KINDS) as exporter:
        gone.delete(rig.client), install.delete(rig.client), rig.add_clusters("late")
        rig.expect({"gone": ["Detached"], "late": ["Imported"]})
        replica.delete(rig.client)
        count_past(rig, revision(rig) + 60)
        rig.expect({"gone": ["Detached", "Removed"], "late": ["Imported"]})
        rig.add_clusters("last")
        eventually(lambda: "last" in rig.transitions())
        rig.api.restore(backup)
        kept.available(5).write(rig.client)
        told = {"late": ["Imported", "Detached"], "last": ["Imported", "Detached"]}
        told |= {"kept": ["Available"], "gone": ["Detached", "Removed", "Restored", "NonCompliant"]}
        rig.expect(told)
        eventually(lambda: not exporter.problems())
        gone.delete(rig.client)
        rig.expect(told | {"gone": [*told["gone"], "Detached"]}, timeout=10)
    ids = [event["id"] for event in rig.events()]
    assert len(set(ids)) == len(ids)


def test_danger_a_restore_while_the_exporter_is_stopped_imports_only_what_is_new(rig):
    _, gone = rig.add_clusters("kept", "gone")
    backup = rig.api.snapshot()
    rig.once(kinds=KINDS)
    gone.delete(rig.client)
    rig.once(kinds=KINDS)
    rig.api.restore(backup)
    rig.add_clusters("new")
    rig.once(kinds=KINDS)
    gone.delete(rig.client)
    rig.once(kinds=KINDS)
    assert rig.transitions() == {"gone": ["Detached", "Restored", "Detached"], "new": ["Imported"]}
    assert len({event["id"] for event in rig.events()}) == 4


def test_danger_a_restored_hub_that_has_counted_past_our_cursor_is_listed(rig):
    [a] = rig.add_clusters("a")
    backup = rig.api.snapshot()
    cursor = count_past(rig, revision(rig) + 30)
    with rig.running(kinds=KINDS) as exporter:
        disconnect(rig, exporter)
        rig.api.restore(backup)
        rig.client.list("ManagedCluster")  # its cache begins here, so our cursor is not too old
        a.available(5).write(rig.client)
        count_past(rig, cursor + 10)
        rig.hub_proxy.heal()
        eventually(lambda: not exporter.problems())
        rig.expect({"a": ["Available"]}, timeout=10)


@pytest.mark.slow
def test_danger_a_restore_under_a_running_api_server_is_named_and_invents_nothing(rig, monkeypatch):
    monkeypatch.setattr(MANAGED_CLUSTER, "page_objects", 2)
    *_, z = rig.add_clusters("a", "b", "c", "z")
    backup = rig.api.snapshot()
    with rig.running(kinds=KINDS, watch_timeout=2 * SECOND) as exporter:
        count_past(rig, revision(rig) + 60)
        rig.add_clusters("late")
        rig.expect({"late": ["Imported"]})
        undone = revision(rig)
        etcd_alone_goes_back(rig, backup)
        complains(exporter, "ManagedCluster", "restart it")
        z.available(5).write(rig.client)
        told = {"late": ["Imported", "Detached"], "z": ["Available"]}
        rig.expect(told)
    with rig.running(ready=False, kinds=KINDS, watch_timeout=2 * SECOND) as exporter:
        complains(exporter, "ManagedCluster", "restart it")
        count_past(rig, undone)
        eventually(lambda: not exporter.problems())
        z.silent(9).write(rig.client)
        rig.expect(told | {"z": ["Available", "Unavailable"]})
    rig.api.restart()


def test_danger_a_restore_that_broke_no_watch_and_left_no_lower_revision_is_found(rig, monkeypatch):
    [a] = rig.add_clusters("a")
    backup = rig.api.snapshot()
    with rig.running(kinds=KINDS, watch_timeout=12 * SECOND):
        a.available(5).write(rig.client)
        rig.expect({"a": ["Available"]})
        with monkeypatch.context() as unwatched:
            unwatched.setattr(
                "fleetwire_exporter.kube.rewind_monitor.RewindMonitor._look", lambda _: None
            )
            undone = revision(rig)
            etcd_alone_goes_back(rig, backup)
            ManagedCluster("b").imported(1).write(rig.client)
            count_past(rig, undone + 5)
        eventually(lambda: rig.transitions().get("b") == ["Imported"], timeout=20)
    rig.api.restart()


def test_watching_for_a_restore_lists_nothing_while_there_is_none(rig, monkeypatch):
    asked, request = [], HubClient.request

    def recorded(client, method, path, query=None, **options):
        asked.append(query or {})
        return request(client, method, path, query, **options)

    first, second, *_ = rig.add_clusters(*names(5))
    with rig.running(kinds=KINDS, watch_timeout=SECOND) as exporter:
        monkeypatch.setattr(HubClient, "request", recorded)
        first.available(5).write(rig.client), second.delete(rig.client)
        eventually(lambda: sum("fieldSelector" in each for each in asked) >= 12)
        assert not exporter.problems()
    assert {each["limit"] for each in asked if "limit" in each} == {1}
