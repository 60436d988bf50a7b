import json
from dataclasses import replace

import pytest
from prometheus_client import REGISTRY

from fleetwire_schemas.cloudevent import Message, encode_event, to_structured
from fleetwire_schemas.go import wire
from tests.support import cluster_event
from tests.toolkit.wire import produce_header_name

BROKEN = replace(encode_event(cluster_event("eu")), value=b'{"reason": ')


def counted(metric, **labels):
    name = f"fleetwire_consumer_{metric}_total"
    return REGISTRY.get_sample_value(name, {"consumer": "subscribe", **labels}) or 0


def with_headers(cluster, *extra):
    message = encode_event(cluster_event("eu", cluster))
    return replace(message, headers=[*message.headers, *extra])


def test_c4_three_dialects_decode_alike(feed):
    event = cluster_event("eu")
    ours = encode_event(event)
    dashed = replace(ours, headers=[(name.replace("_", "-"), text) for name, text in ours.headers])
    structured = Message(None, json.dumps(to_structured(event)).encode(), [])
    feed.add_hub("eu", [ours, dashed, structured])
    assert list(feed.subscribe(once=True)) == [event] * 3
    assert {name[:3] for name, _ in ours.headers if name != "content-type"} == {"ce_"}


def test_c5_odd_headers_spoil_nothing(feed):
    valid = [with_headers("null", ("trace", None)), with_headers("bytes", ("trace", b"\xff\xfe"))]
    no_events = [
        Message(None, b"hello", []),
        Message(None, None, []),
        replace(valid[0], value=None),
    ]
    feed.add_hub("eu", [*no_events, *valid])
    assert feed.read() == ["null", "bytes"]
    assert counted("set_aside", topic=f"{feed.prefix}eu") == len(no_events)


def test_c5_a_header_name_that_is_not_utf_8_does_not_stop_the_reader(feed):
    warm_up = ["a"] * 100  # the interpreter treats code that has run often differently
    feed.add_hub("eu", warm_up)
    produce_header_name(feed.kafka.bootstrap, f"{feed.prefix}eu", b"\xff\xfe")
    feed.write("eu", ["b"])
    kept = []
    assert feed.read(on_set_aside=kept.append) == [*warm_up, "b"]
    assert [each.record.offset for each in kept] == [100]


def test_c7_a_poison_record_is_set_aside_once(feed, capfd):
    feed.add_hub("eu", ["a", BROKEN, "b"])
    kept = []
    assert feed.read(group=feed.group, on_set_aside=kept.append) == ["a", "b"]
    assert feed.read(group=feed.group, on_set_aside=kept.append) == []
    [(record, reason)] = [(each.record, each.reason) for each in kept]
    assert (record.topic, record.partition, record.offset) == (f"{feed.prefix}eu", 0, 1)
    assert "Invalid JSON" in reason
    assert capfd.readouterr().out == ""


def test_a_record_that_could_not_be_set_aside_is_not_passed(feed):
    def disk_full(_aside):
        raise OSError("disk full")

    feed.add_hub("eu", ["a", BROKEN, "b"])
    with pytest.raises(OSError, match="disk full"):
        feed.read(group=feed.group, on_set_aside=disk_full)
    assert feed.committed() == [1]


def test_another_hubs_event_and_an_unknown_type_are_set_aside(feed):
    unknown = with_headers("later", ("ce_type", b"io.example.later"))
    unused = with_headers("moved", ("ce_type", min(wire.UNUSED_TYPES).encode()))
    feed.add_hub("eu", [cluster_event("us"), unknown, unused, "a"])
    kept, before = [], counted("unknown_types")
    assert feed.read(on_set_aside=kept.append) == ["a"]
    assert [each.reason for each in kept] == [
        "it claims to come from 'us', on the topic of 'eu'",
        "this release does not know the event type 'io.example.later'",
    ]
    assert counted("unknown_types") == before + 1
