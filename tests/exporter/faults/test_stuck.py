"""What the probes say of a loop that has stopped going round."""

import threading
import time

import pytest

from fleetwire_exporter.session import Session
from fleetwire_runtime import watchdog
from tests.exporter.faults.rig import IMPATIENT, complains
from tests.servers.waiting import eventually

PATIENCE = 0.5


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(watchdog, "PATIENCE_SECONDS", PATIENCE)


@pytest.mark.slow
def test_a_stuck_loop_shows_and_calls_for_a_restart_only_while_its_servers_answer(rig, monkeypatch):
    released = threading.Event()
    with rig.running() as exporter:
        try:
            monkeypatch.setattr(Session, "_commit_if_due", lambda _: released.wait())
            [problem] = eventually(watchdog.stuck, timeout=10)
            assert "the exporter has been stuck" in problem
            exporter._raise_if_cancelled()  # as the thread that carries out tasks does
            assert watchdog.stuck()
            eventually(watchdog.hopeless, timeout=30)
            for proxy in (rig.hub_proxy, rig.kafka.proxy):
                proxy.cut()
                eventually(lambda: not watchdog.hopeless(), timeout=30)
                proxy.heal()
                eventually(watchdog.hopeless, timeout=30)
        finally:
            released.set()
        eventually(lambda: not watchdog.stuck())


@pytest.mark.slow
def test_neither_an_outage_nor_standing_by_calls_for_a_restart(rig):
    elect = {"leader_elect": True, "lease_namespace": "default", "properties": IMPATIENT}
    [cluster] = rig.add_clusters("a")
    with rig.running(**elect) as leader:
        eventually(lambda: rig.state_topic in rig.kafka.topics() and rig.is_synced())
        with rig.running(**elect):
            rig.kafka.proxy.cut()
            cluster.available(5).write(rig.client)
            complains(leader, "cannot use Kafka")
            assert not watchdog.hopeless()
            rig.kafka.proxy.heal()
            rig.expect({"a": ["Available"]})
            for _ in range(20):
                assert not watchdog.hopeless()
                time.sleep(PATIENCE / 5)
