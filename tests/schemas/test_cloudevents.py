"""Our own codec, held to the CloudEvents SDK in both directions."""

from datetime import UTC, datetime

import pytest
from cloudevents.core.bindings import kafka as sdk
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent
from hypothesis import given
from hypothesis import strategies as st

from fleetwire import ClusterEvent, Event, PolicyEvent, Provision, ResourceEvent, UpgradeEvent
from fleetwire_schemas.cloudevent import (
    Malformed,
    UnknownType,
    decode_event,
    encode_event,
    open_envelope,
)
from fleetwire_schemas.ledger import HEARTBEAT_KEY, state_message

NOW = datetime(2026, 3, 1, 12, 0, 0, 123456, tzinfo=UTC)
COMMON = {"leaf_hub_name": "east", "message": "集群 {{ x }}", "created_at": NOW}
BODIES = [
    ClusterEvent(cluster_name="a", reason="ProvisionStarted", provision=Provision(), **COMMON),
    PolicyEvent(cluster_name="a", compliance="NonCompliant", transition="NonCompliant", **COMMON),
    UpgradeEvent(cgu_name="wave-1", reason="CguTimedout", timed_out_clusters=["a"], **COMMON),
    ResourceEvent(api_version="v1", kind="K", name="n", reason="R", current={"x": 1}, **COMMON),
]
each_event = pytest.mark.parametrize(
    "event",
    [Event("id-1", "east", "a", NOW, body) for body in BODIES],
    ids=lambda each: each.type[-16:],
)


def read_with_sdk(message):
    return sdk.from_binary(
        sdk.KafkaMessage(dict(message.headers), message.key, message.value), JSONFormat()
    )


@each_event
def test_the_sdk_reads_what_we_write(event):
    message = encode_event(event)
    read = read_with_sdk(message)
    assert (read.get_id(), read.get_source(), read.get_subject(), read.get_time()) == (
        "id-1",
        "east",
        "a",
        NOW,
    )
    assert (read.get_extension("sendmode"), read.get_extension("extversion")) == ("single", "0.1")
    assert read.get_data()["leafHubName"] == "east"
    assert message.key == b"a"
    assert all(name.startswith("ce_") or name == "content-type" for name, _ in message.headers)


@each_event
@pytest.mark.parametrize("write", [sdk.to_binary, sdk.to_structured])
def test_we_read_what_the_sdk_writes(event, write):
    attributes = {"id": "id-1", "source": "east", "type": event.type, "subject": "a", "time": NOW}
    attributes["datacontenttype"] = "application/json"
    message = write(CloudEvent(attributes, event.body.model_dump(mode="json")), JSONFormat())
    assert decode_event(open_envelope(message.headers.items(), message.value)) == event


@pytest.mark.parametrize(
    ("key", "value"), [("K.g//a", b"{}"), ("K.g//a", None), (HEARTBEAT_KEY, b"{}")]
)
def test_state_records_are_cloudevents_too(key, value):
    assert read_with_sdk(state_message("east", "id-1", key, value)).get_source() == "east"


def test_fields_of_a_newer_exporter_are_kept_and_its_types_are_told_apart():
    message = encode_event(Event("id-1", "east", "a", NOW, BODIES[0]))
    newer = message.value.replace(b"{", b'{"novelty":1,', 1)
    assert decode_event(open_envelope(message.headers, newer)).body.model_dump()["novelty"] == 1
    with pytest.raises(UnknownType):
        decode_event(open_envelope([*message.headers, ("ce_type", b"com.example.new")], b"{}"))


@given(st.data())
def test_a_damaged_record_is_read_or_called_malformed(data):
    message = encode_event(Event("id-1", "east", "a", NOW, BODIES[0]))
    junk = st.none() | st.binary(max_size=30)
    headers = [
        (name, data.draw(st.just(value) | st.just(value) | junk)) for name, value in message.headers
    ]
    value = data.draw(st.sampled_from([message.value, message.value[:-9], b"[" * 9999]) | junk)
    try:
        event = decode_event(open_envelope(headers, value))
    except (Malformed, UnknownType) as error:
        reason = str(error)
    else:
        reason = event.reason
    assert reason
