"""Tells whether a change to a published schema would break a reader or a writer of the old one.

Old and new programs run side by side, each reading what the other writes. So the only safe
change is a new field that may be left out.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

_REMARKS = ("title", "description", "doc")


class _Member(NamedTuple):
    meaning: str
    required: bool


_Members = Iterator[tuple[tuple[str, ...], _Member]]


def breaks(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Both are JSON Schemas, Avro schemas or AsyncAPI documents."""
    before, after = dict(_members(old)), dict(_members(new))
    found = []
    for path in sorted(before.keys() | after.keys()):
        was, now, place = before.get(path), after.get(path), ".".join(path)
        if len(path) > 1 and not (path[:-1] in before and path[:-1] in after):
            continue  # it came or went with its parent
        if now is None:
            found.append(f"{place} is gone, and old readers expect it")
        elif was is None:
            found += [f"{place} is required, and old writers lack it"] if now.required else []
        elif was.required != now.required:
            found.append(f"{place} is {'now' if now.required else 'no longer'} required")
        elif was.meaning != now.meaning:
            found.append(f"{place} was {was.meaning}, and is {now.meaning}")
    return found


def _members(document: dict[str, Any]) -> _Members:
    if "asyncapi" in document:
        return _channels(document)
    if "$schema" in document:
        return _json_members(document, ("body",), True, document.get("$defs", {}))
    return _avro_members(document, ("body",), True, {})


def _member(parts: dict[str, Any], required: bool) -> _Member:
    meaning = {key: value for key, value in parts.items() if key not in _REMARKS}
    return _Member(json.dumps(meaning, sort_keys=True), required)


def _channels(document: dict[str, Any]) -> _Members:
    for channel in document["channels"].values():
        yield (channel["address"],), _Member("a topic", False)
        for message in channel["messages"].values():
            path = (channel["address"], message["name"])
            yield from _json_members(message["headers"], path, False, {})


def _json_members(
    schema: dict[str, Any], path: tuple[str, ...], required: bool, definitions: dict[str, Any]
) -> _Members:
    parts = {key: value for key, value in schema.items() if key != "$defs"}
    if reference := parts.pop("$ref", None):
        parts = definitions[reference.rpartition("/")[2]] | parts
    needed = parts.pop("required", ())
    for name, child in parts.pop("properties", {}).items():
        yield from _json_members(child, (*path, name), name in needed, definitions)
    for number, child in enumerate(parts.pop("anyOf", ())):
        yield from _json_members(child, (*path, f"choice {number}"), True, definitions)
    for key in ("items", "additionalProperties"):
        if isinstance(parts.get(key), dict):
            yield from _json_members(parts.pop(key), (*path, "*"), True, definitions)
    if "enum" in parts:
        parts["enum"] = sorted(parts["enum"], key=str)
    yield path, _member(parts, required)


def _avro_members(
    schema: Any, path: tuple[str, ...], required: bool, named: dict[str, Any]
) -> _Members:
    if isinstance(schema, list):
        for number, child in enumerate(schema):
            yield from _avro_members(child, (*path, f"choice {number}"), True, named)
        yield path, _Member("a union", required)
        return
    parts = dict(named.get(schema, {"type": schema}) if isinstance(schema, str) else schema)
    if "fields" in parts:
        named[parts["name"]] = dict(parts)
    for field in parts.pop("fields", ()):
        place = (*path, field["name"])
        yield place, _member(field | {"type": None}, "default" not in field)
        yield from _avro_members(field["type"], (*place, "type"), True, named)
    for key in {"items", "values"} & parts.keys():
        yield from _avro_members(parts.pop(key), (*path, "*"), True, named)
    yield path, _member(parts, required)
