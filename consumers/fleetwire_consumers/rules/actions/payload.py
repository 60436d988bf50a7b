"""JSON as actions send it, and Ansible's `ansible_eda` variable."""

import json
from datetime import date
from typing import Any

from fleetwire_consumers.rules.actions.base import Firing


def to_json(value: object) -> bytes:
    """YAML turns an unquoted date into an object, which JSON lacks."""
    return json.dumps(
        value,
        separators=(",", ":"),
        default=lambda other: other.isoformat() if isinstance(other, date) else str(other),
    ).encode()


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
