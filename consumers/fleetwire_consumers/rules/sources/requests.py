"""Turns an HTTP request into an event of the shape that `eda.builtin.webhook` gives."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from fleetwire_consumers.rules.rulebook.sources.filters import Event
from fleetwire_consumers.rules.sources.records import read_body
from fleetwire_schemas.cloudevent import Malformed, open_envelope

_CREDENTIAL = re.compile(r"auth(?!or\b)|cookie|token|secret|passw|credential|(api|access).?key|jwt")


def read_request(
    endpoint: str, headers: Iterable[tuple[bytes, bytes]], body: bytes, charset: str, signature: str
) -> tuple[Event, str | None]:
    """With its id, if it has one. `signature` names a header to leave out. Raises `Malformed`."""
    sent = {name.decode("latin-1"): value.decode(errors="replace") for name, value in headers}
    kept = {
        name: value
        for name, value in sent.items()
        if name.lower() != signature.lower() and not _CREDENTIAL.search(name.lower())
    }
    endpoint = endpoint.encode(errors="replace").decode()
    event = {
        "payload": read_body(body, charset),
        "meta": {"endpoint": endpoint, "headers": kept},
    }
    try:
        # The HTTP binding percent-encodes its attributes.
        envelope = open_envelope([(n, unquote(v).encode()) for n, v in kept.items()], body)
        is_binary = envelope.data is body
        data = event["payload"] if is_binary else read_body(envelope.data or b"{}", "utf-8")
    except Malformed:
        return event, None
    # As on a hub's topic, so that one rule, and the gate, read a CloudEvent from either.
    kept.update({f"ce_{name}": text for name, text in envelope.attributes.items()})
    return {**event, "body": data}, f"{kept['ce_source']}/{kept['ce_id']}"
