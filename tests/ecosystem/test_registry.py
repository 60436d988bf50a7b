"""The schema registry's client, and its settings."""

import base64
import codecs

import pytest

from fleetwire_runtime.errors import Failure, Unavailable
from fleetwire_runtime.kafka import KafkaSettings
from fleetwire_runtime.schema_registry import SchemaRegistry
from fleetwire_schemas.avro_schema import schema_text
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.events import ClusterEvent, UpgradeEvent
from tests.ecosystem.registry import BASE, Registry
from tests.servers.certificates import CertificateAuthority
from tests.servers.proxy import FaultProxy
from tests.toolkit.feed import code_blocks

SCHEMA = schema_text(ClusterEvent)
SECRET = "hunter2-hunter2"


def client(url=None, file=None, **properties):
    named = {f"schema.registry.{name.replace('_', '.')}": of for name, of in properties.items()}
    return SchemaRegistry(KafkaSettings("127.0.0.1:9092", file, named, url).registry)


def test_a_schema_is_registered_once_and_fetched_once(registry):
    schema_id = client(registry.url + "/").register("a", SCHEMA)
    registry.read_only = True
    assert client(registry.url).register("a", SCHEMA) == schema_id
    reader, before = client(registry.url), registry.requests
    assert [reader.schema(schema_id), reader.schema(schema_id)] == [SCHEMA, SCHEMA]
    assert registry.requests == before + 1


def test_a_schema_that_the_registry_refuses_is_no_fault_that_passes(registry):
    registry.add("a", SCHEMA)
    for text, words in [(schema_text(UpgradeEvent), "incompatible"), ('"x"', "Invalid schema")]:
        with pytest.raises(Failure, match=f"refuses a: {words}") as raised:
            client(registry.url).register("a", text)
        assert not isinstance(raised.value, Unavailable)


def test_only_a_schema_that_is_known_to_be_missing_is_malformed(registry):
    with pytest.raises(Malformed, match="has no schema 7"):
        client(registry.url).schema(7)
    with pytest.raises(Unavailable, match="/apis/ccompat/v7"):
        client(registry.url.removesuffix(BASE)).schema(7)
    for registry.outage in (200, 302, 401, 404, 429, 500, 503):
        with pytest.raises(Unavailable, match=f"HTTP {registry.outage}"):
            client(registry.url).schema(7)
    with FaultProxy(registry.server_port) as proxy:
        proxy.cut()
        with pytest.raises(Unavailable, match="cannot use the schema registry"):
            client(f"http://{proxy.address}{BASE}").schema(7)


def test_the_documented_login_works_over_tls_and_rotates(tmp_path, monkeypatch):
    authority = CertificateAuthority(tmp_path / "ca")
    password, file = tmp_path / "password", tmp_path / "kafka.properties"
    monkeypatch.setenv("REGISTRY_USER", "eu")
    with Registry(authority.issue_server()) as registry:
        [text] = code_blocks("formats.md", "properties")
        text = text.replace("https://registry.example.com", registry.url)
        text = text.replace("/etc/registry/ca.crt", str(authority.certificate))
        text = text.replace("/etc/registry/password", str(password))
        file.write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
        registry.login = "Basic " + base64.b64encode(f"eu:{SECRET}".encode()).decode()
        schema_id, reader = registry.add("a", SCHEMA), client(file=file)

        password.write_text(f"old-{SECRET}\n")
        with pytest.raises(Unavailable, match="HTTP 401; check") as raised:
            reader.schema(schema_id)
        assert SECRET not in str(raised.value)
        password.write_text(f"{SECRET}\n")
        assert reader.schema(schema_id) == SCHEMA
        assert not any(
            "registry" in name for name in KafkaSettings("127.0.0.1:9092", file).resolve()
        )
        with pytest.raises(Unavailable, match="certificate verify failed"):
            client(registry.url).schema(schema_id)


def test_a_bearer_token(registry):
    registry.login = f"Bearer {SECRET}"
    assert client(registry.url, bearer_auth_token=SECRET).register("a", SCHEMA) in registry.schemas


@pytest.mark.parametrize(
    ("url", "properties", "words"),
    [
        ("127.0.0.1:8081", {}, "must be a URL"),
        (f"https://me:{SECRET}@127.0.0.1", {}, "A login goes in --kafka-config"),
        (None, {"bearer_auth_token": SECRET}, "must be a URL"),
        ("https://127.0.0.1", {"password": SECRET}, "is not one of"),
        ("https://127.0.0.1", {"basic_auth_user_info": SECRET}, "user:password"),
        ("https://127.0.0.1", {"bearer_auth_token": f"{SECRET}\nX: y"}, "one token"),
        ("https://127.0.0.1", {"ssl_ca_location": "missing.crt"}, "does not name a file"),
        ("http://127.0.0.1", {"ssl_ca_location": __file__}, "not https"),
    ],
)
def test_wrong_settings_are_named_without_the_secret(url, properties, words):
    with pytest.raises(Failure, match=words) as raised:
        client(url, **properties).schema(1)
    assert SECRET not in str(raised.value)
