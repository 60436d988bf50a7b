"""Only an exporter's own headers may spare a record the search for Avro, pieces and Go state."""

import pytest
from confluent_kafka import Message

from fleetwire_consumers.toolkit.go.chunks import place_of
from fleetwire_consumers.toolkit.go.reading import is_from_an_agent
from fleetwire_consumers.toolkit.records import Record, is_routine
from fleetwire_consumers.toolkit.stream.messages import unpack
from fleetwire_schemas.cloudevent import encode_event
from fleetwire_schemas.formats import avro_as_json
from fleetwire_schemas.go import wire
from fleetwire_schemas.ledger import state_message
from tests.globalhub.fleet import policy_event

EVENT = encode_event(policy_event("east", "a", "p")).headers
STATE = state_message("east", "id", "Kind.group//name", b"{}").headers
either = pytest.mark.parametrize("usual", [EVENT, STATE], ids=["event", "state"])


def routine(*several):
    messages = [Message(topic="t", partition=0, offset=0, headers=list(it)) for it in several]
    records = unpack(messages)
    assert [each.headers for each in records] == list(several)
    return [each.routine for each in records]


def test_policy_events_and_state_are_routine():
    other = encode_event(policy_event("east", "b", "q")).headers
    assert routine(EVENT, other, STATE, STATE, EVENT) == [True] * 5


@either
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ce_specversion", b"0.3"),
        ("ce_type", wire.HEARTBEAT.encode()),
        ("content-type", b"application/avro"),
        ("content-type", None),
        ("ce_extsize", b"10"),
    ],
)
def test_an_unusual_value_is_seen_among_routine_neighbours(usual, name, value):
    odd = [*(dict(usual) | {name: value}).items()]
    assert routine(usual, odd, odd, usual) == [True, False, False, True]


@either
def test_any_header_that_is_renamed_or_missing_is_seen(usual):
    for place, (_, value) in enumerate(usual):
        renamed = [*usual[:place], ("ce_extsize", value), *usual[place + 1 :]]
        assert routine(usual, renamed, usual, usual[:place]) == [True, False, True, False]


@either
def test_the_order_of_the_headers_does_not_matter(usual):
    assert routine(usual[::-1], sorted(usual)) == [True, True]


@either
def test_a_header_that_comes_twice_is_seen(usual):
    assert routine([("ce_type", wire.HEARTBEAT.encode()), *usual]) == [False]


def test_a_routine_record_is_what_the_searches_would_pass_over():
    state = state_message("east", "id", "Kind.group//name", b"{}")
    for each in (state, encode_event(policy_event("east", "a", "p"))):
        record = Record("t", 0, 0, each.key, each.value, each.headers)
        assert is_routine(record.headers)
        assert avro_as_json(record.headers, record.value, look_up=None) is None
        assert (place_of(record), is_from_an_agent(record)) == (None, False)
