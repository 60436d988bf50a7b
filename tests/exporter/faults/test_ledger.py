"""What the exporter does when the ledger and the hub do not belong together."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from fleetwire_exporter.session import Session
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.ledger import state_message
from tests.exporter.faults.rig import IMPATIENT, SECOND, complains, names
from tests.objects import EPOCH, ManagedCluster, Policy
from tests.servers.waiting import eventually
from tests.support import fleetwire, produce

KEY = "ManagedCluster.cluster.open-cluster-management.io//a"


def write_state(rig, key, value):
    produce(rig.kafka.bootstrap, rig.state_topic, [state_message(rig.hub, "x", key, value)])


def restore_id(message):
    return re.search(r"--restore-id (\w+)", str(message))[1]


DAMAGE = {
    "deleted": ("lost", lambda rig: rig.delete_topic(rig.state_topic)),
    "tombstone": ("contradicted", lambda rig: write_state(rig, KEY, None)),
    "garbage": ("contradicted", lambda rig: write_state(rig, "what is this", b"\xff")),
}


def test_danger_a_wrong_hub_under_the_same_name_exits_before_it_fences(rig, api_server):
    with rig.running():
        wrong = fleetwire(*rig.command("--kubeconfig", api_server.kubeconfig_path), expect=1)
        assert f"the name {rig.hub!r} belongs to another hub" in wrong.stderr
        rig.add_clusters("a")
        rig.expect({"a": ["Imported"]})
    assert rig.metric("retries_total", source="kafka") == 0
    replacement = {"kubeconfig": api_server.kubeconfig_path, "heartbeat_every": SECOND / 5}
    rig.once(rebaseline=True, **replacement)
    assert rig.transitions() == {"a": ["Imported"]}
    assert rig.heartbeats()[-1].hub_uid != rig.heartbeats()[0].hub_uid


def test_danger_a_left_over_rebaseline_takes_no_other_hubs_ledger(rig, api_server):
    wrong = {"kubeconfig": api_server.kubeconfig_path, "rebaseline": True}
    with rig.running(heartbeat_every=SECOND / 10):  # whose name a wrong --hub gives
        with pytest.raises(Failure, match="another hub"), rig.running(**wrong):
            pass
        with pytest.raises(Failure, match="still running"):
            rig.once(heartbeat_every=SECOND * 5, **wrong)
    rig.once(rebaseline=True)
    with pytest.raises(Failure, match="another hub") as refusal:
        rig.once(**wrong)
    assert len({each.hub_uid for each in rig.heartbeats()}) == 1
    assert rig.metric("retries_total", source="kafka") == 0

    named = {"restore_id": restore_id(refusal.value), "rebaseline": True}
    rig.once(**wrong | named)  # it was a second restore after all
    assert len({each.hub_uid for each in rig.heartbeats()}) == 2


def test_danger_a_fenced_exporter_exits(rig):
    with rig.process() as first, rig.running():
        rig.add_clusters("a")
        assert first.process.wait(30) == 1
        assert "another exporter has taken over" in first.stderr.splitlines()[-1]
        rig.expect({"a": ["Imported"]})


def test_danger_an_exporter_that_was_replaced_during_its_outage_fences_nobody(rig):
    direct = KafkaSettings(rig.kafka.bootstrap)
    first = rig.running(properties=IMPATIENT)
    with pytest.raises(Failure, match="has taken over"), first as cut_off:  # noqa: PT012
        rig.kafka.proxy.cut()
        rig.add_clusters("a")
        complains(cut_off, "cannot use Kafka")
        with rig.running(kafka=direct):
            rig.kafka.proxy.heal()
            complains(cut_off, "starting")
            rig.add_clusters("b")
            rig.expect({"a": ["Imported"], "b": ["Imported"]})


@pytest.mark.parametrize("flag", ["--rebaseline", "--accept-deletes"])
def test_danger_a_restored_hub_pauses_until_someone_decides(rig, flag):
    clusters = rig.add_clusters(*names(12))
    replica = Policy(cluster="edge-0").report("Compliant", 1)
    replica.write(rig.client)
    rig.once()
    for each in (*clusters[:10], replica):
        each.delete(rig.client)
    rig.add_clusters("edge-9")  # back with a new uid, as a restore leaves it
    with rig.running(ready=False, heartbeat_every=SECOND / 5) as exporter:
        complains(exporter, "paused: 10 of 12", "--rebaseline", "--accept-deletes")
        eventually(lambda: sum(bool(each.paused) for each in rig.heartbeats()) >= 3)
    with pytest.raises(Failure, match="paused"):
        rig.once()
    assert (rig.events(), len(rig.ledger())) == ([], 13)

    fleetwire(*rig.command("--once", flag))
    changes = {name: ["Detached"] for name in names(9)}
    changes |= {"edge-0": ["Detached", "Removed"], "edge-9": ["Detached", "Imported"]}
    assert rig.transitions() == (changes if flag == "--accept-deletes" else {})
    set_aside = {replica.name} if flag == "--rebaseline" else set()  # for its cluster's return
    assert rig.ledger().keys() == {"edge-9", "edge-10", "edge-11", *set_aside}
    assert rig.heartbeats()[-1].paused is None


def test_danger_a_left_over_rebaseline_applies_once(rig, caplog):
    rig.once(rebaseline=True)  # with nothing to decide
    rig.add_clusters("a")
    with rig.running(rebaseline=True):
        assert rig.transitions() == {"a": ["Imported"]}
    assert "--rebaseline is ignored" in caplog.text
    rig.add_clusters("b")
    with pytest.raises(Failure, match="--rebaseline is ignored") as ignored:
        rig.once(rebaseline=True)
    assert rig.transitions() == {"a": ["Imported"], "b": ["Imported"]}

    fleetwire(*rig.command("--once", "--rebaseline", "--restore-id", restore_id(ignored.value)))
    rig.once(rebaseline=True, restore_id=restore_id(ignored.value))
    # Desired tasks run again in each new epoch.
    assert len({each.epoch for each in rig.heartbeats()}) == 2


def test_danger_a_left_over_accept_deletes_covers_no_later_restore(rig):
    clusters = rig.add_clusters(*names(10))
    with rig.running(accept_deletes=True) as exporter:
        rig.hub_proxy.cut()
        rig.client.clear()
        rig.expire_history("ManagedCluster")
        rig.hub_proxy.heal()
        complains(exporter, "paused: 10 of 10", "--restore-id")
    with pytest.raises(Failure, match="paused") as pause:
        rig.once(accept_deletes=True)
    assert rig.transitions() == {}
    rig.once(accept_deletes=True, restore_id=restore_id(pause.value))
    assert rig.transitions() == {each.name: ["Detached"] for each in clusters}


def test_accept_deletes_is_not_spent_by_a_run_that_ends_before_its_first_sync(rig, monkeypatch):
    clusters = rig.add_clusters(*names(10))
    rig.once()
    rig.client.clear()
    with monkeypatch.context() as crashing:
        crashing.setattr(Session, "list_once", lambda *_: None)
        rig.once(accept_deletes=True)
    rig.once(accept_deletes=True)
    assert rig.transitions() == {each.name: ["Detached"] for each in clusters}


def test_deletes_that_a_watch_saw_pause_nothing(rig):
    clusters = rig.add_clusters(*names(10))
    with rig.running():
        rig.client.clear()
        rig.expect({each.name: ["Detached"] for each in clusters})


@pytest.mark.parametrize("while_running", [False, True])
@pytest.mark.parametrize("damage", DAMAGE)
def test_danger_a_damaged_ledger_gives_a_reported_baseline_and_no_storm(
    rig, caplog, damage, while_running
):
    cause, do_damage = DAMAGE[damage]
    rig.once()
    a, _ = rig.add_clusters("a", "b")
    rig.once()
    if not while_running:
        do_damage(rig)
    with rig.running(properties=IMPATIENT, heartbeat_every=SECOND / 2) as exporter:
        if while_running:
            do_damage(rig)
        eventually(lambda: rig.metric("baselines_total", cause=cause) and not exporter.problems())
        a.available(5).write(rig.client)
        rig.expect({"a": ["Imported", "Available"], "b": ["Imported"]})
    assert any("taking a new baseline" in each for each in caplog.messages)
    assert rig.ledger().keys() == {"a", "b"}


@pytest.mark.parametrize("key", [KEY, "heartbeat"])
def test_danger_a_newer_format_is_refused(rig, key):
    rig.once()
    write_state(rig, key, b'{"format":99,"state":{"anything":1}}')
    before = len(rig.state_records())
    with pytest.raises(Failure, match=r"a later release .* format 99"):
        rig.once()
    assert len(rig.state_records()) == before


def test_backfill_publishes_recent_history_at_the_first_sight_only(rig):
    now = (datetime.now(UTC) - EPOCH).total_seconds()
    ManagedCluster("old").imported(now - 90_000).write(rig.client)
    ManagedCluster("new").imported(now - 3600).write(rig.client)
    fleetwire(*rig.command("--once", "--backfill", "24h"))
    assert rig.transitions() == {"new": ["Imported"]}
    rig.once(backfill=timedelta(days=7))
    assert rig.transitions() == {"new": ["Imported"]}


def test_heartbeats_go_on_while_nothing_changes(rig):
    rig.add_clusters("a")
    with rig.running(heartbeat_every=SECOND / 5):
        before = len(rig.heartbeats())
        eventually(lambda: len(rig.heartbeats()) >= before + 3)
    *_, earlier, last = rig.heartbeats()
    assert last.time > earlier.time
    assert (last.count, last.digest, last.healthy) == (1, earlier.digest, True)
    assert last.hub_uid == rig.client.get("Namespace", "kube-system")["metadata"]["uid"]
    assert (rig.events(), list(rig.ledger())) == ([], ["a"])
