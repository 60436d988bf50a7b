"""What a firing looks like from outside: a CloudEvent, or Ansible's `ansible_eda` variable."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal
from urllib.parse import quote

from fleetwire_consumers.rules.actions.base import Firing
from fleetwire_runtime.text import one_line
from fleetwire_schemas.cloudevent import JSON, Malformed, format_time, open_envelope

FIRED = "io.fleetwire.rule.fired"
Mode = Literal["binary", "structured"]

_ATTRIBUTE_NAME = re.compile(r"[a-z0-9]+")


def to_json(value: object) -> bytes:
    """YAML turns an unquoted date into an object, which JSON lacks."""
    return json.dumps(
        value,
        separators=(",", ":"),
        default=lambda other: other.isoformat() if isinstance(other, date) else str(other),
    ).encode()


@dataclass(frozen=True)
class CloudEvent:
    attributes: Mapping[str, str]
    data: Any

    def structured(self) -> dict[str, Any]:
        return {**self.attributes, "datacontenttype": JSON, "data": self.data}

    def encode(self, mode: Mode) -> tuple[Mapping[str, str], str, bytes]:
        """The attributes that go into headers, the content type and the body."""
        if mode == "structured":
            return {}, "application/cloudevents+json", to_json(self.structured())
        if isinstance(self.data, str):
            return self.attributes, "text/plain; charset=utf-8", self.data.encode(errors="replace")
        return self.attributes, JSON, to_json(self.data)


def cloud_event(firing: Firing, data: Any = None) -> CloudEvent:
    """A lone CloudEvent travels on as itself. Anything else becomes an event about the firing."""
    rule = {"ruleset": one_line(firing.ruleset), "rule": one_line(firing.rule)}
    originals = {name: _original(event) for name, event in firing.events.items()}
    if data is None:
        if originals.keys() != {"m"}:
            events = {name: original.data for name, original in originals.items()}
            data = {"ruleset": firing.ruleset, "rule": firing.rule, "events": events}
        elif originals["m"].attributes:
            return CloudEvent({**originals["m"].attributes, **rule}, originals["m"].data)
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
    return CloudEvent(attributes, data)


def ansible_eda(firing: Firing, include_events: bool = True) -> dict[str, Any]:
    variable: dict[str, Any] = {
        "ruleset": firing.ruleset,
        "rule": firing.rule,
        "idempotency_key": firing.idempotency_key,
    }
    if include_events and firing.events.keys() == {"m"}:
        variable["event"] = firing.events["m"]
    elif include_events:
        variable["events"] = firing.events
    return variable


def _original(event: Any) -> CloudEvent:
    """The event as it was sent to us; without attributes, if that was not as a CloudEvent."""
    if not isinstance(event, Mapping):
        return CloudEvent({}, event)  # `var_root` can narrow an event to any value
    meta = event.get("meta")
    headers = meta.get("headers") if isinstance(meta, Mapping) else None
    if "body" not in event or not isinstance(headers, Mapping):
        return CloudEvent({}, {name: value for name, value in event.items() if name != "meta"})
    raw = [(str(name), str(value).encode(errors="replace")) for name, value in headers.items()]
    try:
        envelope = open_envelope(raw, to_json(event["body"]))
        data = json.loads(envelope.data or b"null")
    except (Malformed, ValueError):
        return CloudEvent({}, event["body"])
    attributes = {
        name: value
        for name, value in envelope.attributes.items()
        if _ATTRIBUTE_NAME.fullmatch(name) and name != "datacontenttype"
    }
    return CloudEvent(attributes, data)
