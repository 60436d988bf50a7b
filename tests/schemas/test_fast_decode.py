"""The fast way may pass over anything, but what it takes must be what decoding gives."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetwire_schemas.cloudevent import decode_event, encode_event, open_envelope
from fleetwire_schemas.events import ObjectReference, PolicyBody, PolicyEvent
from fleetwire_schemas.fast_decode import FastPolicyEvent, decode_fast
from tests.globalhub.fleet import policy_event

REFERENCE = ObjectReference(api_version="v1", kind="Policy", name="cis", uid="u")
USUAL = encode_event(
    policy_event("east", "a", "cis", object=REFERENCE, cluster_labels={"a": "b"}, message='"é"\n')
)
BODY = json.loads(USUAL.value)
TIMES = [
    *("2026-03-01T12:00:00+14:00", "2026-03-01T12:00:00.9999999Z", "2026-03-01 12:00:00z"),
    *("2026-03-01T12:00:00", "2026-03-01", "0001-01-01T00:00:00+14:00", "1772366400", "1.5"),
]
VALUES = [None, 1, True, "", "\0", "\ud800", "x" * 129, "Pending", [], [1], {}, {"a": 1}, *TIMES]
HEADER_VALUES = [None, b"", b"\xff", b"\n", b"x" * 513, b"west", b"application/cloudevents+json"]


def agrees(value, headers):
    """Whether it was taken."""
    fast = decode_fast(USUAL.key, value, headers, "east")
    if fast is None:
        return False
    event = decode_event(open_envelope(headers, value))
    assert (fast.id, fast.hub) == (event.id, event.hub)
    for field in set(FastPolicyEvent.__struct_fields__) - {"id", "hub", "json"}:
        assert getattr(fast, field) == getattr(event.body, field)
    assert PolicyEvent.model_validate_json(fast.json) == event.body
    assert "\\u0000" not in fast.json
    return True


def test_the_usual_event_is_taken_whatever_fields_it_has():
    assert agrees(USUAL.value, USUAL.headers)
    assert set(PolicyBody.__struct_fields__) == PolicyEvent.model_fields.keys()


@pytest.mark.parametrize("field", [*BODY, "unknown", "policy_name"])
def test_any_value_in_any_field(field):
    without = {name: value for name, value in BODY.items() if name != field}
    for body in (without, *(BODY | {field: value} for value in VALUES)):
        agrees(json.dumps(body).encode(), USUAL.headers)


def test_any_header():
    for name in [*dict(USUAL.headers), "CE_ID", "ce-source"]:
        without = [each for each in USUAL.headers if each[0] != name]
        agrees(USUAL.value, without)
        for value in HEADER_VALUES:
            agrees(USUAL.value, [*without, (name, value)])
            assert not agrees(USUAL.value, [*USUAL.headers, (name, value)])


@settings(max_examples=300)
@given(at=st.integers(0, len(USUAL.value)), cut=st.integers(0, 3), put=st.binary(max_size=3))
def test_any_damage(at, cut, put):
    agrees(USUAL.value[:at] + put + USUAL.value[at + cut :], USUAL.headers)


def test_a_go_agents_record_is_passed_over():
    assert decode_fast(PolicyEvent.event_type.encode(), USUAL.value, USUAL.headers, "east") is None
