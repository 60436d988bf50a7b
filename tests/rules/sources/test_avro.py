"""The Kafka source's Avro options, on topics that other programs write."""

import io
import json

import fastavro
import pytest

from fleetwire_runtime.errors import Failure
from fleetwire_schemas.cloudevent import Message
from tests.ecosystem.registry import Registry
from tests.rules.support import rule
from tests.servers.topics import create_topic
from tests.support import fleetwire_json

PORT = {"type": "record", "name": "Port", "fields": [{"name": "state", "type": "string"}]}
SITE = {"name": "site", "type": "string", "default": "lab"}
SAY = rule("event.body.state is defined", {"debug": {"msg": "{{ event.body }}"}})


def bare(state):
    target = io.BytesIO()
    fastavro.schemaless_writer(target, PORT, {"state": state})
    return target.getvalue()


def contained(state):
    target = io.BytesIO()
    fastavro.writer(target, PORT, [{"state": state}])
    return target.getvalue()


def seen(bench, values, **options):
    topic = f"ports-{bench.hub}"
    create_topic(bench.kafka, topic)
    bench.write(SAY, source={"topic": topic, "message_format": "avro", **options})
    bench.send(*(Message(None, value, []) for value in values), topic=topic)
    return list(map(json.loads, bench.once()))


def test_a_schema_file_reads_bare_records_and_a_broken_one_is_set_aside(bench):
    bench.path.with_name("port.avsc").write_text(json.dumps(PORT))
    values = [bare("up"), b"\xff", contained("down")]
    assert seen(bench, values, avro_schema_file="port.avsc") == [{"state": "up"}, {"state": "down"}]
    (letter,) = fleetwire_json("dead-letters", "list", "--db", bench.database)
    assert "does not fit its schema" in letter["reason"]


def test_a_registrys_schema_is_read_into_the_rulebooks_own(bench):
    with Registry() as registry:
        registry.login = "Bearer s3cret"
        framed = b"\0" + registry.add("ports", json.dumps(PORT)).to_bytes(4) + bare("up")
        options = {
            "schema_registry_url": registry.url,
            "schema_registry_bearer_token": "s3cret",
            "avro_schema_file": PORT | {"fields": [*PORT["fields"], SITE]},
        }
        assert seen(bench, [framed, framed], **options) == [{"state": "up", "site": "lab"}] * 2
        assert registry.requests == 1


def test_a_schema_that_cannot_be_used_stops_the_start(bench):
    with pytest.raises(Failure, match=r"rules\.yml:\d+:\d+: the Avro schema cannot be used"):
        seen(bench, [], avro_schema_file={"type": "nonsense"})
