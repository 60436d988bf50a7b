"""What a template can name: the values of `--vars` and `--env-vars`, and a firing's events."""

from collections.abc import Mapping
from typing import Any

from fleetwire_consumers.rules.actions.redaction import may_be_secret

Events = Mapping[str, Any]
"""By binding: `m` for a lone condition, else `m_0`, `m_1` or the name before `<<`."""


def template_names(events: Events) -> dict[str, Any]:
    return {"event": events["m"]} if events.keys() == {"m"} else {"events": events}


def masked(value: Any, name: str = "") -> Any:
    """For `debug`, which shows any variable whose name does not suggest a secret."""
    if isinstance(value, dict):
        return {key: masked(each, key) for key, each in value.items()}
    if isinstance(value, list):
        return [masked(each, name) for each in value]
    return "******" if may_be_secret(name) else value
