"""Reads Kubernetes objects from files, in the forms that kubectl and people write them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleetwire_runtime.documents.dialects import KUBERNETES
from fleetwire_runtime.documents.json_text import json_values
from fleetwire_runtime.documents.source import Source
from fleetwire_runtime.errors import Failure
from fleetwire_runtime.files import parse_yaml, read_yaml_text

MAX_FILE_BYTES = 256 * 1024 * 1024
_WATCH_EVENTS = ("ADDED", "MODIFIED", "DELETED")


@dataclass(frozen=True)
class LoadedManifest:
    place: str
    object: dict[str, Any]
    deleted: bool = False


def load_manifests(path: Path) -> Iterator[LoadedManifest]:
    """YAML or JSON: documents, lists or lines, of objects or of watch events."""
    text = read_yaml_text(path, MAX_FILE_BYTES)
    # A hub's own JSON may nest deeper than a file that people write.
    documents = json_values(Source(text, str(path), KUBERNETES))
    if documents is None:
        documents = parse_yaml(text, str(path))
    if not documents:
        raise Failure(f"{path} holds no objects")
    for number, (found, deleted) in enumerate(_flatten(documents), start=1):
        place = f"{path}: object {number}"
        if not isinstance(found, dict) or not isinstance(found.get("kind"), str):
            raise Failure(f"{place} is not a Kubernetes object: it has no kind")
        metadata = found.get("metadata")
        key = (
            f"{metadata.get('namespace')}{metadata.get('name')}"
            if isinstance(metadata, dict)
            else ""
        )
        if "/" in key or not key.isprintable():
            raise Failure(f"{place} has a name or namespace that Kubernetes would not take")
        yield LoadedManifest(place, found, deleted)


def _flatten(values: list[Any]) -> Iterator[tuple[Any, bool]]:
    for value in values:
        match value:
            case list() if not any(isinstance(each, list) for each in value):
                yield from _flatten(value)
            case {"items": list() as items}:
                # The API's own lists name their kind once, not on each item.
                kind = str(value.get("kind", "")).removesuffix("List")
                header = {"apiVersion": value.get("apiVersion"), "kind": kind} if kind else {}
                yield from _flatten(
                    [header | each if isinstance(each, dict) else each for each in items]
                )
            case {"object": dict() as inner} if "kind" not in value:
                if value.get("type", "ADDED") in _WATCH_EVENTS:
                    yield inner, value.get("type") == "DELETED"
            case _:
                yield value, False
