"""Reads manifests as people save them, for tasks to carry."""

import base64
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

from fleetwire_runtime.errors import Failure
from fleetwire_runtime.files import parse_yaml
from fleetwire_schemas.cloudevent import format_time
from fleetwire_schemas.tasks import Target

MAX_MANIFESTS = 5000

# What `kubectl get -o yaml` adds belongs to the server that it came from.
_SERVER_SET = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(frozen=True, repr=False)
class Manifest:
    target: Target
    """With the uid that the document has, if any."""
    body: dict[str, Any]


def documents_in(text: str, source: str) -> Iterator[tuple[str, Any]]:
    if not text.endswith("\n"):  # kubectl ends the last line, which shows in a block of text
        text += "\n"
    for number, document in enumerate(parse_yaml(text, source), 1):
        yield f"{source}, document {number}", document


def read_manifests(documents: Iterable[tuple[str, Any]]) -> list[Manifest]:
    """Each document comes with its place, for errors. A list or a `List` gives its items."""
    manifests: dict[tuple[str, str | None, str], tuple[str, Manifest]] = {}
    for source, document in documents:
        for place, each in _objects(source, document):
            try:
                manifest = _manifest(each)
            except ValueError as error:
                raise Failure(f"{place}: {error}") from None
            target = manifest.target
            identity = (target.resource.lower(), target.namespace, target.name)
            earlier_place, earlier = manifests.setdefault(identity, (place, manifest))
            if earlier != manifest:
                raise Failure(f"{place}: {target} is also at {earlier_place}, with other content")
            if len(manifests) > MAX_MANIFESTS:
                raise Failure(f"{place}: more than the limit of {MAX_MANIFESTS:,} objects")
    return [manifest for _, manifest in manifests.values()]


def target_of(reference: dict[str, Any]) -> Target:
    """From `kind` and `name`, and any of `apiVersion`, `namespace` and `uid`. Raises ValueError."""
    words = {name: _word(reference, name) for name in ("apiVersion", "namespace", "uid")}
    kind, name = _word(reference, "kind"), _word(reference, "name")
    if not (kind and name):
        raise ValueError(f"the object has no {'name' if kind else 'kind'}")
    kind, dot, suffix = kind.partition(".")
    group, version = ("" if suffix == "core" else suffix.lower()) if dot else None, None
    if words["apiVersion"]:
        group, _, version = words["apiVersion"].rpartition("/")
    return Target(
        kind=kind,
        group=group,
        version=version,
        namespace=words["namespace"],
        name=name,
        uid=words["uid"],
    )


def as_json(value: Any) -> Any:
    """Python has dates, bytes and keys of any type, and JSON has not. Raises ValueError."""
    match value:
        case dict():
            return {_key(key): as_json(each) for key, each in value.items()}
        case list() | tuple():
            return [as_json(each) for each in value]
        case datetime():
            return format_time(value if value.tzinfo else value.replace(tzinfo=UTC))
        case date():
            return value.isoformat()
        case bytes():
            return base64.b64encode(value).decode()
        case str():
            return value.encode(errors="replace").decode()
        case float() if not math.isfinite(value):
            raise ValueError("JSON has no .inf or .nan: put it in quotes")
        case None | bool() | int() | float():
            return value
    raise ValueError(f"JSON cannot hold a {type(value).__name__}")


def _key(key: object) -> str:
    return str(key).lower() if isinstance(key, bool) else str(as_json(key))


def _word(mapping: dict[str, Any], name: str) -> str | None:
    value = mapping.get(name)
    if value is not None and not isinstance(value, str):
        raise ValueError(f"{name} must be text: put it in quotes")
    return (value or "").strip() or None


def _objects(place: str, document: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(document, dict) and str(document.get("kind")).endswith("List"):
        document = (document["items"] or []) if "items" in document else document
    if isinstance(document, list):
        for number, each in enumerate(document, 1):
            yield from _objects(f"{place}, item {number}", each)
    elif document is not None:
        yield place, document


def _manifest(document: Any) -> Manifest:
    if not isinstance(document, dict):
        raise ValueError("expected a Kubernetes object, with apiVersion, kind and metadata")
    body = as_json(document)
    for name in ("apiVersion", "kind", "metadata"):
        if not body.get(name):
            raise ValueError(f"the object has no {name}")
    if not isinstance(metadata := body["metadata"], dict):
        raise ValueError("metadata must be a mapping")
    target = target_of(metadata | {name: body[name] for name in ("apiVersion", "kind")})
    body.pop("status", None)
    for name in _SERVER_SET:
        metadata.pop(name, None)
    if isinstance(annotations := metadata.get("annotations"), dict):
        annotations.pop(_LAST_APPLIED, None)
    return Manifest(target, body)
