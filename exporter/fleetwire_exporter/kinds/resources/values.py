"""Makes the values that a kind keeps fit to leave the hub: plain JSON, redacted and bounded."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import msgspec

from fleetwire_exporter.kinds.base import Unreadable, word
from fleetwire_exporter.kinds.messages import clean_message
from fleetwire_exporter.kinds.redaction import REDACTED, names_a_secret
from fleetwire_schemas.cloudevent import format_time

MAX_FIELD_BYTES = 16 * 1024
MAX_DEPTH = 10
TOO_LARGE = "[too large]"


def clean_word(text: str) -> str:
    return word(clean_message(text))


def clean_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A field that is too large gives way, so that the object's transitions still go out."""
    fitting = {
        name: TOO_LARGE if _is_too_large(value) else value
        for name, value in fields.items()
        if value is not None
    }
    return _clean_map(fitting, 0)


def _is_too_large(value: object) -> bool:
    if not isinstance(value, dict | list | tuple):
        return False
    return len(msgspec.json.encode(value, enc_hook=str)) > MAX_FIELD_BYTES


def _clean_map(values: Mapping[Any, Any], depth: int) -> dict[str, Any]:
    cleaned = {}
    # Sorted, so that equal values are equal records.
    for key in sorted(values, key=str):
        name, value = word(str(key)), values[key]
        telltale = word(str(values.get("name"))) if name == "value" else name  # as in `env`
        hidden = isinstance(value, str) and names_a_secret(telltale)
        cleaned[clean_message(name)] = REDACTED if hidden else _clean(value, depth + 1)
    return cleaned


def _clean(value: object, depth: int) -> Any:
    match value:
        case str():
            return clean_message(value)
        case None | bool() | int():
            return value
        case float():
            return value if math.isfinite(value) else None
        case datetime():
            return format_time(value)
        case timedelta():
            return value.total_seconds()
        case _ if depth > MAX_DEPTH:
            return TOO_LARGE
        case Mapping():
            return _clean_map(value, depth)
        case list() | tuple():
            return [_clean(each, depth + 1) for each in value]
    raise Unreadable(f"a field cannot hold a value of the type {type(value).__name__}")
