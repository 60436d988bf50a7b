"""CloudEvents' HTTP binding. The tests hold it to the SDK, which the base install lacks."""

import re
from string import punctuation
from urllib.parse import quote

from fleetwire_schemas.cloudevent import open_envelope
from fleetwire_schemas.formats import STRUCTURED, Mode

_UNENCODED = punctuation.replace('"', "").replace("%", "")
# An AAP event stream reads a body as YAML, which refuses these or takes them for line ends.
_NOT_FOR_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def request_of(event: bytes, mode: Mode) -> tuple[dict[str, str], bytes]:
    """The headers and the body for a structured CloudEvent."""
    event = _NOT_FOR_YAML.sub(lambda char: f"\\u{ord(char[0]):04x}", event.decode()).encode()
    if mode is Mode.STRUCTURED:
        # The binding allows ce- headers here too, but Python's SDK then reads binary mode.
        return {"Content-Type": f"{STRUCTURED}; charset=utf-8"}, event
    envelope = open_envelope([], event)
    attributes = dict(envelope.attributes)
    headers = {"Content-Type": attributes.pop("datacontenttype")}
    headers |= {f"ce-{name}": quote(value, _UNENCODED) for name, value in attributes.items()}
    return headers, envelope.data or b""
