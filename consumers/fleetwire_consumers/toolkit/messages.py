"""Turns the Kafka client's messages into records."""

from collections.abc import Iterable
from typing import NamedTuple

from confluent_kafka import Message

from fleetwire_consumers.toolkit.records import Record
from fleetwire_runtime.kafka.headers import headers_of
from fleetwire_schemas.cloudevent import Headers

_OWN_HEADERS = 2  # an exporter writes the subject and the id first


class End(NamedTuple):
    """Of a partition. It lies past the last record when transaction markers follow that."""

    topic: str
    partition: int
    offset: int


def unpack(messages: Iterable[Message]) -> list[Record | End]:
    """Each message is a record, or the end of a partition."""
    unpacked: list[Record | End] = []
    shared: Headers = []
    for each in messages:
        topic, number, offset = each.topic() or "", each.partition() or 0, each.offset() or 0
        if each.error() is not None:
            unpacked.append(End(topic, number, offset))
            continue
        headers = headers_of(each)
        # Most headers repeat. Shared, they leave a batch a third as many objects to hold.
        if (rest := headers[_OWN_HEADERS:]) == shared:
            headers[_OWN_HEADERS:] = shared
        else:
            shared = rest
        stamp = each.timestamp()[1]
        unpacked.append(
            Record(
                topic,
                number,
                offset,
                each.key(),
                each.value(),
                headers,
                stamp if stamp > 0 else None,
            )
        )
    return unpacked
