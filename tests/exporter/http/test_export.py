"""`export --to`, from a real API server and with no Kafka."""

import threading
from contextlib import contextmanager
from datetime import timedelta

import pytest
from prometheus_client import REGISTRY

from fleetwire_exporter.service import Exporter
from fleetwire_exporter.settings import ExportSettings, ReceiverSettings
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.kafka import KafkaSettings
from tests.exporter.faults.rig import complains
from tests.objects import ManagedCluster
from tests.servers.waiting import eventually
from tests.support import Service, fleetwire, fleetwire_json, in_thread

pytestmark = pytest.mark.usefixtures("forked_commands")


class Rig:
    def __init__(self, hub, api, listener, ledger):
        self.hub, self.api, self.listener, self.ledger = hub, api, listener, ledger
        self.command = ["export", "--hub", hub, "--kubeconfig", api.kubeconfig_path]
        self.command += ["--to", listener.url, "--ledger", ledger]

    def exporter(self, to=None, **settings):
        to = ReceiverSettings(url=self.listener.url, ledger=self.ledger, **to or {})
        usual = {"hub": self.hub, "kubeconfig": self.api.kubeconfig_path}
        return Exporter(ExportSettings(kafka=KafkaSettings(), to=to, **usual, **settings))

    def once(self, **settings):
        self.exporter(once=True, **settings).run(threading.Event())

    @contextmanager
    def running(self, **settings):
        exporter = self.exporter(**settings)
        with in_thread(exporter.run) as thread:
            eventually(lambda: not exporter.problems() or not thread.is_alive())
            yield exporter

    def add(self, name):
        """It gives Imported, then Available."""
        cluster = ManagedCluster(name).imported(1).available(2)
        self.write(cluster)
        return cluster

    def write(self, cluster):
        cluster.write(self.api.client)

    def expect(self, taken):
        def arrived():
            assert self.listener.taken() == taken

        eventually(arrived)

    def metric(self, name, **labels):
        return REGISTRY.get_sample_value(f"fleetwire_exporter_{name}", labels | {"hub": self.hub})


@pytest.fixture
def rig(hub, hub_api, listener, ledger):
    return Rig(hub, hub_api, listener, ledger)


UP = ["Imported", "Available"]


def test_the_baseline_is_silent_and_then_only_events_are_posted(rig, listener):
    old = rig.add("old")
    rig.once()
    assert listener.requests == []
    rig.write(old.silent(3))
    rig.add("new")
    rig.once()
    rig.once()
    assert listener.taken() == {"old": ["Unavailable"], "new": UP}
    assert len(listener.requests) == 3


def test_an_event_posted_before_a_kill_comes_again_under_its_id_and_then_its_reversal(
    rig, listener
):
    cluster = rig.add("edge")
    rig.once()
    rig.write(cluster.silent(3))
    dead = threading.Event()
    listener.answer = lambda _: dead.wait(60) and 202
    with Service(*rig.command):
        eventually(lambda: listener.requests)
    dead.set()
    rig.write(cluster.available(4))
    rig.once()
    first, again, reversal = listener.requests
    assert (first.headers, first.body) == (again.headers, again.body)
    assert (first.reason, reversal.reason) == ("Unavailable", "Available")


def test_an_outage_of_the_receiver_loses_no_step_even_across_a_restart(rig, listener, caplog):
    cluster = rig.add("edge")
    listener.answer = lambda _: 503
    with rig.running() as exporter:
        for at in (3, 5, 7):
            rig.write(cluster.silent(at))
            rig.write(cluster.available(at + 1))
        complains(exporter, "edge", "HTTP 503")
        eventually(lambda: exporter.update_gauges() or rig.metric("unsent_events") == 6)
    assert rig.metric("retries_total", source="receiver")
    assert caplog.text.count("waiting for the receiver") == 1
    with pytest.raises(Failure, match=r"HTTP 503.*6 in all"):
        rig.once(drain_timeout=timedelta(seconds=0.5))
    assert len({each.id for each in listener.requests}) == 1
    listener.answer = lambda _: 202
    with rig.running():
        rig.expect({"edge": ["Unavailable", "Available"] * 3})


def test_a_cluster_whose_event_fails_or_hangs_holds_up_no_other(rig, listener):
    mended = threading.Event()

    def answer(request):
        if request.cluster == "hanging":
            mended.wait(60)
        return 500 if request.cluster == "failing" and not mended.is_set() else 202

    listener.answer = answer
    with rig.running() as exporter:
        for name in ("failing", "hanging", "healthy"):
            rig.add(name)
        rig.expect({"healthy": UP})
        mended.set()
        rig.expect({"failing": UP, "hanging": UP, "healthy": UP})
        eventually(lambda: not exporter.problems())


def test_at_max_unsent_the_hubs_changes_wait_and_none_is_lost(rig, listener):
    cluster = rig.add("edge")
    listener.answer = lambda _: None
    with rig.running(to={"max_unsent": 1}) as exporter:
        rig.write(cluster.silent(3))
        complains(exporter, "no answer")
        rig.write(cluster.available(4))
        rig.write(cluster.silent(5))
        complains(exporter, "1 events are unsent")
        listener.answer = lambda _: 202
        rig.expect({"edge": ["Unavailable", "Available", "Unavailable"]})
        eventually(lambda: not exporter.problems())


def test_a_refused_event_is_kept_for_a_replay_and_holds_up_no_other(rig, listener):
    rig.once()
    refusals = {"a": 400, "b": 413, "c": 422}
    listener.answer = lambda it: (refusals[it.cluster], {}, "no") if it.reason == UP[0] else 202
    for name in refusals:
        rig.add(name)
    fleetwire(*rig.command, "--once")
    assert listener.taken() == {name: ["Available"] for name in refusals}
    on_it = ["--ledger", rig.ledger]
    with rig.running() as exporter:
        letters = {it["subject"]: it for it in fleetwire_json("dead-letters", "list", *on_it)}
        assert letters["a"]["reason"] == "HTTP 400 Bad Request: no"
        assert letters["a"]["event"]["data"]["reason"] == "Imported"
        listener.answer = lambda _: 202
        fleetwire("dead-letters", "drop", letters["c"]["id"], 99, *on_it, expect=1)
        fleetwire("dead-letters", "drop", letters["b"]["id"], *on_it)
        fleetwire("dead-letters", "replay", letters["a"]["id"], *on_it)
        rig.expect({"a": ["Available", "Imported"], "b": ["Available"], "c": ["Available"]})
        assert listener.requests[-1].id == letters["a"]["eventId"]
        exporter.update_gauges()
        assert rig.metric("dead_letters") == 1
        assert letters["c"]["eventId"] in fleetwire("dead-letters", "list", *on_it).stdout


def test_a_shared_setting_for_kafka_is_ignored_and_no_secret_is_logged(rig, listener):
    rig.once()
    rig.add("edge")
    listener.answer = lambda it: (401, {}, f"{it.headers['authorization']} at {it.path}")
    flags = ["--to", f"{listener.url}?sig=hunter3", "--once", "--drain-timeout", "1s"]
    env = {"FLEETWIRE_KAFKA": "unused.invalid:1", "FLEETWIRE_TO_TOKEN": "hunter2"}
    said = fleetwire(*rig.command, *flags, "--log-level", "debug", env=env, expect=1).stderr
    assert "kafka is ignored" in said
    assert "HTTP 401" in said.splitlines()[-1]
    assert "hunter" not in said


TO = "--to https://unused.invalid --ledger unused"


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--to https://unused.invalid", "--to needs --ledger"),
        ("--to-token-file a", "--to-token-file needs --to"),
        ("--max-unsent 1", "--max-unsent needs --to"),
        (f"{TO} --to https://me:hunter2@unused.invalid", "a login in the URL"),
        (f"{TO} --to unused.invalid:5000/hunter2", "expected a URL"),
        (f"{TO} --to http://unused.invalid:hunter2", "expected a URL"),
        (f"{TO} --to http://unused.invalid --to-ca a", "--to-ca is for TLS"),
        (f"{TO} --to-key a", "--to-key needs --to-cert"),
        (f"{TO} --kafka a:1", "--kafka does not go with --to"),
        (f"{TO} --format avro", "--format does not go with --to"),
        (f"{TO} --dialect globalhub", "--dialect does not go with --to"),
        (f"{TO} --allow-tasks ConfigMap:a", "--allow-tasks does not go with --to"),
        (f"{TO} --leader-elect", "--leader-elect does not go with --to"),
    ],
)
def test_a_wrong_call_of_to_names_its_flag(flags, said):
    stderr = fleetwire("export", "--hub", "east", *flags.split(), expect=2).stderr
    assert said in stderr
    assert "hunter2" not in stderr
