"""`export --dialect globalhub`, with a real hub and a Go hub user's rights."""

import base64
import threading
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from fleetwire_consumers.globalhub.service import GlobalHub
from fleetwire_exporter.kinds import KINDS
from fleetwire_exporter.ledger.ledger import Ledger
from fleetwire_exporter.publish.go.link import Link
from fleetwire_exporter.publish.ledger_file import LedgerFile
from fleetwire_exporter.service import Exporter, ExportSettings
from fleetwire_exporter.settings import GoSettings
from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.cloudevent import Message
from fleetwire_schemas.ledger import decode_state, encode_state
from fleetwire_schemas.state import PolicyState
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
HUB_ANNOTATION = "addon.open-cluster-management.io/on-multicluster-hub"
DESCRIPTION = "policy.open-cluster-management.io/description"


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
        self.export(go=GoSettings(ledger=self.folder / "ledger", namespace=self.hub, **dialect))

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


def test_a_manager_gets_the_metadata_that_it_reads_and_native_state_none_of_it(go):
    edge, root = cluster("edge"), Policy("limits")
    edge.metadata["annotations"] = {HUB_ANNOTATION: "true token=hunter2", "other": "private"}
    root.metadata["annotations"] |= {DESCRIPTION: "Limits password=hunter2", "other": "private"}
    root.metadata["labels"] = {"team": "security"}
    go.write(edge, root)
    go.export_go()
    [of_cluster], [of_policy] = (
        [each["metadata"] for each in table.values()] for table in go.manager().tables.values()
    )
    assert of_cluster["annotations"][HUB_ANNOTATION] == "true token=[redacted]"
    assert of_policy["annotations"][DESCRIPTION] == "Limits password=[redacted]"
    assert of_policy["labels"] == {"team": "security"}
    assert not any(b"private" in each.value for each in go.records())
    go.export_native()
    state = read_topic(go.kafka.bootstrap, go.topics("native").state(go.hub))
    native = b"".join(each.value() for each in state)
    assert b"limits" in b"".join(each.key() for each in state)
    assert not any(word in native for word in (b"redacted", b"private", b"details"))


def test_each_edit_of_a_root_is_propagated_once_to_each_of_its_clusters(go):
    root, told = Policy("limits"), []

    def news(*objects, **settings):
        go.write(*objects)
        go.export(go=GoSettings(ledger=go.folder / "ledger", namespace=go.hub), **settings)
        fresh = go.manager().propagations[len(told) :]
        told.extend(fresh)
        return sorted(each.removeprefix("Policy policies/limits was ") for each in fresh)

    replicas = [Policy("limits", name).report("Compliant", 1) for name in ("one", "two")]
    assert news(root, *replicas, Policy("other"), Policy("other", "three")) == []
    forget_details(go.folder / "ledger", go.hub)
    assert news() == []
    assert go.manager().events == {}
    assert news(root.overall("NonCompliant")) == []

    root.spec["policy-templates"][0]["objectDefinition"]["spec"]["pruneObjectBehavior"] = "None"
    updated = ["updated for cluster one", "updated for cluster two"]
    assert news(root, Policy("limits", "new")) == ["propagated to cluster new", *updated]
    root.metadata["labels"] = {"team": "security"}
    assert news(root) == ["updated for cluster new", *updated]
    root.spec["remediationAction"] = "Enforce"
    assert news(root, rebaseline=True) == []
    root.spec["disabled"] = True
    with pytest.raises(Failure, match="--rebaseline is ignored"):  # the file knows that it is spent
        news(root, rebaseline=True)
    assert news() == ["disabled"]
    root.metadata["labels"] = {"team": "other"}
    assert news(root) == []


def forget_details(path, hub):
    """Leaves a ledger file as the first release kept it."""
    with closing(LedgerFile(path, hub)) as file:
        states = {key: decode_state(value) for key, value in file.records()}
        records = {
            key: encode_state(replace(it, details=None) if isinstance(it, PolicyState) else it)
            for key, it in states.items()
        }
        digest = Ledger(records.items()).tally.digest
        file.commit(records, [], replace(file.last_heartbeat(committed=True), digest=digest))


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

    settings = go.settings(once=False, go=GoSettings(namespace=go.hub))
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
