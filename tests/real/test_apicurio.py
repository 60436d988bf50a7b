"""The exporter's Avro, our consumers and Confluent's deserializer, on a real schema registry."""

import json

import httpx
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.kafka import registry_settings
from fleetwire_runtime.schema_registry import SchemaRegistry
from fleetwire_schemas.avro_schema import schema_text, subject_of
from fleetwire_schemas.catalog import HUB_EVENTS
from fleetwire_schemas.formats import BodyFormat, Encoding
from tests.schemas.releases import Newer, event_of
from tests.servers.apicurio import Apicurio
from tests.support import read_topic

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def apicurio():
    with Apicurio() as server:
        rule = {"compatibility": "FULL_TRANSITIVE"}
        httpx.put(f"{server.url}/config", json=rule, trust_env=False).raise_for_status()
        yield server


def client_at(url):
    return SchemaRegistry(lambda: {registry_settings.URL: url})


def test_confluents_deserializer_reads_what_the_exporter_registers_once(
    apicurio,
    export,
    kafka,
    hub,
    monkeypatch,
):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for cluster in "ab":
        export(cluster, "--format", "avro", "--schema-registry", apicurio.url)
    theirs = SchemaRegistryClient({"url": apicurio.url})
    subjects = {each: theirs.get_versions(each) for each in theirs.get_subjects()}
    assert subjects == {subject_of(model): [1] for model in HUB_EVENTS.models}

    topic, deserialize = f"gh-status.{hub}", AvroDeserializer(theirs)
    context = SerializationContext(topic, MessageField.VALUE)
    bodies = [deserialize(each.value(), context) for each in read_topic(kafka.bootstrap, topic)]
    assert [body["clusterName"] for body in bodies if body["reason"] == "Imported"] == ["a", "b"]


def test_a_newer_release_is_compatible_and_read_and_an_unknown_id_is_set_aside(apicurio, feed):
    registry = client_at(apicurio.url)
    known = [registry.register(subject_of(it), schema_text(it)) for it in HUB_EVENTS.models]
    newer = registry.register(subject_of(Newer), schema_text(Newer))
    assert newer not in known

    def written(cluster, schema_id):
        encoding = Encoding(BodyFormat.AVRO, schema_ids={Newer: schema_id})
        return encoding.encode(event_of(Newer, "eu", cluster, novelty=1))

    feed.add_hub("eu", [written("unknown", 99_999), written("newer", newer)])
    aside = []
    assert feed.read(schema_registry=apicurio.url, on_set_aside=aside.append) == ["newer"]
    assert ["has no schema 99999" in each.reason for each in aside] == [True]

    broken = json.loads(schema_text(Newer))
    broken["fields"].append({"name": "noDefault", "type": "long"})
    with pytest.raises(Failure, match=f"refuses {subject_of(Newer)}: .*[Ii]ncompatible"):
        registry.register(subject_of(Newer), json.dumps(broken))


@pytest.mark.parametrize("path", ["", "/apis/registry/v2", "/apis/ccompat", "/apis/ccompat/v7"])
def test_a_wrong_path_is_waited_for_and_explained(apicurio, path):
    registry = client_at(apicurio.root + path)
    for ask in (lambda: registry.schema(1), lambda: registry.register("a", '"long"')):
        with pytest.raises(Unavailable, match="/apis/ccompat/v"):
            ask()
