"""A firing as a CloudEvent, for the SDK's HTTP and Kafka bindings to encode."""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from cloudevents.core.base import BaseCloudEvent
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import REQUIRED_ATTRIBUTES, CloudEvent

from fleetwire_consumers.rules.actions.base import Firing
from fleetwire_consumers.rules.actions.payload import to_json
from fleetwire_runtime.text import one_line
from fleetwire_schemas.cloudevent import JSON, Malformed, format_time, open_envelope

FIRED = "io.fleetwire.rule.fired"
Mode = Literal["binary", "structured"]

_ATTRIBUTE_NAME = re.compile(r"[a-z0-9]+")


class _VerbatimEvent(CloudEvent):
    """Its optional attributes go out as they are written. Read them with `get_attributes`.

    The SDK would add a missing time, rewrite another sender's, and refuse an empty subject.
    """

    def __init__(self, attributes: Mapping[str, str], data: Any) -> None:
        super().__init__({name: attributes[name] for name in REQUIRED_ATTRIBUTES}, data)
        content_type = "text/plain; charset=utf-8" if isinstance(data, str) else JSON
        self._verbatim = {**attributes, "datacontenttype": content_type}

    def get_attributes(self) -> dict[str, Any]:
        return self._verbatim


class _CompactJson(JSONFormat):
    """The SDK's own writes a list in Python's notation, drops null, and fails on a date."""

    def write(self, event: BaseCloudEvent) -> bytes:
        return to_json(structured(event))

    def write_data(self, data: Any, datacontenttype: str | None) -> bytes:
        return data.encode(errors="replace") if isinstance(data, str) else to_json(data)


FORMAT = _CompactJson()


class _Original(NamedTuple):
    attributes: Mapping[str, str]
    data: Any


def cloud_event(firing: Firing, data: Any = None) -> BaseCloudEvent:
    """A lone CloudEvent travels on as itself. Anything else becomes an event about the firing."""
    rule = {"ruleset": one_line(firing.ruleset), "rule": one_line(firing.rule)}
    originals = {name: _original(event) for name, event in firing.events.items()}
    if data is None:
        if originals.keys() != {"m"}:
            events = {name: original.data for name, original in originals.items()}
            data = {"ruleset": firing.ruleset, "rule": firing.rule, "events": events}
        elif originals["m"].attributes:
            return _VerbatimEvent({**originals["m"].attributes, **rule}, originals["m"].data)
        else:
            data = originals["m"].data
    attributes = {
        "specversion": "1.0",
        "id": firing.idempotency_key,
        "source": f"/fleetwire/rules/{quote(firing.ruleset, safe='')}",
        "type": FIRED,
        "time": format_time(firing.fired_at),
        **rule,
    }
    subjects = {original.attributes.get("subject") for original in originals.values()}
    if len(subjects) == 1 and (subject := subjects.pop()):
        attributes["subject"] = subject
    return _VerbatimEvent(attributes, data)


def structured(event: BaseCloudEvent) -> dict[str, Any]:
    return {**event.get_attributes(), "datacontenttype": JSON, "data": event.get_data()}


def _original(event: Any) -> _Original:
    """The event as it was sent to us; without attributes, if that was not as a CloudEvent."""
    if not isinstance(event, Mapping):
        return _Original({}, event)  # `var_root` can narrow an event to any value
    meta = event.get("meta")
    headers = meta.get("headers") if isinstance(meta, Mapping) else None
    if "body" not in event or not isinstance(headers, Mapping):
        return _Original({}, {name: value for name, value in event.items() if name != "meta"})
    raw = [(str(name), str(value).encode(errors="replace")) for name, value in headers.items()]
    try:
        envelope = open_envelope(raw, to_json(event["body"]))
        data = json.loads(envelope.data or b"null")
    except (Malformed, ValueError):
        return _Original({}, event["body"])
    attributes = {
        name: value
        for name, value in envelope.attributes.items()
        if _ATTRIBUTE_NAME.fullmatch(name) and name != "datacontenttype"
    }
    return _Original(attributes, data)
