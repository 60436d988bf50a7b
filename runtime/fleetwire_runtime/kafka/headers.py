"""Reads a record's headers, whatever was written there."""

import operator
from typing import cast

from confluent_kafka import Message

from fleetwire_schemas.cloudevent import Headers


def headers_of(message: Message) -> Headers:
    try:
        # The client returns with its error still set. Once a direct call is hot, Python stops
        # looking for that, and the error surfaces somewhere later.
        return cast(Headers, operator.call(message.headers) or [])
    except (UnicodeDecodeError, SystemError):
        return []  # a header's name is not UTF-8, and the client gives all of them or none
