"""Two exporters, one Lease."""

import signal

import pytest

from fleetwire_runtime.errors import Failure
from tests.exporter.faults.rig import SECOND, complains, documented_rules
from tests.servers.freezing import freeze
from tests.servers.waiting import eventually
from tests.support import probe

FLAGS = ("--leader-elect", "--lease-duration", "4s")
SHORT = {"leader_elect": True, "lease_duration": 4 * SECOND}
LONG = {"leader_elect": True, "lease_duration": 600 * SECOND}


def holder(rig):
    return rig.client.get("Lease", f"fleetwire-{rig.hub}", "default")["spec"].get("holderIdentity")


def leader(rig, other_than=None):
    """Waits for the lease's holder to have synced, and returns its name."""

    def synced():
        beats = rig.heartbeats() if rig.state_topic in rig.kafka.topics() else []
        last = beats[-1] if beats else None
        return last and last.healthy and other_than != last.instance == holder(rig) and last

    return eventually(synced, interval=0.2).instance


def authors(rig):
    return {event["clusterName"]: event["reportingInstance"] for event in rig.events()}


@pytest.mark.slow
def test_w8_the_standby_publishes_what_changed_after_the_leader_was_killed(rig):
    with rig.process(*FLAGS) as doomed:
        first = leader(rig)
        with rig.running(**SHORT):
            rig.add_clusters("a")
            rig.expect({"a": ["Imported"]})
            doomed.kill()
            rig.add_clusters("b")
            rig.expect({"a": ["Imported"], "b": ["Imported"]})
            assert authors(rig) == {"a": first, "b": leader(rig, other_than=first)}


def test_a_clean_stop_hands_over_without_waiting_for_the_lease_to_lapse(rig):
    with rig.process("--leader-elect", "--lease-duration", "10m") as leaving:
        first = leader(rig)
        with rig.running(**LONG):
            assert leaving.stop() == 0
            leader(rig, other_than=first)
    assert holder(rig) is None


@pytest.mark.parametrize("transactions", [True, False])
def test_a_leader_that_was_frozen_writes_nothing_when_it_wakes(rig, transactions):
    with rig.process(*FLAGS, *([] if transactions else ["--no-transactions"])) as frozen:
        first = leader(rig)
        with rig.running(transactions=transactions, **SHORT):
            freeze(frozen.process.pid)
            rig.add_clusters("a")
            second = leader(rig, other_than=first)
            frozen.process.send_signal(signal.SIGCONT)
            eventually(lambda: frozen.stderr.count("standing by") == 2)
            assert probe(frozen.port, "/readyz") == (200, "ok\n")
            assert holder(rig) == second
            assert frozen.stop() == 0
    assert [each["reportingInstance"] for each in rig.events("read_uncommitted")] == [second]
    writers = [each.instance for each in rig.heartbeats()]
    assert first not in writers[writers.index(second) :]


def test_w9_a_leader_that_cannot_renew_stops_first_and_campaigns_again(rig):
    reading = documented_rules("ClusterRole")
    account, kubeconfig = rig.account(reading + documented_rules("Role"))
    with rig.running(kubeconfig=kubeconfig, heartbeat_every=SECOND / 5, **SHORT) as cut_off:
        first = leader(rig)
        with rig.running(**SHORT):
            rig.api.set_rules(account, reading)
            complains(cut_off, "cannot use the lease", "403")
            second = leader(rig, other_than=first)
            lease = rig.client.get("Lease", f"fleetwire-{rig.hub}", "default")["spec"]
            last_write = max(each.time for each in rig.heartbeats() if each.instance == first)
            assert last_write.isoformat() < lease["acquireTime"]
            rig.add_clusters("a")
            eventually(lambda: authors(rig) == {"a": second})
            assert cut_off.problems()
            rig.api.set_rules(account, reading + documented_rules("Role"))
        assert leader(rig, other_than=second) == first


def test_a_standby_that_starts_while_the_hub_is_away_waits_for_it(rig, caplog):
    caplog.set_level("DEBUG", "fleetwire_runtime.startup")
    rig.hub_proxy.cut()
    with rig.running(ready=False, **LONG):  # and one that is stopped meanwhile ends well
        eventually(lambda: "not reachable yet" in caplog.text)
    caplog.clear()
    with rig.running(ready=False, **LONG) as exporter:
        eventually(lambda: "not reachable yet" in caplog.text)
        assert exporter.problems()
        rig.hub_proxy.heal()
        leader(rig)


def test_once_takes_a_free_lease_and_leaves_a_live_leader_alone(rig):
    rig.once(**LONG)
    assert holder(rig) is None
    stopped = rig.heartbeats()[-1].instance
    with rig.running(**SHORT):
        running = leader(rig, other_than=stopped)
        with pytest.raises(Failure, match=f"{running} holds the lease"):
            rig.once(**SHORT)
        assert holder(rig) == running


def test_once_waits_out_a_dead_leader(rig):
    spec = {"holderIdentity": "dead", "leaseDurationSeconds": 1}
    metadata = {"name": f"fleetwire-{rig.hub}", "namespace": "default"}
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}
    rig.client.create(lease | {"spec": spec})
    rig.once(**LONG)
    assert rig.heartbeats()[-1].healthy
