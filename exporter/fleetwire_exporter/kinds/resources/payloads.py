"""Opens an object for a definition or a plugin to read, less what must never leave the hub."""

from contextlib import suppress
from typing import Any

import msgspec

from fleetwire_exporter.kinds.base import AnyKind, Json

_WORK_GROUP = "work.open-cluster-management.io"
# These annotations hold a copy of the whole object.
_COPIES = ("last-applied-configuration", "kapp.k14s.io/original", "objectset.rio.cattle.io/applied")


def is_secret(name: str) -> bool:
    """By a kind's name or its plural, in any group."""
    return name.lower() in ("secret", "secrets", "secretlist")


def is_copy(annotation: str) -> bool:
    return annotation.endswith(_COPIES)


def opened(kind: AnyKind, raw: Json) -> dict[str, Any]:
    found: dict[str, Any] = msgspec.json.decode(raw)
    metadata = found["metadata"]
    metadata.pop("managedFields", None)
    if isinstance(annotations := metadata.get("annotations"), dict):
        metadata["annotations"] = {
            name: value for name, value in annotations.items() if not is_copy(name)
        }
    if kind.group == _WORK_GROUP:
        with suppress(KeyError, AttributeError):
            spec = found["spec"]
            spec.get("manifestWorkTemplate", spec).pop("workload", None)
    if b'"Secret"' in bytes(raw):
        _empty_secrets(found)
    return found


def _empty_secrets(value: object) -> None:
    """Those that an object embeds, and a ManifestWork's feedback from one."""
    if isinstance(value, dict):
        match value:
            case {"kind": "Secret"}:
                for name in ("data", "stringData", "metadata"):
                    value.pop(name, None)
            case {"resourceMeta": {"kind": "Secret"}}:
                value.pop("statusFeedback", None)
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            _empty_secrets(each)
