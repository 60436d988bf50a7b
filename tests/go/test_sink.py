"""The pure parts of the exporter's adapter, held to the strict manager."""

import base64
import sqlite3
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetwire_consumers.globalhub.go.mirror import Mirror, MirrorState
from fleetwire_consumers.toolkit.go.reading import open_message, read_events
from fleetwire_exporter.publish.go import events
from fleetwire_exporter.publish.go.bundles import ComplianceLists, ManagerView, bundles
from fleetwire_exporter.publish.go.framing import Framer
from fleetwire_exporter.publish.go.link import resynced_by
from fleetwire_exporter.publish.go.transport import read_transport
from fleetwire_exporter.publish.ledger_file import LedgerFile
from fleetwire_exporter.settings import ExportSettings, GoSettings
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_schemas.go import wire
from fleetwire_schemas.go.objects import CLUSTER_RESOURCE
from fleetwire_schemas.ledger import encode_state
from fleetwire_schemas.state import ClusterState
from fleetwire_schemas.vocabulary import Compliance, Phase
from tests.go.manager import Manager, compacted
from tests.go.wire import SAMPLES, as_record, changed, load
from tests.support import cluster_event

FRAMER = Framer("east")
CLAIMS = st.sampled_from([None, "one", "two", str(uuid.UUID(int=3))])


@given(st.lists(st.tuples(st.dictionaries(st.sampled_from("abc"), CLAIMS), st.booleans())))
def test_clusters_may_share_swap_and_lose_their_ids(steps):
    fleet, manager, mirror, told = ManagerView("east"), Manager("east"), Mirror(MirrorState()), {}
    for claims, resync in steps:
        states = {
            name: encode_state(ClusterState(uid=name, phase=Phase.AVAILABLE, cluster_id=claim))
            for name, claim in claims.items()
        }
        fleet.take((f"{CLUSTER_RESOURCE}//{name}", states.get(name)) for name in "abc")
        now = fleet.clusters()
        for message in bundles(FRAMER, wire.CLUSTERS, told, now, resync=resync):
            manager.receive(message)
            mirror.take(open_message(as_record(message), "east"))
        told = now
        owners = {claims[name]: name for name in sorted(claims, reverse=True) if claims[name]}
        assert manager.clusters == sorted(owners.values())
        assert {key[-1] for key, state in mirror.writes.items() if state} == claims.keys()


def test_a_large_compliance_list_is_cut_so_that_a_manager_can_join_it():
    lists, policy = ComplianceLists(FRAMER), str(uuid.uuid4())
    verdicts = dict.fromkeys((f"cluster-{n:020}" for n in range(60_000)), Compliance.COMPLIANT)
    sent = list(lists.messages({policy: verdicts}, resync=True))
    assert len(sent) > 3
    one = min(verdicts)
    flip = list(lists.messages({policy: verdicts | {one: Compliance.PENDING}}, resync=False))
    assert len(flip) == 1
    manager = Manager("east", compacted(sent + flip))
    assert len(manager.compliance) == 60_000
    assert manager.compliance[policy, one] == "Pending"


def test_many_events_are_split_into_whole_batches():
    many = [cluster_event("east", event_name=f"e{n}", message="x" * 2000) for n in range(500)]
    unsent = [each for event in many for each in events.translate(event)]
    sent = list(events.messages(unsent, FRAMER, datetime.now(UTC), single=False))
    assert Manager("east", compacted(sent)).types == ["event.managedcluster"] * 2
    assert sum(len(read_events(as_record(each), "east")) for each in sent) == 500


@pytest.mark.parametrize("days", [-400, 0, 400])
def test_an_events_time_fits_a_managers_tables_and_comes_back_to_us(days):
    happened = datetime.now(UTC) + timedelta(days=days)
    unsent = events.translate(cluster_event("east", created_at=happened))
    [sent] = events.messages(unsent, FRAMER, datetime.now(UTC), single=True)
    assert len(Manager("east", [sent]).events) == 1
    assert read_events(as_record(sent), "east")[0].body.created_at == happened


@pytest.mark.parametrize(
    ("headers", "obeyed"),
    [
        ({}, True),
        ({"subject": "east", "clustername": None}, True),
        ({"subject": None, "clustername": "east"}, True),
        ({"subject": None, "clustername": None, "source": "east"}, True),
        ({"subject": None, "clustername": None}, False),
        ({"subject": "west", "clustername": "west"}, False),
        ({"source": "west"}, False),
        ({"expirytime": "2020-01-01T00:00:00Z"}, False),
        ({"type": "Policies"}, False),
    ],
    ids=str,
)
def test_only_a_resync_that_is_meant_for_us_is_obeyed(headers, obeyed):
    message = changed(load(SAMPLES / "spec-resync.json")[1], **headers)
    assert bool(resynced_by(message.headers, message.value, "east")) is obeyed


def test_the_ledger_file_is_one_exporters_and_one_hubs(tmp_path):
    path = tmp_path / "ledger"
    with closing(LedgerFile(path, "east")), pytest.raises(Failure, match="has it open"):
        LedgerFile(path, "east")
    with pytest.raises(Failure, match="belongs to the hub 'east'"):
        LedgerFile(path, "west")
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE theirs (x)")
    (tmp_path / "text").write_text("not a database, but something that somebody wrote\n" * 9)
    for name in ("other", "text", "missing/ledger"):
        with pytest.raises(Failure, match=name):
            LedgerFile(tmp_path / name, "east")


def transport(path, text):
    def secret(_method, path):
        entries = ("ca.crt", "tls.crt", "tls.key")
        return {"data": {it: base64.b64encode(f"{path} {it}".encode()).decode() for it in entries}}

    path.write_bytes(text.encode())
    settings = ExportSettings(hub="a-b", kafka=KafkaSettings())
    hub = SimpleNamespace(namespace="ours", json=secret)
    return read_transport(settings, GoSettings(transport_file=path), hub)


def test_named_secrets_win_over_inline_certificates(tmp_path):
    text = "\ufeffbootstrap.server: b:1\r\nca.crt: Y2E=\r\nclient.key: a2V5\r\nclient.secret: c\r\n"
    found = transport(tmp_path / "kafka.yaml", text)
    assert (found.status_topic, found.spec_topic, found.group) == (
        "gh-status.a-b",
        "gh-spec",
        "a_b",
    )
    assert found.kafka.properties["ssl.ca.pem"] == "ca"
    assert found.kafka.properties["ssl.key.pem"] == "/api/v1/namespaces/ours/secrets/c tls.key"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("- a", "expected lines"),
        ("topic.spec: a", "no bootstrap.server"),
        ("bootstrap.server: b:1\nclient.key: a2V5", "both client.crt and client.key"),
        ("bootstrap.server: b:1\nca.crt: not base64!", "not base64"),
        ("bootstrap.server: b:1\ntopic.status: ^gh-status.*", "the manager's"),
    ],
)
def test_a_wrong_kafka_yaml_is_refused(tmp_path, text, said):
    with pytest.raises(Failure, match=said):
        transport(tmp_path / "kafka.yaml", text)
