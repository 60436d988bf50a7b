import io
import json
import subprocess
import sys

import fastavro
import jsonschema
import pytest
from cloudevents.core.bindings import kafka as sdk
from cloudevents.core.formats.json import JSONFormat
from hypothesis import given
from hypothesis import strategies as st

from fleetwire_schemas.avro import MAX_BODY_BYTES
from fleetwire_schemas.avro_schema import schema_text
from fleetwire_schemas.catalog import PUBLIC_TOPICS, event_models
from fleetwire_schemas.cloudevent import Malformed, decode_event, encode_event, open_envelope
from fleetwire_schemas.events import ClusterEvent, Event, Provision
from fleetwire_schemas.formats import BodyFormat, Encoding, Mode, avro_as_json
from fleetwire_schemas.tasks import Action, Target, Task, encode_task
from tests.schemas.bodies import bodies
from tests.schemas.releases import Newer, NewerProvision, Older, event_of
from tests.support import ROOT

EVENT = event_of(ClusterEvent, labels={"env": "prod"})
IN_CONTAINER = Encoding(BodyFormat.AVRO).encode(EVENT)


def published(path):
    return json.loads((ROOT / "schemas" / path).read_text())


def no_registry(schema_id):
    raise AssertionError(f"the registry was asked for {schema_id}")


def opened(message, look_up=no_registry):
    plain = message.headers, message.value
    return open_envelope(*avro_as_json(*plain, look_up) or plain)


@pytest.mark.parametrize("model", event_models(), ids=lambda model: model.__name__)
def test_every_event_round_trips_and_fits_its_published_schemas(model):
    json_schema = jsonschema.Draft7Validator(published(f"json/{model.__name__}.json"))
    avro_schema = fastavro.parse_schema(published(f"avro/{model.__name__}.avsc"))
    [topic] = [each.name for each in PUBLIC_TOPICS if model in each.models]
    messages = published(f"asyncapi/{topic}.json")["channels"][topic]["messages"]
    headers = jsonschema.Draft7Validator(messages[model.__name__]["headers"])
    forms = [(BodyFormat.JSON, {}), (BodyFormat.AVRO, {}), (BodyFormat.AVRO, {model: 258})]

    @given(bodies(model))
    def check(body):
        event = Event("id-1", "eu", "edge-1", body.created_at, body)
        usual = encode_event(event)
        json_schema.validate(json.loads(usual.value))
        headers.validate({name: value.decode() for name, value in usual.headers})
        for encoding in (Encoding(form, mode, ids) for form, ids in forms for mode in Mode):
            message = encoding.encode(event)
            envelope = opened(message)
            assert message.key == usual.key
            assert envelope.attributes == open_envelope(usual.headers, b"").attributes
            assert json.loads(envelope.data) == json.loads(usual.value)
            assert model.model_validate_json(envelope.data) == body

        # As a stock Avro library sees it.
        framed = Encoding(BodyFormat.AVRO, schema_ids={model: 258}).encode(event).value
        assert framed[:5] == b"\0\0\0\1\2"
        record = fastavro.schemaless_reader(io.BytesIO(framed[5:]), avro_schema)
        assert (record["reason"], record["createdAt"]) == (body.reason, body.created_at)
        container = Encoding(BodyFormat.AVRO).encode(event).value
        assert list(fastavro.reader(io.BytesIO(container))) == [record]

    check()


def test_a_task_fits_its_published_schemas():
    target = Target(kind="ConfigMap", group="", namespace="ops", name="a")
    task = Task(id="t", action=Action.APPLY, created_at=EVENT.time, target=target, body={"a": 1})
    message = encode_task("eu", task)
    jsonschema.validate(json.loads(message.value), published("json/Task.json"))
    headers = published("asyncapi/tasks.json")["channels"]["tasks"]["messages"]["Task"]["headers"]
    jsonschema.validate({name: value.decode() for name, value in message.headers}, headers)


def test_the_sdk_reads_structured_mode():
    for form in BodyFormat:
        message = Encoding(form, Mode.STRUCTURED).encode(EVENT)
        written = sdk.KafkaMessage(dict(message.headers), message.key, message.value)
        read = sdk.from_kafka(written, JSONFormat())
        assert (read.get_id(), read.get_datacontenttype()) == (EVENT.id, f"application/{form}")
        expected = (
            IN_CONTAINER.value if form is BodyFormat.AVRO else EVENT.body.model_dump(mode="json")
        )
        assert read.get_data() == expected


@pytest.mark.parametrize("ids", [{}, {Older: 1, Newer: 2}], ids=["container", "registry"])
def test_older_and_newer_releases_are_read(ids):
    def read(event):
        message = Encoding(BodyFormat.AVRO, schema_ids=ids).encode(event)
        return decode_event(opened(message, {1: schema_text(Older), 2: schema_text(Newer)}.get))

    assert read(event_of(Older)).body.type == "Normal"
    newer = read(event_of(Newer, novelty=7, provision=NewerProvision(attempt=2, zone="b"))).body
    assert (newer.novelty, newer.provision.attempt, newer.provision.zone) == (7, 2, "b")


def test_a_body_that_avro_cannot_hold_goes_out_in_json():
    for fields in ({"provision": Provision(attempt=2**70)}, {"message": "x" * MAX_BODY_BYTES}):
        event = event_of(ClusterEvent, **fields)
        instead, plain = Encoding(BodyFormat.AVRO).encode(event), encode_event(event)
        assert (instead.value, dict(instead.headers)) == (plain.value, dict(plain.headers))


def test_a_body_past_the_limit_is_refused():
    with pytest.raises(Malformed, match=f"more than {MAX_BODY_BYTES} bytes"):
        avro_as_json(IN_CONTAINER.headers, bytes(MAX_BODY_BYTES + 6), no_registry)


@given(st.booleans(), st.integers(1, 80), st.integers(0, 3), st.binary(max_size=6))
def test_damaged_avro_is_read_or_called_malformed(framed, back, lost, noise):
    message = Encoding(BodyFormat.AVRO, schema_ids={ClusterEvent: 1} if framed else {}).encode(
        EVENT
    )
    at = max(1, len(message.value) - back)
    damaged = message.value[:at] + noise + message.value[at + lost :]
    try:
        _, body = avro_as_json(message.headers, damaged, no_registry)
    except Malformed:
        return
    assert "reason" in json.loads(body)


def record(name, kind):
    return {"type": "record", "name": name, "fields": [{"name": "x", "type": kind}]}


def nested(depth):
    return record(f"R{depth}", nested(depth - 1)) if depth else "long"


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        (record("Loop", "Loop"), "recursive"),
        (record("Outer", {"type": "array", "items": "null"}), "empty"),
        (record("Outer", {"type": "record", "name": "Empty", "fields": []}), "empty"),
        (record("Sum", {"type": "bytes", "logicalType": "decimal", "precision": 9}), "unknown"),
        (
            record("Wordy", "long") | {"fields": [{"name": "x" * 65, "type": "long"}]},
            "longer than 64",
        ),
        (nested(20), "nested deeper"),
        (record("Big", "long") | {"doc": "x" * 70_000}, "more than 65536"),
        (record("Short", "boolean"), "longer than its schema"),
    ],
)
def test_a_schema_that_could_stall_the_reader_is_refused(schema, words):
    headers = [each for each in IN_CONTAINER.headers if each[0] != "ce_dataschema"]
    with pytest.raises(Malformed, match=words):
        avro_as_json(headers, b"\0\0\0\0\1\xfe\xff\xff\xff\xff\x0f", lambda _: json.dumps(schema))


def test_a_stock_writers_container_is_read_if_it_holds_one_plain_record():
    def read(count, codec):
        stock = fastavro.reader(io.BytesIO(IN_CONTAINER.value))
        target = io.BytesIO()
        fastavro.writer(target, json.loads(schema_text(ClusterEvent)), [*stock] * count, codec)
        return avro_as_json(IN_CONTAINER.headers, target.getvalue(), no_registry)

    assert decode_event(open_envelope(*read(1, "null"))) == EVENT
    for count, codec in [(2, "null"), (1, "deflate")]:
        with pytest.raises(Malformed, match="one whole record, uncompressed"):
            read(count, codec)


def test_json_alone_never_loads_fastavro():
    program = (
        "import sys, fleetwire.api, fleetwire_exporter.service; sys.exit('fastavro' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
