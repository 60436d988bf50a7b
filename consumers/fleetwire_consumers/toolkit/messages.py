"""Turns the Kafka client's messages into records."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Message

from fleetwire_consumers.toolkit.records import Partition, Record
from fleetwire_runtime.kafka.headers import headers_of
from fleetwire_schemas.cloudevent import JSON, Headers
from fleetwire_schemas.events import PolicyEvent
from fleetwire_schemas.ledger import STATE_TYPE

_TRUNCATION = re.compile(r"truncation detected at .* broker end offset is (\d+)")
_OWN_HEADERS = 2  # an exporter writes the subject and the id first
_ROUTINE = {
    ("ce_id", "ce_specversion", "ce_source", "ce_type", "content-type"): STATE_TYPE,
    (
        *("ce_subject", "ce_id", "ce_specversion", "ce_source", "ce_type", "ce_time"),
        *("ce_sendmode", "ce_extversion", "content-type"),
    ): PolicyEvent.event_type,
}


class End(NamedTuple):
    """Of a partition. It lies past the last record when transaction markers follow that."""

    topic: str
    partition: int
    offset: int


class Halt(NamedTuple):
    """The client has stopped fetching a partition, and leaves it to us where to go on."""

    partition: Partition
    missing: int | None
    """The offset that we asked for, if it lies outside the partition."""
    truncated_to: int | None
    """Where the log of a new leader parts from the one that we read."""


def halt_of(message: Message, cause: str) -> Halt:
    """The client gives every cause the same code, so its words must tell them apart."""
    truncation = _TRUNCATION.search(cause)
    return Halt(
        Partition(message.topic() or "", message.partition() or 0),
        message.offset() if "Offset out of range" in cause else None,
        int(truncation[1]) if truncation else None,
    )


def unpack(messages: Iterable[Message]) -> list[Record | End]:
    """Each message is a record, or the end of a partition."""
    unpacked: list[Record | End] = []
    last: Headers = []
    routine = False
    for each in messages:
        topic, number, offset = each.topic() or "", each.partition() or 0, each.offset() or 0
        if each.error() is not None:
            unpacked.append(End(topic, number, offset))
            continue
        headers = headers_of(each)
        # Most headers repeat. Shared, they leave a batch a third as many objects to hold.
        if _alike(headers, last):
            headers[_OWN_HEADERS:] = last[_OWN_HEADERS:]
        else:
            last, routine = headers, _is_routine(headers)
        clock, stamp = each.timestamp()
        time, brokers = stamp if stamp > 0 else None, clock == TIMESTAMP_LOG_APPEND_TIME
        key, value = each.key(), each.value()
        unpacked.append(
            Record(topic, number, offset, key, value, headers, time, None, routine, brokers)
        )
    return unpacked


def _is_routine(headers: Headers) -> bool:
    named = dict(headers)
    kind = _ROUTINE.get(tuple(name for name, _ in headers))
    return (
        kind is not None
        and named["ce_type"] == kind.encode()
        and named["ce_specversion"] == b"1.0"
        and named["content-type"] == JSON.encode()
    )


def _alike(headers: Headers, last: Headers) -> bool:
    """But for the values of the subject and the id."""
    return (
        len(headers) > _OWN_HEADERS
        and headers[_OWN_HEADERS:] == last[_OWN_HEADERS:]
        and headers[0][0] == last[0][0]
        and (headers[1] == last[1] or headers[1][0] == last[1][0] == "ce_id")
    )
