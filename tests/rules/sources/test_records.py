"""A record as an event, and the shortcuts on the way to it."""

import json
import uuid

import pytest

from fleetwire_consumers.rules.sources.records import read_record, usual_body
from fleetwire_consumers.toolkit.records import Record
from fleetwire_runtime.documents.json_text import nests_too_deep
from fleetwire_runtime.documents.nodes import MAX_DEPTH
from fleetwire_schemas.cloudevent import Malformed

OF_THE_PLACE = str(uuid.uuid5(uuid.NAMESPACE_OID, "t:0:7"))
GIVEN = "0f1ee7a1-4e5c-4c1e-9d55-7a0c1b6d2e93"


def record(value, **headers):
    return Record("t", 0, 7, None, value, [(name, text.encode()) for name, text in headers.items()])


@pytest.mark.parametrize(
    ("given", "expected"),
    [("", (OF_THE_PLACE, None)), (GIVEN, (GIVEN, None)), ("x", (OF_THE_PLACE, "x"))],
)
def test_the_uuid_is_the_senders_or_else_made_from_the_offset(given, expected):
    meta = read_record(record(b"[1]", message_uuid=given), None, "utf-8", 0).event["meta"]
    assert (meta["uuid"], meta.get("message_id")) == expected


@pytest.mark.parametrize("hub", [None, "east"])
@pytest.mark.parametrize("value", [b'{"a": 1}', b'\xef\xbb\xbf{"a": 1}', b'{"specversion": "1.0"}'])
def test_the_body_alone_is_that_of_the_whole_event(hub, value):
    sent = record(value, ce_source="east")
    assert usual_body(sent, hub) == read_record(sent, hub, "utf-8", 0).event["body"]


@pytest.mark.parametrize("width", [0, 2 * MAX_DEPTH])
@pytest.mark.parametrize("depth", range(MAX_DEPTH - 1, MAX_DEPTH + 3))
def test_counting_brackets_refuses_what_walking_the_body_refuses(depth, width):
    text = "[" * depth + json.dumps("[" * width) + "]" * depth
    try:
        read_record(record(text.encode()), None, "utf-8", 0)
    except Malformed:
        assert nests_too_deep(json.loads(text))
    else:
        assert not nests_too_deep(json.loads(text))
