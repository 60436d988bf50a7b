"""Turns an HTTP request into an event of the shape that `eda.builtin.webhook` gives."""

from collections.abc import Callable, Iterable
from urllib.parse import unquote

from fleetwire_consumers.rules.rulebook.sources.filters import Event
from fleetwire_consumers.rules.sources.loose_json import read_loose_json
from fleetwire_schemas.cloudevent import Malformed, open_envelope


def read_request(
    endpoint: str,
    headers: Iterable[tuple[bytes, bytes]],
    body: bytes,
    charset: str,
    leaves_out: Callable[[str], bool],
) -> tuple[Event, str | None]:
    """With its id, if it has one. Raises `Malformed`."""
    sent = {name.decode("latin-1"): value.decode(errors="replace") for name, value in headers}
    kept = {name: _without_a_query(name, sent[name]) for name in sent if not leaves_out(name)}
    endpoint = endpoint.encode(errors="replace").decode()
    payload = read_loose_json(body, charset)
    event = {"payload": payload, "meta": {"endpoint": endpoint, "headers": kept}}
    try:
        # The HTTP binding percent-encodes its attributes.
        envelope = open_envelope([(n, unquote(v).encode()) for n, v in kept.items()], body)
        data = payload if envelope.data is body else read_loose_json(envelope.data or b"{}")
    except Malformed:
        return event, None
    # As on a hub's topic, so that one rule, and the gate, read a CloudEvent from either.
    kept.update({f"ce_{name}": text for name, text in envelope.attributes.items()})
    return {**event, "body": data}, f"{kept['ce_source']}/{kept['ce_id']}"


def _without_a_query(name: str, value: str) -> str:
    """A proxy may repeat the request's URL, with a key in its query."""
    is_url = name.lower().endswith(("referer", "-uri", "-url", "-path"))
    return value.partition("?")[0] if is_url else value
