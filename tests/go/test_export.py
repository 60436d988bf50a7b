"""`export --dialect globalhub`, with a real hub and a Go hub user's rights."""

import base64
import threading
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from fleetwire_consumers.globalhub.service import GlobalHub
from fleetwire_exporter.dialect.link import Link
from fleetwire_exporter.dialect.settings import DialectSettings
from fleetwire_exporter.kinds import KINDS
from fleetwire_exporter.service import Exporter, ExportSettings
from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.cloudevent import Message
from fleetwire_schemas.topics import Topics
from tests.go.manager import Manager, compacted
from tests.go.reader import Reader
from tests.go.wire import SAMPLES, changed, fields, load
from tests.objects import ClusterDeployment, ManagedCluster, Policy
from tests.servers.topics import create_topic
from tests.servers.waiting import eventually
from tests.support import Service, fleetwire, in_thread, produce, read_topic

COMPARED = {
    "clusters": "hub name clusterId phase cloud region version labels",
    "policies": "hub namespace name policyId severity standards remediationAction nonCompliant",
    "compliance": "hub cluster policyNamespace policyName policyId compliance",
}


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def cluster(name, claim=None):
    made = ManagedCluster(name, {"env": "prod"}).imported(1).available(2)
    return made.claim("id.k8s.io", claim or str(uuid.uuid4()))


class Installation:
    """A Go installation's topics, user and Secret, under names of one test's own."""

    def __init__(self, kafka, api, hub, folder):
        self.kafka, self.api, self.hub, self.folder = kafka, api, hub, folder
        self.status, self.spec = f"go-{hub}.{hub}", f"spec-{hub}"
        for topic in (self.status, self.spec):
            create_topic(kafka, topic, {"cleanup.policy": "compact"})
        user = f"{hub}-kafka-user"
        kafka.grant(user, "topic", self.status, "WRITE")
        kafka.grant(user, "topic", self.spec, "READ", "DESCRIBE")
        kafka.grant(user, "group", hub.replace("-", "_"), "READ")
        login = kafka.mutual_tls_config(user)
        pems = {
            name: encoded(Path(login[f"ssl.{part}.location"]).read_text())
            for name, part in (
                ("ca.crt", "ca"),
                ("client.crt", "certificate"),
                ("client.key", "key"),
            )
        }
        written = {
            "bootstrap.server": login["bootstrap.servers"],
            "topic.status": self.status,
            "topic.spec": self.spec,
            "consumergroup.id": hub.replace("-", "_"),
            **pems,
        }
        self.text = "".join(f"{name}: {value}\n" for name, value in written.items())
        metadata = {"name": "transport-config", "namespace": hub}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
        api.client.create(secret | {"data": {"kafka.yaml": encoded(self.text)}})

    def write(self, *objects):
        for each in objects:
            each.write(self.api.client)

    def arguments(self):
        return [
            *("export", "--dialect=globalhub", f"--leaf-hub-name={self.hub}"),
            *(f"--pod-namespace={self.hub}", "--lease-duration=137"),
            *("--kubeconfig", self.api.kubeconfig_path, "--ledger", self.folder / "ledger"),
        ]

    def settings(self, **settings):
        settings = {"kafka": KafkaSettings(), "kinds": KINDS, "once": True} | settings
        return ExportSettings(hub=self.hub, kubeconfig=self.api.kubeconfig_path, **settings)

    def export(self, **settings):
        Exporter(self.settings(**settings)).run(threading.Event())

    def export_go(self, **dialect):
        self.export(
            dialect=DialectSettings(ledger=self.folder / "ledger", namespace=self.hub, **dialect)
        )

    def export_native(self):
        self.export(kafka=KafkaSettings(self.kafka.bootstrap), topics=self.topics("native"))

    def topics(self, dialect):
        return Topics(f"{dialect}-{self.hub}.", f"{dialect}-state-{self.hub}.")

    def records(self):
        found = read_topic(self.kafka.bootstrap, self.status)
        return [Message(each.key(), each.value(), each.headers()) for each in found]

    def manager(self):
        return Manager(self.hub, self.records())

    def our_view(self, dialect):
        database = str(self.folder / f"{dialect}.db")
        kafka = KafkaSettings(self.kafka.bootstrap)
        GlobalHub(kafka, database, topics=self.topics(dialect)).run_once(threading.Event())
        reader = Reader(database)
        with closing(reader.database):
            view = {what: fields(reader.rows(what), names) for what, names in COMPARED.items()}
            events = [row for row in reader.rows("events") if row["reason"] != "PolicyPropagation"]
            return view | {"events": fields(events, "type cluster reason transition message")}


@pytest.fixture
def go(secure_kafka, hub_api, hub, tmp_path):
    return Installation(secure_kafka, hub_api, hub, tmp_path)


def test_a_changing_fleet_fills_a_managers_tables_and_ours_as_the_native_dialect_does(go):
    one, two, odd = cluster("one"), cluster("two"), cluster("odd", claim="not-a-uuid")
    on_one, on_two = (Policy("a.b", name).report("Compliant", 3) for name in ("one", "two"))
    go.write(one, two, odd, ManagedCluster("waiting"), Policy("a.b"), on_one, on_two)
    go.export_native()
    with Service(*go.arguments()) as exporter:
        eventually(lambda: len(go.manager().verdicts) == 2)
        assert go.manager().clusters == ["odd", "one", "two"]

        go.write(on_one.report("NonCompliant", 4), ClusterDeployment("new").begin_attempt(5))
        eventually(lambda: go.manager().verdicts["a.b", "one"] == "NonCompliant")
        eventually(lambda: len(go.manager().events) >= 2)
        go.export_native()

        lists = go.manager().types.count("policy.localcompliance")
        _, resync = load(SAMPLES / "spec-resync.json")
        produce(go.kafka.bootstrap, go.spec, [changed(resync, b"{"), resync])
        eventually(lambda: go.manager().types.count("policy.localcompliance") == lists + 1)
        assert go.manager().types.count("managedhub.info") == 2
        exporter.kill()

    for gone in (on_two, two):
        gone.delete(go.api.client)
    go.write(one.silent(6), Policy("a.b", "odd").report("Pending", 7))
    go.export_go(single_events=True)
    go.export_native()

    records = go.records()
    managers = [Manager(go.hub, each) for each in (records, compacted(records))]
    for manager in managers:
        assert manager.clusters == ["odd", "one"]
        assert manager.verdicts == {("a.b", "one"): "NonCompliant", ("a.b", "odd"): "Pending"}
        assert manager.info
        assert manager.waiting is None
        reasons = {each["reason"] for each in manager.events.values()}
        assert reasons >= {"ProvisionStarted", "Detached", "Unavailable", "PolicyPropagation"}
    assert managers[0].events == managers[1].events
    ours = go.our_view("go")
    assert ours == go.our_view("native")
    assert [row[1] for row in ours["clusters"]] == ["new", "odd", "one", "waiting"]


@pytest.mark.parametrize("delivered", [False, True])
def test_a_crash_on_either_side_of_a_send_loses_and_invents_nothing(go, monkeypatch, delivered):
    last = cluster("last")
    go.write(last)
    go.export_go()
    last.delete(go.api.client)
    send = Link.send

    def crashing(link, messages):
        if b"Detached" not in messages[0].value:
            return send(link, messages)
        if delivered:
            send(link, messages)
        raise Failure("a crash")

    with monkeypatch.context() as patched:
        patched.setattr(Link, "send", crashing)
        with pytest.raises(Failure, match="a crash"):
            go.export_go()
    go.export_go()
    manager = go.manager()
    assert [each["reason"] for each in manager.events.values()] == ["Detached"]
    assert manager.clusters == []


def test_a_changed_secret_is_followed_when_kafka_stops_answering(go, monkeypatch):
    first_topic, send = go.status, Link.send

    def failing(link, messages):
        if link._transport.status_topic == first_topic:
            raise Unavailable("an outage")
        send(link, messages)

    settings = go.settings(once=False, dialect=DialectSettings(namespace=go.hub))
    with in_thread(Exporter(settings).run):
        eventually(lambda: "policy.localcompletecompliance" in go.manager().types)
        monkeypatch.setattr(Link, "send", failing)
        go.write(cluster("late"))
        go.status = f"{first_topic}-2"
        create_topic(go.kafka, go.status)
        go.kafka.grant(f"{go.hub}-kafka-user", "topic", go.status, "WRITE")
        data = {"kafka.yaml": encoded(go.text.replace(first_topic, go.status))}
        go.api.client.patch("Secret", "transport-config", {"data": data}, go.hub)
        eventually(lambda: go.manager().clusters == ["late"])
        eventually(lambda: "Imported" in [it["reason"] for it in go.manager().events.values()])


def test_a_missing_right_or_secret_is_named(go):
    with pytest.raises(Failure, match="the topic elsewhere must exist, and we need Write"):
        go.export_go(status_topic="elsewhere")
    with pytest.raises(Failure, match=f"cannot read the Secret {go.hub}/other"):
        go.export_go(secret="other")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--hub", "a", "--ledger", "file"], "--ledger needs --dialect"),
        (["--hub", "a", "--dialect", "globalhub", "--format", "avro"], "--format has no meaning"),
        (["--dialect", "globalhub"], "--hub"),
    ],
)
def test_a_wrong_call_names_its_flag(flags, said):
    assert said in fleetwire("export", *flags, expect=2).stderr
