"""Reads Kubernetes objects from files, in the forms that kubectl and people write them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleetwire_runtime.errors import Failure
from fleetwire_runtime.files import parse_yaml, read_text

MAX_FILE_BYTES = 256 * 1024 * 1024
_FILLER = re.compile(r"(?:[\s\ufeff]|#.*|---)++")
_WATCH_EVENTS = ("ADDED", "MODIFIED", "DELETED")


@dataclass(frozen=True)
class Sighting:
    place: str
    object: dict[str, Any]
    deleted: bool = False


def read_sightings(path: Path) -> Iterator[Sighting]:
    """YAML or JSON: documents, lists or lines, of objects or of watch events."""
    text = read_text(path, MAX_FILE_BYTES)
    documents = _json_values(text, path)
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
        yield Sighting(place, found, deleted)


def _json_values(text: str, path: Path) -> list[Any] | None:
    """One JSON value after another; None if the text is YAML instead."""
    position = _skip_filler(text, 0)
    if not text.startswith(("{", "["), position):
        return None
    decoder, values = json.JSONDecoder(), []
    try:
        while position < len(text):
            value, end = decoder.raw_decode(text, position)
            values.append(value)
            position = _skip_filler(text, end)
    except RecursionError:
        raise Failure(f"{path} is nested too deep") from None
    except json.JSONDecodeError as error:
        if values and "\n---" not in text:
            place = f"{path}:{error.lineno}:{error.colno}"
            raise Failure(f"{place}: not valid JSON: {error.msg}") from None
        return None
    return values


def _skip_filler(text: str, position: int) -> int:
    filler = _FILLER.match(text, position)
    return filler.end() if filler else position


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
